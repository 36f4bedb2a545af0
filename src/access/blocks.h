/* Finds the block that holds an address, quickly enough for every load and store.
 *
 * Inside a span the heap answers at once. Anywhere else it has to search, so those answers are kept by page.
 * No lock: a kept block is checked before it is used, and a kept "none" ends when the heap grows. */
#ifndef GH_ACCESS_BLOCKS_H
#define GH_ACCESS_BLOCKS_H

#include "heap/heap.h"

bool gh_block_holding(uintptr_t address, struct gh_block *block);
/* For each block that is allocated or resized. */
void gh_blocks_note(size_t size_bytes);

#endif
