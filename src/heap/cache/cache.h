/* The top tier: one cache of free slots and short runs, under its lock. cache/bin.h has the way in and out
 * without it, and cache/threads.h says whose cache it is.
 *
 * A bin starts with no room, and doubles it each time that it runs empty or full, so a thread keeps slots
 * only of the classes that it is busy in. The room of all bins is the cache's *grant*, which is bounded for
 * each cache and for the process. A bin that hands out nothing for a second is emptied and starts again. */
#ifndef GH_HEAP_CACHE_CACHE_H
#define GH_HEAP_CACHE_CACHE_H

#include "heap/cache/bin.h"
#include "heap/pages/pool.h"

enum { GH_CACHE_UNITS = 3 };

/* The grants of all caches. */
extern GH_HIDDEN uint64_t gh_granted_bytes;

/* Once, after the size classes are known. */
void gh_caches_start(void);
/* For memory that may hold anything. */
void gh_cache_init(struct gh_thread_cache *cache, uint32_t index, bool shared, struct gh_random *seeds);
/* For a new cache, or one that is not open. Settles the slot in hand. */
void gh_cache_open(struct gh_thread_cache *cache);

/* For an empty bin. False if there is no memory. */
bool gh_cache_refill(struct gh_thread_cache *cache, unsigned size_class);
void gh_cache_put_fields(struct gh_thread_cache *cache, unsigned size_class, uintptr_t address,
                         uint16_t *state, uint64_t ticket);

/* Takes a claimed slot, and makes room for it if need be. It goes in registers: a struct would be copied by
 * one wide load of narrow stores, which waits for every store before them. */
GH_INLINE void gh_cache_put(struct gh_thread_cache *cache, unsigned size_class, struct gh_cached slot) {
    gh_cache_put_fields(cache, size_class, slot.address, slot.state, slot.ticket);
}

/* Spares: the units of a few short runs, so that a buffer for each request costs no shared lock. */
bool gh_cache_take_spare(struct gh_thread_cache *cache, unsigned units, struct gh_extent *extent);
bool gh_cache_keep_spare(struct gh_thread_cache *cache, uintptr_t base, unsigned units);

/* By its own thread: empties the bins that have handed out nothing since the last time. False if it has
 * stopped early, and must be called again. */
bool gh_cache_age(struct gh_thread_cache *cache);
void gh_cache_empty(struct gh_thread_cache *cache);
/* For a cache whose thread is gone, or that has been closed for the grace period. It is then TAKEN. */
void gh_cache_take_all(struct gh_thread_cache *cache);
/* Before that, for one whose stacks cannot be trusted. */
void gh_cache_abandon_slots(struct gh_thread_cache *cache);
/* After it, lets the pages of its stacks go. */
void gh_cache_drop_stacks(struct gh_thread_cache *cache);

/* Changes with each call that uses the cache. It needs no lock. */
GH_INLINE uint64_t gh_cache_activity(const struct gh_thread_cache *cache) {
    return ((uint64_t)GH_LOAD(cache->ticks) << 44) + ((uint64_t)GH_LOAD(cache->calls_left) << 32) +
           (uint64_t)GH_LOAD(cache->live_bytes);
}

#endif
