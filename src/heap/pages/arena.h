/* Arenas as address space: where they are placed, and how much of each is mapped. The caller holds the pool's
 * lock.
 *
 * Addresses count against RLIMIT_AS and RLIMIT_MEMLOCK even while they are inaccessible. So an arena is only
 * a plan, in a part of the address space that the kernel does not hand out, and is mapped as it fills. If
 * something else turns out to be there, the arena ends where it stands, and the pool reserves its later ones
 * whole. */
#ifndef GH_HEAP_PAGES_ARENA_H
#define GH_HEAP_PAGES_ARENA_H

#include "heap/layout.h"

/* Picks the random addresses at which the two pools start. */
void gh_arenas_start(struct gh_random *random);

/* Puts an arena on the pool's list, with no unit in any set. NULL on failure. Arenas follow one another
 * wherever the kernel allows it. */
struct gh_arena *gh_arena_add(struct gh_pool *pool);
void gh_arena_remove(struct gh_pool *pool, struct gh_arena *arena);
/* Makes a range accessible, which may cross arenas. What is new of it gets no huge pages, except that the
 * part before `plain_end` follows the system's setting. On failure, an arena's `end_unit` may have fallen. */
bool gh_arena_commit(struct gh_pool *pool, uintptr_t start, uintptr_t end, uintptr_t plain_end);

/* The bit of `huge_pages` for an address. */
GH_INLINE uint32_t gh_huge_page_bit(uintptr_t address) {
    return 1U << (address % GH_ARENA_BYTES / GH_HUGE_BYTES);
}

#endif
