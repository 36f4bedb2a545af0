/* The heap's counters in the shapes of glassheap.h, glibc and Scudo. */
#define GLASSHEAP_BUILDING
#include "entry/statistics.h"

#include "base/libc.h"
#include "entry/freeze.h"
#include "entry/start.h"
#include "heap/cache/threads.h"
#include "heap/heap.h"
#include "heap/pages/page_map.h"
#include "inspect/buffer.h"
#include "inspect/inspect.h"

#include <errno.h>
#include <glassheap.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

bool gh_count_heap(struct gh_heap_snapshot *heap) {
    gh_start();
    gh_freeze();
    bool counted = gh_count_own_heap(&gh_root, heap);
    gh_thaw();
    return counted;
}

static void add_class(struct glassheap_stats *stats, const struct gh_class_snapshot *figures) {
    stats->allocations += figures->popped;
    stats->releases_attempted += figures->releases_attempted;
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++)
        stats->releases_skipped += figures->releases_skipped[reason];
    stats->released_bytes += figures->released_bytes;
    stats->last_release_ms_ago = GH_MIN(stats->last_release_ms_ago, figures->last_release_ms_ago);
}

static bool gather(struct glassheap_stats *stats) {
    struct gh_buffer buffer = {0};
    *stats = (struct glassheap_stats){0};
    if (!gh_buffer_resize(&buffer, sizeof(struct gh_heap_snapshot)) || !gh_count_heap(buffer.data)) {
        gh_buffer_free(&buffer);
        return false;
    }
    const struct gh_heap_snapshot *heap = buffer.data;
    const struct gh_large_snapshot *large = &heap->large;
    *stats = (struct glassheap_stats){
        .live_bytes = heap->live_bytes,
        .live_blocks = heap->live_blocks,
        .mapped_bytes = heap->mapped_bytes,
        .allocations = large->allocations,
        .last_release_ms_ago = GH_UNMEASURED,
        .large_live_blocks = large->live_blocks,
        .large_mapped_bytes = gh_minus_or_zero(large->allocated_bytes, large->freed_bytes),
        .large_cache_hits = large->cache_hits,
        .large_cache_lookups = large->cache_lookups,
        .large_unmaps = large->unmaps_total,
        .large_unmaps_too_large = large->unmaps[GH_UNMAP_ENTRY_TOO_LARGE],
        .large_unmaps_cache_full = large->unmaps[GH_UNMAP_CACHE_FULL],
        .stack_depot_stacks = GH_LOAD(gh_profile_books.depot.starts.count),
        .stack_depot_bytes = GH_LOAD(gh_profile_books.depot.bytes),
        .threads_live = heap->threads_live,
        .threads_seen = heap->threads_seen,
    };
    for (size_t i = 0; i < heap->class_count; i++)
        add_class(stats, &heap->classes[i]);
    stats->frees = gh_minus_or_zero(stats->allocations, stats->live_blocks);
    gh_buffer_free(&buffer);
    return true;
}

size_t glassheap_get_stats(struct glassheap_stats *stats, size_t size_bytes) {
    struct glassheap_stats all;
    if (!stats)
        return 0;
    size_t filled_bytes = gather(&all) ? gh_align_down(GH_MIN(size_bytes, sizeof all), sizeof(uint64_t)) : 0;
    memset(stats, 0, size_bytes);
    memcpy(stats, &all, filled_bytes);
    return filled_bytes;
}

struct large_blocks {
    size_t count, live_bytes;
    size_t mapped_bytes; /* those in quarantine included */
};

static struct large_blocks count_large_blocks(void) {
    struct gh_large_books *books = &gh_heap_books.large;
    gh_lock(&books->lock);
    struct large_blocks large = {.mapped_bytes = books->allocated_bytes - books->freed_bytes};
    for (uint32_t i = 0, number = books->live; i < books->listed; i++) {
        const struct gh_unit *unit = gh_unit_numbered(number);
        if (GH_LOAD(unit->state) & GH_STATE_FAMILY_MASK) {
            large.count++;
            large.live_bytes += GH_LOAD(unit->size_bytes);
        }
        number = unit->next;
    }
    gh_unlock(&books->lock);
    return large;
}

/* As in glibc, a large block is in `hblkhd` alone. As in Scudo, `usmblks` and `fsmblks` are filled too. */
static struct mallinfo2 describe_heap(void) {
    gh_start();
    struct large_blocks large = count_large_blocks();
    size_t live_bytes = gh_minus_or_zero(gh_threads_live_bytes(), large.live_bytes);
    size_t mapped_bytes = gh_minus_or_zero(gh_mapped_bytes(&gh_heap_books), large.mapped_bytes);
    mapped_bytes = GH_MAX(mapped_bytes, live_bytes);
    return (struct mallinfo2){
        .arena = mapped_bytes,
        .hblks = large.count,
        .hblkhd = large.live_bytes,
        .usmblks = mapped_bytes + large.live_bytes,
        .fsmblks = mapped_bytes - live_bytes,
        .uordblks = live_bytes,
        .fordblks = mapped_bytes - live_bytes,
    };
}

GH_EXPORT struct mallinfo2 mallinfo2(void) {
    return describe_heap();
}

static int saturated(size_t value) {
    return (int)GH_MIN(value, (size_t)INT_MAX);
}

GH_EXPORT struct mallinfo mallinfo(void) {
    struct mallinfo2 wide = describe_heap();
    return (struct mallinfo){
        .arena = saturated(wide.arena),
        .hblks = saturated(wide.hblks),
        .hblkhd = saturated(wide.hblkhd),
        .usmblks = saturated(wide.usmblks),
        .fsmblks = saturated(wide.fsmblks),
        .uordblks = saturated(wide.uordblks),
        .fordblks = saturated(wide.fordblks),
    };
}

/* ---- malloc_info: live blocks by requested size ---- */

enum { TABLED_SIZES = GH_UNIT_BYTES };

struct sizes {
    struct gh_buffer counts; /* uint64_t, for each size below TABLED_SIZES */
    struct gh_buffer larger; /* uint64_t: the size of each other block */
    bool is_complete;
};

static void count_size(const struct gh_block *block, void *context) {
    struct sizes *sizes = context;
    size_t size_bytes = block->size_bytes;
    if (size_bytes < TABLED_SIZES) {
        ((uint64_t *)sizes->counts.data)[size_bytes]++;
        return;
    }
    uint64_t *added = gh_buffer_extend(&sizes->larger, sizeof *added);
    if (added)
        *added = size_bytes;
    else
        sizes->is_complete = false;
}

static void print_size(FILE *stream, size_t size_bytes, size_t count) {
    if (count > 0)
        fprintf(stream, "<alloc size=\"%zu\" count=\"%zu\"/>\n", size_bytes, count);
}

static void print_sizes(FILE *stream, struct sizes *sizes) {
    const uint64_t *larger = sizes->larger.data;
    fputs("<malloc version=\"scudo-1\">\n", stream);
    for (size_t size_bytes = 0; size_bytes < TABLED_SIZES; size_bytes++)
        print_size(stream, size_bytes, ((const uint64_t *)sizes->counts.data)[size_bytes]);
    gh_buffer_sort(&sizes->larger, sizeof *larger);
    for (size_t at = 0; at < GH_BUFFER_COUNT(sizes->larger, uint64_t);) {
        size_t next = gh_buffer_rank(&sizes->larger, sizeof *larger, larger[at]);
        print_size(stream, larger[at], next - at);
        at = next;
    }
    fputs("</malloc>\n", stream);
}

GH_EXPORT int malloc_info(int options, FILE *stream) {
    if (options != 0) {
        errno = EINVAL;
        return -1;
    }
    struct sizes sizes = {0};
    /* A fresh buffer is zeroed. */
    sizes.is_complete = gh_buffer_resize(&sizes.counts, TABLED_SIZES * sizeof(uint64_t));
    if (sizes.is_complete) {
        gh_start();
        gh_freeze();
        gh_heap_iterate(0, UINTPTR_MAX, count_size, &sizes);
        gh_thaw();
    }
    if (sizes.is_complete)
        print_sizes(stream, &sizes);
    else
        errno = ENOMEM;
    gh_buffer_free(&sizes.counts);
    gh_buffer_free(&sizes.larger);
    return sizes.is_complete ? 0 : -1;
}
