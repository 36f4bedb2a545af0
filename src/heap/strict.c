#include "heap/strict.h"

#include "heap/fast.h"
#include "heap/quarantine.h"

unsigned gh_pick_at_random(struct gh_thread_heap *heap, uint64_t mask) {
    /* The top bit marks how far the random bits reach. */
    if (GH_UNLIKELY(heap->picks < GH_GROUP_SLOTS))
        heap->picks = gh_random_next(&heap->random) | (uint64_t)1 << 63;
    unsigned start = heap->picks % GH_GROUP_SLOTS;
    heap->picks /= GH_GROUP_SLOTS;
    return (start + gh_lowest_bit(mask >> start | mask << (-start % GH_GROUP_SLOTS))) % GH_GROUP_SLOTS;
}

void *gh_strict_allocate(size_t size_bytes, enum gh_family family) {
    struct gh_thread_heap *heap = gh_this_heap;
    if (size_bytes > GH_FAST_SLOT_BYTES - GH_CANARY_BYTES)
        return NULL;
    struct gh_bin *bin = gh_fast_bin(size_bytes);
    if (!bin->free_mask && (bin->until_sample <= 1 || !gh_bin_refill(heap, bin, false)))
        return NULL;
    unsigned bit = gh_pick_at_random(heap, bin->free_mask);
    if (GH_UNLIKELY(!gh_slot_is_wiped(bin->base + (size_t)bit * bin->slot_bytes, bin->slot_bytes))) {
        /* The general path then picks the same slot, and reports it. */
        heap->picks = GH_GROUP_SLOTS + bit;
        return NULL;
    }
    heap->allocations++;
    bin->free_mask &= ~((uint64_t)1 << bit);
    return (void *)gh_bin_hand_out(bin, bit, size_bytes, (uint16_t)(size_bytes + gh_family_state(family)));
}
