/* The memory figures of a process's control group, version 1 or 2. The group is found through the reader's
 * own mounts, so that it can be read when the process is gone. */
#ifndef GH_INSPECT_CGROUP_H
#define GH_INSPECT_CGROUP_H

#include "inspect/lines.h"
#include "inspect/snapshot.h"

enum { GH_CGROUP_PATH_TEXT = 1024 };

/* All zeroes is a group that has not been found. */
struct gh_cgroup_place {
    int version;                     /* 0 if there is no group to read */
    char group[GH_CGROUP_PATH_TEXT]; /* as /proc/PID/cgroup has it */
    char folder[GH_CGROUP_PATH_TEXT];
    size_t mount_length; /* of the start of `folder` that is the mount point */
};

/* Keeps the place as it was if the process cannot be asked, or is ending. */
void gh_cgroup_find(struct gh_cgroup_place *place, const struct gh_source *source, struct gh_lines *lines);
struct gh_cgroup gh_cgroup_read(const struct gh_cgroup_place *place, const struct gh_source *source,
                                struct gh_lines *lines);

#endif
