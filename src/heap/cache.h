/* The cache of freed large mappings: least recently used out first, bounded by count and by entry size.
 *
 * Each function takes the large blocks' lock. Every mapping that held a block is unmapped here, and counted
 * under one reason. */
#ifndef GH_HEAP_CACHE_H
#define GH_HEAP_CACHE_H

#include "heap/layout.h"

void gh_cache_start(void);

/* Takes out a mapping of `bytes` or a little more, which may be a released one. Counts the look-up. */
bool gh_cache_take(size_t bytes, struct gh_cache_entry *entry);
/* Caches the mapping, or unmaps it. */
void gh_cache_put(const struct gh_cache_entry *entry);
void gh_cache_unmap(const struct gh_cache_entry *entry, enum gh_unmap_reason reason);

/* Drops the pages of the oldest entry that has any. False if there is none. */
bool gh_cache_release_oldest(void);
/* Unmaps every entry, to make room for an allocation that failed. */
void gh_cache_evict_all(void);

/* False past GH_CACHE_CAPACITY. Entries that no longer fit are unmapped. */
bool gh_cache_set_max_count(size_t count);
void gh_cache_set_max_entry_bytes(size_t bytes);

#endif
