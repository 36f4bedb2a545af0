#include "cli/probes/graph/graph.h"

#include "cli/common/memory.h"

enum { EDGE_STEP = 1 << 20, TYPE_WORDS = 8, MOST_JUDGED_WORDS = 1 << 18, NO_TYPE = UINT16_MAX + 1 };

enum { SPAN_WORDS = GH_SPAN_MAX_UNITS * (GH_UNIT_BYTES / 8), NEAR_BYTES = 1 << 20 };

struct reading {
    struct gh_graph *graph;
    struct gh_still *still;
    struct gh_stacks *stacks;
    struct gh_range *constants; /* the mappings of files that cannot be written */
    size_t constant_count;
    struct gh_number_map judged; /* a word, plus 1 if it is inner, to its type */
    uint32_t node, last_edge;
    uint64_t block;
    struct gh_range heap; /* from the first block to the last */
    uint64_t span[SPAN_WORDS], distant[SPAN_WORDS];
};

void gh_graph_grow(struct gh_graph *graph) {
    if (graph->edge_capacity >= GH_NO_EDGE - GH_NO_EDGE / 4) {
        graph->is_too_large = true;
        graph->edge_count--;
        return;
    }
    graph->edge_capacity += GH_MAX(graph->edge_capacity / 4, (size_t)EDGE_STEP);
    graph->edges = gh_long_array(graph->edges, graph->edge_capacity);
    gh_bits_reserve(&graph->last_edges, graph->edge_capacity);
}

static void give_edges(struct gh_graph *graph, uint32_t node, size_t first, size_t end) {
    graph->first_edges[node] = first < end ? (uint32_t)first : GH_NO_EDGE;
    if (first < end) {
        gh_bits_add(&graph->last_edges, end - 1);
        gh_bits_add(&graph->sources, node);
    }
}

uint32_t gh_graph_add_root(struct gh_graph *graph, size_t first, size_t end) {
    enum { STEP = 1024 };
    if ((graph->node_count - graph->block_count) % STEP == 0) {
        graph->first_edges =
            xrealloc(graph->first_edges, ((size_t)graph->node_count + STEP) * sizeof(uint32_t));
        gh_bits_reserve(&graph->sources, (size_t)graph->node_count + STEP);
    }
    give_edges(graph, graph->node_count, first, end);
    return graph->node_count++;
}

/* ---- Types ---- */

static void list_constants(struct reading *reading) {
    const struct gh_mappings *mappings = reading->still->mappings;
    const struct gh_mapping *list = mappings->list.data;
    reading->constants = xcalloc(gh_mappings_count(mappings) + 1, sizeof *reading->constants);
    for (size_t i = 0; i < gh_mappings_count(mappings); i++) {
        bool is_loaded = false; /* as code, since a read of a data file could block */
        for (size_t j = i > 4 ? i - 4 : 0; j <= i; j++)
            is_loaded |=
                list[j].executable && list[j].path_at != 0 &&
                strcmp(gh_mapping_path(mappings, &list[j]), gh_mapping_path(mappings, &list[i])) == 0;
        if (is_loaded && list[i].kind == GH_MAPPING_FILE && !list[i].writable && !list[i].shared)
            reading->constants[reading->constant_count++] = (struct gh_range){list[i].start, list[i].end};
    }
}

static bool is_constant(const struct reading *reading, uint64_t address) {
    const struct gh_range *range = gh_range_from(reading->constants, reading->constant_count, address);
    return range && range->start <= address;
}

/* A vtable has the distance to the object's top and its type_info before its functions. Its symbol has the
 * last word, so one that a core lacks may pass. */
static bool may_be_vtable(const struct reading *reading, uint64_t address) {
    uint64_t words[3];
    if (!gh_source_read(&reading->still->source, address - 2 * sizeof *words, words, sizeof words))
        return reading->still->core != NULL;
    return words[0] == 0 && (words[1] == 0 || is_constant(reading, words[1])) &&
           is_constant(reading, words[2]);
}

static uint16_t type_of(struct reading *reading, uint64_t word, bool is_inner) {
    if (word % sizeof word != 0 || reading->constant_count == 0 || word < reading->constants[0].start ||
        word >= reading->constants[reading->constant_count - 1].end)
        return 0;
    uint64_t known = gh_number_of(&reading->judged, word + is_inner);
    struct gh_graph *graph = reading->graph;
    if (known || reading->judged.count >= MOST_JUDGED_WORDS || !is_constant(reading, word))
        return (uint16_t)known;
    known = NO_TYPE;
    if (graph->type_count < UINT16_MAX && may_be_vtable(reading, word)) {
        *GH_APPEND(graph->types, graph->type_count, graph->type_capacity) =
            (struct gh_block_type){word, is_inner};
        known = graph->type_count;
    }
    *gh_number_at(&reading->judged, word + is_inner) = known;
    return (uint16_t)known;
}

/* ---- Blocks ---- */

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count) {
    struct reading *reading = context;
    struct gh_graph *graph = reading->graph;
    size_t type_words = address == reading->block ? TYPE_WORDS : 0;
    if (count >= GH_CONTEXT_WORDS)
        gh_stacks_notice_contexts(reading->stacks, address, words, count);
    for (size_t i = 0; i < count; i++) {
        if (words[i] < GH_UNIT_BYTES)
            continue;
        uint32_t edge = gh_edge_of(graph, words[i]);
        uint16_t type = edge == GH_NO_EDGE && i < type_words ? type_of(reading, words[i], i > 0) : 0;
        if (type) {
            graph->block_types[reading->node] = type;
            type_words = 0;
        }
        if (edge == GH_NO_EDGE || edge == reading->last_edge || (edge & ~GH_EDGE_INTERIOR) == reading->node)
            continue;
        gh_graph_add_edge(graph, edge);
        reading->last_edge = edge;
    }
}

/* Fetches what the span's pointers to distant blocks will need. In this loop their misses of the cache
 * overlap. */
static void look_ahead(struct reading *reading, const struct gh_block_group *group, size_t count) {
    const struct gh_graph *graph = reading->graph;
    size_t distant = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = reading->distant[distant] = reading->span[i];
        distant += (word - reading->heap.start < reading->heap.end - reading->heap.start) &
                   (word - group->base + NEAR_BYTES > 2 * (uint64_t)NEAR_BYTES);
    }
    for (size_t i = 0; i < distant; i++)
        gh_group_fetch(graph->list, reading->distant[i]);
    for (size_t i = 0; i < distant; i++) {
        uint64_t slot = 0;
        const struct gh_block_group *target = gh_group_find(graph->list, reading->distant[i], &slot);
        size_t word = target ? (target->first_slot + slot) / 64 : 0;
        __builtin_prefetch(&graph->live.words[word]);
        __builtin_prefetch(&graph->live.ranks[word]);
    }
}

static void read_group(struct reading *reading, const struct gh_block_group *group) {
    struct gh_graph *graph = reading->graph;
    uint64_t group_bytes = group->slots * group->slot_bytes;
    bool is_span = group->kind == GH_GROUP_SPAN && group_bytes <= sizeof reading->span &&
                   group->slot_bytes % sizeof(uint64_t) == 0;
    bool is_read = false;
    for (uint64_t slot = 0; slot < group->slots; slot++) {
        struct gh_listed_block block = gh_block_in(graph->list, group, slot);
        if (!gh_state_is_live(block.state))
            continue;
        if (is_span && !is_read) {
            gh_still_read(reading->still, (struct gh_range){group->base, group->base + group_bytes},
                          reading->span);
            look_ahead(reading, group, group_bytes / sizeof(uint64_t));
        }
        is_read = true;
        size_t first = graph->edge_count, count = block.size_bytes / sizeof(uint64_t);
        reading->block = block.address;
        reading->last_edge = GH_NO_EDGE;
        if (is_span)
            read_words(reading, block.address,
                       reading->span + (block.address - group->base) / sizeof(uint64_t), count);
        else
            gh_still_visit(reading->still,
                           (struct gh_range){block.address, block.address + count * sizeof(uint64_t)}, false,
                           read_words, reading);
        give_edges(graph, reading->node++, first, graph->edge_count);
    }
}

bool gh_graph_read_blocks(struct gh_graph *graph, struct gh_still *still, struct gh_stacks *stacks) {
    const struct gh_block_list *list = graph->list = &still->blocks;
    gh_bits_reserve(&graph->live, list->slot_count);
    for (struct gh_block_walk walk = {0}; gh_walk_on(list, &walk);)
        gh_bits_add(&graph->live, walk.block.number);
    uint64_t count = gh_bits_index(&graph->live);
    if (count > GH_MOST_NODES / 4 * 3)
        return false;
    graph->block_count = graph->node_count = (uint32_t)count;
    graph->first_edges = gh_long_array(NULL, count + 1);
    graph->block_types = xcalloc(count + 1, sizeof *graph->block_types);
    gh_bits_reserve(&graph->sources, count + UINT16_MAX);
    gh_graph_grow(graph);

    struct reading *reading = xcalloc(1, sizeof *reading);
    reading->graph = graph;
    reading->still = still;
    reading->stacks = stacks;
    if (list->group_count > 0)
        reading->heap = (struct gh_range){list->groups[0].base, list->groups[list->group_count - 1].base};
    list_constants(reading);
    for (size_t i = 0; i < list->group_count; i++)
        read_group(reading, &list->groups[i]);
    free(reading->constants);
    free(reading->judged.entries);
    free(reading);
    return true;
}

void gh_graph_free_edges(struct gh_graph *graph) {
    free(graph->edges);
    graph->edges = NULL;
    gh_bits_free(&graph->last_edges);
}

void gh_graph_free(struct gh_graph *graph) {
    gh_graph_free_edges(graph);
    gh_bits_free(&graph->live);
    gh_bits_free(&graph->sources);
    free(graph->first_edges);
    free(graph->block_types);
    free(graph->types);
}
