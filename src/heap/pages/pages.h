/* The lowest tier: units for spans, runs, large blocks and the heap's own books, and their way back to the
 * kernel. It decides nothing about when they go. Each function takes the lock of its pool. */
#ifndef GH_HEAP_PAGES_PAGES_H
#define GH_HEAP_PAGES_PAGES_H

#include "heap/pages/pool.h"

bool gh_pages_take(unsigned units, enum gh_use use, struct gh_extent *extent);
/* Takes the units at `base`, if all are free. They follow a unit that the caller holds. */
bool gh_pages_take_next(uintptr_t base, unsigned units, enum gh_use use, struct gh_extent *extent);
void gh_pages_give(uintptr_t base, unsigned units, enum gh_condition condition);
/* The same for the units of a large block, which become an entry of the cache. */
void gh_pages_give_large(uintptr_t base, unsigned units, uintptr_t mapping, size_t mapping_bytes);

/* Makes pages that the caller holds read as zeroes. False if they had to be written for that. */
bool gh_pages_clear(uintptr_t start, uintptr_t end);
/* Makes a new extent, up to `end`, read as zeroes. */
void gh_pages_zero(const struct gh_extent *extent, uintptr_t end);

/* One unit for states is zeroed; others may hold anything. NULL on failure. */
void *gh_metadata_take(unsigned units, bool for_states);
void gh_metadata_give(void *base, unsigned units);

/* Whether the program has asked that free pages stay, more than would anyway, and they are within that. */
bool gh_pages_are_kept(void);
/* Each handles at most 2 MiB of a pool's free units, and gives their bytes: 0 if there are none. */
size_t gh_pages_release(struct gh_pool *pool, size_t wanted_bytes);
size_t gh_pages_offer(struct gh_pool *pool);
/* After a purge: gives up the addresses at the top of the heap too. */
void gh_pages_unmap_top(void);
/* Before a purge: pages that the kernel once refused to take are tried again. */
void gh_pages_retry_refused(void);

/* Releases the unused rest of the newest huge page, which every child would copy page by page. */
void gh_pages_before_fork(void);
void gh_pages_restart_in_child(void);

/* The bounds of the cache of large blocks. False past GH_CACHE_CAPACITY. */
bool gh_pages_set_cache_count(size_t count);
void gh_pages_set_cache_entry_bytes(size_t bytes);
/* Because an allocation has failed. */
void gh_pages_empty_cache(void);

#endif
