#include "profile/mappings.h"

#include "base/clock.h"
#include "base/sys.h"
#include "profile/books.h"
#include "profile/brief_lock.h"
#include "profile/profile.h"

#include <errno.h>
#include <string.h>

struct gh_mapping_books gh_mapping_books;
static struct gh_mapping_books *const books = &gh_mapping_books;

static _Thread_local struct {
    /* A range in which this thread found no region, at that version of the books. A signal handler may mix
     * two of them up, which at worst leaves a stale region. */
    uint64_t hole_version;
    uintptr_t hole_start, hole_end;
    uint32_t draws;
    bool is_changing; /* it may hold the lock, so its signal handlers must keep out */
} own;

/* ---- Sampling ----
 *
 * A leaky bucket for each caller and size. A sample adds SAMPLE_MS to it, and it drains with the clock. The
 * first FREE_SAMPLES in it cost nothing, and each HALVING_SAMPLES more halve the chance of the next. */

enum { BUCKET_BITS = 8, SAMPLE_MS = 2, FREE_SAMPLES = 1024, HALVING_SAMPLES = 128 };
enum { FULLEST_MS = (FREE_SAMPLES + GH_MAX_THINNING * HALVING_SAMPLES) * SAMPLE_MS };

static uint64_t empty_at_ms[1 << BUCKET_BITS];

GH_INLINE unsigned thinning_at(uint64_t level_ms) {
    uint64_t samples = GH_MIN(level_ms, (uint64_t)FULLEST_MS) / SAMPLE_MS;
    return samples < FREE_SAMPLES ? 0 : (unsigned)(samples - FREE_SAMPLES) / HALVING_SAMPLES;
}

GH_INLINE bool draw(uintptr_t start, uint64_t bytes, const void *caller, unsigned *thinning) {
    *thinning = 0;
    if (gh_profile_books.sample_bytes == 1)
        return true;
    uint64_t key = (uintptr_t)caller * 32 + gh_highest_bit(bytes) / 2;
    uint64_t *bucket = &empty_at_ms[gh_spread(key) >> (64 - BUCKET_BITS)];
    uint64_t now_ms = gh_coarse_ms(), empty_ms = GH_MAX(GH_LOAD(*bucket), now_ms);
    *thinning = thinning_at(empty_ms - now_ms);
    uint64_t random = gh_spread(gh_spread(start + empty_ms) + ++own.draws);
    if ((gh_spread(random ^ random >> 32) >> 32 & gh_low_bits(*thinning)) != 0)
        return false;
    GH_STORE(*bucket, GH_MIN(empty_ms + SAMPLE_MS, now_ms + FULLEST_MS));
    return true;
}

/* ---- Searching, with or without the lock ---- */

/* The number of regions that start at or above `end`. The next is the highest that a range up to `end` can
 * touch. */
GH_INLINE size_t regions_above(const struct gh_region *regions, size_t count, uintptr_t end) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (GH_LOAD(regions[middle].start) >= end)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

GH_NOINLINE static bool search_finds_hole(uintptr_t start, uintptr_t end, uint64_t version) {
    /* In this order, since an array is published before a count that needs it. */
    size_t count = GH_ACQUIRE(books->regions.count);
    const struct gh_region *regions = GH_ACQUIRE(books->regions.items);
    size_t above = regions_above(regions, count, end);
    uintptr_t low = above < count ? GH_LOAD(regions[above].end) : 0;
    uintptr_t high = above > 0 ? GH_LOAD(regions[above - 1].start) : UINTPTR_MAX;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (version % 2 != 0 || GH_LOAD(books->version) != version || low > start)
        return false;
    own.hole_start = low;
    own.hole_end = high;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    own.hole_version = version;
    return true;
}

/* False if the range may hold a region. */
GH_INLINE bool is_hole(uintptr_t start, uintptr_t end) {
    uint64_t version = GH_ACQUIRE(books->version);
    return (version == own.hole_version && start >= own.hole_start && end <= own.hole_end) ||
           search_finds_hole(start, end, version);
}

/* ---- Changing ---- */

static bool begin_change(void) GH_UNCHECKED_LOCKS {
    if (own.is_changing)
        return false;
    own.is_changing = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (!gh_lock_briefly(&books->lock)) {
        own.is_changing = false;
        return false;
    }
    GH_STORE(books->version, books->version | 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    return true;
}

static void end_change(void) GH_UNCHECKED_LOCKS {
    GH_PUBLISH(books->version, books->version + 1);
    gh_unlock(&books->lock);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    own.is_changing = false;
}

/* An outgrown array stays mapped, since a search may still be in it. That finds zeroes and a new version. */
static bool make_room(struct gh_mapping_array *array, size_t item_bytes, uint64_t most) {
    enum { FIRST_CAPACITY = 64, GROWTH = 4 };
    if (array->count < array->capacity)
        return true;
    uint64_t capacity = array->capacity ? array->capacity * GROWTH : FIRST_CAPACITY;
    void *old = array->items, *items = capacity <= most ? gh_profile_map(capacity * item_bytes) : NULL;
    if (!items)
        return false;
    if (old)
        memcpy(items, old, array->count * item_bytes);
    GH_PUBLISH(array->items, items);
    array->capacity = capacity;
    if (old)
        gh_advise(old, array->count * item_bytes, MADV_DONTNEED);
    return true;
}

/* Gives the new place, which holds what was there; or NULL. */
static void *open_place(struct gh_mapping_array *array, size_t at, size_t item_bytes, uint64_t most) {
    if (!make_room(array, item_bytes, most))
        return NULL;
    char *place = (char *)array->items + at * item_bytes;
    memmove(place + item_bytes, place, (array->count - at) * item_bytes);
    GH_PUBLISH(array->count, array->count + 1);
    return place;
}

/* Takes the range out of the middle of region `at`. Without room for both ends, the lower one stays. */
static void split(size_t at, uintptr_t start, uintptr_t end) {
    struct gh_region *upper = open_place(&books->regions, at, sizeof *upper, GH_MAX_REGIONS);
    if (upper)
        upper->start = end;
    ((struct gh_region *)books->regions.items)[at + (upper != NULL)].end = start;
}

static void cut(uintptr_t start, uintptr_t end, uint64_t stamp) {
    struct gh_region *regions = books->regions.items;
    size_t count = books->regions.count, at = regions_above(regions, count, end), kept = at;
    for (; at < count && regions[at].end > start; at++) {
        struct gh_region *region = &regions[at];
        if (region->serial <= stamp) {
            if (region->start < start && region->end > end) {
                split(at, start, end);
                return;
            }
            if (region->end > end)
                region->start = end;
            else if (region->start < start)
                region->end = start;
            else
                continue;
        }
        regions[kept++] = *region;
    }
    if (kept == at)
        return;
    memmove(&regions[kept], &regions[at], (count - at) * sizeof *regions);
    GH_PUBLISH(books->regions.count, count - (at - kept));
}

static struct gh_mapping_site *totals_of(uint32_t site) {
    struct gh_mapping_site *sites = books->sites.items;
    size_t low = 0;
    for (size_t high = books->sites.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (sites[middle].site == site)
            return &sites[middle];
        if (sites[middle].site < site)
            low = middle + 1;
        else
            high = middle;
    }
    struct gh_mapping_site *totals = open_place(&books->sites, low, sizeof *totals, GH_MAX_MAPPING_SITES);
    if (totals)
        *totals = (struct gh_mapping_site){.site = site};
    return totals;
}

static bool add(const struct gh_region *region) {
    struct gh_mapping_site *totals = totals_of(region->site);
    size_t at = regions_above(books->regions.items, books->regions.count, region->end);
    struct gh_region *place = totals ? open_place(&books->regions, at, sizeof *place, GH_MAX_REGIONS) : NULL;
    if (!place)
        return false;
    *place = *region;
    place->serial = books->serial + 1;
    GH_PUBLISH(books->serial, place->serial);
    totals->bytes += (region->end - region->start) << region->thinning;
    totals->calls += UINT64_C(1) << region->thinning;
    totals->samples++;
    return true;
}

GH_NOINLINE static void sample(struct gh_region *region, const void *caller) {
    int saved_errno = errno;
    bool is_added = false;
    region->site = own.is_changing ? 0 : gh_profile_site(caller);
    region->generation = (uint8_t)gh_profile_books.generation;
    if (begin_change()) {
        cut(region->start, region->end, UINT64_MAX);
        is_added = region->site != 0 && add(region);
        end_change();
    }
    if (!is_added)
        GH_ADD(gh_profile_books.samples_dropped, 1);
    errno = saved_errno;
}

GH_NOINLINE static void remove_range(uintptr_t start, uintptr_t end, uint64_t stamp) {
    if (!begin_change())
        return;
    cut(start, end, stamp);
    end_change();
}

void gh_mappings_note(uintptr_t start, uintptr_t end, enum gh_backing backing, uintptr_t origin,
                      const void *caller) {
    unsigned thinning;
    if (start >= end)
        return;
    if (draw(start, end - start, caller, &thinning))
        sample(&(struct gh_region){.start = start,
                                   .end = end,
                                   .origin = origin,
                                   .backing = (uint8_t)backing,
                                   .thinning = (uint8_t)thinning},
               caller);
    else if (!is_hole(start, end))
        remove_range(start, end, UINT64_MAX);
}

void gh_mappings_forget(uintptr_t start, uintptr_t end, uint64_t stamp) {
    if (start < end && !is_hole(start, end))
        remove_range(start, end, stamp);
}

/* ---- Fork ---- */

/* A change that fork cut short leaves doubled entries, or a torn one. */
static void mend(void) {
    struct gh_region *regions = books->regions.items;
    size_t kept = 0;
    for (size_t at = 0; at < books->regions.count; at++)
        if (regions[at].start < regions[at].end && (kept == 0 || regions[at].end <= regions[kept - 1].start))
            regions[kept++] = regions[at];
    books->regions.count = kept;
    struct gh_mapping_site *sites = books->sites.items;
    kept = 0;
    for (size_t at = 0; at < books->sites.count; at++)
        if (kept == 0 || sites[at].site > sites[kept - 1].site)
            sites[kept++] = sites[at];
    books->sites.count = kept;
}

void gh_mappings_restart_in_child(void) {
    /* After a fork in a signal handler, this thread goes on with its change. */
    if (own.is_changing || books->lock.word == GH_UNLOCKED)
        return;
    mend();
    books->version = (books->version | 1) + 1;
    books->lock.word = GH_UNLOCKED;
}
