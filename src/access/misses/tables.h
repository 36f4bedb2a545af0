/* The tables of --misses. They follow the stamps in one mapping, and only the parts in use are resident.
 *
 * Hooks come here from any thread and from signal handlers, so nothing has a lock. */
#ifndef GH_ACCESS_MISSES_TABLES_H
#define GH_ACCESS_MISSES_TABLES_H

#include "access/misses/layout.h"
#include "access/runtime/stamps.h"

/* ---- Epochs: distances.c ---- */

enum { GH_EPOCHS = 1 << 21, GH_CHAPTER_EPOCHS = 512, GH_LANES = 8 };

/* The sample that began an epoch. */
struct gh_reuse_sample {
    uint32_t weight;      /* the accesses that it stands for */
    uint32_t left_before; /* departures from the epochs before it, when it began */
    int32_t floor_before;
    bool is_over;
};

/* Lines that have left each epoch for a later one, modulo 2^32. */
struct gh_lane {
    uint32_t left_chapter[GH_EPOCHS / GH_CHAPTER_EPOCHS], left[GH_EPOCHS];
};

struct gh_epoch_tables {
    struct gh_lane lanes[GH_LANES]; /* threads take them in turn, so that they seldom write the same memory */
    struct gh_reuse_sample samples[GH_EPOCHS];
};

/* ---- From addresses to sites: sites.c ---- */

enum {
    GH_GRANULE_SHIFT = 4,
    GH_SITE_LEVELS = 3,
    GH_SITE_LEVEL_SHIFT = 8,
    GH_MAX_SITE_REGIONS = 2048,
    GH_REGION_GRANULES = 1 << (GH_REGION_SHIFT - GH_GRANULE_SHIFT),
    GH_MAX_DATA_RANGES = 256,
};

/* The site of each 16 bytes, 4 KiB and MiB of a GiB, or 0. The coarsest entry that is not 0 counts. */
struct gh_site_region {
    uint16_t sites[GH_REGION_GRANULES + (GH_REGION_GRANULES >> GH_SITE_LEVEL_SHIFT) * 2];
};

/* A stack that has allocated: where its site's return addresses lay, from the second on. */
enum { GH_KNOWN_STACK_SETS = 1024, GH_KNOWN_STACK_WAYS = 8 };
struct gh_known_stack {
    uintptr_t sp;
    uint16_t site; /* 0 in an empty entry */
    uint16_t words_above[GH_MISS_SITE_FRAMES - 1];
};

struct gh_site_tables {
    struct gh_known_stack known[GH_KNOWN_STACK_SETS][GH_KNOWN_STACK_WAYS];
    uintptr_t first_stack_top;
    uint32_t region_count, data_count;
    struct gh_profile_range data[GH_MAX_DATA_RANGES];       /* the instrumented modules */
    uint16_t index[GH_MAX_MISS_SITES * 2];                  /* of sites, by their frames */
    uint16_t region_of[GH_SHADOW_ENTRIES(GH_REGION_SHIFT)]; /* plus 1 */
    _Alignas(1 << 16) struct gh_site_region regions[GH_MAX_SITE_REGIONS];
};

struct gh_miss_tables {
    struct gh_epoch_tables epochs; /* a forked child drops these with the stamps */
    _Alignas(1 << 16) struct gh_miss_books books;
    _Alignas(1 << 16) struct gh_site_tables sites;
};

#define GH_MISS_TABLES ((struct gh_miss_tables *)gh_stamp_of(GH_SHADOW_ENTRIES(GH_LINE_SHIFT)))

/* The range of a module that is gone is empty, until another takes it. */
GH_INLINE bool gh_data_range_holds(const struct gh_profile_range *range, uintptr_t address) {
    size_t bytes = GH_ACQUIRE(range->bytes);
    return address - GH_LOAD(range->start) < bytes;
}

GH_INLINE unsigned gh_site_shift(unsigned level) {
    return GH_GRANULE_SHIFT + level * GH_SITE_LEVEL_SHIFT;
}

GH_INLINE uint16_t *gh_site_entry(struct gh_site_region *region, unsigned level, uintptr_t address) {
    size_t first =
        level == 0 ? 0 : GH_REGION_GRANULES + (level - 1) * (GH_REGION_GRANULES >> GH_SITE_LEVEL_SHIFT);
    return &region->sites[first + ((address & gh_low_bits(GH_REGION_SHIFT)) >> gh_site_shift(level))];
}

/* In distances.c, for a forked child: its only thread starts afresh, at the start of time. */
void gh_restart_clock(void);

#endif
