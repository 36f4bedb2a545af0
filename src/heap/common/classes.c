#include "heap/common/classes.h"

_Static_assert(GH_CLASS_COUNT ==
                   1 + GH_LINEAR_CLASSES + (GH_UNIT_SHIFT - GH_LINEAR_SHIFT) * GH_CLASSES_PER_DOUBLING + 1,
               "the classes end with the one just above a unit");

static uint32_t slot_bytes_of(unsigned size_class) {
    if (size_class <= GH_LINEAR_CLASSES)
        return size_class * GH_MIN_ALIGNMENT;
    unsigned shift = GH_LINEAR_SHIFT + (size_class - GH_LINEAR_CLASSES - 1) / GH_CLASSES_PER_DOUBLING;
    unsigned step = (size_class - GH_LINEAR_CLASSES - 1) % GH_CLASSES_PER_DOUBLING;
    return (1U << shift) + (step == 0 ? (uint32_t)gh_class_headroom(shift) : step << (shift - 3));
}

/* The shortest span that holds a handful of slots and wastes little after the last. */
static uint32_t span_units_of(uint32_t slot_bytes) {
    if (slot_bytes <= GH_FAST_SLOT_BYTES)
        return 1;
    for (uint32_t units = 2; units < GH_SPAN_MAX_UNITS; units++) {
        uint32_t bytes = units * GH_UNIT_BYTES;
        if (bytes / slot_bytes >= 8 && bytes % slot_bytes <= bytes / 16)
            return units;
    }
    return GH_SPAN_MAX_UNITS;
}

void gh_classes_start(void) {
    for (unsigned size_class = 1; size_class < GH_CLASS_COUNT; size_class++) {
        struct gh_class_books *books = &gh_heap_books.classes[size_class];
        books->slot_bytes = slot_bytes_of(size_class);
        books->reciprocal = UINT32_MAX / books->slot_bytes + 1;
        books->span_units = span_units_of(books->slot_bytes);
    }
    gh_heap_books.classes[GH_RUN_CLASS].slot_bytes = GH_RUN_MAX_UNITS * GH_UNIT_BYTES;
}

unsigned gh_class_of_aligned(size_t size_bytes, size_t alignment) {
    for (unsigned size_class = gh_class_of_size(size_bytes);
         size_class < GH_CLASS_COUNT && gh_slot_can_hold(gh_slot_bytes(size_class), size_bytes); size_class++)
        if ((gh_slot_bytes(size_class) & (alignment - 1)) == 0)
            return size_class;
    return 0;
}

unsigned gh_coarse_class(unsigned size_class, size_t size_bytes) {
    for (unsigned coarse = size_class; coarse < GH_CLASS_COUNT; coarse++) {
        uint32_t slot_bytes = gh_slot_bytes(coarse);
        if (gh_is_power_of_two(slot_bytes) || slot_bytes % GH_FAST_SLOT_BYTES == 0)
            return gh_slot_can_hold(slot_bytes, size_bytes) ? coarse : size_class;
    }
    return size_class;
}
