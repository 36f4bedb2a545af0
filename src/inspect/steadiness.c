#include "inspect/steadiness.h"

bool gh_missed_large_blocks(const struct gh_snapshot *snapshot, uint64_t *earlier) {
    const struct gh_large_snapshot *large = &snapshot->heap.large;
    uint64_t counted = gh_minus_or_zero(large->allocations, large->frees);
    uint64_t slack = 1 + counted / 32 + gh_minus_or_zero(counted, *earlier);
    *earlier = counted;
    return !snapshot->books && large->live_blocks + slack < counted;
}

void gh_mark_if_unsteady(struct gh_snapshot *snapshot, bool is_unsteady) {
    struct gh_heap_snapshot *heap = &snapshot->heap;
    snapshot->is_unsteady = is_unsteady;
    if (snapshot->is_unsteady)
        heap->live_bytes = heap->live_blocks = heap->large.live_bytes = heap->large.live_blocks =
            GH_UNMEASURED;
}
