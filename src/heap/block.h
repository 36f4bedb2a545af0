/* Descriptions of blocks, from the descriptors. block.c also has the look-ups of heap/heap.h. */
#ifndef GH_HEAP_BLOCK_H
#define GH_HEAP_BLOCK_H

#include "heap/heap.h"

/* Describes a run or a large block whatever its state, and gives that state. */
uint16_t gh_describe_whole(struct gh_unit *unit, struct gh_block *block);

void gh_block_write_canary(const struct gh_block *block, uint32_t canary);

#endif
