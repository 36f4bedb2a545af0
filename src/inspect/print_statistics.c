/* Scripts written for Scudo match these lines, so what Scudo does not print goes on lines of its own. */
#include "inspect/inspect.h"

#include <inttypes.h>

static const char *const scudo_unmap_labels[GH_UNMAP_REASON_COUNT] = {
    [GH_UNMAP_ENTRY_TOO_LARGE] = "exceeded MaxEntrySize",
    [GH_UNMAP_CACHE_FULL] = "exceeded DefaultMaxEntriesCount",
};

static bool is_used(const struct gh_class_snapshot *figures) {
    return figures->popped > 0 || figures->mapped_bytes > 0 || figures->releases_attempted > 0;
}

static int64_t interval_ms(const struct gh_heap_snapshot *heap) {
    return GH_MAX(heap->release_interval_ms, -1);
}

static void print_class(struct gh_printer *printer, size_t number, const struct gh_class_snapshot *figures) {
    gh_print(printer, "  %02zu (%6" PRIu64 "): mapped: %6" PRIu64 "K", number, figures->size_bytes,
             figures->mapped_bytes / GH_KIB);
    gh_print(printer, " popped: %7" PRIu64 " pushed: %7" PRIu64, figures->popped, figures->pushed);
    gh_print(printer, " inuse: %6" PRIu64 " total: %6" PRIu64, figures->live_blocks, figures->total_blocks);
    gh_print(printer, " releases attempted: %6" PRIu64, figures->releases_attempted);
    gh_print(printer, " last released: %6" PRIu64 "K", figures->last_released_bytes / GH_KIB);
    gh_print(printer, " latest pushed bytes: %6" PRIu64 "K", figures->latest_pushed_bytes / GH_KIB);
    gh_print(printer, " region: 0x%" PRIx64 " (0x%" PRIx64 ")", figures->region,
             gh_align_down(figures->region, GH_ARENA_BYTES));
    uint64_t ago_ms = figures->last_release_ms_ago;
    if (gh_is_measured(ago_ms))
        gh_print(printer, " Latest release: %" PRIu64 ":%03" PRIu64 " seconds ago", ago_ms / 1000,
                 ago_ms % 1000);
    gh_print(printer, "\n");
}

static void print_classes(struct gh_printer *printer, const struct gh_heap_snapshot *heap) {
    struct gh_class_snapshot sum = {0};
    for (size_t i = 0; i < heap->class_count; i++) {
        const struct gh_class_snapshot *figures = &heap->classes[i];
        sum.mapped_bytes += figures->mapped_bytes;
        sum.resident_bytes += figures->resident_bytes;
        sum.popped += figures->popped;
        sum.live_blocks += figures->live_blocks;
    }
    gh_print(printer, "Stats: SizeClassAllocator64: %" PRIu64 "M mapped", sum.mapped_bytes / GH_MIB);
    if (gh_is_measured(heap->classes[0].resident_bytes))
        gh_print(printer, " (%" PRIu64 "M rss)", sum.resident_bytes / GH_MIB);
    gh_print(printer,
             " in %" PRIu64 " allocations; remains %" PRIu64 "; ReleaseToOsIntervalMs = %" PRId64 "\n",
             sum.popped, sum.live_blocks, interval_ms(heap));
    for (size_t i = 0; i < heap->class_count; i++)
        if (is_used(&heap->classes[i]))
            print_class(printer, i + 1, &heap->classes[i]);
}

static void print_release(struct gh_printer *printer, const struct gh_class_snapshot *figures) {
    if (figures->is_runs)
        gh_print(printer, "  page runs:  ");
    else
        gh_print(printer, "  size %6" PRIu64 ":", figures->size_bytes);
    if (gh_is_measured(figures->resident_bytes))
        gh_print(printer, " resident: %6" PRIu64 "K pinned: %6" PRIu64 "K retained: %6" PRIu64 "K",
                 figures->resident_bytes / GH_KIB, figures->pinned_bytes / GH_KIB,
                 figures->retained_bytes / GH_KIB);
    if (gh_is_measured(figures->last_release_ms_ago))
        gh_print(printer, " returned: %6" PRIu64 "K", figures->released_bytes / GH_KIB);
    else
        gh_print(printer, " returned:   never");
    uint64_t skipped = 0;
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++)
        skipped += figures->releases_skipped[reason];
    gh_print(printer, " releases skipped: %" PRIu64, skipped);
    const char *separator = " (";
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++)
        if (figures->releases_skipped[reason] > 0) {
            gh_print(printer, "%s%s: %" PRIu64, separator, gh_skip_reason_names[reason].name,
                     figures->releases_skipped[reason]);
            separator = ", ";
        }
    gh_print(printer, "%s\n", skipped > 0 ? ")" : "");
}

static void print_releases(struct gh_printer *printer, const struct gh_heap_snapshot *heap) {
    if (heap->release_interval_ms < 0)
        gh_print(printer, "Stats: Release: off, so all free pages are kept");
    else
        gh_print(printer, "Stats: Release: up to %" PRIu64 "K of free pages are kept for reuse",
                 heap->allowance_bytes / GH_KIB);
    if (heap->quarantined_bytes > 0)
        gh_print(printer, "; %" PRIu64 "K wait in quarantine", heap->quarantined_bytes / GH_KIB);
    gh_print(printer, "\n");
    for (size_t i = 0; i < heap->class_count; i++)
        if (is_used(&heap->classes[i]))
            print_release(printer, &heap->classes[i]);
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++) {
        bool occurs = false;
        for (size_t i = 0; i < heap->class_count; i++)
            occurs |= heap->classes[i].releases_skipped[reason] > 0;
        if (occurs)
            gh_print(printer, "  %s means that %s\n", gh_skip_reason_names[reason].name,
                     gh_skip_reason_names[reason].meaning);
    }
}

static void print_large(struct gh_printer *printer, const struct gh_heap_snapshot *heap) {
    const struct gh_large_snapshot *large = &heap->large;
    gh_print(printer, "Stats: MapAllocator: allocated %" PRIu64 " times (%" PRIu64 "K),", large->allocations,
             large->allocated_bytes / GH_KIB);
    gh_print(printer, " freed %" PRIu64 " times (%" PRIu64 "K),", large->frees, large->freed_bytes / GH_KIB);
    uint64_t remaining_bytes = gh_minus_or_zero(large->allocated_bytes, large->freed_bytes);
    gh_print(printer, " remains %" PRIu64 " (%" PRIu64 "K) max %" PRIu64 "M, Fragmented %" PRIu64 "K\n",
             large->live_blocks, remaining_bytes / GH_KIB, large->largest_bytes / GH_MIB,
             gh_minus_or_zero(remaining_bytes, large->live_bytes) / GH_KIB);
    gh_print(printer, "Stats: MapAllocatorCache: EntriesCount: %zu, MaxEntriesCount: %" PRIu64 ",",
             large->cache_count, large->cache_max_count);
    gh_print(printer, " MaxEntrySize: %" PRIu64 ", ReleaseToOsIntervalMs = %" PRId64 "\n",
             large->cache_max_entry_bytes, interval_ms(heap));

    /* Like Scudo, it calls a cache that was never asked a full success. */
    uint64_t rate = large->cache_lookups
                        ? (large->cache_hits * 10000 + large->cache_lookups / 2) / large->cache_lookups
                        : 10000;
    gh_print(printer,
             "Stats: CacheRetrievalStats: SuccessRate: %" PRIu64 "/%" PRIu64 " (%" PRIu64 ".%02" PRIu64
             "%%)\n",
             large->cache_hits, large->cache_lookups, rate / 100, rate % 100);
    gh_print(printer, "Total Unmaps: %" PRIu64 "\n", large->unmaps_total);
    for (size_t reason = 0; reason < GH_UNMAP_REASON_COUNT; reason++) {
        const char *label = scudo_unmap_labels[reason];
        gh_print(printer, "Unmapped (%s): %" PRIu64 "\n", label ? label : gh_unmap_reason_names[reason].name,
                 large->unmaps[reason]);
    }
    gh_print(printer, "Cache Entry Info (Most Recent -> Least Recent):\n");
    for (size_t i = 0; i < large->cache_count; i++) {
        const struct gh_cached_mapping *entry = &large->cache[i];
        gh_print(printer,
                 "  StartBlockAddress: 0x%" PRIx64 ", EndBlockAddress: 0x%" PRIx64 ", BlockSize: %" PRIu64
                 " %s\n",
                 entry->address, entry->address + entry->bytes, entry->bytes, entry->released ? "[R]" : "");
    }
}

void gh_print_statistics(struct gh_printer *printer, const struct gh_heap_snapshot *heap) {
    if (heap->class_count == 0 || !gh_is_measured(heap->live_blocks))
        return;
    print_classes(printer, heap);
    print_releases(printer, heap);
    gh_print(printer, "Stats: Threads: %" PRIu64 " with a heap, %" PRIu64 " ever; lock waits: %" PRIu64 "\n",
             heap->threads_live, heap->threads_seen, heap->lock_waits);
    print_large(printer, heap);
}
