/* What the files of the reader share. */
#ifndef GH_CLI_RECORDING_READER_STATE_H
#define GH_CLI_RECORDING_READER_STATE_H

#include "cli/common/memory.h"
#include "cli/recording/schema.h"

#include <libiberty/hashtab.h>

enum { GH_KEPT_SNAPSHOTS = 4 };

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
    /* A report loads the same few again and again. */
    struct gh_kept_snapshot {
        uint64_t moment_id;
        struct gh_snapshot *snapshot;
    } kept[GH_KEPT_SNAPSHOTS];
    size_t kept_count; /* of all that were ever kept */
};

/* As gh_recording_open, through the connection of a writer that has finished, which has the schema and the
 * pages already. It leaves `database` empty. */
struct gh_recording *gh_recording_take_over(struct gh_database *database, const char *path);
/* Says, once, if the file has turned out to be damaged. Gives whether it still seems whole. */
bool gh_recording_check(struct gh_recording *recording);

#endif
