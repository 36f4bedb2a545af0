#include "cli/probes/graph/roots.h"

#include "cli/common/memory.h"
#include "cli/probes/still/room.h"

static void add_hits(struct gh_roots *roots, uint64_t address, const struct gh_core_thread *thread,
                     const uint64_t *words, size_t count) {
    for (size_t first = 0; first < count; first += 64) {
        uint64_t mask = 0;
        for (size_t i = first; i < GH_MIN(count, first + 64); i++) {
            uint32_t edge = words[i] < GH_UNIT_BYTES ? GH_NO_EDGE : gh_edge_of(roots->graph, words[i]);
            if (edge != GH_NO_EDGE) {
                gh_graph_add_edge(roots->graph, edge);
                mask |= UINT64_C(1) << (i - first);
            }
        }
        if (mask)
            *GH_APPEND(roots->hits, roots->hit_count, roots->hit_capacity) =
                (struct gh_root_hits){thread ? 0 : address + first * sizeof *words, mask, thread};
    }
}

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count) {
    struct gh_roots *roots = context;
    add_hits(roots, address, NULL, words, count);
    gh_stacks_notice(&roots->stacks, words, count);
}

static void read_unless_own(struct gh_roots *roots, struct gh_still *still, struct gh_range range,
                            bool is_shared) {
    while (range.start < range.end) {
        const struct gh_range *own = gh_range_from(still->blocks.own, still->blocks.own_count, range.start);
        uint64_t end = own ? GH_MIN(gh_align_down(own->start, sizeof end), range.end) : range.end;
        gh_still_visit(still, (struct gh_range){range.start, end}, is_shared, read_words, roots);
        range.start = own && own->end < range.end ? gh_align_up(own->end, sizeof end) : range.end;
    }
}

static void read_mapping(struct gh_roots *roots, struct gh_still *still, const struct gh_mapping *mapping) {
    for (uint64_t at = mapping->start; at < mapping->end;) {
        const struct gh_thread_stack *stack = gh_stack_from(&roots->stacks, at);
        uint64_t end = stack ? GH_MIN(stack->range.start, mapping->end) : mapping->end;
        read_unless_own(roots, still, (struct gh_range){at, end}, mapping->shared);
        if (!stack)
            return;
        read_unless_own(
            roots, still,
            (struct gh_range){GH_MAX(at, stack->live_start), GH_MIN(stack->range.end, mapping->end)},
            mapping->shared);
        at = stack->range.end;
    }
}

static bool is_root(const struct gh_still *still, const struct gh_mapping *mapping) {
    /* A core does not say what was once writable, but it stores little else. */
    if (still->core)
        return mapping->writable || mapping->kind != GH_MAPPING_FILE ||
               !(mapping->executable || mapping->shared);
    /* Before Linux 6.7, an empty reservation would take seconds for each terabyte. */
    bool is_empty = mapping->resident_bytes + mapping->swap_bytes + mapping->hugetlb_bytes == 0;
    return gh_may_hold_pointers(still->mappings, mapping) &&
           !(is_empty && mapping->end - mapping->start > UINT32_MAX);
}

void gh_roots_read(struct gh_roots *roots, struct gh_graph *graph, struct gh_still *still,
                   const struct gh_snapshot *snapshot) {
    roots->graph = graph;
    roots->first_edge = graph->edge_count;
    gh_stacks_find(&roots->stacks, still, snapshot->pid, snapshot->is_forked);
    const struct gh_mapping *list = still->mappings->list.data;
    for (size_t i = 0; i < gh_mappings_count(still->mappings); i++)
        if (is_root(still, &list[i]))
            read_mapping(roots, still, &list[i]);
    for (size_t i = 0; i < roots->stacks.count; i++) {
        const struct gh_thread_stack *stack = &roots->stacks.items[i];
        if (stack->is_in_doubt)
            read_unless_own(roots, still, (struct gh_range){stack->range.start, stack->live_start}, false);
    }
    for (size_t i = 0; i < still->thread_count; i++)
        if (still->threads[i].live_stack == 0)
            add_hits(roots, 0, &still->threads[i], still->threads[i].words, still->threads[i].word_count);
}

void gh_roots_free(struct gh_roots *roots) {
    for (size_t i = 0; i < roots->root_count; i++)
        free(roots->roots[i].name);
    for (size_t i = 0; i < roots->part_count; i++)
        free(roots->parts[i].name);
    free(roots->roots);
    free(roots->parts);
    free(roots->hits);
    gh_stacks_free(&roots->stacks);
}
