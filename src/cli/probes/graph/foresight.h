/* Tells a search of the graph what to fetch before it needs it.
 *
 * In a list whose blocks lie anywhere, as in an old heap, each step would wait for memory, and the more so
 * the larger the heap. With the block that comes 16 steps later known for each block, 16 waits overlap. A
 * wrong guess costs time only. */
#ifndef GH_CLI_PROBES_GRAPH_FORESIGHT_H
#define GH_CLI_PROBES_GRAPH_FORESIGHT_H

#include "cli/probes/graph/graph.h"

enum { GH_GUESS_NODES = 128 };

struct gh_foresight {
    const uint32_t *later; /* by block; NULL where blocks follow their neighbours anyway */
    uint32_t *guesses;     /* the first edge from each GH_GUESS_NODES-th block on */
};

/* Both arrays have room for a number for each block. `room` stays in use until the foresight is freed. */
void gh_foresight_make(struct gh_foresight *foresight, const struct gh_graph *graph, uint32_t *room,
                       uint32_t *scratch);
void gh_foresight_free(struct gh_foresight *foresight);

/* With a guess at where the block's edges are, they do not wait for the number of the first. */
GH_INLINE void gh_fetch_edges(const struct gh_foresight *foresight, const struct gh_graph *graph,
                              uint32_t node) {
    const uint32_t *guess = &foresight->guesses[node / GH_GUESS_NODES];
    uint64_t edge = guess[0] + (uint64_t)(guess[1] - guess[0]) * (node % GH_GUESS_NODES) / GH_GUESS_NODES;
    __builtin_prefetch(&graph->first_edges[node]);
    __builtin_prefetch(&graph->edges[edge]);
    __builtin_prefetch(&graph->last_edges.words[edge / 64]);
}

/* For a search that has come to the block. Gives the later one, for the search to fetch its own marks. */
GH_INLINE uint32_t gh_foresee(const struct gh_foresight *foresight, const struct gh_graph *graph,
                              uint32_t node) {
    uint32_t later = foresight->later[node];
    gh_fetch_edges(foresight, graph, later);
    __builtin_prefetch(&foresight->later[later]);
    return later;
}

#endif
