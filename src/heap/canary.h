/* The canary: four secret bytes right after a block's requested size.
 *
 * Each span, run and large block has a key of its own. The first byte is always 0x80 to 0xbf, so a stray
 * terminator, ASCII letter or -1 never matches, and it differs among the 64 slots of a group, so neither does
 * a copy of a neighbour that runs one byte over. */
#ifndef GH_HEAP_CANARY_H
#define GH_HEAP_CANARY_H

#include "heap/layout.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the key's low byte comes first");

GH_INLINE uint32_t gh_canary_key(struct gh_random *random) {
    return ((uint32_t)gh_random_next(random) & ~0x40U) | 0x80U;
}

GH_INLINE uint32_t gh_canary_of_slot(uint32_t key, size_t slot) {
    return key ^ (uint32_t)(slot % GH_GROUP_SLOTS);
}

GH_INLINE void gh_canary_write(uintptr_t address, uint32_t canary) {
    __builtin_memcpy((void *)address, &canary, sizeof canary);
}

GH_INLINE uint32_t gh_canary_read(uintptr_t address) {
    uint32_t canary;
    __builtin_memcpy(&canary, (const void *)address, sizeof canary);
    return canary;
}

#endif
