#include "profile/mappings.h"

#include "base/clock.h"
#include "base/sys.h"
#include "profile/brief_lock.h"
#include "profile/profile.h"

#include <errno.h>
#include <string.h>

struct gh_mapping_state gh_mapping_state;
static struct gh_mapping_books *const books = &gh_mapping_state.books;

/* The thread that holds the lock, known by the address of a variable of its own. Its signal handlers keep
 * out. */
static const bool *changer;

GH_INLINE bool is_changing(void) {
    return GH_LOAD(changer) == &gh_holds_all_locks;
}

/* ---- Sampling ----
 *
 * A leaky bucket for each caller and size. A sample adds SAMPLE_MS to it, and it drains with the clock. The
 * first FREE_SAMPLES in it cost nothing, and each HALVING_SAMPLES more halve the chance of the next. After a
 * STREAK of samples that were gone by the next, each adds more: those say little of what is held.
 *
 * The first halvings are made blind, by counting calls down, which spares those the clock. They are few,
 * because they still apply to the first calls after a pause. */

enum { SAMPLE_MS = 4, FREE_SAMPLES = 1024, HALVING_SAMPLES = 128, MOST_BLIND_THINNING = 4 };
enum { STREAK = 32, FLEETING_SAMPLE_MS = 16 * SAMPLE_MS };
enum { FULLEST_MS = (FREE_SAMPLES + GH_MAX_THINNING * HALVING_SAMPLES) * SAMPLE_MS };

/* Threads may lose each other's updates, which only changes the rate. */
static struct bucket {
    uint64_t empty_at_ms;
    uint32_t random, blind_thinning;
    uint32_t regions; /* how many there were before its last sample */
    uint32_t streak;  /* of samples that found no more of them than the one before */
} buckets[1 << GH_MAPPING_BUCKET_BITS];

GH_INLINE unsigned thinning_at(uint64_t level_ms) {
    uint64_t samples = GH_MIN(level_ms, (uint64_t)FULLEST_MS) / SAMPLE_MS;
    return samples < FREE_SAMPLES ? 0 : (unsigned)(samples - FREE_SAMPLES) / HALVING_SAMPLES;
}

/* True once in 2 to that power. */
static bool wins(uint64_t *random, unsigned halvings) {
    *random = *random * 6364136223846793005U + 1;
    return (*random >> (64 - GH_MAX_THINNING) & gh_low_bits(halvings)) == 0;
}

static uint64_t price_ms(struct bucket *bucket) {
    uint32_t regions = (uint32_t)GH_LOAD(books->regions.count);
    uint32_t streak =
        regions <= GH_LOAD(bucket->regions) ? GH_MIN(GH_LOAD(bucket->streak) + 1, (uint32_t)STREAK) : 0;
    GH_STORE(bucket->regions, regions);
    GH_STORE(bucket->streak, streak);
    return streak == STREAK ? FLEETING_SAMPLE_MS : SAMPLE_MS;
}

unsigned gh_mappings_draw(size_t index) {
    if (gh_profile_books.sample_bytes <= 1) {
        GH_STORE(gh_mapping_state.skips[index], gh_profile_books.sample_bytes == 1 ? 0 : UINT8_MAX);
        return gh_profile_books.sample_bytes == 1 ? 0 : GH_NOT_SAMPLED;
    }
    struct bucket *bucket = &buckets[index];
    uint64_t now_ms = gh_coarse_ms(), empty_ms = GH_MAX(GH_LOAD(bucket->empty_at_ms), now_ms);
    uint64_t random = GH_LOAD(bucket->random) + gh_spread(empty_ms);
    unsigned wanted = thinning_at(empty_ms - now_ms), passed = GH_LOAD(bucket->blind_thinning);
    unsigned thinning = GH_MAX(wanted, passed), blind = GH_MIN(wanted, (unsigned)MOST_BLIND_THINNING);
    bool is_sampled = wins(&random, thinning - passed);
    uint8_t skips = 0;
    while (skips < UINT8_MAX && !wins(&random, blind))
        skips++;
    GH_STORE(gh_mapping_state.skips[index], skips);
    GH_STORE(bucket->blind_thinning, blind);
    GH_STORE(bucket->random, (uint32_t)(random >> 32));
    if (!is_sampled)
        return GH_NOT_SAMPLED;
    GH_STORE(bucket->empty_at_ms, GH_MIN(empty_ms + price_ms(bucket), now_ms + FULLEST_MS));
    return thinning;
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

bool gh_mappings_search(uintptr_t start, uintptr_t end) {
    size_t count = GH_ACQUIRE(books->regions.count);
    const struct gh_region *regions = GH_ACQUIRE(books->regions.items);
    /* A hint is most often wrong by the few regions that have come or gone since. */
    enum { NEAR = 3 };
    size_t hint = GH_LOAD(*gh_region_hint(start));
    size_t high = GH_MIN(hint + NEAR, count), low = high > 2 * (size_t)NEAR ? high - 2 * (size_t)NEAR : 0;
    low = low > 0 && GH_LOAD(regions[low - 1].start) >= end ? low : 0;
    high = high < count && GH_LOAD(regions[high].start) < end ? high : count;
    size_t above = low + regions_above(regions ? regions + low : NULL, high - low, end);
    GH_STORE(*gh_region_hint(start), (uint32_t)above);
    return gh_regions_spare(start, end, above);
}

/* ---- Changing ---- */

static bool begin_change(void) GH_UNCHECKED_LOCKS {
    /* For the thread that has frozen the heap, locking does nothing, and this lock is not among those it
     * holds. */
    if (is_changing() || gh_holds_all_locks || !gh_lock_briefly(&gh_mapping_state.lock))
        return false;
    GH_STORE(changer, &gh_holds_all_locks);
    GH_STORE(books->version, books->version | 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    return true;
}

static void end_change(void) GH_UNCHECKED_LOCKS {
    GH_PUBLISH(books->version, books->version + 1);
    GH_PUBLISH(changer, NULL);
    gh_unlock(&gh_mapping_state.lock);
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

static void sample(struct gh_region *region, const void *caller) {
    int saved_errno = errno;
    bool is_added = false;
    region->site = is_changing() ? 0 : gh_profile_site(caller);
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

void gh_mappings_note(struct gh_region *region, unsigned thinning, const void *caller) {
    region->thinning = (uint8_t)thinning;
    if (thinning == GH_NOT_SAMPLED)
        gh_mappings_forget(region->start, region->end, UINT64_MAX);
    else if (region->start < region->end)
        sample(region, caller);
}

void gh_mappings_forget(uintptr_t start, uintptr_t end, uint64_t stamp) {
    if (start >= end || gh_mappings_miss(start, end) || !begin_change())
        return;
    cut(start, end, stamp);
    end_change();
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
    if (is_changing() || gh_mapping_state.lock.word == GH_UNLOCKED)
        return;
    mend();
    changer = NULL;
    books->version = (books->version | 1) + 1;
    gh_mapping_state.lock.word = GH_UNLOCKED;
}
