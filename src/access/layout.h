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
    const uint64_t ones = 0x0101010101010101U;
    uint64_t count = 0;
    for (size_t at = 0; merge_shift == 0 && at < GH_TILE_LINES; at += sizeof(uint64_t)) {
        uint64_t word;
        __builtin_memcpy(&word, lines + at, sizeof word);
        count += ((((word + (0x80U - age) * ones) >> 7) & ones) * ones) >> 56;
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

/* ---- Field counts ---- */

enum {
    GH_MAX_ACCESS_MODULES = 256,
    GH_MAX_GROUPS = 1 << 18,
    GH_MAX_COUNTERS = 1 << 21,
    GH_MAX_SPREADS = 1 << 19,
    GH_GROUP_FRAMES = 4,
    GH_GROUP_EXACT_BYTES = 1024, /* the larger blocks of one site are one group */
    GH_GLOBAL_GROUP_BYTES = 1 << 16,
    GH_MAX_WIDTH_BYTES = 256, /* a longer copy or fill says nothing about fields, and is not counted */
    GH_COUNTER_POINTERS = 6,
    GH_SPREAD_OFFSETS = 15,
    GH_MODULE_PATH_TEXT = 1024,
};

/* A file that `glassheap cc --fields` linked. */
struct gh_access_module {
    uintptr_t start, end;
    uintptr_t bias; /* address in memory minus address in the file */
    uint32_t build_id_bytes;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    char path[GH_MODULE_PATH_TEXT];
};

/* Memory that probably has one type: the blocks of one site and size, or a stretch of a module's data. */
struct gh_group {
    uintptr_t frames[GH_GROUP_FRAMES]; /* return addresses, innermost first; 0 where there is none */
    uintptr_t global_start;            /* 0 for blocks */
    uint64_t size_bytes;               /* of its first block */
    uint64_t size_step_bytes; /* every size differs from that by a multiple of this; 0 if none does */
    uint64_t blocks;
};

/* A register or stack slot that pointed into the block when a counter was made. With the debug information
 * this tells which variable it was, and so the type. */
enum { GH_FIRST_STACK_PLACE = 64 };
struct gh_pointer_seen {
    uint64_t
        place : 16; /* a DWARF register, or GH_FIRST_STACK_PLACE + words above the stack pointer; 0: none */
    uint64_t offset : 48;
};

/* The accesses of one instruction to one group. */
struct gh_counter {
    uintptr_t pc; /* the hook's return address */
    uint32_t group;
    uint16_t width_bytes;
    uint16_t is_write;
    uint64_t offset;      /* of the first access */
    uint64_t count;       /* at that offset */
    uint32_t spread;      /* 1 + the index of the record of its other offsets, or 0 */
    uint32_t frame_bytes; /* frame pointer minus stack pointer, or UINT32_MAX */
    struct gh_pointer_seen pointers[GH_COUNTER_POINTERS];
};

/* The next few offsets of a counter are counted one by one, and the rest together. */
struct gh_spread {
    uint64_t offsets[GH_SPREAD_OFFSETS]; /* plus 1; 0 in an empty entry */
    uint64_t counts[GH_SPREAD_OFFSETS];
    uint64_t rest;
    uint64_t stride_bytes;    /* every offset differs from the first by a multiple of this */
    uint64_t lowest, highest; /* of all offsets */
};

static inline uint64_t gh_common_divisor(uint64_t a, uint64_t b) {
    while (b != 0) {
        uint64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* `spread` is the counter's, or NULL. */
static inline uint64_t gh_counter_total(const struct gh_counter *counter, const struct gh_spread *spread) {
    uint64_t total = counter->count + (spread ? spread->rest : 0);
    for (size_t i = 0; spread && i < GH_SPREAD_OFFSETS; i++)
        total += spread->counts[i];
    return total;
}

/* An array that only grows. An entry is filled after `count` has passed it, so a copy may have zeroed ones,
 * and ones that refer to entries past a count. `count` may pass the capacity. */
struct gh_access_table {
    void *entries;
    uint64_t count;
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
    uint64_t report_threshold;
    uint64_t dropped_accesses; /* because a table was full */
    struct gh_access_table modules, groups, counters, spreads;

    struct gh_profile_range ranges[GH_ACCESS_RANGES]; /* all the memory that is mapped for these books */
};

extern GH_HIDDEN struct gh_access_books gh_access_books;

#endif
