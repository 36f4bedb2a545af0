/* What the files of the reader share. */
#ifndef GH_CLI_RECORDING_READER_STATE_H
#define GH_CLI_RECORDING_READER_STATE_H

#include "cli/common/memory.h"
#include "cli/recording/schema.h"

#include <libiberty/hashtab.h>

struct gh_recording {
    struct gh_database database;
    char *path;
    struct gh_recording_info info;
    bool damage_said;
    void **lists; /* all that was handed out */
    size_t list_count, list_capacity;
    struct gh_frame *frames; /* by id minus 1; read when the first stack is */
    size_t frame_count;
    htab_t stacks; /* those that were read */
};

/* Says, once, if the file has turned out to be damaged. Gives whether it still seems whole. */
bool gh_recording_check(struct gh_recording *recording);

#endif
