/* Slots: handing one out from a bin's free mask, refilling the mask, and counting a free.
 *
 * Sampling costs a pop from the mask nothing. The gap to a class's next sample is drawn in slots, and a
 * refill never puts more than that into the mask, so the sampled allocation finds it empty. */
#ifndef GH_HEAP_SLOT_H
#define GH_HEAP_SLOT_H

#include "heap/canary.h"
#include "heap/owner.h"

GH_INLINE uint16_t gh_family_state(enum gh_family family) {
    return (uint16_t)((unsigned)family << GH_STATE_SIZE_BITS);
}

/* Makes the slot for one bit of the bin's group live. The caller has taken the bit out of the mask. */
GH_INLINE uintptr_t gh_bin_hand_out(const struct gh_bin *bin, size_t bit, size_t size_bytes, uint16_t state) {
    uintptr_t address = bin->base + (uint32_t)bit * bin->slot_bytes;
    uint32_t canary = bin->canary_key ^ (uint32_t)bit;
    GH_STORE(bin->states[bit], state);
    gh_canary_write(address + size_bytes, canary);
    return address;
}

/* Draws how many slots go unsampled before the next sample. */
uint32_t gh_draw_unsampled_slots(struct gh_thread_heap *heap, uint32_t slot_bytes);
/* Fills an empty mask, with one slot if it is for a sample. False if there is no memory. */
bool gh_bin_refill(struct gh_thread_heap *heap, struct gh_bin *bin, bool for_sample);

/* Counts a free in the calling thread's own span. The state is already clear. */
GH_INLINE void gh_count_own_free(struct gh_unit *span) {
    uint16_t taken = (uint16_t)(span->taken - 1);
    GH_PUBLISH(span->taken, taken);
    if (GH_UNLIKELY((int16_t)(taken - GH_PEEK(span->remote_freed)) <= GH_PEEK(span->review_at)))
        gh_span_review(span);
}

/* The same for any other span: adopts it if it may, and otherwise counts the free there, in a batch. */
void gh_count_remote_free(struct gh_unit *span);
void gh_bin_count_pending(struct gh_bin *bin);
/* Counts frees in any span, at once. */
void gh_count_frees(struct gh_unit *span, uint16_t frees);

#endif
