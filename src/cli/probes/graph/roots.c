#include "cli/probes/graph/roots.h"

#include "cli/common/memory.h"
#include "cli/probes/graph/variables.h"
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
                (struct gh_root_hits){address == 0 ? 0 : address + first * sizeof *words, mask, thread};
    }
}

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count) {
    struct gh_roots *roots = context;
    add_hits(roots, address, NULL, words, count);
    gh_stacks_notice_contexts(&roots->stacks, address, words, count);
    gh_stacks_notice_records(&roots->stacks, address, words, count);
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

/* In the midst of a call, the allocator may know a live block only by its descriptor. */
static void read_descriptors(struct gh_roots *roots, const struct gh_still *still,
                             const struct gh_core_thread *thread) {
    const struct gh_mapping *code = gh_mapping_at(still->mappings, thread->program_counter);
    const struct gh_mapping *library = gh_mapping_at(still->mappings, still->root_address);
    if (!code || !library ||
        strcmp(gh_mapping_path(still->mappings, code), gh_mapping_path(still->mappings, library)) != 0)
        return;
    const struct gh_block_list *list = &still->blocks;
    for (const struct gh_block_group *group = list->groups; group < list->groups + list->group_count;
         group++) {
        size_t bytes = group->kind == GH_GROUP_GUARDED ? sizeof(struct gh_guarded) : sizeof(struct gh_unit);
        for (size_t i = 0; group->kind != GH_GROUP_SPAN && i < thread->general_count; i++)
            if (thread->words[i] - group->descriptor < bytes)
                add_hits(roots, 0, thread, &group->base, 1);
    }
}

void gh_roots_read(struct gh_roots *roots, struct gh_graph *graph, struct gh_still *still,
                   const struct gh_snapshot *snapshot) {
    roots->graph = graph;
    roots->first_edge = graph->edge_count;
    const struct gh_mapping *list = still->mappings->list.data;
    for (size_t i = 0; i < gh_mappings_count(still->mappings); i++)
        if (is_root(still, &list[i]))
            read_unless_own(roots, still, (struct gh_range){list[i].start, list[i].end}, list[i].shared);
    gh_stacks_add_ended(&roots->stacks, still, snapshot->is_forked);
    for (size_t i = 0; i < still->thread_count; i++) {
        const struct gh_core_thread *thread = &still->threads[i];
        if (thread->live_stack != 0)
            continue;
        add_hits(roots, 0, thread, thread->words,
                 gh_is_in_call_of_libc(still, thread) ? thread->general_count : thread->word_count);
        read_descriptors(roots, still, thread);
    }
    add_hits(roots, 0, NULL, still->epoll.words, still->epoll.word_count);
}

void gh_roots_drop_dead(struct gh_roots *roots, struct gh_modules *modules) {
    struct gh_graph *graph = roots->graph;
    const struct gh_thread_stack *unwound = NULL;
    size_t edge = roots->first_edge;
    graph->edge_count = edge;
    for (size_t i = 0; i < roots->hit_count; i++) {
        struct gh_root_hits *hits = &roots->hits[i];
        for (uint64_t mask = hits->mask; mask; mask &= mask - 1, edge++) {
            unsigned bit = gh_lowest_bit(mask);
            uint64_t address = hits->address + bit * sizeof address;
            struct gh_thread_stack *stack = hits->address ? gh_stack_from(&roots->stacks, address) : NULL;
            bool is_below = stack && address >= stack->range.start && address < stack->live_start;
            if (is_below && stack->thread && stack != unwound && !stack->is_in_doubt) {
                stack->is_in_doubt = !gh_stack_unwinds_to_start(modules, stack);
                unwound = stack;
            }
            if (is_below && !stack->is_in_doubt)
                hits->mask &= ~(UINT64_C(1) << bit);
            else
                graph->edges[graph->edge_count++] = graph->edges[edge];
        }
    }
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
