/* A bin without its cache's lock: the one function that hands out a slot, and the one that takes one in.
 *
 * A bin is a stack of free slots, which lies in the cache and not in the blocks. Its thread pushes and pops
 * with plain loads and stores. Yet another thread can take all that an idle cache holds:
 *
 *   The taker, under the cache's lock, marks it CLOSED. At least GH_GRACE_NS later it reads each `top`, notes
 *   it in `taken_to`, takes the slots below that and drops the stacks' pages.
 *
 *   The owner moves `top` first and reads the mark after. If the cache was open, the taker will see that
 * move. If not, the owner cannot tell yet, so it keeps a copy of the one slot in question `in_hand`, takes
 * the lock, and learns from `taken_to` whose slot it is.
 *
 * The owner needs no fence between its store and its load, because a store leaves its processor long before
 * the grace period ends, and at once if the thread is preempted. tests/model/bins.pml has spin check this. */
#ifndef GH_HEAP_CACHE_BIN_H
#define GH_HEAP_CACHE_BIN_H

#include "heap/spans/slot.h"

enum { GH_GRACE_NS = 1000 * 1000 };

GH_INLINE struct gh_cached gh_cached_read(const struct gh_cached *entry) {
    return (struct gh_cached){GH_PEEK(entry->address), GH_PEEK(entry->state), GH_PEEK(entry->ticket)};
}

/* Moves the top past a slot, either way. False if that slot is then in hand. */
GH_INLINE bool gh_bin_move_top(struct gh_thread_cache *cache, struct gh_bin *bin, struct gh_cached *top,
                               struct gh_cached *place, struct gh_cached slot) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    GH_PUBLISH(bin->top, top);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (GH_LIKELY(GH_PEEK(cache->state) == GH_CACHE_OPEN))
        return true;
    cache->in_hand = slot;
    cache->hand_place = place;
    cache->hand_bin = bin;
    return false;
}

/* At the top of a bin that is not full. False if the caller must call gh_cache_enter next. */
GH_INLINE bool gh_bin_push(struct gh_thread_cache *cache, struct gh_bin *bin, struct gh_cached *top,
                           struct gh_cached slot) {
    GH_POKE(top->address, slot.address);
    GH_POKE(top->state, slot.state);
    GH_POKE(top->ticket, slot.ticket);
    return gh_bin_move_top(cache, bin, top + 1, top, slot);
}

GH_INLINE bool gh_bin_sample_is_due(const struct gh_bin *bin) {
    return bin->popped >= bin->sample_at;
}

enum gh_hardening_level { GH_PLAIN, GH_STRICT };

enum gh_pop {
    GH_POPPED,
    GH_NOT_POPPED, /* the bin was empty or its entry stale, or the caller must call gh_cache_enter next */
    GH_NOT_WIPED,  /* the slot at `address` was written to while it was free, and is lost */
};

/* Makes the bin's top slot a live block. */
GH_INLINE enum gh_pop gh_bin_pop(struct gh_thread_cache *cache, struct gh_bin *bin, size_t size_bytes,
                                 uint16_t state, enum gh_hardening_level level, uintptr_t *address) {
    struct gh_cached *place = bin->top;
    if (GH_UNLIKELY(place == bin->floor))
        return GH_NOT_POPPED;
    uint64_t popped = bin->popped;
    struct gh_cached slot = gh_cached_read(--place);
    if (!gh_bin_move_top(cache, bin, place, place, slot) ||
        GH_UNLIKELY(GH_PEEK(*slot.state) != gh_token_of(slot.ticket)))
        return GH_NOT_POPPED;
    *address = slot.address;
    if (level == GH_STRICT) {
        if (place > bin->floor)
            __builtin_prefetch((const void *)GH_PEEK(place[-1].address));
        if (GH_UNLIKELY(!gh_slot_is_wiped(slot.address, gh_slot_bytes((unsigned)(bin - cache->bins)))))
            return GH_NOT_WIPED;
        cache->allocations++;
        gh_canary_write(slot.address + size_bytes + GH_CANARY_BYTES, (uint32_t)slot.ticket);
    }
    GH_POKE(*slot.state, state);
    gh_canary_write(slot.address + size_bytes, (uint32_t)slot.ticket);
    GH_POKE(bin->popped, popped + 1);
    GH_POKE(cache->live_bytes, cache->live_bytes + (int64_t)size_bytes);
    return GH_POPPED;
}

/* Counts a call other than a pop, whose refills do that. True if the caller must call gh_heap_tick when it is
 * done. */
GH_INLINE bool gh_cache_count_call(struct gh_thread_cache *cache) {
    int32_t calls_left = cache->calls_left - 1;
    GH_POKE(cache->calls_left, calls_left);
    return GH_UNLIKELY(calls_left < 0);
}

#endif
