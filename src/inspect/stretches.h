/* Divides the Rss of one of the kernel's mappings among stretches of it, and looks at as few pages as it can:
 * that costs as much again as smaps did.
 *
 * A stretch that is most of its mapping gets what the others leave. Otherwise those that were nearly full at
 * the last reading are taken to be unchanged, provided that all then add up to the Rss. */
#ifndef GH_INSPECT_STRETCHES_H
#define GH_INSPECT_STRETCHES_H

#include "inspect/residency.h"

struct gh_stretch {
    uint64_t start, end;
    uint64_t resident_bytes;
};

/* All zeroes is a new one. */
struct gh_stretch_memory {
    struct gh_buffer last,
        next; /* struct gh_stretch: the nearly full ones of the last reading, and of this */
};

/* Sets their resident bytes. They are in order and apart, and leave out only what is the library's; they add
 * up to what the split found. In one reading, mappings come by rising address. */
void gh_stretches_measure(struct gh_stretch_memory *memory, struct gh_residency *residency,
                          const struct gh_mapping *mapping, struct gh_stretch *stretches, size_t count);
void gh_stretches_end_reading(struct gh_stretch_memory *memory);

#endif
