/* Which code made the program's own mappings. src/entry reports their calls here.
 *
 * Every mapping is sampled, until one caller makes mappings of one size so fast that their stacks would slow
 * it down: then a share is drawn, and each stands for the others. A call that is not sampled, and an
 * unmapping that touches no sampled region, take no lock.
 *
 * Nothing here calls malloc, changes errno or waits for long (profile/brief_lock.h). What cannot be noted is
 * left out, and readers check the rest against the kernel. The lock is not held over fork. */
#ifndef GH_PROFILE_MAPPINGS_H
#define GH_PROFILE_MAPPINGS_H

#include "profile/books.h"
#include "profile/mappings/layout.h"

enum { GH_NOT_SAMPLED = GH_MAX_THINNING + 1, GH_MAPPING_BUCKET_BITS = 8, GH_REGION_HINTS = 64 };

/* A system call leaves little of ours in the processor's caches, so what every call reads is on one page. */
extern GH_HIDDEN struct gh_mapping_state {
    _Alignas(1024) struct gh_mapping_books books;
    struct gh_lock lock;
    uint32_t hints[GH_REGION_HINTS]; /* by address: the result of the last search near it */
    uint8_t
        skips[1 << GH_MAPPING_BUCKET_BITS]; /* by caller and size: calls to let pass before the next draw */
} gh_mapping_state;

GH_INLINE size_t gh_mapping_bucket(size_t bytes, const void *caller) {
    return gh_spread((uintptr_t)caller * 32 + gh_highest_bit(bytes | 1) / 2) >> (64 - GH_MAPPING_BUCKET_BITS);
}

/* Asked first, before a mapping is made. True if it is not sampled. */
GH_INLINE bool gh_mappings_skip(size_t bucket) {
    uint8_t left = GH_LOAD(gh_mapping_state.skips[bucket]);
    if (left > 0)
        GH_STORE(gh_mapping_state.skips[bucket], (uint8_t)(left - 1));
    return left > 0;
}
/* Otherwise this gives its thinning, or GH_NOT_SAMPLED. */
unsigned gh_mappings_draw(size_t bucket);
/* Once it is made: replaces whatever was noted in the region, which has its range, backing and origin. */
void gh_mappings_note(struct gh_region *region, unsigned thinning, const void *caller);

GH_INLINE uint32_t *gh_region_hint(uintptr_t start) {
    return &gh_mapping_state.hints[start / (2 * GH_MIB) % GH_REGION_HINTS];
}

/* True if the range lies in the hole below the first `above` regions. */
GH_INLINE bool gh_regions_spare(uintptr_t start, uintptr_t end, size_t above) {
    const struct gh_mapping_books *books = &gh_mapping_state.books;
    uint64_t version = GH_ACQUIRE(books->version);
    /* In this order, since an array is published before a count that needs it. */
    size_t count = GH_ACQUIRE(books->regions.count);
    const struct gh_region *regions = GH_ACQUIRE(books->regions.items);
    if (count == 0)
        return version % 2 == 0;
    bool is_between = above <= count && (above == 0 || GH_LOAD(regions[above - 1].start) >= end) &&
                      (above == count || GH_LOAD(regions[above].end) <= start);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return is_between && version % 2 == 0 && GH_LOAD(books->version) == version;
}

bool gh_mappings_search(uintptr_t start, uintptr_t end);

/* False if the range may hold a region. */
GH_INLINE bool gh_mappings_miss(uintptr_t start, uintptr_t end) {
    return gh_regions_spare(start, end, GH_LOAD(*gh_region_hint(start))) || gh_mappings_search(start, end);
}

/* Taken before a range is unmapped. Afterwards another thread may get those addresses at any moment, and its
 * regions are newer than the stamp. */
GH_INLINE uint64_t gh_mappings_stamp(void) {
    return GH_ACQUIRE(gh_mapping_state.books.serial);
}
void gh_mappings_forget(uintptr_t start, uintptr_t end, uint64_t stamp);

void gh_mappings_restart_in_child(void);

#endif
