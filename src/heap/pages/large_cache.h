/* Scudo's cache of large blocks, as a record over the pool.
 *
 * A freed large block's units join the pool at once, where they merge with their neighbours and serve any
 * size. An entry names those of them that nothing has taken since. The record is bounded by count and by
 * entry size, and the pages of an entry that it evicts go back to the kernel, which counts as an unmap.
 *
 * The caller holds the lock of the pool of blocks. */
#ifndef GH_HEAP_PAGES_LARGE_CACHE_H
#define GH_HEAP_PAGES_LARGE_CACHE_H

#include "heap/layout.h"

void gh_large_cache_start(void);

/* Why a mapping of this size cannot be cached, or GH_UNMAP_REASON_COUNT. It needs no lock. */
enum gh_unmap_reason gh_large_cache_refusal(size_t mapping_bytes);

/* The record may then be over its bounds, until gh_large_cache_evict has said no. */
void gh_large_cache_add(uintptr_t mapping, size_t mapping_bytes);
/* Takes out an entry that is over the bounds, or with `out_of_memory` any, and counts its unmap. */
bool gh_large_cache_evict(bool out_of_memory, struct gh_cache_entry *entry);

/* A range has left the pool. Gives how many of its bytes were in entries. */
size_t gh_large_cache_note_taken(uintptr_t start, uintptr_t end);
void gh_large_cache_note_released(uintptr_t start, uintptr_t end);

#endif
