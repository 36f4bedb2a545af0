/* Charges pinned and resident bytes to allocation sites.
 *
 * The free bytes of a resident page are shared equally among the live blocks on it. A sampled block's share,
 * times its weight, estimates the shares of all the blocks that it stands for. */
#ifndef GH_INSPECT_PINNED_H
#define GH_INSPECT_PINNED_H

#include "inspect/buffer.h"
#include "inspect/snapshot.h"
#include "inspect/source.h"

enum { GH_SMALLEST_PAGE_BYTES = 4096 };

/* All zeroes is a new one. */
struct gh_pins {
    struct gh_buffer samples;
    struct gh_buffer chains; /* uint32_t, by a hash of the unit: 1 + the index of a sample in that unit */
    struct gh_buffer copy;   /* a stretch of a shard's table, and later the sums by site */
    struct gh_buffer resident_shares;   /* float, by site: of its live bytes; negative if unknown */
    double class_bytes[GH_CLASS_COUNT]; /* the estimate of each class's pinned bytes */
    bool has_isolated;
};

struct gh_pinned_span {
    uint64_t start;
    uint32_t units, slot_bytes;
    unsigned size_class, page_shift;
    double share_bytes[GH_SPAN_MAX_UNITS * GH_UNIT_BYTES / GH_SMALLEST_PAGE_BYTES]; /* of a block, by page */
};

/* Copies the live samples. `shards` is a recent copy of those of the books. False if there is no memory. */
bool gh_pins_read(struct gh_pins *pins, const struct gh_source *source, uintptr_t profile_books,
                  const struct gh_sample_shard shards[GH_SAMPLE_SHARDS]);
void gh_pins_share(struct gh_pins *pins, const struct gh_pinned_span *span);
/* For the blocks of a span or a run. `resident` has a flag for each of its pages. */
void gh_pins_measure_units(struct gh_pins *pins, uint64_t start, size_t units, const bool *resident,
                           unsigned page_shift);
void gh_pins_measure_block(struct gh_pins *pins, uint64_t block, uint64_t resident_bytes);
/* After every block: sets each site's `pinned_bytes`, and notes which share of it is resident. */
bool gh_pins_charge(struct gh_pins *pins, const struct gh_heap_snapshot *heap,
                    struct gh_profile_snapshot *profile);
/* Whenever the sites have been read: sets their `resident_bytes` by the shares that were noted last. */
void gh_pins_set_resident(const struct gh_pins *pins, struct gh_profile_snapshot *profile);
void gh_pins_free(struct gh_pins *pins);

#endif
