#include "cli/probes/graph/dominators.h"

#include "cli/common/memory.h"
#include "cli/probes/graph/foresight.h"

/* With powers of two, the ends of all stretches would fall into one set of the cache. */
enum { BATCH_PLACES = 250, BATCH_ROUNDS = 16, STRETCH_PLACES = 50250 };

/* The arrays are by place, and each serves several ends in turn. */
struct search {
    struct gh_dominators *found;
    struct gh_graph *graph;
    uint32_t *above; /* the parent in the search; then an ancestor; then the dominator */
    /* The room of the foresight; then the list of edges that lead here; then the semidominator; then the
     * depth. */
    uint32_t *semi;
    /* The next edge to follow; then the lowest place with an edge to here; then the lowest semidominator up
     * to `above`; then a jump. */
    uint32_t *low;
    /* The shape of the search, from which the parents are had again: a 1 for each step up, a 0 for each one
     * down. */
    struct gh_bits steps;
    size_t step_count;
    struct gh_bits others; /* the edges that led the search to a node that it knew */
    struct gh_foresight foresight;
    uint32_t rank_starts[GH_RANK_DOUBTFUL + 1], rank_count; /* the first place of each rank of roots */
    bool has_entered_interior;
};

static uint32_t source_of(const struct gh_graph *graph, uint32_t edge) {
    return gh_bits_select(&graph->sources, gh_bits_rank(&graph->last_edges, edge));
}

/* The first member from `number` on, or GH_NO_EDGE. */
static uint32_t next_in(const struct gh_bits *bits, uint64_t number) {
    for (uint64_t at = number / 64, mask = UINT64_MAX << number % 64; at < bits->word_count;
         at++, mask = UINT64_MAX)
        if (bits->words[at] & mask)
            return (uint32_t)(at * 64) + (uint32_t)__builtin_ctzll(bits->words[at] & mask);
    return GH_NO_EDGE;
}

/* ---- Floods ---- */

/* For a block whose entry of `first_edges` has become its place. */
static uint32_t first_edge_of(const struct gh_graph *graph, uint32_t node) {
    if (!gh_bits_has(&graph->sources, node))
        return GH_NO_EDGE;
    uint32_t before = gh_bits_rank(&graph->sources, node);
    return before ? gh_bits_select(&graph->last_edges, before - 1) + 1 : 0;
}

/* The search has marked the blocks that it came to by their starts all the way. Its other edges lead to the
 * rest. */
static void complete_firm(struct search *search) {
    const struct gh_graph *graph = search->graph;
    struct gh_bits *firm = &search->found->firm;
    uint32_t *queue = search->low;
    size_t end = 0;
    for (uint32_t edge = next_in(&search->others, 0); edge != GH_NO_EDGE;
         edge = next_in(&search->others, edge + 1)) {
        uint32_t node = graph->edges[edge];
        if (!(node & GH_EDGE_INTERIOR) && !gh_bits_has(firm, node) &&
            gh_bits_has(firm, source_of(graph, edge))) {
            gh_bits_add(firm, node);
            queue[end++] = node;
        }
    }
    for (size_t at = 0; at < end; at++) {
        for (uint32_t edge = first_edge_of(graph, queue[at]); edge != GH_NO_EDGE;
             edge = gh_next_edge(graph, edge)) {
            uint32_t node = graph->edges[edge];
            if (!(node & GH_EDGE_INTERIOR) && !gh_bits_has(firm, node)) {
                gh_bits_add(firm, node);
                queue[end++] = node;
            }
        }
        queue[at] = GH_NO_EDGE;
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
    search->low[place] = GH_NO_EDGE;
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

GH_INLINE void fetch_from(const struct search *search, uint32_t node) {
    gh_fetch_edges(&search->foresight, search->graph, node);
    if (!search->foresight.later)
        return;
    uint32_t later = gh_foresee(&search->foresight, search->graph, node);
    __builtin_prefetch(&search->found->reached.words[later / 64]);
    if (search->found->firm.words)
        __builtin_prefetch(&search->found->firm.words[later / 64]);
}

static void search_from(struct search *search, uint32_t part_node, uint32_t root_place) {
    struct gh_graph *graph = search->graph;
    struct gh_bits *firm = &search->found->firm;
    uint32_t interior_place = 0; /* the first on the way here that was entered past its start */
    if (firm->words)
        gh_bits_add(firm, part_node);
    for (uint32_t place = enter(search, part_node, root_place); place != root_place;) {
        uint32_t edge = search->low[place];
        if (edge == GH_NO_EDGE) {
            interior_place = place == interior_place ? 0 : interior_place;
            place = step_up(search, place);
            continue;
        }
        uint32_t node = graph->edges[edge] & ~GH_EDGE_INTERIOR;
        search->low[place] = gh_next_edge(graph, edge);
        if (gh_bits_has(&search->found->reached, node)) {
            gh_bits_add(&search->others, edge);
            continue;
        }
        fetch_from(search, node);
        place = enter(search, node, place);
        if (!interior_place && graph->edges[edge] & GH_EDGE_INTERIOR) {
            interior_place = place;
            search->has_entered_interior = true;
        }
        if (!interior_place && firm->words)
            gh_bits_add(firm, node);
    }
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
            search->rank_starts[search->rank_count++] = found->place_count;
        if (is_new_rank && part->rank == GH_RANK_DOUBTFUL)
            found->first_doubtful_place = found->place_count;
        if (is_new_rank || part[-1].root != part->root)
            root_place = step_down(search, root_place ? step_up(search, root_place) : 0);
        search_from(search, part->node, root_place);
    }
}

/* ---- Dominators ---- */

static uint32_t rank_start_of(const struct search *search, uint32_t place) {
    uint32_t rank = search->rank_count - 1;
    while (search->rank_starts[rank] > place)
        rank--;
    return search->rank_starts[rank];
}

/* An edge back to an earlier place becomes a link in that place's list. One that leads forward needs no list.
 * Many are taken at once, since each misses the cache twice. */
static void link_others(struct search *search) {
    struct gh_graph *graph = search->graph;
    uint32_t edges[BATCH_PLACES], from[BATCH_PLACES], to[BATCH_PLACES];
    for (uint32_t edge = next_in(&search->others, 0); edge != GH_NO_EDGE;) {
        size_t count = 0;
        for (; edge != GH_NO_EDGE && count < BATCH_PLACES; edge = next_in(&search->others, edge + 1)) {
            to[count] = graph->edges[edge] & ~GH_EDGE_INTERIOR;
            __builtin_prefetch(&graph->first_edges[to[count]]);
            from[count] = graph->first_edges[source_of(graph, edge)];
            edges[count++] = edge;
        }
        for (size_t i = 0; i < count; i++) {
            to[i] = graph->first_edges[to[i]];
            __builtin_prefetch((to[i] > from[i] ? search->low : search->semi) + to[i]);
        }
        for (size_t i = 0; i < count; i++)
            if (to[i] > from[i]) {
                search->low[to[i]] = GH_MIN(search->low[to[i]], from[i]);
            } else if (to[i] >= rank_start_of(search, from[i])) {
                graph->edges[edges[i]] = search->semi[to[i]];
                search->semi[to[i]] = edges[i];
            }
    }
}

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

/* Makes each place of a stretch that was just done lead out of it in one step, while it is still in the
 * cache. The ways up from there meet in a few places, which stay in the cache too. */
static void shorten_stretch(struct search *search, uint32_t limit, uint32_t top) {
    uint32_t *above = search->above, *low = search->low;
    for (uint32_t place = limit + 1; place <= top; place++)
        if (above[place] > limit) {
            low[place] = GH_MIN(low[place], low[above[place]]);
            above[place] = above[above[place]];
        }
}

/* Edges that lead to the places of one batch. Each step on them is taken for all before the next, so that
 * their misses of the cache overlap. */
struct batch {
    uint32_t from[BATCH_PLACES * BATCH_ROUNDS]; /* an edge, then its node, then that one's place */
    uint32_t next[BATCH_PLACES * BATCH_ROUNDS]; /* 1 + the index of another for the same place, or 0 */
    uint32_t firsts[BATCH_PLACES];              /* likewise, by the distance below the batch's top */
};

/* Takes the first few edges off each list. */
static uint32_t take_edges(struct search *search, struct batch *batch, uint32_t top, uint32_t places) {
    const struct gh_graph *graph = search->graph;
    uint32_t count = 0, lists[BATCH_PLACES] = {0}, list_count = 0;
    memset(batch->firsts, 0, sizeof batch->firsts);
    for (uint32_t i = 0; i < places; i++) {
        lists[list_count] = i;
        list_count += search->semi[top - i] != GH_NO_EDGE;
    }
    for (uint32_t round = 0; round < BATCH_ROUNDS && list_count > 0; round++) {
        for (uint32_t at = 0; at < list_count; at++) {
            uint32_t i = lists[at], edge = search->semi[top - i];
            search->semi[top - i] = graph->edges[edge];
            __builtin_prefetch(&graph->last_edges.words[edge / 64]);
            __builtin_prefetch(&graph->last_edges.ranks[edge / 64]);
            batch->from[count] = edge;
            batch->next[count] = batch->firsts[i];
            batch->firsts[i] = ++count;
        }
        uint32_t kept = 0;
        for (uint32_t at = 0; at < list_count; at++) {
            lists[kept] = lists[at];
            kept += search->semi[top - lists[kept]] != GH_NO_EDGE;
        }
        list_count = kept;
    }
    return count;
}

static void fill_batch(struct search *search, struct batch *batch, uint32_t top, uint32_t places) {
    const struct gh_graph *graph = search->graph;
    uint32_t count = take_edges(search, batch, top, places);
    for (uint32_t i = 0; i < count; i++) {
        batch->from[i] = gh_bits_rank(&graph->last_edges, batch->from[i]);
        __builtin_prefetch(&graph->sources.hints[batch->from[i] / 64]);
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t word = graph->sources.hints[batch->from[i] / 64];
        __builtin_prefetch(&graph->sources.words[word]);
        __builtin_prefetch(&graph->sources.ranks[word]);
    }
    for (uint32_t i = 0; i < count; i++) {
        batch->from[i] = gh_bits_select(&graph->sources, batch->from[i]);
        __builtin_prefetch(&graph->first_edges[batch->from[i]]);
    }
    for (uint32_t i = 0; i < count; i++) {
        batch->from[i] = graph->first_edges[batch->from[i]];
        __builtin_prefetch(&search->above[batch->from[i]]);
        __builtin_prefetch(&search->low[batch->from[i]]);
    }
}

static uint32_t lower_semi(struct search *search, uint32_t limit, uint32_t semi, uint32_t from_place) {
    uint32_t through = from_place > limit ? lowest_above(search, from_place, limit) : from_place;
    return GH_MIN(semi, through);
}

static void find_semidominators(struct search *search) {
    struct gh_graph *graph = search->graph;
    struct batch batch;
    uint32_t stretch_top = search->found->place_count - 1;
    for (uint32_t top = search->found->place_count - 1, places; top > 0; top -= places) {
        places = GH_MIN(top, (uint32_t)BATCH_PLACES);
        fill_batch(search, &batch, top, places);
        for (uint32_t place = top; place > top - places; place--) {
            uint32_t semi = GH_MIN(search->above[place], search->low[place]);
            for (uint32_t at = batch.firsts[top - place]; at; at = batch.next[at - 1])
                semi = lower_semi(search, place, semi, batch.from[at - 1]);
            for (uint32_t edge = search->semi[place]; edge != GH_NO_EDGE && semi > 0;
                 edge = graph->edges[edge])
                semi = lower_semi(search, place, semi, graph->first_edges[source_of(graph, edge)]);
            search->semi[place] = search->low[place] = semi;
        }
        if (stretch_top - (top - places) >= STRETCH_PLACES) {
            shorten_stretch(search, top - places, stretch_top);
            stretch_top = top - places;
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
    graph->edges = xrealloc(graph->edges, (graph->edge_count + 1) * sizeof *graph->edges);
    size_t most_places = graph->node_count + roots->part_count + 1;
    struct search search = {.found = found,
                            .graph = graph,
                            .above = gh_long_array(NULL, most_places),
                            .semi = gh_long_array(NULL, most_places),
                            .low = gh_long_array(NULL, most_places)};
    *found = (struct gh_dominators){0};
    gh_bits_reserve(&found->reached, graph->node_count);
    gh_bits_reserve(&search.steps, 2 * most_places);
    gh_bits_reserve(&search.others, graph->edge_count);
    if (graph->has_interior)
        gh_bits_reserve(&found->firm, graph->node_count);
    gh_foresight_make(&search.foresight, graph, search.semi, search.low);
    search_roots(&search, roots);
    gh_foresight_free(&search.foresight);
    for (uint32_t place = 0; place < found->place_count; place++)
        search.semi[place] = GH_NO_EDGE;
    gh_bits_index(&graph->last_edges);
    gh_bits_index(&graph->sources);
    if (search.has_entered_interior)
        complete_firm(&search);
    link_others(&search);
    gh_bits_free(&search.others);
    find_semidominators(&search);
    find_hanging(&search);
    gh_graph_free_edges(graph);
    restore_parents(&search);
    find_dominators(&search);
    found->places = graph->first_edges;
    found->dominators = search.above;
    graph->first_edges = NULL;
    found->room = search.low;
    free(search.semi);
    gh_bits_free(&search.steps);
}

void gh_dominators_free(struct gh_dominators *found) {
    gh_bits_free(&found->reached);
    gh_bits_free(&found->firm);
    gh_bits_free(&found->hanging);
    free(found->places);
    free(found->dominators);
    free(found->room);
}
