#include "heap/supply.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/allowance.h"
#include "heap/cache.h"
#include "heap/guard.h"
#include "heap/mode.h"
#include "heap/page_map.h"

#include <string.h>

#define BLOCKS (&gh_heap_books.blocks)
#define METADATA (&gh_heap_books.metadata)

enum {
    HUGE_UNITS = 32,
    HUGE_BYTES = HUGE_UNITS * GH_UNIT_BYTES,
    /* A smaller heap would notice the unused part of a huge page. */
    HUGE_FROM_UNITS = 24 * HUGE_UNITS,
    /* Slot states take at most an eighth of what their slots do. */
    METADATA_SHARE = 8,
};

/* ---- Back to the kernel ---- */

/* Adds each unit to the class that last held it. Units that were faulted in ahead never had one. */
static void tally(const struct gh_extent *extent, uint32_t *units_by_class) {
    const struct gh_unit *units = gh_unit_at(extent->base);
    for (unsigned i = 0; i < extent->units; i++)
        if (GH_LOAD(units[i].kind) != GH_UNIT_NONE)
            units_by_class[units[i].size_class]++;
}

/* Releases about `bytes` of a pool's dirty units. False if it has none or the kernel refuses. */
static bool release_units(struct gh_pool *pool, size_t bytes, uint32_t *units_by_class) {
    struct gh_extent extent;
    size_t units = gh_align_up(bytes, GH_UNIT_BYTES) / GH_UNIT_BYTES;
    if (!gh_pool_take_idle(pool, (unsigned)GH_MIN(units, (size_t)GH_RUN_MAX_UNITS), &extent))
        return false;
    bool released = gh_advise((void *)extent.base, gh_units_to_bytes(extent.units), MADV_DONTNEED);
    if (released) {
        extent.dirty = 0;
        tally(&extent, units_by_class);
    } else if (pool == BLOCKS) {
        gh_count_skip(gh_unit_at(extent.base)->size_class, GH_SKIP_REFUSED);
        gh_allowance_note_refused(bytes);
    }
    gh_pool_give(pool, &extent);
    return released;
}

void gh_supply_trim(size_t kept_bytes) {
    uint32_t units_by_class[GH_CLASS_COUNT + 1] = {0};
    size_t released_bytes = 0;
    bool pool_can = true;
    for (size_t retained_bytes; (retained_bytes = gh_retained_bytes()) > kept_bytes;) {
        size_t cached_bytes = GH_LOAD(gh_heap_books.large.cache_dirty_bytes);
        if (pool_can && retained_bytes / 2 > cached_bytes) {
            pool_can = release_units(BLOCKS, retained_bytes - kept_bytes, units_by_class);
            continue;
        }
        if (!gh_cache_release_oldest())
            break;
    }
    for (size_t dirty_bytes;
         (dirty_bytes = gh_units_to_bytes(GH_LOAD(METADATA->dirty_units))) > kept_bytes / METADATA_SHARE;)
        if (!release_units(METADATA, dirty_bytes - kept_bytes / METADATA_SHARE, units_by_class))
            break;

    for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++) {
        size_t bytes = gh_units_to_bytes(units_by_class[size_class]);
        if (bytes)
            gh_count_release(size_class, bytes);
        released_bytes += bytes;
    }
    if (released_bytes)
        gh_allowance_note_released(released_bytes);
}

bool gh_supply_enforce_allowance(void) {
    gh_allowance_note_use();
    size_t allowance_bytes = gh_allowance_bytes();
    if (gh_retained_bytes() <= allowance_bytes)
        return false;
    /* Well below it, so that the next frees do not each make a system call. */
    gh_supply_trim(allowance_bytes - GH_MIN(allowance_bytes, (size_t)HUGE_BYTES));
    return true;
}

void gh_supply_give(const struct gh_extent *extent, unsigned size_class) {
    gh_pool_give(BLOCKS, extent);
    if (extent->dirty && !gh_supply_enforce_allowance())
        gh_count_kept(size_class, gh_units_to_bytes(extent->units));
}

void gh_supply_clean(struct gh_extent *extent) {
    if (!extent->dirty)
        return;
    if (gh_advise((void *)extent->base, gh_units_to_bytes(extent->units), MADV_DONTNEED))
        extent->dirty = 0;
    else
        memset((void *)extent->base, 0, gh_units_to_bytes(extent->units));
}

/* ---- From the kernel ---- */

static bool uses_huge_pages(void) {
    return GH_LOAD(BLOCKS->used_units) >= HUGE_FROM_UNITS && gh_options.huge_pages && !gh_mode.strict &&
           gh_page_bytes() == 4 * GH_KIB && gh_allowance_bytes() > 0 && !gh_allowance_is_thinning();
}

/* Without this the peak would be the live heap plus the whole allowance. */
static void make_room(size_t bytes, size_t kept_bytes) {
    gh_allowance_note_growth(bytes);
    kept_bytes += uses_huge_pages() ? HUGE_BYTES : HUGE_BYTES / 8;
    size_t retained_bytes = gh_retained_bytes();
    if (retained_bytes > kept_bytes)
        gh_supply_trim(GH_MAX(kept_bytes, retained_bytes - GH_MIN(retained_bytes, bytes)));
}

void gh_supply_note_fresh(size_t bytes) {
    make_room(bytes, gh_allowance_beside_growth());
}

void gh_supply_note_regained(size_t bytes) {
    if (!gh_release_is_disabled())
        make_room(bytes, 0);
}

/* Faults in the 2 MiB that the extent starts, as one huge page if the kernel has one, and leaves the rest of
 * it in the pool. The advice lasts only for that fault, so the kernel never fills in pages that we release.
 */
static bool fault_huge_page(const struct gh_extent *extent) {
    struct gh_extent rest;
    if (extent->base % HUGE_BYTES != 0 || !uses_huge_pages() ||
        !gh_pool_take_next(BLOCKS, extent->base + gh_units_to_bytes(extent->units),
                           HUGE_UNITS - extent->units, &rest))
        return false;
    void *start = (void *)extent->base;
    gh_advise(start, HUGE_BYTES, MADV_HUGEPAGE);
    if (!gh_advise(start, HUGE_BYTES, GH_MADV_POPULATE_WRITE))
        *(volatile char *)start = 0;
    gh_advise(start, HUGE_BYTES, MADV_NOHUGEPAGE);
    gh_allowance_note_fresh_units(gh_units_to_bytes(rest.units));
    gh_allowance_note_growth(gh_units_to_bytes(rest.units));
    rest.dirty = gh_low_bits(rest.units);
    gh_pool_give(BLOCKS, &rest);
    return true;
}

/* False, with the units back in the pool, if they cannot be used. */
static bool prepare(const struct gh_extent *extent) {
    if (gh_mode.strict && !gh_guard_clear(extent->base, gh_units_to_bytes(extent->units))) {
        gh_pool_give(BLOCKS, extent);
        return false;
    }
    gh_allowance_note_use();
    if (extent->dirty != gh_low_bits(extent->units)) {
        size_t fresh_bytes = gh_units_to_bytes(extent->units - gh_count_bits(extent->dirty));
        gh_allowance_note_fresh_units(fresh_bytes);
        gh_supply_note_fresh(fresh_bytes);
    }
    return true;
}

bool gh_supply_take(unsigned units, bool dense, struct gh_extent *extent) {
    if (!gh_pool_take(BLOCKS, units, extent) || !prepare(extent))
        return false;
    /* One system call costs far less than a fault for each page. */
    if (dense && !extent->dirty && !fault_huge_page(extent))
        gh_advise((void *)extent->base, gh_units_to_bytes(units), GH_MADV_POPULATE_WRITE);
    return true;
}

bool gh_supply_take_next(uintptr_t base, unsigned units, struct gh_extent *extent) {
    return gh_pool_take_next(BLOCKS, base, units, extent) && prepare(extent);
}
