/* The bitmaps of a zone: one bit for each unit of a leaf, in each set. */
#ifndef GH_HEAP_PAGES_BITMAP_H
#define GH_HEAP_PAGES_BITMAP_H

#include "heap/layout.h"

/* The first bit from `at` on that equals `value`, or `end` if none comes before that. */
GH_INLINE unsigned gh_bitmap_next(const struct gh_zone *zone, enum gh_unit_set set, unsigned at, unsigned end,
                                  bool value) {
    for (; at < end; at = (at | 63) + 1) {
        uint64_t word = (value ? zone->words[at / 64][set] : ~zone->words[at / 64][set]) >> (at % 64);
        if (word)
            return GH_MIN(at + gh_lowest_bit(word), end);
    }
    return end;
}

/* One past the last bit before `end` that equals `value`, or `start` if none comes after that. */
GH_INLINE unsigned gh_bitmap_previous(const struct gh_zone *zone, enum gh_unit_set set, unsigned start,
                                      unsigned end, bool value) {
    for (; end > start; end = (end - 1) & ~63U) {
        unsigned index = (end - 1) / 64;
        uint64_t word =
            (value ? zone->words[index][set] : ~zone->words[index][set]) & gh_low_bits(end - index * 64);
        if (word)
            return GH_MAX(index * 64 + gh_highest_bit(word) + 1, start);
    }
    return start;
}

/* The bits from `at` to `end`, as far as they are in the word of `at`. */
GH_INLINE uint64_t gh_bitmap_mask(unsigned at, unsigned end) {
    return gh_low_bits(end - at) << (at % 64);
}

/* Where the first stretch of `wanted` set bits starts, from `at` to `end`; it may reach beyond. If there is
 * none, gives `end`. */
GH_INLINE unsigned gh_bitmap_search(const struct gh_zone *zone, enum gh_unit_set set, unsigned at,
                                    unsigned end, unsigned wanted) {
    while ((at = gh_bitmap_next(zone, set, at, end, true)) < end && at + wanted <= GH_LEAF_UNITS) {
        /* From the far end, so that one gap rules out every start before it. */
        unsigned after_gap = gh_bitmap_previous(zone, set, at, at + wanted, false);
        if (after_gap == at)
            return at;
        at = after_gap;
    }
    return end;
}

#endif
