#include "cli/probes/graph/foresight.h"

#include "cli/common/memory.h"

enum { MOST_CHOICES = 4, NEAR_NODES = 1 << 12, LEAST_FAR_SHARE = 16, AHEAD = 64 };

static uint32_t *make_guesses(const struct gh_graph *graph) {
    size_t count = graph->block_count / GH_GUESS_NODES + 2;
    uint32_t *guesses = xmalloc(count * sizeof *guesses);
    for (size_t i = 0, node = 0; i < count; i++) {
        while (node < graph->node_count &&
               (node < i * GH_GUESS_NODES || graph->first_edges[node] == GH_NO_EDGE))
            node++;
        guesses[i] = node < graph->node_count ? graph->first_edges[node] : (uint32_t)graph->edge_count;
    }
    return guesses;
}

/* The first block that it points to and that leads further, which passes over an item's strings. A block
 * without edges is its own. */
static uint32_t successor_of(const struct gh_graph *graph, uint32_t node) {
    uint32_t next = node, edge = graph->first_edges[node];
    for (int choice = 0; edge != GH_NO_EDGE && choice < MOST_CHOICES; choice++) {
        next = graph->edges[edge] & ~GH_EDGE_INTERIOR;
        edge = gh_next_edge(graph, edge);
        if (edge != GH_NO_EDGE && gh_bits_has(&graph->sources, next))
            break;
    }
    return next;
}

/* No step here waits for another. */
static void double_steps(uint32_t *doubled, const uint32_t *steps, uint32_t count) {
    for (uint32_t node = 0; node < count; node++) {
        if (node + AHEAD < count)
            __builtin_prefetch(&steps[steps[node + AHEAD]]);
        doubled[node] = steps[steps[node]];
    }
}

void gh_foresight_make(struct gh_foresight *foresight, const struct gh_graph *graph, uint32_t *room,
                       uint32_t *scratch) {
    *foresight = (struct gh_foresight){.guesses = make_guesses(graph)};
    uint32_t count = graph->block_count, far_count = 0;
    for (uint32_t node = 0; node < count; node++) {
        room[node] = successor_of(graph, node);
        far_count += room[node] - node + NEAR_NODES > 2 * NEAR_NODES;
    }
    if (far_count <= count / LEAST_FAR_SHARE)
        return;
    for (int round = 0; round < 2; round++) {
        double_steps(scratch, room, count);
        double_steps(room, scratch, count);
    }
    foresight->later = room;
}

void gh_foresight_free(struct gh_foresight *foresight) {
    free(foresight->guesses);
    *foresight = (struct gh_foresight){0};
}
