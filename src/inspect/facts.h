/* What the collector needs to know of a process besides its bytes, as typed data. A running process has these
 * from /proc; a core file has them from its notes and segments. `lines` is room to work in. */
#ifndef GH_INSPECT_FACTS_H
#define GH_INSPECT_FACTS_H

#include "inspect/cgroup.h"
#include "inspect/process.h"
#include "inspect/residency.h"

struct gh_facts {
    /* It may move the source to another thread. */
    enum gh_inspect_error (*process)(struct gh_process *process, struct gh_source *source,
                                     struct gh_lines *lines);
    /* Fills the snapshot's name, command, times and high-water mark. */
    void (*describe)(const struct gh_process *process, const struct gh_source *source, struct gh_lines *lines,
                     struct gh_snapshot *snapshot);
    /* As uint64_t, in order. */
    bool (*threads)(const struct gh_source *source, struct gh_lines *lines, struct gh_buffer *ids);
    /* These two give 0 or a negated error. Without `with_sizes`, resident bytes are not needed. */
    int (*mappings)(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines,
                    bool with_sizes);
    int (*residency)(struct gh_residency *residency, const struct gh_source *source,
                     struct gh_mappings *mappings);
    /* The cause of such an error, or of one from reading bytes. */
    enum gh_inspect_error (*explain)(const struct gh_source *source, struct gh_lines *lines, long error);
    /* NULL if it is in no group that can be read. */
    void (*find_cgroup)(struct gh_cgroup_place *place, const struct gh_source *source,
                        struct gh_lines *lines);
    /* May be NULL. Has the last word on a snapshot: it takes out what the source cannot know. */
    void (*amend)(const struct gh_source *source, struct gh_snapshot *snapshot);
};

extern GH_HIDDEN const struct gh_facts gh_proc_facts;

#endif
