#include "heap/pages/pages.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/common/counters.h"
#include "heap/common/mode.h"
#include "heap/common/policy.h"
#include "heap/pages/arena.h"
#include "heap/pages/guard.h"
#include "heap/pages/kernel.h"
#include "heap/pages/large_cache.h"
#include "heap/pages/page_map.h"

#include <string.h>

#define BLOCKS (&gh_heap_books.blocks)
#define METADATA (&gh_heap_books.metadata)
#define RELEASE (gh_heap_books.release)

enum {
    /* A smaller heap would notice the unused part of a huge page. */
    HUGE_FROM_UNITS = 24 * GH_HUGE_UNITS,
    /* How much of a block one look at its contents speaks for, when it must be zeroed. */
    PROBED_BYTES = 512 << 10,
};

static bool any_refused;
static uintptr_t newest_huge_page;
static uint64_t faulted_before_fork_bytes;

static void give(struct gh_pool *pool, uintptr_t base, unsigned units, enum gh_condition condition) {
    gh_lock(&pool->lock);
    gh_pool_give(pool, base, units, condition);
    gh_unlock(&pool->lock);
}

void gh_pages_give(uintptr_t base, unsigned units, enum gh_condition condition) {
    give(BLOCKS, base, units, condition);
}

/* ---- From the kernel ---- */

/* A heap that is thinning would soon split them. What a child inherited does not make its own heap large. */
static bool uses_huge_pages(void) {
    uint64_t own_units = (GH_LOAD(RELEASE.faulted_bytes) - faulted_before_fork_bytes) / GH_UNIT_BYTES;
    return GH_MIN(GH_LOAD(BLOCKS->used_units), own_units) >= HUGE_FROM_UNITS && gh_options.huge_pages &&
           !gh_mode.strict && gh_page_bytes() == 4 * GH_KIB &&
           GH_LOAD(gh_heap_books.release_interval_ms) != 0 && !gh_spans_are_thinning();
}

/* Faults in the 2 MiB that the extent starts, and leaves the rest of it in the pool. */
static bool populate_huge_page(const struct gh_extent *extent) {
    struct gh_extent rest;
    if (extent->base % GH_HUGE_BYTES != 0 || !uses_huge_pages() ||
        !gh_pages_take_next(extent->base + gh_units_to_bytes(extent->units), GH_HUGE_UNITS - extent->units,
                            GH_FOR_RUN, &rest))
        return false;
    gh_kernel_populate_huge(extent->base);
    gh_pages_give(rest.base, rest.units, GH_USED);
    GH_STORE(newest_huge_page, extent->base);
    return true;
}

/* Drops the lock. False, with the units back in the pool, if they cannot be used. */
GH_INLINE bool finish_taking(const struct gh_extent *extent, bool is_lookup) GH_RELEASES(BLOCKS->lock) {
    size_t bytes = gh_units_to_bytes(extent->units);
    if (gh_heap_books.large.cache_count > 0) {
        size_t cached_bytes = gh_large_cache_note_taken(extent->base, extent->base + bytes);
        gh_heap_books.large.cache_hits += is_lookup && cached_bytes >= bytes / 2;
    }
    gh_unlock(&BLOCKS->lock);
    if (gh_mode.strict && !gh_guard_clear(extent->base, bytes)) {
        gh_pages_give(extent->base, extent->units, GH_USED);
        return false;
    }
    if (extent->dirty_units < extent->units)
        GH_ADD(RELEASE.faulted_bytes, gh_units_to_bytes(extent->units - extent->dirty_units));
    return true;
}

bool gh_pages_take(unsigned units, enum gh_use use, struct gh_extent *extent) {
    gh_lock(&BLOCKS->lock);
    if (!gh_pool_take(BLOCKS, units, use, extent)) {
        gh_unlock(&BLOCKS->lock);
        return false;
    }
    if (!finish_taking(extent, use == GH_FOR_LARGE))
        return false;
    if (use == GH_FOR_DENSE_SPAN && extent->dirty_units == 0 && !populate_huge_page(extent))
        gh_kernel_populate(extent->base, gh_units_to_bytes(units));
    return true;
}

bool gh_pages_take_next(uintptr_t base, unsigned units, enum gh_use use, struct gh_extent *extent) {
    gh_lock(&BLOCKS->lock);
    if (gh_pool_take_next(BLOCKS, base, units, use, extent))
        return finish_taking(extent, false);
    gh_unlock(&BLOCKS->lock);
    return false;
}

bool gh_pages_are_kept(void) {
    uint64_t kept_bytes = GH_LOAD(gh_mode.kept_bytes);
    return kept_bytes > GH_POLICY_BASE_BYTES && gh_retained_bytes() <= kept_bytes;
}

static bool clear(uintptr_t start, uintptr_t end, bool is_zero) {
    if (start >= end || gh_kernel_discard(start, end - start))
        return true;
    GH_STORE(any_refused, true);
    if (!is_zero)
        memset((void *)start, 0, end - start);
    return false;
}

bool gh_pages_clear(uintptr_t start, uintptr_t end) {
    return clear(start, end, false);
}

static bool page_has_data(uintptr_t address) {
    const uint64_t *words = (const uint64_t *)gh_align_down(address, gh_page_bytes());
    for (const uint64_t *end = words + gh_page_bytes() / sizeof *words; words < end; words++)
        if (*words)
            return true;
    return false;
}

/* Pages that their last user filled are written, which spares the next one its faults. Others may never have
 * been touched, and writing would make them resident, so they are discarded. */
void gh_pages_zero(const struct gh_extent *extent, uintptr_t end) {
    uintptr_t at = extent->dirty_start, unused_from = at;
    end = GH_MIN(gh_align_up(end, gh_page_bytes()), extent->dirty_end);
    for (size_t bytes; at < end; at += bytes) {
        bytes = end - at < 2 * (size_t)PROBED_BYTES ? end - at : PROBED_BYTES;
        if (bytes >= PROBED_BYTES && !gh_pages_are_kept() &&
            !(page_has_data(at + bytes / 4) && page_has_data(at + bytes / 4 * 3)))
            continue;
        gh_pages_clear(unused_from, at);
        memset((void *)at, 0, bytes);
        unused_from = at + bytes;
    }
    gh_pages_clear(unused_from, end);
}

void *gh_metadata_take(unsigned units, bool for_states) {
    struct gh_extent extent;
    gh_lock(&METADATA->lock);
    bool taken = gh_pool_take(METADATA, units, GH_FOR_METADATA, &extent);
    gh_unlock(&METADATA->lock);
    if (!taken)
        return NULL;
    /* State arrays are given back as zeroes. */
    struct gh_unit *first = gh_unit_at(extent.base);
    if (for_states && first->kind != GH_UNIT_STATES)
        gh_pages_clear(extent.dirty_start, extent.dirty_end);
    for (unsigned i = 0; i < units; i++)
        GH_STORE(first[i].kind, for_states ? GH_UNIT_STATES : GH_UNIT_NONE);
    GH_ADD(RELEASE.faulted_bytes, gh_units_to_bytes(units - extent.dirty_units));
    return (void *)extent.base;
}

void gh_metadata_give(void *base, unsigned units) {
    give(METADATA, (uintptr_t)base, units, GH_USED);
}

/* ---- Back to the kernel ---- */

static unsigned last_class_of(const struct gh_unit *unit) {
    return GH_LOAD(unit->kind) == GH_UNIT_WAS_SPAN ? unit->size_class : GH_RUN_CLASS;
}

/* Counts each unit for the class that last held it. */
static void count_by_class(const struct gh_extent *extent, bool released) {
    const struct gh_unit *units = gh_unit_at(extent->base);
    for (unsigned start = 0, end; start < extent->units; start = end) {
        unsigned size_class = last_class_of(&units[start]);
        for (end = start + 1; end < extent->units && last_class_of(&units[end]) == size_class;)
            end++;
        if (released)
            gh_count_release(size_class, gh_units_to_bytes(end - start));
        else
            gh_count_skip(size_class, GH_SKIP_REFUSED);
    }
}

/* Pages that the kernel refuses are written with zeroes and count as gone, so nobody asks again. */
static size_t release(struct gh_pool *pool, const struct gh_extent *extent) {
    size_t bytes = gh_units_to_bytes(extent->units);
    /* Under strict hardening free units are zero already, and may have guards in them. */
    bool released = clear(extent->base, extent->base + bytes, gh_mode.strict && pool == BLOCKS);
    GH_ADD(RELEASE.released_bytes, bytes);
    if (pool == BLOCKS)
        count_by_class(extent, released);
    gh_lock(&pool->lock);
    gh_pool_give(pool, extent->base, extent->units, GH_CLEAN);
    if (pool == BLOCKS)
        gh_large_cache_note_released(extent->base, extent->base + bytes);
    gh_unlock(&pool->lock);
    return bytes;
}

/* Drops the lock for a while. */
static void release_between(uintptr_t start, uintptr_t end) GH_REQUIRES(BLOCKS->lock) {
    for (struct gh_extent extent; start < end && gh_pool_take_dirty(BLOCKS, start, end, &extent);) {
        gh_unlock(&BLOCKS->lock);
        start = extent.base + release(BLOCKS, &extent);
        gh_lock(&BLOCKS->lock);
    }
}

static bool take_idle(struct gh_pool *pool, enum gh_unit_set set, size_t bytes, struct gh_extent *extent) {
    size_t units = gh_align_up(GH_MIN(bytes, (size_t)GH_HUGE_BYTES), GH_UNIT_BYTES) / GH_UNIT_BYTES;
    gh_lock(&pool->lock);
    bool taken = gh_pool_take_idle(pool, set, (unsigned)units, extent);
    gh_unlock(&pool->lock);
    return taken;
}

size_t gh_pages_release(struct gh_pool *pool, size_t wanted_bytes) {
    struct gh_extent extent;
    return take_idle(pool, GH_DIRTY, wanted_bytes, &extent) ? release(pool, &extent) : 0;
}

size_t gh_pages_offer(struct gh_pool *pool) {
    struct gh_extent extent;
    if (!take_idle(pool, GH_FIRM, GH_HUGE_BYTES, &extent))
        return 0;
    if (!gh_kernel_offer(extent.base, gh_units_to_bytes(extent.units)))
        return release(pool, &extent);
    give(pool, extent.base, extent.units, GH_OFFERED);
    return gh_units_to_bytes(extent.units);
}

void gh_pages_unmap_top(void) {
    gh_lock(&BLOCKS->lock);
    gh_pool_shorten(BLOCKS);
    gh_unlock(&BLOCKS->lock);
}

void gh_pages_retry_refused(void) {
    if (!__atomic_exchange_n(&any_refused, false, __ATOMIC_RELAXED))
        return;
    gh_lock(&BLOCKS->lock);
    gh_pool_distrust(BLOCKS);
    gh_unlock(&BLOCKS->lock);
}

/* ---- Forks ---- */

/* A signal handler may fork while its thread has the lock. */
void gh_pages_before_fork(void) {
    uintptr_t page = __atomic_exchange_n(&newest_huge_page, 0, __ATOMIC_RELAXED);
    if (page == 0 || gh_pages_are_kept() || GH_LOAD(gh_heap_books.release_interval_ms) == 0 ||
        !gh_try_lock(&BLOCKS->lock))
        return;
    const struct gh_arena *arena = gh_arena_at(page);
    if (arena->base != 0 && (GH_LOAD(arena->huge_pages) & gh_huge_page_bit(page)))
        release_between(page, page + GH_HUGE_BYTES);
    gh_unlock(&BLOCKS->lock);
}

void gh_pages_restart_in_child(void) {
    faulted_before_fork_bytes = GH_LOAD(RELEASE.faulted_bytes);
}

/* ---- The cache of large blocks ---- */

static void evict(bool out_of_memory) GH_REQUIRES(BLOCKS->lock) {
    for (struct gh_cache_entry entry; gh_large_cache_evict(out_of_memory, &entry);) {
        if (out_of_memory || !gh_pages_are_kept())
            release_between(entry.mapping, entry.mapping + entry.mapping_bytes);
    }
}

void gh_pages_give_large(uintptr_t base, unsigned units, uintptr_t mapping, size_t mapping_bytes) {
    gh_lock(&BLOCKS->lock);
    gh_pool_give(BLOCKS, base, units, GH_USED);
    gh_large_cache_add(mapping, mapping_bytes);
    evict(false);
    gh_unlock(&BLOCKS->lock);
}

bool gh_pages_set_cache_count(size_t count) {
    if (count > GH_CACHE_CAPACITY)
        return false;
    gh_lock(&BLOCKS->lock);
    GH_STORE(gh_heap_books.large.cache_max_count, (uint32_t)count);
    evict(false);
    gh_unlock(&BLOCKS->lock);
    return true;
}

void gh_pages_set_cache_entry_bytes(size_t bytes) {
    gh_lock(&BLOCKS->lock);
    GH_STORE(gh_heap_books.large.cache_max_entry_bytes, bytes);
    evict(false);
    gh_unlock(&BLOCKS->lock);
}

void gh_pages_empty_cache(void) {
    gh_lock(&BLOCKS->lock);
    evict(true);
    gh_unlock(&BLOCKS->lock);
}
