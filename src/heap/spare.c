#include "heap/spare.h"

#include "heap/allowance.h"
#include "heap/page_map.h"
#include "heap/supply.h"

enum {
    /* A thread that seldom wants a short run keeps none. */
    BUSY_RUNS = 64,
    MAX_KEPT_UNITS = 16,
};

static bool remove_spare(struct gh_thread_heap *heap, unsigned units, struct gh_extent *extent) {
    uint32_t number = heap->spare_runs[units - 1];
    if (!number)
        return false;
    /* First, so that a child forked meanwhile may lose the units but cannot have them twice. */
    GH_STORE(heap->spare_runs[units - 1], 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *extent = gh_extent_of_run((uintptr_t)number << GH_UNIT_SHIFT, units);
    return true;
}

bool gh_spare_take(struct gh_thread_heap *heap, unsigned units, struct gh_extent *extent) {
    if (units > GH_SPARE_MAX_UNITS)
        return false;
    heap->short_runs += heap->short_runs < BUSY_RUNS;
    return remove_spare(heap, units, extent);
}

bool gh_spare_keep(struct gh_thread_heap *heap, const struct gh_extent *extent) {
    if (heap->short_runs < BUSY_RUNS || extent->units > GH_SPARE_MAX_UNITS ||
        heap->spare_runs[extent->units - 1] || gh_spare_units(heap) + extent->units > MAX_KEPT_UNITS ||
        gh_allowance_bytes() == 0)
        return false;
    GH_PUBLISH(heap->spare_runs[extent->units - 1], (uint32_t)(extent->base >> GH_UNIT_SHIFT));
    return true;
}

void gh_spare_flush(struct gh_thread_heap *heap) {
    struct gh_extent extent;
    heap->short_runs = 0;
    for (unsigned units = 1; units <= GH_SPARE_MAX_UNITS; units++)
        if (remove_spare(heap, units, &extent))
            gh_supply_give(&extent, GH_RUN_CLASS);
}
