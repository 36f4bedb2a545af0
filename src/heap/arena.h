/* Arenas as address space: where they are placed, and how much of each is accessible. The caller holds the
 * pool's lock. */
#ifndef GH_HEAP_ARENA_H
#define GH_HEAP_ARENA_H

#include "heap/layout.h"

/* Picks the random addresses at which the two pools start. */
void gh_arenas_start(struct gh_random *random);

/* Reserves an arena and puts it on the pool's list, with no unit in either set. NULL on failure. */
struct gh_arena *gh_arena_add(struct gh_pool *pool);
/* Takes an arena off the list. The caller unmaps it once it has dropped the lock. */
void gh_arena_remove(struct gh_pool *pool, struct gh_arena *arena);
/* Makes the units before `end` accessible. */
bool gh_arena_commit(struct gh_pool *pool, struct gh_arena *arena, unsigned end);

/* Units at each end of the pool's arenas that stay inaccessible, so that no overflow runs into the books. */
GH_INLINE unsigned gh_arena_margin(const struct gh_pool *pool) {
    return pool == &gh_heap_books.metadata ? 1 : 0;
}

#endif
