/* The names of Python's frames in a snapshot. */
#ifndef GH_INSPECT_SCRIPTS_H
#define GH_INSPECT_SCRIPTS_H

#include "inspect/snapshot.h"

/* Flat copies of the target's logs, which may be corrupt. */
struct gh_script_snapshot {
    const struct gh_script_place *places;
    const char *texts;
    size_t place_count, text_bytes;
};

/* The texts last as long as the snapshot's arrays. Both are NULL if the place is not known. */
struct gh_script_frame {
    const char *function, *file;
    uint32_t line, unqualified_line; /* as in struct gh_script_place */
};

/* For a frame of which gh_frame_is_python is true. */
struct gh_script_frame gh_snapshot_script_frame(const struct gh_snapshot *snapshot, uint64_t frame);

#endif
