/* The canary: four secret bytes right after a block's requested size, and under strict hardening the same
 * again.
 *
 * Each span, run and large block has a key of its own. The first byte is always 0x80 to 0xbf, so a stray
 * terminator, ASCII letter or -1 never matches, and it differs among the 64 slots of a group, so neither does
 * a copy of a neighbour that runs one byte over. It is erased when its block is freed or resized, so that no
 * later block holds it. */
#ifndef GH_HEAP_COMMON_CANARY_H
#define GH_HEAP_COMMON_CANARY_H

#include "heap/layout.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the key's low byte comes first");

GH_INLINE uint32_t gh_canary_key(uint64_t random_bits) {
    return ((uint32_t)random_bits & ~0x40U) | 0x80U;
}

/* In the low half; the rest of the stamp stays as it is. */
GH_INLINE uint64_t gh_canary_of_slot(uint64_t stamp, size_t slot) {
    return stamp ^ slot % GH_GROUP_SLOTS;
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
