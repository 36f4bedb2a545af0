/* A pool of units. Each arena has a bitmap of its free units, so neighbours merge by themselves, and one of
 * those that may still be resident. A request takes dirty units if it can, from the arena that fits most
 * tightly, at the lowest address: the other arenas drain, and an empty one is unmapped.
 *
 * Each function takes the pool's lock. A free unit that is not dirty reads as zeroes. */
#ifndef GH_HEAP_POOL_H
#define GH_HEAP_POOL_H

#include "heap/layout.h"

/* 1 to GH_RUN_MAX_UNITS adjacent units. */
struct gh_extent {
    uintptr_t base;
    unsigned units;
    uint64_t dirty;     /* bit n: the nth unit may be resident */
    uint64_t run_tails; /* bit n: it is known to be of kind RUN_TAIL, which saves a look at its descriptor */
};

bool gh_pool_take(struct gh_pool *pool, unsigned units, struct gh_extent *extent);
/* Takes the units at `base`, if all are free. They follow a unit that the caller holds. */
bool gh_pool_take_next(struct gh_pool *pool, uintptr_t base, unsigned units, struct gh_extent *extent);
/* Takes the dirty units that are least likely to be used soon, so that the caller can release them. */
bool gh_pool_take_idle(struct gh_pool *pool, unsigned max_units, struct gh_extent *extent);
void gh_pool_give(struct gh_pool *pool, const struct gh_extent *extent);

GH_INLINE struct gh_extent gh_dirty_extent(uintptr_t base, unsigned units) {
    return (struct gh_extent){base, units, gh_low_bits(units), 0};
}

/* The same for all the units of what was a run. */
GH_INLINE struct gh_extent gh_extent_of_run(uintptr_t base, unsigned units) {
    return (struct gh_extent){base, units, gh_low_bits(units), gh_low_bits(units) - 1};
}

#endif
