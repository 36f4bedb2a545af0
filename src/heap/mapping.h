/* The mapping of a large block, with a guard page on each side. It is described by a cache entry, whether it
 * is in the cache or not. No lock is needed: whoever has the entry has the mapping. */
#ifndef GH_HEAP_MAPPING_H
#define GH_HEAP_MAPPING_H

#include "heap/layout.h"

bool gh_mapping_create(struct gh_cache_entry *entry, size_t bytes);
void gh_mapping_destroy(const struct gh_cache_entry *entry);
/* Keeps the contents, and may move them. On failure the mapping is where it was, perhaps without its guard.
 */
bool gh_mapping_resize(struct gh_cache_entry *entry, size_t bytes);
/* Drops the pages and the commit charge, and keeps the addresses. */
bool gh_mapping_release(struct gh_cache_entry *entry);
bool gh_mapping_revive(struct gh_cache_entry *entry);

#endif
