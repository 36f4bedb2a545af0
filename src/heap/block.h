/* Descriptions of blocks, from the descriptors. block.c also has the look-ups of heap/heap.h. */
#ifndef GH_HEAP_BLOCK_H
#define GH_HEAP_BLOCK_H

#include "heap/heap.h"

/* These describe a block whatever its state, and give that state. */
uint16_t gh_describe_slot(struct gh_unit *span, size_t slot, struct gh_block *block);
uint16_t gh_describe_whole(struct gh_unit *unit, struct gh_block *block); /* a run or a large block */

GH_INLINE bool gh_block_is_slot(const struct gh_block *block) {
    return block->unit->kind == GH_UNIT_SPAN;
}

uint32_t gh_block_canary(const struct gh_block *block);
void gh_block_write_canary(const struct gh_block *block, uint32_t canary);

#endif
