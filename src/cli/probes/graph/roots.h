/* The roots of a graph: every word outside the heap that points into it.
 *
 * They are read first, while the process may be stopped, and named afterwards. A *root* is a global, a
 * thread's stack or storage, or the mappings of one name. Its *parts* are fields, variables and single
 * mappings, and each is a node. */
#ifndef GH_CLI_PROBES_GRAPH_ROOTS_H
#define GH_CLI_PROBES_GRAPH_ROOTS_H

#include "cli/probes/graph/graph.h"
#include "cli/probes/graph/modules.h"
#include "cli/probes/graph/stacks.h"

/* A root holds only what no root of an earlier rank reaches. Otherwise a loop's iterator, or a stale word in
 * a frame, would make the rest of a global's list shared. */
enum gh_root_rank { GH_RANK_LASTING, GH_RANK_VARIABLE, GH_RANK_TEMPORARY, GH_RANK_DOUBTFUL };

struct gh_named_root {
    enum gh_holder_kind kind;
    char *name;
};

struct gh_root_part {
    enum gh_root_rank rank;
    enum gh_holder_kind kind;
    uint32_t root, node;
    char *name; /* may be NULL */
};

/* Which of 64 words are edges. They are in the order of those edges. */
struct gh_root_hits {
    uint64_t address; /* 0 for registers, and for what the kernel keeps */
    uint64_t mask;
    const struct gh_core_thread *thread; /* of registers */
};

struct gh_roots {
    struct gh_graph *graph;
    struct gh_stacks stacks;
    size_t first_edge;
    struct gh_root_hits *hits;
    struct gh_named_root *roots;
    struct gh_root_part *parts; /* by rank, kind and root */
    size_t hit_count, hit_capacity, root_count, root_capacity, part_count, part_capacity;
};

/* After the blocks, which come after gh_stacks_find. */
void gh_roots_read(struct gh_roots *roots, struct gh_graph *graph, struct gh_still *still,
                   const struct gh_snapshot *snapshot);
/* Takes out the words of dead stack. */
void gh_roots_drop_dead(struct gh_roots *roots, struct gh_modules *modules);
void gh_roots_name(struct gh_roots *roots, const struct gh_still *still, struct gh_modules *modules, int pid);
void gh_roots_free(struct gh_roots *roots);

#endif
