/* Reads and writes the link (inspect/recorder_link.h) and the marks (profile/high.h) in a process's memory.
 * Besides supplier.h, these are the recorder's only writes to a process. Each function gives false if the
 * root is not at that place, or cannot be reached. */
#ifndef GH_CLI_RECORDER_LINK_H
#define GH_CLI_RECORDER_LINK_H

#include "inspect/inspect.h"

#include <sys/types.h>

struct gh_link_place {
    pid_t pid;
    pid_t task;     /* the thread to go through; if it has ended, another is found */
    uintptr_t root; /* 0 if it is not known */
};

/* Searches a process that has not been read, or has called exec since. Sets `is_closed` if we may not. */
struct gh_link_place gh_link_locate(pid_t pid, bool *is_closed);

bool gh_link_read(struct gh_link_place place, struct gh_recorder_link *link);
bool gh_link_read_high(struct gh_link_place place, struct gh_high_books *high);
/* Ends the text with a zero byte. */
bool gh_link_read_label(struct gh_link_place place, const struct gh_link_call *call,
                        char label[GH_LABEL_MAX_BYTES + 1]);

/* `offset` is in struct gh_recorder_link. */
bool gh_link_write(struct gh_link_place place, size_t offset, const void *data, size_t bytes);
bool gh_link_set_marks(struct gh_link_place place, const struct gh_high_marks *marks);
bool gh_link_set_fork_marks(struct gh_link_place place, const struct gh_fork_marks *marks);

#endif
