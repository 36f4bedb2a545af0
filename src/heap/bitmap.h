/* Stretches of set bits in an arena's bitmap of units. */
#ifndef GH_HEAP_BITMAP_H
#define GH_HEAP_BITMAP_H

#include "heap/layout.h"

/* The first bit from `at` on that equals `value`, or GH_ARENA_UNITS. */
GH_INLINE unsigned gh_bitmap_next(const uint64_t *bits, unsigned at, bool value) {
    for (; at < GH_ARENA_UNITS; at = (at | 63) + 1) {
        uint64_t word = (value ? bits[at / 64] : ~bits[at / 64]) >> (at % 64);
        if (word)
            return at + gh_lowest_bit(word);
    }
    return GH_ARENA_UNITS;
}

/* One past the last bit before `end` that equals `value`, or 0. */
GH_INLINE unsigned gh_bitmap_previous(const uint64_t *bits, unsigned end, bool value) {
    for (; end > 0; end = (end - 1) & ~63U) {
        unsigned index = (end - 1) / 64;
        uint64_t word = (value ? bits[index] : ~bits[index]) & gh_low_bits(end - index * 64);
        if (word)
            return index * 64 + gh_highest_bit(word) + 1;
    }
    return 0;
}

/* The `count` bits from `at` on; 1 to 64 of them. */
GH_INLINE uint64_t gh_bitmap_get(const uint64_t *bits, unsigned at, unsigned count) {
    uint64_t word = bits[at / 64] >> (at % 64);
    if (at % 64 != 0 && at % 64 + count > 64)
        word |= bits[at / 64 + 1] << (64 - at % 64);
    return word & gh_low_bits(count);
}

/* Flips the bits from `at` on that are set in `pattern`. */
GH_INLINE void gh_bitmap_flip(uint64_t *bits, unsigned at, uint64_t pattern) {
    bits[at / 64] ^= pattern << (at % 64);
    if (at % 64 != 0 && pattern >> (64 - at % 64))
        bits[at / 64 + 1] ^= pattern >> (64 - at % 64);
}

/* Where the first stretch of `wanted` set bits starts, or GH_ARENA_UNITS. */
GH_INLINE unsigned gh_bitmap_search(const uint64_t *bits, unsigned wanted) {
    unsigned carried = 0; /* set bits at the top of the word before */
    for (unsigned index = 0; index < GH_ARENA_UNITS / 64; index++) {
        uint64_t word = bits[index];
        if (word == UINT64_MAX || carried + gh_lowest_bit(~word) >= wanted)
            return index * 64 - carried;
        carried = 63 - gh_highest_bit(~word);
        if (!word)
            continue;
        /* Each step leaves the bits that start a stretch twice as long. */
        unsigned length = 1;
        for (; length <= wanted / 2; length *= 2)
            word &= word >> length;
        word &= word >> (wanted - length);
        if (word)
            return index * 64 + gh_lowest_bit(word);
    }
    return GH_ARENA_UNITS;
}

#endif
