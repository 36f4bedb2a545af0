/* The books of an instrumented build, as the collector reads them from this process or another.
 *
 * The shadow has four tables at fixed addresses, so that a hook needs no register to find them:
 *
 *   gates     for each 64 bytes of the address space, what a hook reads: open only while the line is fresh
 *   lines     an age for each 64 bytes
 *   tiles     an age for each 256 KiB, which is that of its youngest line
 *   regions   for each GiB, 1 if any of it was ever touched
 *
 * A hook that finds a gate closed opens it, stores GH_AGE_FRESH in the line, then in its tile. Only the
 * sampler lowers an age, and never to GH_AGE_NEVER. It closes the line's gate and the one before afterwards,
 * so in whatever order the two meet, no gate stays open on an old line. Nothing here has a lock. A forked
 * child starts again with nothing touched and no counts. */
#ifndef GH_ACCESS_LAYOUT_H
#define GH_ACCESS_LAYOUT_H

#include "access/field_layout.h"
#include "access/misses/layout.h"
#include "access/runtime/shadow.h"
#include "profile/layout.h"

/* ---- The working set ---- */

/* A ring has spare slots, so that a reader can copy it while the sampler goes on. */
enum { GH_SERIES_COUNT = 8, GH_SERIES_SAMPLES = 1024, GH_RING_SLOTS = GH_SERIES_SAMPLES + 64 };

/* Each period of a series ends with one of every faster series, so one age answers for all eight: a line was
 * touched in the present period of series n if its age is at least GH_AGE_FRESH - n. */
_Static_assert(GH_AGE_FRESH - GH_SERIES_COUNT > GH_AGE_NEVER, "the oldest age still means touched");

/* How many units of 2^`merge_shift` lines have one whose age is at least `age`, in a copy of a tile. */
static inline uint64_t gh_tile_count(const uint8_t lines[GH_TILE_LINES], unsigned merge_shift, uint8_t age) {
    typedef int8_t ages __attribute__((vector_size(16)));
    enum { STRETCH = GH_TILE_LINES / 4 }; /* so that no lane overflows */
    uint64_t count = 0;
    for (size_t start = 0; merge_shift == 0 && start < GH_TILE_LINES; start += STRETCH) {
        ages lanes = {0}, some;
        for (size_t at = start; at < start + STRETCH; at += sizeof some) {
            __builtin_memcpy(&some, lines + at, sizeof some);
            lanes -= some >= (int8_t)age;
        }
        for (size_t i = 0; i < sizeof lanes; i++)
            count += (uint8_t)lanes[i];
    }
    for (size_t at = 0; merge_shift > 0 && at < GH_TILE_LINES; at++) {
        if (lines[at] >= age) {
            count++;
            at |= gh_low_bits(merge_shift);
        }
    }
    return count;
}

/* When a block of the profiler's `watched` table was last touched. The entries of the two tables match. */
struct gh_watched_use {
    uint64_t serial;
    uint64_t touched_ms; /* gh_now_ms; a block that was never touched has the time when it was first seen */
};

/* ---- The root ---- */

enum { GH_ACCESS_RANGES = 4 };

struct gh_access_books {
    uint32_t merge_shift; /* the lines that are reported are 2^this lines of the shadow */
    uint32_t step_shift;  /* each series has 2^this times the period of the one before */
    uint64_t period_ms;   /* of the first series; 0 if there is no sampler */
    uint64_t samples;     /* of the first series; series n has samples >> (n * step_shift) */
    uint64_t missed_periods;
    uint64_t total_lines; /* at the last sample */
    uint64_t sampled_ms;  /* gh_now_ms of the last sample */
    uint64_t (*rings)[GH_RING_SLOTS];
    struct gh_watched_use *watched; /* GH_MAX_WATCHED entries */

    bool counts_fields;
    struct gh_field_books fields;
    const struct gh_miss_books *misses; /* NULL without --misses */

    struct gh_profile_range ranges[GH_ACCESS_RANGES]; /* all the memory that is mapped for these books */
};

extern GH_HIDDEN struct gh_access_books gh_access_books;

#endif
