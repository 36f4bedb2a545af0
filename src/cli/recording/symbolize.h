/* Adds names to a finished recording, from symbols that have come within reach since. A frame only ever
 * gains: a name, a line, or the calls that were inlined into it. */
#ifndef GH_CLI_RECORDING_SYMBOLIZE_H
#define GH_CLI_RECORDING_SYMBOLIZE_H

#include "cli/recording/recording.h"

/* The frames of one module, or of generated code, that still have no name. */
struct gh_name_gap {
    struct gh_frame frame; /* one of them */
    size_t frame_count;
};

struct gh_symbolized {
    size_t named, placed;     /* frames that got a name; others that got more */
    struct gh_name_gap *gaps; /* the largest first */
    size_t gap_count;
    struct gh_symbolizer *owner; /* of the texts */
};

/* Says what is wrong and gives false; the file is then as it was, and there is nothing to free. */
bool gh_symbolize(const char *path, struct gh_symbolized *result);
void gh_symbolized_free(struct gh_symbolized *result);

/* For a recorder that has finished. If DEBUGINFOD_URLS is set, does the same for the modules that have frames
 * without a name, but for libc and the like. Gives the recording, which it may have had to close and open
 * again, or NULL if that failed. */
struct gh_recording *gh_fetch_missing_names(struct gh_recording *recording);

#endif
