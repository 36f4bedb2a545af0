/* The heap's books: plain structs, away from the blocks, that the collector reads from this or another
 * process. Everything is reached from gh_heap_books.
 *
 * Address space is cut into units of 64 KiB, and the page map has one descriptor for each. Blocks live in
 *
 *   spans   one to four units of equal slots, for sizes up to 64 KiB; each slot has a 16-bit state
 *   runs    up to 64 units that hold one block
 *   large   a mapping of its own, between two guard pages
 *
 * Spans and runs come from the arenas of `blocks`. Slot states and thread heaps come from the arenas of
 * `metadata`. Those arenas and the page map are all the memory that the heap maps for itself.
 *
 * To walk an arena, start at its first unit. A descriptor of kind SPAN or RUN covers `units` units; any other
 * unit is free. */
#ifndef GH_HEAP_LAYOUT_H
#define GH_HEAP_LAYOUT_H

#include "base/lock.h"
#include "base/random.h"

enum {
    GH_UNIT_SHIFT = 16,
    GH_UNIT_BYTES = 1 << GH_UNIT_SHIFT,
    GH_ARENA_UNITS = 512,
    GH_ARENA_BYTES = GH_ARENA_UNITS * GH_UNIT_BYTES,
    GH_SPAN_MAX_UNITS = 4,
    GH_RUN_MAX_UNITS = 64,
    GH_SPARE_MAX_UNITS = 9, /* enough for 512 KiB and a canary */
    GH_LEAF_SHIFT = 32,
    GH_LEAF_UNITS = 1 << (GH_LEAF_SHIFT - GH_UNIT_SHIFT),
    GH_LEAF_COUNT = 1 << 16, /* addresses have at most 48 bits */

    /* Class 0 is none. Classes 1 to GH_CLASS_COUNT - 1 have slots, and runs are counted as one more. */
    GH_CLASS_COUNT = 90,
    GH_RUN_CLASS = GH_CLASS_COUNT,
    GH_GROUP_SLOTS = 64, /* slots in one free mask */
    GH_SPAN_MAX_SLOTS = 4096,
    GH_CANARY_BYTES = 4,
    GH_MIN_ALIGNMENT = 16,
};

/* ---- States ---- */

/* A state is 0 when the slot is free. Otherwise it holds the family that allocated the block and the low bits
 * of its requested size. A quarantined or stashed block has been freed, but its slot is still spoken for. */
enum gh_family { GH_FAMILY_MALLOC = 1, GH_FAMILY_NEW, GH_FAMILY_NEW_ARRAY };
enum {
    GH_STATE_SIZE_BITS = 13,
    GH_STATE_SIZE_MASK = (1 << GH_STATE_SIZE_BITS) - 1,
    GH_STATE_FAMILY_MASK = 3 << GH_STATE_SIZE_BITS,
    GH_STATE_SAMPLED = 1 << 15,
    GH_STATE_QUARANTINED = 1, /* any other state without a family is a stashed slot's */
};

GH_INLINE bool gh_state_is_live(uint16_t state) {
    return (state & GH_STATE_FAMILY_MASK) != 0;
}

/* The requested size of a live slot. A slot is 1 to 8192 bytes longer than its block, so the low bits tell.
 */
GH_INLINE uint32_t gh_state_size(uint16_t state, uint32_t slot_bytes) {
    return slot_bytes - 1 - ((slot_bytes - 1 - state) & GH_STATE_SIZE_MASK);
}

/* ---- The page map ---- */

enum gh_unit_kind {
    GH_UNIT_NONE,
    GH_UNIT_SPAN,
    GH_UNIT_SPAN_TAIL, /* a later unit of a span; `base` is the span's */
    GH_UNIT_RUN,
    GH_UNIT_LARGE, /* the unit that a large block starts in */
    GH_UNIT_STATES,
    /* Free. What the unit last held is kept, to name a double free and the class that a release counts for.
     */
    GH_UNIT_WAS_SPAN,
    GH_UNIT_WAS_BLOCK,
    GH_UNIT_RUN_TAIL, /* is or was a later unit of a run; only its first unit tells which */
};

/* Where a span is. Only a CURRENT span hands out slots, and only the last two are on a list. */
enum gh_place { GH_PLACE_CURRENT, GH_PLACE_CROWDED, GH_PLACE_PARTIAL, GH_PLACE_SPARSE };

struct gh_owner;

/* A unit's descriptor. It is never unmapped, so a stale pointer to one is safe to read.
 *
 * Of a span's slots, (int16_t)(taken - remote_freed) are not free: those whose state is not 0, those
 * in its owner's free mask, and those whose free another thread has not counted yet. That count decides when
 * the span is looked at; the states alone decide what is free. */
struct gh_unit {
    _Alignas(64) struct gh_owner *owner; /* NULL unless it is a span */
    uintptr_t base;                      /* the first slot, or the block */
    union {
        struct {                     /* a span */
            uint16_t *states;        /* `slots` of them, padded with zeroes to whole groups */
            uint64_t released_pages; /* bit n: its nth page went back since it was last current */
            uint32_t reciprocal;     /* 2^32 / slot size, rounded up */
            int16_t review_at;       /* the count at which a free has the span reviewed */
            uint16_t slots;
        };
        struct { /* a run has only a size; `mapping` is between a large block's guard pages */
            uint64_t size_bytes;
            uintptr_t mapping;
            uint64_t mapping_bytes;
        };
        struct { /* a unit of state arrays */
            uint64_t free_arrays;
            uint64_t all_arrays;
        };
    };
    /* No other kind of unit overlays these three: a stray pointer or a late count can do no harm. */
    uint16_t taken;        /* written by the owning thread alone */
    uint16_t remote_freed; /* added to by any thread */
    uint16_t fast_bytes;   /* a free at a lower offset may take the fast path; 0 unless it is a span */
    union {
        uint16_t exposed; /* a span's slots from here on were never handed out */
        uint16_t state;   /* of a run or a large block, without the size bits */
    };
    uint32_t canary_key;
    uint32_t next, previous; /* a circular list, by unit number: partial spans, or live large blocks */
    uint8_t kind;
    uint8_t size_class;
    union {
        uint8_t units; /* of a span or a run */
        bool guarded;  /* a large block has its guard page after it */
    };
    union {
        uint8_t place; /* of a span */
        bool isolated; /* a sampled block on fresh pages, with an unused page after it */
    };
};
_Static_assert(sizeof(struct gh_unit) == 64, "a descriptor is one cache line");

/* The two ways in which a pool looks at its free units. A dirty unit is free and may be resident. */
enum gh_unit_set { GH_FREE, GH_DIRTY, GH_UNIT_SETS };

struct gh_arena {
    uintptr_t base;                   /* 0 if there is no arena here */
    struct gh_arena *next, *previous; /* all arenas of the pool; NULL at the ends */
    uint32_t committed_units;         /* the units after these are inaccessible */
    uint32_t used_units;
    uint64_t run_tails[GH_ARENA_UNITS / 64]; /* free units that are known to be of kind RUN_TAIL */
    struct gh_arena_set {
        uint64_t bits[GH_ARENA_UNITS / 64];
        struct gh_arena *next, *previous; /* arenas with the same `longest` */
        uint32_t longest;                 /* no stretch is longer; at most GH_RUN_MAX_UNITS */
    } sets[GH_UNIT_SETS];
};

/* 4 GiB of addresses. Mapped with gh_map_books on first use, and never unmapped. */
struct gh_leaf {
    struct gh_unit units[GH_LEAF_UNITS];
    struct gh_arena arenas[GH_LEAF_UNITS / GH_ARENA_UNITS];
    struct gh_leaf *next; /* all leaves */
};

/* A unit's number is its address >> GH_UNIT_SHIFT, and is never 0. Its descriptor is
 * page_map[number / GH_LEAF_UNITS]->units[number % GH_LEAF_UNITS]. */

/* Arenas, each GH_ARENA_BYTES long and aligned to that. */
struct gh_pool {
    struct gh_lock lock;
    struct gh_arena *arenas;
    uint64_t arena_count;
    uint64_t used_units;
    uint64_t dirty_units;
    uint64_t arenas_added; /* never falls */
    uintptr_t next_address;
    struct gh_pool_set {
        uint64_t nonempty; /* bit n - 1: some arena's longest is n */
        struct gh_arena *by_longest[GH_RUN_MAX_UNITS];
    } sets[GH_UNIT_SETS];
};

/* ---- Thread heaps ---- */

/* A slot that its span's owner has freed and keeps for its next allocation of that class. */
struct gh_stashed {
    uintptr_t address;
    uint16_t *state;
    uint32_t canary;
};

/* One size class of one thread. Only that thread writes it.
 *
 *   blocks popped = gh_bin_popped       blocks pushed = popped - live blocks
 */
struct gh_bin {
    _Alignas(64) uint64_t free_mask; /* free slots of the group that starts at `base` */
    uintptr_t base;
    uint16_t *states;
    uint32_t slot_bytes;
    uint32_t canary_key;
    struct gh_stashed *stash, *stash_top, *stash_end; /* all NULL until the class is busy */
    uint32_t stash_quota; /* slots that may leave the stash before one is sampled */

    _Alignas(64) struct gh_unit *span;
    uint64_t handed;        /* to the mask and to the stash's quota */
    uint32_t until_sample;  /* 1 + the slots that may enter the mask unsampled; 0 before the first draw */
    uint32_t pending_span;  /* the number of another's span in which this thread has freed ... */
    uint16_t pending_frees; /* ... this many slots that it has not counted there yet */
    uint16_t credit;        /* spans that this thread filled, less those that it adopted */
    uint8_t next_group;
    uint8_t spans_made; /* saturates */
};
_Static_assert(sizeof(struct gh_bin) == 128,
               "a bin is one cache line for the fast paths, and one for the rest");

GH_INLINE uint64_t gh_bin_popped(const struct gh_bin *bin) {
    uint64_t unused = (uint64_t)gh_count_bits(bin->free_mask) + bin->stash_quota;
    /* A copy that was made while the thread ran may be torn. */
    return bin->handed - GH_MIN(bin->handed, unused);
}

/* Holds spans. The lock guards the lists, and the place and owner of each of its spans. */
struct gh_owner {
    struct gh_lock lock;
    bool parked; /* no thread has it */
    uint32_t partial[GH_CLASS_COUNT];
};

struct gh_quarantine;

/* At the start of a metadata unit. It outlives its thread, and the next new thread takes it over. */
struct gh_thread_heap {
    struct gh_owner owner;
    struct gh_thread_heap *next; /* all thread heaps; this never changes */
    struct gh_thread_heap *next_parked;
    uintptr_t tls_address; /* in its thread's static TLS, which glibc keeps at the top of a thread's stack */
    struct gh_random random;
    struct gh_quarantine *quarantine;
    uint64_t picks;              /* random bits, for the choice of slots under strict hardening */
    uint64_t bytes_until_sample; /* of runs and large blocks; 0 before the first draw */
    uint64_t tidied_ms;
    uint32_t passes;                         /* over current spans */
    uint32_t allocations;                    /* on the general path */
    uint32_t stash_entries;                  /* in use, of those that follow this struct */
    uint32_t short_runs;                     /* asked for since the spares were last flushed; saturates */
    uint32_t spare_runs[GH_SPARE_MAX_UNITS]; /* [n]: the number of the first of n + 1 free units, or 0 */
    struct gh_bin bins[GH_CLASS_COUNT];
};

GH_INLINE unsigned gh_spare_units(const struct gh_thread_heap *heap) {
    unsigned units = 0;
    for (unsigned i = 0; i < GH_SPARE_MAX_UNITS; i++)
        units += heap->spare_runs[i] ? i + 1 : 0;
    return units;
}

/* ---- Counters ---- */

/* X(constant, name in the JSON, what it tells a user) */
#define GH_SKIP_REASONS(X)                                                                        \
    X(GH_SKIP_WITHIN_ALLOWANCE, "within_allowance", "the free pages are kept for reuse")          \
    X(GH_SKIP_NO_FREE_PAGE, "no_free_page", "every page still holds a live block")                \
    X(GH_SKIP_TOO_FEW_PAGES, "too_few_pages", "too few pages are free to be worth a system call") \
    X(GH_SKIP_DISABLED, "disabled", "release_to_os_interval_ms or M_DECAY_TIME is negative")      \
    X(GH_SKIP_REFUSED, "kernel_refused", "madvise failed, as it does on locked memory")

#define GH_UNMAP_REASONS(X)                                                            \
    X(GH_UNMAP_ENTRY_TOO_LARGE, "entry_too_large", "larger than a cache entry may be") \
    X(GH_UNMAP_CACHE_FULL, "cache_full", "evicted from a full cache")                  \
    X(GH_UNMAP_CACHE_DISABLED, "cache_disabled", "M_CACHE_COUNT_MAX is 0")             \
    X(GH_UNMAP_OUT_OF_MEMORY, "out_of_memory", "evicted because an allocation failed") \
    X(GH_UNMAP_REFUSED, "kernel_refused", "the kernel refused to change a cached mapping")

#define GH_REASON_CONSTANT(constant, name, meaning) constant,
enum gh_skip_reason { GH_SKIP_REASONS(GH_REASON_CONSTANT) GH_SKIP_REASON_COUNT };
enum gh_unmap_reason { GH_UNMAP_REASONS(GH_REASON_CONSTANT) GH_UNMAP_REASON_COUNT };

/* releases attempted = releases_done + the sum of releases_skipped */
struct gh_class_books {
    uint32_t slot_bytes; /* for runs, the largest run */
    uint32_t span_units;
    uint64_t releases_done;
    uint64_t releases_skipped[GH_SKIP_REASON_COUNT];
    uint64_t released_bytes;
    uint64_t last_released_bytes;
    uint64_t last_release_ms;     /* gh_now_ms, or 0 for never */
    uint64_t latest_pushed_bytes; /* of free slots in the spans that were looked at since then */
};

enum { GH_CACHE_CAPACITY = 256 };

struct gh_cache_entry {
    uintptr_t mapping; /* as in a descriptor: between the guard pages */
    uint64_t mapping_bytes;
    uint64_t freed_ms;
    bool released; /* it has no pages, and is inaccessible */
    bool guarded;  /* the guard page after it is in place */
};

/* listed = allocations - frees        unmaps in total = the sum of unmaps */
struct gh_large_books {
    struct gh_lock lock;
    uint32_t live;   /* the number of a live or quarantined block's unit, or 0 */
    uint32_t listed; /* on that list */
    uint64_t allocations, frees;
    uint64_t allocated_bytes, freed_bytes; /* of mappings */
    uint64_t largest_bytes;
    uint64_t most_live_blocks;
    uint64_t cache_lookups, cache_hits;
    uint64_t unmaps[GH_UNMAP_REASON_COUNT];
    uint64_t cache_dirty_bytes;
    uint64_t cache_max_entry_bytes;
    uint32_t cache_max_count;
    uint32_t cache_count;
    struct gh_cache_entry cache[GH_CACHE_CAPACITY]; /* the least recently freed first */
};

struct gh_heap_books {
    bool started;
    struct gh_leaf **page_map; /* GH_LEAF_COUNT entries */
    struct gh_leaf *leaves;
    struct gh_thread_heap *thread_heaps;
    uint64_t threads_seen; /* that have allocated; a forked child starts again from its one thread */
    uint64_t runs_popped;
    uint32_t quarantines; /* thread heaps that have one */
    int64_t release_interval_ms;
    uint64_t allowance_bytes;            /* of free pages that are kept for reuse */
    _Alignas(64) struct gh_owner shared; /* spans that belong to no thread */
    _Alignas(64) struct gh_pool blocks;
    _Alignas(64) struct gh_pool metadata;
    struct gh_class_books classes[GH_CLASS_COUNT + 1];
    _Alignas(64) struct gh_large_books large;
};

extern GH_HIDDEN struct gh_heap_books gh_heap_books;

#endif
