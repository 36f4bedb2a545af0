/* The fast paths, which src/entry inlines into each exported function: no lock, no atomic read-modify-write
 * and no counter that another thread writes. They make every check, and leave whatever is unusual, a misuse
 * included, to the general path of heap/heap.h. */
#ifndef GH_HEAP_FAST_H
#define GH_HEAP_FAST_H

#include "heap/mode.h"
#include "heap/page_map.h"
#include "heap/slot.h"
#include "heap/stash.h"
#include "heap/thread.h"

GH_INLINE bool gh_fast_serves(size_t size_bytes) {
    return size_bytes < GH_PEEK(gh_mode.fast_below_bytes);
}

/* For a size that gh_fast_serves. */
GH_INLINE struct gh_bin *gh_fast_bin(size_t size_bytes) {
    size_t step = (size_bytes + GH_CANARY_BYTES - 1) / GH_MIN_ALIGNMENT;
    return (struct gh_bin *)((char *)gh_this_heap + gh_mode.bin_offsets[step]);
}

/* False if the bin needs a refill, or a sample is due. */
GH_INLINE bool gh_fast_pop(struct gh_bin *bin, size_t size_bytes, uint16_t state, void **block) {
    if (bin->stash_top != bin->stash)
        return gh_stash_pop(bin, size_bytes, state, block);
    uint64_t mask = bin->free_mask;
    if (GH_UNLIKELY(!mask))
        return false;
    bin->free_mask = mask & (mask - 1);
    *block = (void *)gh_bin_hand_out(bin, gh_lowest_bit(mask), size_bytes, state);
    return true;
}

/* The next step: refills, and serves any slot. False if the thread has no heap yet, a sample is due, a gate
 * is closed or there is no memory. `room_bytes` picks the class. */
GH_INLINE bool gh_refill_and_pop(size_t room_bytes, size_t size_bytes, enum gh_family family, void **block) {
    struct gh_bin *bin;
    if (GH_LIKELY(gh_fast_serves(room_bytes)))
        bin = gh_fast_bin(room_bytes);
    else if (gh_fast_serves(0) && room_bytes == size_bytes &&
             size_bytes <= GH_SLOT_MAX_BYTES - GH_CANARY_BYTES)
        bin = &gh_this_heap->bins[gh_class_of_size(size_bytes)];
    else
        return false;
    if (bin->stash_top == bin->stash && !bin->free_mask &&
        (bin->until_sample <= 1 || !gh_bin_refill(gh_this_heap, bin, false)))
        return false;
    return gh_fast_pop(bin, size_bytes,
                       (uint16_t)(gh_family_state(family) | (size_bytes & GH_STATE_SIZE_MASK)), block);
}

struct gh_fast_slot {
    struct gh_unit *span;
    uint16_t *state;
    size_t size_bytes;
    uint32_t canary;
};

/* True if the pointer is a live, unsampled, intact block of this family in a one-unit span. */
GH_INLINE bool gh_fast_check(const void *pointer, enum gh_family family, struct gh_fast_slot *slot) {
    uintptr_t address = (uintptr_t)pointer;
    /* Where the canary is becomes known only with the state, and either may miss the cache. */
    __builtin_prefetch(pointer);
    struct gh_leaf *leaf = GH_PEEK(gh_page_map[address >> GH_LEAF_SHIFT & GH_PEEK(gh_mode.leaf_mask)]);
    if (GH_UNLIKELY(!leaf))
        return false;
    struct gh_unit *span = gh_unit_in(leaf, address);
    GH_OPAQUE(span);
    slot->span = span;
    size_t offset = address - span->base;
    if (GH_UNLIKELY(offset >= span->fast_bytes))
        return false;
    /* The high half is the slot, and the low half is small only on a slot boundary. */
    uint64_t reciprocal = span->reciprocal;
    GH_OPAQUE(reciprocal);
    uint64_t product = offset * reciprocal;
    if (GH_UNLIKELY((uint32_t)product >= (uint32_t)reciprocal))
        return false;
    slot->state = &span->states[product >> 32];
    slot->size_bytes = (uint32_t)GH_LOAD(*slot->state) - gh_family_state(family);
    if (GH_UNLIKELY(slot->size_bytes > GH_STATE_SIZE_MASK))
        return false;
    slot->canary = gh_canary_of_slot(span->canary_key, product >> 32);
    return GH_LIKELY(gh_canary_read(address + slot->size_bytes) == slot->canary);
}

/* The same for any span, and whatever the gates say. */
GH_INLINE bool gh_wide_check(const void *pointer, enum gh_family family, struct gh_fast_slot *slot) {
    uintptr_t address = (uintptr_t)pointer;
    struct gh_leaf *leaf = gh_leaf_find(address);
    uint8_t kind = leaf ? GH_ACQUIRE(gh_unit_in(leaf, address)->kind) : GH_UNIT_NONE;
    if (kind != GH_UNIT_SPAN && kind != GH_UNIT_SPAN_TAIL)
        return false;
    struct gh_unit *span = slot->span = gh_span_at(address);
    uint32_t slot_bytes = gh_slot_bytes(span->size_class);
    size_t index = (address - span->base) * span->reciprocal >> 32;
    if (index >= span->slots || address != span->base + index * slot_bytes)
        return false;
    slot->state = &span->states[index];
    uint16_t state = GH_LOAD(*slot->state);
    if ((state & ~GH_STATE_SIZE_MASK) != gh_family_state(family))
        return false;
    slot->size_bytes = gh_state_size(state, slot_bytes);
    slot->canary = gh_canary_of_slot(span->canary_key, index);
    return gh_canary_read(address + slot->size_bytes) == slot->canary;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it
GH_INLINE void gh_clear_slot(struct gh_unit *span, uint16_t *state) {
    GH_PUBLISH(*state, 0);
    if (GH_LIKELY(GH_PEEK(span->owner) == &gh_this_heap->owner))
        gh_count_own_free(span);
    else
        gh_count_remote_free(span);
}

GH_INLINE void gh_free_slot(uintptr_t address, const struct gh_fast_slot *slot) {
    struct gh_unit *span = slot->span;
    struct gh_thread_heap *heap = gh_this_heap;
    if (GH_UNLIKELY(GH_PEEK(span->owner) != &heap->owner)) {
        GH_PUBLISH(*slot->state, 0);
        gh_count_remote_free(span);
        return;
    }
    /* With the class added first, the offset of the bins costs no instruction. */
    char *shifted = (char *)heap + span->size_class * sizeof(struct gh_bin);
    GH_OPAQUE(shifted);
    struct gh_bin *bin = (struct gh_bin *)(shifted + offsetof(struct gh_thread_heap, bins));
    if (!gh_stash_push(bin, address, slot->state, slot->canary)) {
        GH_PUBLISH(*slot->state, 0);
        gh_count_own_free(span);
    }
}

/* Whether a block that is resized stays in its slot: not if that leaves most of it unused. */
GH_INLINE bool gh_slot_suits(size_t slot_bytes, size_t size_bytes) {
    return gh_slot_can_hold(slot_bytes, size_bytes) &&
           size_bytes + 2 * (size_t)GH_MIN_ALIGNMENT >= slot_bytes / 2;
}

/* Gives a checked block of malloc's a size that suits its slot. */
GH_INLINE void gh_resize_slot(uintptr_t address, const struct gh_fast_slot *slot, size_t size_bytes) {
    /* The old canary must not become part of the block, for the program to read. */
    gh_canary_write(address + slot->size_bytes, 0);
    gh_canary_write(address + size_bytes, slot->canary);
    GH_STORE(*slot->state, (uint16_t)(gh_family_state(GH_FAMILY_MALLOC) | (size_bytes & GH_STATE_SIZE_MASK)));
}

#endif
