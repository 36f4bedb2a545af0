#include "cli/probes/graph/dominators.h"

#include "cli/common/memory.h"

enum { LOOK_AHEAD = 16, BATCH_PLACES = 64, BATCH_ROUNDS = 16 };

/* The arrays are by place, and each serves several ends in turn. */
struct search {
    struct gh_dominators *found;
    struct gh_graph *graph;
    uint32_t *above; /* the parent in the search; then an ancestor; then the dominator */
    uint32_t *semi;  /* the list of edges that lead here; then the semidominator; then the depth */
    uint32_t *low;   /* the next edge to follow; then the lowest semidominator up to `above`; then a jump */
    /* The shape of the search, from which the parents are had again: a 1 for each step up, a 0 for each one
     * down. */
    struct gh_bits steps;
    size_t step_count;
    uint32_t waiting[BATCH_PLACES]; /* edges to be linked */
    size_t waiting_count;
    uint32_t rank_start; /* the first place of the present rank of roots */
};

/* ---- Floods ---- */

static void find_firm(struct search *search) {
    const struct gh_graph *graph = search->graph;
    struct gh_bits *firm = &search->found->firm;
    uint32_t *queue = search->low;
    size_t end = 0;
    gh_bits_reserve(firm, graph->node_count);
    for (uint32_t node = graph->block_count; node < graph->node_count; node++)
        queue[end++] = node;
    for (size_t at = 0; at < end; at++) {
        if (at + LOOK_AHEAD < end) {
            __builtin_prefetch(&graph->first_edges[queue[at + LOOK_AHEAD]]);
            uint32_t soon = graph->first_edges[queue[at + LOOK_AHEAD / 2]];
            __builtin_prefetch(&graph->edges[soon == GH_NO_EDGE ? 0 : soon]);
        }
        for (uint32_t edge = graph->first_edges[queue[at]]; edge != GH_NO_EDGE;
             edge = gh_next_edge(graph, edge)) {
            uint32_t node = graph->edges[edge];
            if (!(node & GH_EDGE_INTERIOR) && !gh_bits_has(firm, node)) {
                gh_bits_add(firm, node);
                queue[end++] = node;
            }
        }
    }
}

/* Marks the lost blocks that one leads to, except itself. */
static void flood_lost(struct search *search, uint32_t leader, struct gh_bits *marks) {
    const struct gh_graph *graph = search->graph;
    uint32_t *stack = search->low;
    size_t height = 0;
    for (stack[height++] = leader; height > 0;)
        for (uint32_t edge = graph->first_edges[stack[--height]]; edge != GH_NO_EDGE;
             edge = gh_next_edge(graph, edge)) {
            uint32_t node = graph->edges[edge] & ~GH_EDGE_INTERIOR;
            if (node != leader && !gh_bits_has(&search->found->reached, node) && !gh_bits_has(marks, node)) {
                gh_bits_add(marks, node);
                stack[height++] = node;
            }
        }
}

/* The first round leaves leaders of which none leads to a later one. Taken backwards, each is then either
 * dropped or marked before its turn, so one block stands for each cycle that nothing points to. */
static void find_hanging(struct search *search) {
    struct gh_dominators *found = search->found;
    uint32_t count = search->graph->block_count;
    struct gh_bits led = {0};
    gh_bits_reserve(&led, count);
    gh_bits_reserve(&found->hanging, count);
    for (uint32_t node = 0; node < count; node++)
        if (!gh_bits_has(&found->reached, node) && !gh_bits_has(&led, node))
            flood_lost(search, node, &led);
    for (uint32_t node = count; node-- > 0;)
        if (!gh_bits_has(&found->reached, node) && !gh_bits_has(&led, node) &&
            !gh_bits_has(&found->hanging, node))
            flood_lost(search, node, &found->hanging);
    gh_bits_free(&led);
}

/* ---- The search ---- */

static uint32_t step_down(struct search *search, uint32_t parent) {
    uint32_t place = search->found->place_count++;
    search->above[place] = parent;
    search->semi[place] = GH_NO_EDGE;
    search->step_count++;
    return place;
}

static uint32_t step_up(struct search *search, uint32_t place) {
    gh_bits_add(&search->steps, search->step_count++);
    return search->above[place];
}

/* The node's place takes the room of its first edge. */
static uint32_t enter(struct search *search, uint32_t node, uint32_t parent) {
    uint32_t place = step_down(search, parent);
    gh_bits_add(&search->found->reached, node);
    search->low[place] = search->graph->first_edges[node];
    search->graph->first_edges[node] = place;
    return place;
}

/* An edge to a node that is known already becomes a link in that node's list. That is done for many at once,
 * since each misses the cache twice. */
static void link_waiting(struct search *search) {
    struct gh_graph *graph = search->graph;
    uint32_t places[GH_COUNT_OF(search->waiting)];
    for (size_t i = 0; i < search->waiting_count; i++) {
        places[i] = graph->first_edges[graph->edges[search->waiting[i]] & ~GH_EDGE_INTERIOR];
        __builtin_prefetch(&search->semi[places[i]]);
    }
    for (size_t i = 0; i < search->waiting_count; i++)
        if (places[i] >= search->rank_start) {
            graph->edges[search->waiting[i]] = search->semi[places[i]];
            search->semi[places[i]] = search->waiting[i];
        }
    search->waiting_count = 0;
}

static void search_from(struct search *search, uint32_t part_node, uint32_t root_place) {
    struct gh_graph *graph = search->graph;
    for (uint32_t place = enter(search, part_node, root_place); place != root_place;) {
        uint32_t edge = search->low[place];
        if (edge == GH_NO_EDGE) {
            place = step_up(search, place);
            continue;
        }
        uint32_t next = search->low[place] = gh_next_edge(graph, edge);
        uint32_t node = graph->edges[edge] & ~GH_EDGE_INTERIOR;
        if (next != GH_NO_EDGE)
            __builtin_prefetch(&graph->first_edges[graph->edges[next] & ~GH_EDGE_INTERIOR]);
        if (!gh_bits_has(&search->found->reached, node)) {
            place = enter(search, node, place);
        } else {
            search->waiting[search->waiting_count++] = edge;
            if (search->waiting_count == GH_COUNT_OF(search->waiting))
                link_waiting(search);
        }
    }
    link_waiting(search);
}

static void search_roots(struct search *search, const struct gh_roots *roots) {
    struct gh_dominators *found = search->found;
    uint32_t root_place = 0;
    found->place_count = 1;
    found->first_doubtful_place = UINT32_MAX;
    for (size_t i = 0; i < roots->part_count; i++) {
        const struct gh_root_part *part = &roots->parts[i];
        bool is_new_rank = i == 0 || part[-1].rank != part->rank;
        if (is_new_rank)
            search->rank_start = found->place_count;
        if (is_new_rank && part->rank == GH_RANK_DOUBTFUL)
            found->first_doubtful_place = found->place_count;
        if (is_new_rank || part[-1].root != part->root)
            root_place = step_down(search, root_place ? step_up(search, root_place) : 0);
        search_from(search, part->node, root_place);
    }
}

/* ---- Dominators ---- */

/* The lowest semidominator on the way up from `place`, among the places above `limit`. It shortens the way,
 * which it finds again by turning its links round. */
static uint32_t lowest_above(struct search *search, uint32_t place, uint32_t limit) {
    uint32_t *above = search->above, *low = search->low, below = 0;
    while (above[place] > limit) {
        uint32_t next = above[place];
        __builtin_prefetch(&low[place]);
        above[place] = below;
        below = place;
        place = next;
    }
    uint32_t top = above[place], lowest = low[place];
    while (below != 0) {
        uint32_t next = above[below];
        above[below] = top;
        lowest = low[below] = GH_MIN(low[below], lowest);
        below = next;
    }
    return lowest;
}

static uint32_t source_of(const struct gh_graph *graph, uint32_t edge) {
    return gh_bits_select(&graph->sources, gh_bits_rank(&graph->last_edges, edge));
}

/* Edges that lead to the places of one batch. Each step on them is taken for all before the next, so that
 * their misses of the cache overlap. */
struct batch {
    uint32_t from[BATCH_PLACES * BATCH_ROUNDS]; /* an edge, then its node, then that one's place */
    uint32_t next[BATCH_PLACES * BATCH_ROUNDS]; /* 1 + the index of another for the same place, or 0 */
    uint32_t firsts[BATCH_PLACES];              /* likewise, by the distance below the batch's top */
};

/* Takes the first few edges off each list. */
static void fill_batch(struct search *search, struct batch *batch, uint32_t top, uint32_t places) {
    const struct gh_graph *graph = search->graph;
    uint32_t count = 0;
    memset(batch->firsts, 0, sizeof batch->firsts);
    for (uint32_t round = 0, before = UINT32_MAX; round < BATCH_ROUNDS && count != before; round++) {
        before = count;
        for (uint32_t i = 0; i < places; i++) {
            uint32_t edge = search->semi[top - i];
            if (edge == GH_NO_EDGE)
                continue;
            search->semi[top - i] = graph->edges[edge];
            __builtin_prefetch(&graph->last_edges.words[edge / 64]);
            __builtin_prefetch(&graph->last_edges.ranks[edge / 64]);
            batch->from[count] = edge;
            batch->next[count] = batch->firsts[i];
            batch->firsts[i] = ++count;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        batch->from[i] = source_of(graph, batch->from[i]);
        __builtin_prefetch(&graph->first_edges[batch->from[i]]);
    }
    uint32_t ahead[GH_COUNT_OF(batch->from)], climbing = 0;
    for (uint32_t i = 0; i < count; i++) {
        ahead[climbing] = batch->from[i] = graph->first_edges[batch->from[i]];
        climbing += ahead[climbing] > top + BATCH_PLACES;
    }
    for (int step = 0; step < LOOK_AHEAD && climbing > 0; step++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < climbing; i++) {
            __builtin_prefetch(&search->low[ahead[i]]);
            ahead[i] = search->above[ahead[i]];
        }
        for (uint32_t i = 0; i < climbing; i++) {
            ahead[kept] = ahead[i];
            kept += ahead[kept] > top + BATCH_PLACES;
        }
        climbing = kept;
    }
}

static uint32_t lower_semi(struct search *search, uint32_t limit, uint32_t semi, uint32_t from_place) {
    uint32_t through = from_place > limit ? lowest_above(search, from_place, limit) : from_place;
    return GH_MIN(semi, through);
}

static void find_semidominators(struct search *search) {
    struct gh_graph *graph = search->graph;
    struct batch batch;
    gh_bits_index(&graph->last_edges);
    gh_bits_index(&graph->sources);
    for (uint32_t top = search->found->place_count - 1, places; top > 0; top -= places) {
        places = GH_MIN(top, (uint32_t)BATCH_PLACES);
        fill_batch(search, &batch, top, places);
        for (uint32_t place = top; place > top - places; place--) {
            uint32_t semi = search->above[place];
            for (uint32_t at = batch.firsts[top - place]; at; at = batch.next[at - 1])
                semi = lower_semi(search, place, semi, batch.from[at - 1]);
            for (uint32_t edge = search->semi[place]; edge != GH_NO_EDGE && semi > 0;
                 edge = graph->edges[edge])
                semi = lower_semi(search, place, semi, graph->first_edges[source_of(graph, edge)]);
            search->semi[place] = search->low[place] = semi;
        }
    }
}

static void restore_parents(struct search *search) {
    size_t step = 0;
    for (uint32_t place = 1; place < search->found->place_count; place++) {
        uint32_t parent = place - 1;
        while (gh_bits_has(&search->steps, step++))
            parent = search->above[parent];
        search->above[place] = parent;
    }
}

/* A place's dominator is the first one above its parent that is not past its semidominator. Jumps of
 * skew-binary lengths find that in logarithmic time; by single steps, a list whose items are also in a table
 * would be quadratic. */
static void find_dominators(struct search *search) {
    uint32_t *above = search->above, *depth = search->semi, *jump = search->low;
    above[0] = depth[0] = jump[0] = 0;
    for (uint32_t place = 1; place < search->found->place_count; place++) {
        uint32_t semi = search->semi[place], at = above[place];
        while (at > semi)
            at = jump[at] > semi ? jump[at] : above[at];
        uint32_t far = jump[at];
        above[place] = at;
        depth[place] = depth[at] + 1;
        jump[place] = depth[at] - depth[far] == depth[far] - depth[jump[far]] ? jump[far] : at;
    }
}

void gh_dominators_find(struct gh_dominators *found, struct gh_graph *graph, const struct gh_roots *roots) {
    size_t most_places = graph->node_count + roots->part_count + 1;
    struct search search = {.found = found,
                            .graph = graph,
                            .above = gh_long_array(NULL, most_places),
                            .semi = gh_long_array(NULL, most_places),
                            .low = gh_long_array(NULL, most_places)};
    *found = (struct gh_dominators){0};
    gh_bits_reserve(&found->reached, graph->node_count);
    gh_bits_reserve(&search.steps, 2 * most_places);
    if (graph->has_interior)
        find_firm(&search);
    search_roots(&search, roots);
    find_hanging(&search);
    find_semidominators(&search);
    gh_graph_free_edges(graph);
    restore_parents(&search);
    find_dominators(&search);
    found->places = graph->first_edges;
    found->dominators = search.above;
    graph->first_edges = NULL;
    free(search.semi);
    free(search.low);
    gh_bits_free(&search.steps);
}

void gh_dominators_free(struct gh_dominators *found) {
    gh_bits_free(&found->reached);
    gh_bits_free(&found->firm);
    gh_bits_free(&found->hanging);
    free(found->places);
    free(found->dominators);
}
