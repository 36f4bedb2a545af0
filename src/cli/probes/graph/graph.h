/* The graph of a heap: a node for each live block, by rising address, and then one for each part of a root.
 *
 * An edge is a word that points into a block. The edges of a node lie together, in the order of the nodes,
 * and take four bytes each. */
#ifndef GH_CLI_PROBES_GRAPH_GRAPH_H
#define GH_CLI_PROBES_GRAPH_GRAPH_H

#include "cli/probes/graph/stacks.h"
#include "cli/probes/graph/tables.h"
#include "cli/probes/still/still.h"

#define GH_NO_EDGE UINT32_MAX
#define GH_EDGE_INTERIOR (UINT32_C(1) << 31) /* with a node: it points past the start of the block */
#define GH_MOST_NODES (GH_EDGE_INTERIOR - 1)

/* A word that may be a pointer to a vtable. */
struct gh_block_type {
    uint64_t vtable;
    bool is_inner; /* it is not the block's first word */
};

struct gh_graph {
    const struct gh_block_list *list;
    struct gh_bits live; /* the slots that are nodes */
    uint32_t block_count, node_count;
    uint32_t *first_edges; /* by node */
    uint32_t *edges;
    size_t edge_count, edge_capacity;
    struct gh_bits last_edges; /* of their nodes */
    struct gh_bits sources;    /* the nodes that have edges */
    bool has_interior, is_too_large;
    uint16_t *block_types; /* by node: 1 + an index of `types`, or 0 */
    struct gh_block_type *types;
    size_t type_count, type_capacity;
};

/* Reads every block. False if there are too many. */
bool gh_graph_read_blocks(struct gh_graph *graph, struct gh_still *still, struct gh_stacks *stacks);
void gh_graph_free_edges(struct gh_graph *graph);
void gh_graph_free(struct gh_graph *graph);

void gh_graph_grow(struct gh_graph *graph);
/* Gives a new node the edges from `first` up to `end`, which follow those of the last. */
uint32_t gh_graph_add_root(struct gh_graph *graph, size_t first, size_t end);

/* The edge that a word makes, or GH_NO_EDGE. It may have a tag in its top bits, or in its low ones, and it
 * may point just past the block, which is never the start of another. */
GH_INLINE uint32_t gh_edge_of(const struct gh_graph *graph, uint64_t word) {
    uint64_t address = word & gh_low_bits(GH_USER_ADDRESS_BITS);
    uint64_t slot = 0;
    const struct gh_block_group *group = gh_group_find(graph->list, address, &slot);
    if (!group &&
        (address % GH_MIN_ALIGNMENT != 0 || !(group = gh_group_find(graph->list, address - 1, &slot))))
        return GH_NO_EDGE;
    uint64_t offset = address - group->base - slot * group->slot_bytes, number = group->first_slot + slot;
    if (!gh_bits_has(&graph->live, number) ||
        (offset >= GH_MIN_ALIGNMENT && offset > gh_block_in(graph->list, group, slot).size_bytes))
        return GH_NO_EDGE;
    return gh_bits_rank(&graph->live, number) | (offset ? GH_EDGE_INTERIOR : 0);
}

GH_INLINE void gh_graph_add_edge(struct gh_graph *graph, uint32_t edge) {
    if (GH_UNLIKELY(graph->edge_count == graph->edge_capacity))
        gh_graph_grow(graph);
    graph->edges[graph->edge_count++] = edge;
    graph->has_interior |= (edge & GH_EDGE_INTERIOR) != 0;
}

GH_INLINE uint32_t gh_next_edge(const struct gh_graph *graph, uint32_t edge) {
    return gh_bits_has(&graph->last_edges, edge) ? GH_NO_EDGE : edge + 1;
}

/* Goes through the live blocks in the order of their nodes. Starts zeroed. */
struct gh_block_walk {
    struct gh_listed_block block;
    uint32_t node, passed;
    size_t group, slot;
    size_t sample;
};

GH_INLINE bool gh_walk_on(const struct gh_block_list *list, struct gh_block_walk *walk) {
    for (; walk->group < list->group_count; walk->group++, walk->slot = 0)
        while (walk->slot < list->groups[walk->group].slots) {
            walk->block = gh_block_in(list, &list->groups[walk->group], walk->slot++);
            if (gh_state_is_live(walk->block.state)) {
                walk->node = walk->passed++;
                return true;
            }
        }
    return false;
}

/* That of the walk's block, or NULL. */
GH_INLINE const struct gh_listed_sample *gh_walk_sample(const struct gh_block_list *list,
                                                        struct gh_block_walk *walk) {
    while (walk->sample < list->sample_count && list->samples[walk->sample].block < walk->block.address)
        walk->sample++;
    bool is_sampled =
        walk->sample < list->sample_count && list->samples[walk->sample].block == walk->block.address;
    return is_sampled ? &list->samples[walk->sample] : NULL;
}

#endif
