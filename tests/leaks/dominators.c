/* The scan's dominators of large random graphs, against those of the plain iterative method. Whole scans are
 * tested on graphs that are too small to have several batches and stretches. */
#include "cli/probes/graph/dominators.h"

#include "cli/common/memory.h"

#include <stdio.h>

enum { BLOCKS = 160000, MOST_EDGES = 3, TOP = BLOCKS, NONE = -1 };

static int targets[BLOCKS + 1][MOST_EDGES], finished[BLOCKS + 1], order[BLOCKS + 1], nearest[BLOCKS + 1];
static uint64_t state;

static int random_below(int end) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)end);
}

/* A list or a tree, with further edges that go up to `reach` blocks either way. */
static void make_edges(int branches, int reach, int percent) {
    for (int node = 0; node <= TOP; node++)
        for (int i = 0; i < MOST_EDGES; i++) {
            int child = node * branches + i + 1;
            int other = (node + BLOCKS + random_below(2 * reach + 1) - reach) % BLOCKS;
            targets[node][i] = node == TOP                      ? (i == 0 ? 0 : NONE)
                               : i < branches && child < BLOCKS ? child
                               : random_below(100) < percent    ? other
                                                                : NONE;
        }
}

static void number_by_finish(void) {
    static int stack[BLOCKS + 1], next[BLOCKS + 1];
    memset(next, 0, sizeof next);
    stack[0] = TOP;
    for (int height = 1, count = 0; height > 0;) {
        int node = stack[height - 1], to = next[node] < MOST_EDGES ? targets[node][next[node]] : NONE;
        if (next[node]++ == MOST_EDGES) {
            order[finished[node] = count++] = node;
            height--;
        } else if (to != NONE && next[to] == 0) {
            stack[height++] = to;
        }
    }
}

static int meeting_of(int one, int other) {
    while (one != other) {
        int *lower = finished[one] < finished[other] ? &one : &other;
        *lower = nearest[*lower];
    }
    return one;
}

static void find_plainly(void) {
    number_by_finish();
    memset(nearest, NONE, sizeof nearest);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int at = BLOCKS; at >= 0; at--)
            for (int i = 0; i < MOST_EDGES; i++) {
                int from = order[at], to = targets[from][i];
                if (to == NONE)
                    continue;
                int met = nearest[to] == NONE ? from : meeting_of(from, nearest[to]);
                has_changed |= met != nearest[to];
                nearest[to] = met;
            }
    }
}

static bool is_interior(int node, int to) {
    return (node * 7 + to * 13) % 1009 < (to % 3 ? 1 : 40);
}

/* How many blocks are not marked as a plain flood through the edges to starts marks them. */
static int wrongly_firm(const struct gh_bits *firm) {
    static int queue[BLOCKS + 1];
    static bool is_firm[BLOCKS];
    memset(is_firm, 0, sizeof is_firm);
    queue[0] = TOP;
    for (int at = 0, end = 1; at < end; at++)
        for (int i = 0; i < MOST_EDGES; i++) {
            int to = targets[queue[at]][i];
            if (to != NONE && !is_interior(queue[at], to) && !is_firm[to]) {
                is_firm[to] = true;
                queue[end++] = to;
            }
        }
    int wrong = 0;
    for (int node = 0; node < BLOCKS; node++)
        wrong += gh_bits_has(firm, (uint64_t)node) != is_firm[node];
    return wrong;
}

static void fill(struct gh_graph *graph) {
    *graph = (struct gh_graph){.block_count = BLOCKS, .node_count = BLOCKS + 1};
    graph->first_edges = gh_long_array(NULL, BLOCKS + 1);
    gh_bits_reserve(&graph->sources, BLOCKS);
    for (uint32_t node = 0; node <= TOP; node++) {
        size_t first = graph->edge_count;
        for (int i = 0, turn = random_below(MOST_EDGES); i < MOST_EDGES; i++) {
            int to = targets[node][(i + turn) % MOST_EDGES];
            if (to != NONE && to != (int)node)
                gh_graph_add_edge(graph, (uint32_t)to | (is_interior((int)node, to) ? GH_EDGE_INTERIOR : 0));
        }
        graph->first_edges[node] = first < graph->edge_count ? (uint32_t)first : GH_NO_EDGE;
        if (first < graph->edge_count) {
            gh_bits_add(&graph->last_edges, graph->edge_count - 1);
            gh_bits_add(&graph->sources, node);
        }
    }
}

int main(void) {
    static const int shapes[][3] = {{1, 3, 30},     {1, 40, 3},     {1, BLOCKS, 40}, {1, 3000, 20},
                                    {2, BLOCKS, 1}, {2, 60000, 30}, {2, BLOCKS, 100}};
    int failures = 0;
    for (size_t shape = 0; shape < GH_COUNT_OF(shapes); shape++) {
        struct gh_graph graph;
        struct gh_dominators found;
        make_edges(shapes[shape][0], shapes[shape][1], shapes[shape][2]);
        find_plainly();
        fill(&graph);
        gh_dominators_find(&found, &graph,
                           &(struct gh_roots){.parts = &(struct gh_root_part){.node = TOP}, .part_count = 1});
        int wrong = wrongly_firm(&found.firm);
        for (int node = 0; node < BLOCKS; node++)
            wrong += found.dominators[found.places[node]] != found.places[nearest[node]];
        printf("shape %zu: %d wrong\n", shape, wrong);
        failures += wrong > 0;
        gh_dominators_free(&found);
        gh_graph_free(&graph);
    }
    return failures;
}
