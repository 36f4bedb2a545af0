/* Which blocks are reached, and what each one cannot be reached without.
 *
 * This is the Semi-NCA algorithm, in 16 bytes a node beside the edges and with no recursion. *Places* count
 * the reached nodes in the order of a depth-first search. Place 0 stands above all roots, and each root has a
 * place above its parts. */
#ifndef GH_CLI_PROBES_GRAPH_DOMINATORS_H
#define GH_CLI_PROBES_GRAPH_DOMINATORS_H

#include "cli/probes/graph/roots.h"

struct gh_dominators {
    struct gh_bits reached;
    struct gh_bits firm; /* reached through pointers to the starts of blocks; empty if there are no others */
    struct gh_bits hanging; /* lost, and pointed to by a lost block that was dropped or hangs itself */
    uint32_t *places;       /* by reached node */
    uint32_t *dominators;   /* by place: the nearest one's, which is lower */
    uint32_t *room;         /* for the caller: a number for each place, in pages that are there already */
    uint32_t place_count, first_doubtful_place;
};

/* It uses the graph's edges up. */
void gh_dominators_find(struct gh_dominators *found, struct gh_graph *graph, const struct gh_roots *roots);
void gh_dominators_free(struct gh_dominators *found);

#endif
