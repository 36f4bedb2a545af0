#include "inspect/parts.h"

#include "base/sys.h"

#include <string.h>

#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

/* More than what glibc's control block of a thread has after the address that we know in it. */
enum { THREAD_BLOCK_TAIL_BYTES = 4096, SMALLEST_FORKED_STACK_BYTES = 64 * 1024 };
#define MARKER_REACH_BYTES (256 * GH_MIB)

/* The range grows to whole pages, and an impossible one is ignored. */
static bool add_claim(struct gh_buffer *claims, uint64_t start, uint64_t bytes, enum gh_part part) {
    if (start == 0 || bytes == 0 || start >= HIGHEST_ADDRESS || bytes >= HIGHEST_ADDRESS)
        return true;
    struct gh_claim *claim = gh_buffer_extend(claims, sizeof *claim);
    if (claim)
        *claim = (struct gh_claim){gh_align_down(start, gh_page_bytes()),
                                   gh_align_up(start + bytes, gh_page_bytes()), part};
    return claim != NULL;
}

bool gh_claim_ranges(struct gh_buffer *claims, const struct gh_profile_range *ranges, size_t count,
                     enum gh_part part) {
    bool has_room = true;
    for (size_t i = 0; i < count; i++)
        has_room &= add_claim(claims, ranges[i].start, ranges[i].bytes, part);
    return has_room;
}

static bool claim_arenas(struct gh_buffer *claims, const struct gh_buffer *arenas, enum gh_part part) {
    bool has_room = true;
    const struct gh_arena_place *places = arenas->data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(*arenas, struct gh_arena_place); i++)
        has_room &= add_claim(claims, places[i].start, places[i].end - places[i].start, part);
    return has_room;
}

bool gh_claim_heap(struct gh_buffer *claims, const struct gh_heap_reader *heap) {
    const struct gh_large_block *blocks = heap->large_blocks.data;
    bool has_room = claim_arenas(claims, &heap->arenas, GH_PART_HEAP_LIVE) &&
                    claim_arenas(claims, &heap->metadata_arenas, GH_PART_HEAP_METADATA) &&
                    add_claim(claims, (uintptr_t)heap->books.page_map, GH_LEAF_COUNT * sizeof(uintptr_t),
                              GH_PART_HEAP_METADATA);
    for (size_t area = 0; area < GH_AREAS; area++)
        has_room &=
            add_claim(claims, heap->books.guarded.areas[area].start, heap->books.guarded.areas[area].bytes,
                      area < GH_AREA_RECORDS ? GH_PART_HEAP_LIVE : GH_PART_HEAP_METADATA);
    for (size_t i = 0; i < GH_BUFFER_COUNT(heap->leaves, uint64_t); i++)
        has_room &= add_claim(claims, ((const uint64_t *)heap->leaves.data)[i], sizeof(struct gh_leaf),
                              GH_PART_HEAP_METADATA);
    for (size_t i = 0; i < GH_BUFFER_COUNT(heap->large_blocks, struct gh_large_block); i++)
        has_room &= add_claim(claims, blocks[i].mapping, blocks[i].mapping_bytes, GH_PART_HEAP_LIVE);
    return has_room;
}

void gh_claims_settle(struct gh_buffer *claims) {
    struct gh_claim *list = claims->data;
    size_t kept = 0;
    gh_buffer_sort(claims, sizeof *list);
    for (size_t i = 0; i < GH_BUFFER_COUNT(*claims, struct gh_claim); i++) {
        struct gh_claim claim = list[i];
        struct gh_claim *last = kept > 0 ? &list[kept - 1] : NULL;
        if (last && last->end >= claim.end)
            continue;
        if (last && last->end >= claim.start && last->part == claim.part) {
            last->end = claim.end;
            continue;
        }
        claim.start = last ? GH_MAX(claim.start, last->end) : claim.start;
        list[kept++] = claim;
    }
    claims->used_bytes = kept * sizeof *list;
}

static bool follows_guard(const struct gh_mappings *mappings, const struct gh_mapping *mapping) {
    const struct gh_mapping *below = gh_mapping_at(mappings, mapping->start - 1);
    return below && !below->readable && below->kind == GH_MAPPING_ANONYMOUS;
}

/* A stack reaches from its guard up to its thread's control block. The guard is a mapping of its own, or from
 * glibc 2.42 a marker within the stack's, which then merges with its neighbours. The result is empty where
 * the thread runs on memory that the program provided, whose bounds we cannot know. */
static struct gh_claim find_stack(struct gh_residency *residency, const struct gh_mapping *mapping,
                                  uint64_t lowest, uint64_t block, bool is_first_thread) {
    bool is_at_top = mapping->end - block <= THREAD_BLOCK_TAIL_BYTES;
    bool is_guarded = follows_guard(residency->mappings, mapping);
    struct gh_claim stack = {lowest, is_at_top ? mapping->end : block + 1, GH_PART_STACKS};
    uint64_t reach = gh_align_down(gh_minus_or_zero(block, MARKER_REACH_BYTES), gh_page_bytes());
    uint64_t marker =
        is_at_top && is_guarded ? 0 : gh_guard_marker_below(residency, GH_MAX(lowest, reach), block);
    stack.start = GH_MAX(stack.start, marker);
    /* The first thread's block is among the loader's data, unless another thread forked this process. */
    bool is_stack = marker || (is_first_thread ? is_at_top && is_guarded : is_at_top || is_guarded);
    if (!is_stack || stack.start > block ||
        (is_first_thread && stack.end - stack.start < SMALLEST_FORKED_STACK_BYTES))
        return (struct gh_claim){0};
    return stack;
}

bool gh_claim_stacks(struct gh_buffer *claims, const struct gh_source *source, struct gh_residency *residency,
                     const struct gh_buffer *ids) {
    size_t settled_bytes = claims->used_bytes;
    for (size_t i = 0; i < GH_BUFFER_COUNT(*ids, uint64_t); i++) {
        int thread = (int)((const uint64_t *)ids->data)[i];
        uint64_t block = source->thread_block(source, thread);
        const struct gh_mapping *mapping = gh_mapping_at(residency->mappings, block);
        if (!mapping || mapping->kind != GH_MAPPING_ANONYMOUS)
            continue;
        struct gh_buffer settled = {.data = claims->data, .used_bytes = settled_bytes};
        size_t rank = gh_buffer_rank(&settled, sizeof(struct gh_claim), block);
        uint64_t claimed_below = rank > 0 ? ((const struct gh_claim *)claims->data)[rank - 1].end : 0;
        struct gh_claim stack = find_stack(residency, mapping, GH_MAX(mapping->start, claimed_below), block,
                                           thread == source->pid);
        if (!add_claim(claims, stack.start, stack.end - stack.start, stack.part))
            return false;
    }
    gh_claims_settle(claims);
    return true;
}

static uint64_t resident_in(struct gh_residency *residency, const struct gh_mapping *mapping, uint64_t start,
                            uint64_t end) {
    bool is_whole = start == mapping->start && end == mapping->end;
    return is_whole ? mapping->resident_bytes : gh_resident_bytes(residency, start, end);
}

static void split_anonymous(const struct gh_buffer *claims, struct gh_residency *residency,
                            struct gh_mapping *mapping, uint64_t *parts) {
    const struct gh_claim *list = claims->data;
    size_t count = GH_BUFFER_COUNT(*claims, struct gh_claim);
    size_t next = gh_buffer_rank(claims, sizeof *list, mapping->start);
    if (next > 0 && list[next - 1].end > mapping->start)
        next--;
    mapping->programs_bytes = 0;
    for (uint64_t at = mapping->start; at < mapping->end;) {
        enum gh_part part = GH_PART_OTHER_ANONYMOUS;
        uint64_t end = next < count ? list[next].start : mapping->end;
        if (end <= at) {
            part = list[next].part;
            end = list[next++].end;
        }
        end = GH_MIN(end, mapping->end);
        uint64_t bytes = resident_in(residency, mapping, at, end);
        parts[part] += bytes;
        mapping->programs_bytes += part == GH_PART_OTHER_ANONYMOUS || part == GH_PART_STACKS ? bytes : 0;
        at = end;
    }
}

uint64_t gh_split_mappings(const struct gh_buffer *claims, const struct gh_source *source,
                           struct gh_residency *residency, struct gh_rss *rss) {
    struct gh_mapping *list = residency->mappings->list.data;
    uint64_t *parts = rss->parts;
    uint64_t total_bytes = 0;
    memset(rss->parts, 0, sizeof rss->parts);
    for (size_t i = 0; i < gh_mappings_count(residency->mappings); i++) {
        struct gh_mapping *mapping = &list[i];
        uint64_t bytes = mapping->resident_bytes;
        if (bytes == 0 || (mapping->kind == GH_MAPPING_SCRATCH && source->is_self))
            continue;
        total_bytes += bytes;
        switch (mapping->kind) {
        case GH_MAPPING_ANONYMOUS:
            split_anonymous(claims, residency, mapping, parts);
            break;
        case GH_MAPPING_FILE:
            /* A page of a private mapping that was written is no longer the file's. */
            parts[GH_PART_OTHER_ANONYMOUS] += GH_MIN(bytes, mapping->anonymous_bytes);
            parts[GH_PART_FILES] += gh_minus_or_zero(bytes, mapping->anonymous_bytes);
            break;
        case GH_MAPPING_SHARED_MEMORY:
            parts[GH_PART_SHARED] += bytes;
            break;
        case GH_MAPPING_FIRST_STACK:
            parts[GH_PART_STACKS] += bytes;
            break;
        case GH_MAPPING_SCRATCH:
            parts[GH_PART_PROFILER] += bytes;
            break;
        }
    }
    rss->heap_bytes = parts[GH_PART_HEAP_LIVE];
    for (size_t part = 0; part < GH_HEAP_PART_COUNT; part++)
        parts[part] = GH_UNMEASURED;
    return total_bytes;
}

void gh_add_up_parts(struct gh_snapshot *snapshot, const uint64_t *census_parts, uint64_t kernel_bytes) {
    struct gh_rss *rss = &snapshot->rss;
    if (snapshot->books) {
        rss->parts[GH_PART_OTHER_ANONYMOUS] += rss->parts[GH_PART_PROFILER];
        rss->heap_bytes = rss->parts[GH_PART_HEAP_METADATA] = rss->parts[GH_PART_PROFILER] =
            rss->parts[GH_PART_SHADOW] = GH_UNMEASURED;
    } else if (census_parts) {
        rss->heap_bytes = 0;
        for (size_t part = 0; part < GH_HEAP_PART_COUNT; part++) {
            rss->parts[part] = census_parts[part];
            rss->heap_bytes += rss->parts[part];
        }
        rss->parts[GH_PART_PROFILER] += census_parts[GH_PART_PROFILER];
    }
    rss->total_bytes = gh_is_measured(rss->heap_bytes) ? rss->heap_bytes : 0;
    for (size_t part = GH_HEAP_PART_COUNT; part < GH_PART_COUNT; part++)
        rss->total_bytes += gh_is_measured(rss->parts[part]) ? rss->parts[part] : 0;
    rss->skew_bytes = GH_MAX(rss->total_bytes, kernel_bytes) - GH_MIN(rss->total_bytes, kernel_bytes);
}

void gh_copy_totals(struct gh_snapshot *snapshot, const struct gh_mappings *mappings) {
    snapshot->swap_bytes = mappings->swap_bytes;
    snapshot->pss_bytes = mappings->pss_bytes;
    snapshot->private_bytes = mappings->private_bytes;
    snapshot->fork_shared_bytes = mappings->fork_shared_bytes;
    snapshot->backed_mapped_bytes = mappings->backed_mapped_bytes;
    snapshot->hugetlb_bytes = mappings->hugetlb_bytes;
    snapshot->rss.huge_bytes = mappings->huge_bytes;
}
