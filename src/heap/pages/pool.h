/* A pool of units. Bitmaps say which are free, so neighbours merge by themselves, for large blocks across
 * arenas too. A request takes the lowest stretch that is dirty throughout, or else the lowest that is free.
 * Release starts at the top, so the higher arenas drain, and an empty one is unmapped.
 *
 * The caller holds the pool's lock. */
#ifndef GH_HEAP_PAGES_POOL_H
#define GH_HEAP_PAGES_POOL_H

#include "heap/layout.h"

enum {
    GH_POOL_MAX_UNITS = GH_LEAF_UNITS / 4,
    GH_LONG_UNITS = 2 * GH_ARENA_UNITS + 64, /* a stretch is measured no further than this */
};

enum gh_use { GH_FOR_METADATA, GH_FOR_SPAN, GH_FOR_DENSE_SPAN, GH_FOR_RUN, GH_FOR_LARGE, GH_FOR_RELEASE };

/* What a unit's pages are, as it joins the pool. */
enum gh_condition { GH_CLEAN, GH_OFFERED, GH_USED };

/* Adjacent units of one leaf. */
struct gh_extent {
    uintptr_t base;
    unsigned units;
    unsigned dirty_units;
    uintptr_t dirty_start, dirty_end; /* all else reads as zeroes */
};

bool gh_pool_take(struct gh_pool *pool, unsigned units, enum gh_use use, struct gh_extent *extent);
/* Takes the units at `base`, if all are free. They follow a unit that the caller holds. */
bool gh_pool_take_next(struct gh_pool *pool, uintptr_t base, unsigned units, enum gh_use use,
                       struct gh_extent *extent);
/* Takes up to `max_units` of a set within one 2 MiB, from the top. A whole 2 MiB goes before a part. */
bool gh_pool_take_idle(struct gh_pool *pool, enum gh_unit_set set, unsigned max_units,
                       struct gh_extent *extent);
/* Takes the first dirty stretch of a range. */
bool gh_pool_take_dirty(struct gh_pool *pool, uintptr_t start, uintptr_t end, struct gh_extent *extent);
void gh_pool_give(struct gh_pool *pool, uintptr_t base, unsigned units, enum gh_condition condition);

bool gh_pool_has_dirty(struct gh_pool *pool, uintptr_t start, uintptr_t end);
/* Unmaps the free units at the top of each arena, unless they are dirty. */
void gh_pool_shorten(struct gh_pool *pool);
/* Counts every accessible free unit as dirty, so that a purge asks the kernel about each. */
void gh_pool_distrust(struct gh_pool *pool);

struct gh_zone *gh_pool_zone(const struct gh_pool *pool, uintptr_t address);

#endif
