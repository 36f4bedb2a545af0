/* Size classes: every 16 bytes up to 256, then nine for each doubling. Eight of the nine are evenly spaced,
 * which serves aligned requests; the other lies just above the power of two, so that such a size and its
 * canary fit. */
#ifndef GH_HEAP_COMMON_CLASSES_H
#define GH_HEAP_COMMON_CLASSES_H

#include "heap/layout.h"

enum {
    GH_LINEAR_CLASSES = 16,
    GH_LINEAR_SHIFT = 8,
    GH_CLASSES_PER_DOUBLING = 9,
    GH_SLOT_MAX_BYTES = GH_UNIT_BYTES + 64,
    /* Up to here a state holds the whole size and a span is one unit, as the fast paths need. */
    GH_FAST_SLOT_BYTES = 1 << GH_STATE_SIZE_BITS,
};

void gh_classes_start(void);

/* How far the first class above 2^shift lies beyond it: room for the canary and a small header. */
GH_INLINE size_t gh_class_headroom(unsigned shift) {
    return shift <= 10 ? 16 : 64;
}

/* The smallest class with room for the size and a canary. There must be one. */
GH_INLINE unsigned gh_class_of_size(size_t size_bytes) {
    size_t last_byte = size_bytes + GH_CANARY_BYTES - 1;
    if (last_byte < 1U << GH_LINEAR_SHIFT)
        return (unsigned)(last_byte / GH_MIN_ALIGNMENT) + 1;
    unsigned shift = gh_highest_bit(last_byte);
    unsigned first = GH_LINEAR_CLASSES + 1 + (shift - GH_LINEAR_SHIFT) * GH_CLASSES_PER_DOUBLING;
    size_t beyond = last_byte - ((size_t)1 << shift);
    /* Without a branch, which random sizes would mispredict. */
    return first + (beyond >= gh_class_headroom(shift)) + (unsigned)(beyond >> (shift - 3));
}

GH_INLINE uint32_t gh_slot_bytes(unsigned size_class) {
    return gh_heap_books.classes[size_class].slot_bytes;
}

/* The slot at an offset from a span's first. In a span of several units, it may be one too many for the last
 * bytes of a slot. */
GH_INLINE size_t gh_slot_at(unsigned size_class, size_t offset) {
    return offset * gh_heap_books.classes[size_class].reciprocal >> 32;
}

GH_INLINE uint16_t gh_bin_offset(unsigned size_class) {
    return (uint16_t)(offsetof(struct gh_thread_cache, bins) + size_class * sizeof(struct gh_bin));
}

/* Whether a slot has room for the size and a canary, and its state can still tell the size. */
GH_INLINE bool gh_slot_can_hold(size_t slot_bytes, size_t size_bytes) {
    return size_bytes <= slot_bytes - GH_CANARY_BYTES && slot_bytes - size_bytes <= GH_FAST_SLOT_BYTES;
}

unsigned gh_class_of_aligned(size_t size_bytes, size_t alignment);
/* For a heap that cannot afford a span of every class: the first from `size_class` on whose slots are a power
 * of two or a multiple of GH_FAST_SLOT_BYTES, if that can hold the size. Its slots are no less aligned. */
unsigned gh_coarse_class(unsigned size_class, size_t size_bytes);

/* The class for a request, or 0 if no slot will do. */
GH_INLINE unsigned gh_class_of(size_t size_bytes, size_t alignment) {
    if (size_bytes > GH_SLOT_MAX_BYTES - GH_CANARY_BYTES)
        return 0;
    return alignment <= GH_MIN_ALIGNMENT ? gh_class_of_size(size_bytes)
                                         : gh_class_of_aligned(size_bytes, alignment);
}

#endif
