/* The books of a program built with --misses, as the collector reads them. distances.c has the design.
 *
 * They hold no pointer, so the same bytes serve as a snapshot and as what a program hands to the command.
 * Counts only grow, and an entry is filled after its count has passed it. Whoever reads a copy checks each
 * count, index and text. */
#ifndef GH_ACCESS_MISSES_LAYOUT_H
#define GH_ACCESS_MISSES_LAYOUT_H

#include "access/runtime/shadow.h"
#include "profile/layout.h"

/* ---- Sizes of caches ---- */

enum {
    GH_SMALLEST_CACHE_SHIFT = 6, /* in lines: 4 KiB */
    GH_CACHE_OCTAVES = 26,       /* up to 128 GiB */
    GH_OCTAVE_STEP_SHIFT = 3,
    GH_OCTAVE_STEPS = 1 << GH_OCTAVE_STEP_SHIFT,
    GH_CACHE_STEPS = GH_CACHE_OCTAVES * GH_OCTAVE_STEPS,
};

static inline uint64_t gh_cache_step_bytes(size_t step) {
    return (GH_OCTAVE_STEPS + step % GH_OCTAVE_STEPS)
           << (step / GH_OCTAVE_STEPS + GH_SMALLEST_CACHE_SHIFT + GH_LINE_SHIFT - GH_OCTAVE_STEP_SHIFT);
}

/* The largest cache in which a line is gone after `distance` others. It is gone in the smallest. */
static inline size_t gh_cache_step_missed(uint32_t distance) {
    unsigned shift = gh_highest_bit(distance);
    return (shift - GH_SMALLEST_CACHE_SHIFT) * GH_OCTAVE_STEPS +
           (distance >> (shift - GH_OCTAVE_STEP_SHIFT)) % GH_OCTAVE_STEPS;
}

/* An access is to one line. All figures but `first_touches` are sums of the weights of samples. */
struct gh_miss_curve {
    uint64_t accesses, samples;
    uint64_t first_touches;          /* they miss at every size */
    uint64_t reuses[GH_CACHE_STEPS]; /* by the largest cache that they miss */
};

/* ---- Sites ---- */

enum {
    GH_MISS_SITE_FRAMES = 8,
    GH_MAX_MISS_SITES = 1 << 14,
    GH_MAX_MISS_MODULES = 256,
    GH_MISS_PATH_TEXT = 512
};

/* The first sites have no frames. */
enum { GH_SITE_ELSEWHERE, GH_SITE_STACK, GH_SITE_GLOBALS, GH_SITE_OVERFLOW, GH_FIRST_HEAP_SITE };

struct gh_miss_site {
    uint64_t frames[GH_MISS_SITE_FRAMES]; /* as the unwinder gives them; 0 where there is none */
    uint64_t accesses, first_touches;
    uint64_t reuses[GH_CACHE_OCTAVES];
};

struct gh_miss_module {
    uint32_t number; /* as in frames */
    uint32_t build_id_bytes;
    uintptr_t start, end, bias;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    char path[GH_MISS_PATH_TEXT];
};

/* A uniform sample of the lines that were touched: of those that hash to a slot, the one of highest rank. It
 * tells how many lines a site has taken over from others. */
enum { GH_LINE_SLOTS = 1 << 13, GH_LINE_SLOT_SITES = 14 };
struct gh_line_slot {
    uint32_t rank;                      /* 0 in an empty slot */
    uint16_t sites[GH_LINE_SLOT_SITES]; /* plus 1, in the order in which they came to the line */
};

struct gh_miss_books {
    struct gh_miss_curve curve;
    uint64_t module_count, site_count; /* they may pass the capacity */
    struct gh_line_slot lines[GH_LINE_SLOTS];
    struct gh_miss_module modules[GH_MAX_MISS_MODULES];
    struct gh_miss_site sites[GH_MAX_MISS_SITES];
};

/* A copy ends after the sites that are in use. */
static inline size_t gh_miss_books_bytes(uint64_t site_count) {
    return offsetof(struct gh_miss_books, sites) +
           GH_MIN(site_count, (uint64_t)GH_MAX_MISS_SITES) * sizeof(struct gh_miss_site);
}

#endif
