/* Searches a file of /proc on a small stack, with no call but openat, read and close. */
#ifndef GH_ENTRY_STREAM_H
#define GH_ENTRY_STREAM_H

#include "base/compiler.h"

struct gh_stream {
    long file, at, end; /* a negative file or end is an error */
    char text[512];
};

bool gh_stream_open(struct gh_stream *stream, const char *path);
/* The first character of `label` must not recur in it. */
bool gh_stream_skip_past(struct gh_stream *stream, const char *label);
/* UINT64_MAX if the label does not come. */
uint64_t gh_stream_number_after(struct gh_stream *stream, const char *label);
void gh_stream_close(const struct gh_stream *stream);

#endif
