/* The fast paths, which src/entry inlines into each exported function: no lock, no atomic read-modify-write
 * and no counter that another thread writes. They make every check, and leave whatever is unusual, a misuse
 * included, to the general path of heap/heap.h. */
#ifndef GH_HEAP_FAST_H
#define GH_HEAP_FAST_H

#include "heap/cache/threads.h"
#include "heap/heap.h"

GH_INLINE bool gh_fast_serves(size_t size_bytes) {
    return size_bytes < GH_PEEK(gh_mode.fast_below_bytes);
}

/* For a size up to GH_FAST_SLOT_BYTES, canary included. */
GH_INLINE struct gh_bin *gh_fast_bin(struct gh_thread_cache *cache, size_t size_bytes) {
    size_t step = (size_bytes + GH_CANARY_BYTES - 1) / GH_MIN_ALIGNMENT;
    return (struct gh_bin *)((char *)cache + GH_PEEK(gh_mode.bin_offsets[step]));
}

/* False if the bin needs a refill, or a sample is due. */
GH_INLINE bool gh_fast_allocate(struct gh_thread_cache *cache, size_t size_bytes, enum gh_family family,
                                void **block) {
    if (GH_UNLIKELY(!gh_fast_serves(size_bytes)))
        return false;
    struct gh_bin *bin = gh_fast_bin(cache, size_bytes);
    uintptr_t address;
    if (GH_UNLIKELY(gh_bin_sample_is_due(bin)) ||
        gh_bin_pop(cache, bin, size_bytes, (uint16_t)(size_bytes + gh_family_state(family)), GH_PLAIN,
                   &address) != GH_POPPED)
        return false;
    *block = (void *)address;
    return true;
}

/* True if the pointer is a live, unsampled, intact block of this family. */
GH_INLINE bool gh_fast_check(const void *pointer, enum gh_reach reach, enum gh_family family,
                             struct gh_block *block) {
    return gh_slot_find((uintptr_t)pointer, reach, family, block) && block->family == family &&
           !block->sampled && GH_LIKELY(gh_slot_is_intact(block)) &&
           (reach == GH_FAST_SLOTS || !gh_mode.strict ||
            gh_canary_read(block->address + block->size_bytes + GH_CANARY_BYTES) == (uint32_t)block->canary);
}

enum gh_fast_free {
    GH_FREED,
    GH_NOT_FREED,  /* nothing has changed */
    GH_HALF_FREED, /* the caller must call gh_heap_finish_free */
};

/* For a checked slot, where there is no quarantine. */
GH_INLINE enum gh_fast_free gh_fast_free(struct gh_thread_cache *cache, const struct gh_block *block) {
    struct gh_bin *bin = (struct gh_bin *)((char *)cache + block->unit->bin_offset);
    struct gh_cached *place = bin->top;
    if (GH_UNLIKELY(place >= bin->limit))
        return GH_NOT_FREED;
    struct gh_cached slot = gh_cached_of(block, cache->salt);
    size_t size_bytes = block->size_bytes;
    GH_OPAQUE(size_bytes);
    gh_canary_write(block->address + size_bytes, 0);
    GH_POKE(cache->live_bytes, cache->live_bytes - (int64_t)size_bytes);
    if (!gh_slot_claim(block, slot)) {
        cache->in_hand = slot;
        cache->is_contested = true;
        return GH_HALF_FREED;
    }
    return gh_bin_push(cache, bin, place, slot) && !gh_cache_count_call(cache) ? GH_FREED : GH_HALF_FREED;
}

/* Whether a block that is resized stays in its slot: not if that leaves most of it unused. */
GH_INLINE bool gh_slot_suits(size_t slot_bytes, size_t size_bytes) {
    return gh_slot_can_hold(slot_bytes, size_bytes) &&
           size_bytes + 2 * (size_t)GH_MIN_ALIGNMENT >= slot_bytes / 2;
}

/* Makes a checked block one of malloc's, with a size that suits its slot. */
GH_INLINE void gh_resize_slot(const struct gh_block *block, size_t size_bytes) {
    gh_canary_write(block->address + block->size_bytes, 0);
    gh_canary_write(block->address + size_bytes, (uint32_t)block->canary);
    GH_STORE(*block->state,
             (uint16_t)(gh_live_state(GH_FAMILY_MALLOC, block->sampled) | (size_bytes & GH_STATE_SIZE_MASK)));
}

#endif
