/* The heap's books: plain structs, away from the blocks, that the collector reads from this or another
 * process. Everything is reached from gh_heap_books.
 *
 * Address space is cut into units of 64 KiB, and the page map has one descriptor for each. Blocks live in
 *
 *   spans   one to four units of equal slots, for sizes up to 64 KiB; each slot has a 16-bit state
 *   runs    up to 64 units that hold one block
 *   large   pages between two guard pages: units too, or a mapping of its own if the cache would not take it
 *
 * A guarded block lies outside all that, and has a record in `guarded`.
 *
 * Units for blocks come from the arenas of `blocks`. Slot states and thread caches come from the arenas of
 * `metadata`. Those arenas, the page map and the tables of guarded blocks are all the memory that the heap
 * maps for itself.
 *
 * To walk an arena, start at its first unit. A descriptor of kind SPAN or RUN covers `units` units; any other
 * unit is free, or part of a block on the list of large ones. */
#ifndef GH_HEAP_LAYOUT_H
#define GH_HEAP_LAYOUT_H

#include "base/lock.h"
#include "base/random.h"

/* Of an address that the kernel gives unasked, and the largest page. */
#if defined(__x86_64__)
enum { GH_USER_ADDRESS_BITS = 47, GH_LARGEST_PAGE_BYTES = 4 << 10 };
#else
enum { GH_USER_ADDRESS_BITS = 48, GH_LARGEST_PAGE_BYTES = 64 << 10 };
#endif

enum {
    GH_UNIT_SHIFT = 16,
    GH_UNIT_BYTES = 1 << GH_UNIT_SHIFT,
    GH_ARENA_UNITS = 512,
    GH_ARENA_BYTES = GH_ARENA_UNITS * GH_UNIT_BYTES,
    GH_HUGE_UNITS = 32,
    GH_HUGE_BYTES = GH_HUGE_UNITS * GH_UNIT_BYTES,
    GH_SPAN_MAX_UNITS = 4,
    GH_RUN_MAX_UNITS = 64,
    GH_SPARE_MAX_UNITS = 9, /* enough for 512 KiB and a canary */
    GH_LEAF_SHIFT = 32,
    GH_LEAF_UNITS = 1 << (GH_LEAF_SHIFT - GH_UNIT_SHIFT),
    GH_LEAF_ARENAS = GH_LEAF_UNITS / GH_ARENA_UNITS,
    GH_LEAF_COUNT = 1 << (GH_USER_ADDRESS_BITS - GH_LEAF_SHIFT),

    /* Class 0 is none. Classes 1 to GH_CLASS_COUNT - 1 have slots, and runs are counted as one more. */
    GH_CLASS_COUNT = 90,
    GH_RUN_CLASS = GH_CLASS_COUNT,
    GH_GROUP_SLOTS = 64, /* states in one vector scan */
    GH_SPAN_MAX_SLOTS = 4096,
    GH_CANARY_BYTES = 4,
    GH_MIN_ALIGNMENT = 16,

    GH_SHARDS = 32,
    GH_MAX_THREAD_CACHES = 32768,
};

/* ---- States ---- */

/* A slot's state is 0 while its span has it, a token while a thread cache has it, and GH_STATE_QUARANTINED in
 * a quarantine. A live block's holds the family that allocated it and the low bits of its requested size. */
enum gh_family { GH_FAMILY_MALLOC = 1, GH_FAMILY_NEW, GH_FAMILY_NEW_ARRAY };
enum {
    GH_STATE_SIZE_BITS = 13,
    GH_STATE_SIZE_MASK = (1 << GH_STATE_SIZE_BITS) - 1,
    GH_STATE_FAMILY_MASK = 3 << GH_STATE_SIZE_BITS,
    GH_STATE_SAMPLED = 1 << 15, /* with a family */
    GH_STATE_TOKEN = 1 << 15,   /* without one */
    GH_STATE_QUARANTINED = 1,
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
    /* What the unit last held is kept, to name a double free and the class that a release counts for. */
    GH_UNIT_WAS_SPAN,
    GH_UNIT_WAS_BLOCK,
};

/* The list of its shard that a span is on, in the order in which refills use them. */
enum gh_place {
    GH_PLACE_PARTIAL,
    GH_PLACE_SPARSE,   /* may have many free pages that are resident */
    GH_PLACE_STIRRED,  /* has been swept, and may have a few again */
    GH_PLACE_THINNED,  /* has lost pages */
    GH_PLACE_FULL,     /* too few free slots to be worth a refill, and on no list */
    GH_PLACE_IN_SWEEP, /* a thread is releasing its free pages, without the lock */
};

/* A unit's descriptor. It is never unmapped, so a stale pointer to one is safe to read. */
struct gh_unit {
    _Alignas(64) uintptr_t base; /* the first slot, or the block */
    union {
        struct {                     /* a span */
            uint16_t *states;        /* `slots` of them, padded with zeroes */
            uint64_t open_groups;    /* bit n: its nth group may have a free slot */
            uint64_t released_pages; /* bit n: its nth page went back since the last refill from it */
        };
        struct { /* a run has only a size; `mapping` is between a large block's guard pages */
            uint64_t size_bytes;
            uintptr_t mapping; /* of a run: the guard page after its canary, or 0 */
            uint64_t mapping_bytes;
        };
        struct { /* a unit of state arrays */
            uint64_t free_arrays;
            uint64_t all_arrays;
        };
    };
    uint64_t stamp;           /* the canary key in the low half; spans/slot.h has the rest */
    uint32_t fast_reciprocal; /* its class's, if a free may take the fast path; 0 unless it is a span */
    uint32_t next, previous;  /* a circular list, by unit number */
    uint16_t bin_offset;      /* of its class's bin in a thread cache */
    uint16_t slots;
    union {
        uint16_t free_slots; /* of a span: those whose state is 0, unless a double free went unnoticed */
        uint16_t state;      /* of a run or a large block, without the size bits */
    };
    uint8_t kind;
    uint8_t size_class;
    uint8_t shard; /* whose lock guards the span */
    union {
        uint8_t units; /* of a span or a run */
        bool guarded;  /* a large block has its guard page after it */
    };
    union {
        uint8_t place; /* of a span */
        bool isolated; /* a sampled block on fresh pages, with an unused page after it */
    };
    union {
        struct {
            uint8_t halvings : 7; /* of the count of used slots at which a span is sparse */
            uint8_t is_cut : 1;   /* its pages after the last slot are unmapped, and it never ends */
        };
        bool resets;          /* a run's pages get their default settings back when it is freed */
        uint8_t unmap_reason; /* why a large block has a mapping of its own, or GH_UNMAP_REASON_COUNT */
    };
};
_Static_assert(sizeof(struct gh_unit) == 64, "a descriptor is one cache line");

/* Sets of a pool's units. Each of the first three lies within the one before. */
enum gh_unit_set {
    GH_FREE,
    GH_DIRTY,   /* may be resident; a free unit that is not reads as zeroes */
    GH_FIRM,    /* the kernel has not been told that it may take the pages */
    GH_SPANNED, /* its last user was a span, as its descriptor says */
    GH_UNIT_SETS
};

struct gh_arena {
    uintptr_t base;                   /* 0 if there is no arena here */
    struct gh_arena *next, *previous; /* all arenas of the pool; NULL at the ends */
    uint16_t first_unit, end_unit;    /* the pool has those between, and the rest may be anyone's */
    uint16_t committed_end;           /* the units from here on are inaccessible */
    bool is_reserved;                 /* all of it is mapped, and not just what is committed */
    uint32_t huge_pages;              /* bit n: its nth 2 MiB may be one huge page */
};

/* A pool's share of one leaf. */
struct gh_zone {
    struct gh_zone *higher, *lower;
    uintptr_t base;
    uint32_t first_arena, end_arena; /* all of the pool's lie between */
    /* For GH_FREE and GH_DIRTY: no longer stretch of the set starts in this arena. */
    uint16_t longest[GH_DIRTY + 1][GH_LEAF_ARENAS];
    uint64_t words[GH_LEAF_UNITS / 64][GH_UNIT_SETS];
};

/* 4 GiB of addresses. Mapped on first use, and never unmapped. A small heap's only leaf ends after the
 * descriptors of two arenas. */
struct gh_leaf {
    struct gh_leaf *next; /* all leaves */
    struct gh_arena arenas[GH_LEAF_ARENAS];
    struct gh_zone block_zone, metadata_zone;
    _Alignas(4096) struct gh_unit units[GH_LEAF_UNITS];
};

/* A unit's number is its address >> GH_UNIT_SHIFT, and is never 0. Its descriptor is
 * page_map[number / GH_LEAF_UNITS]->units[number % GH_LEAF_UNITS]. */

/* Arenas, each GH_ARENA_BYTES long and aligned to that. */
struct gh_pool {
    struct gh_lock lock;
    struct gh_arena *arenas;
    uint64_t arena_count;
    uint64_t used_units;
    uint64_t firm_units;
    uint64_t dirty_units;
    uint64_t arenas_added; /* never falls */
    uintptr_t next_address;
    bool reserves; /* its new arenas, because something was in the way of one */
    struct gh_zone *lowest, *highest;
};

/* ---- Thread caches ---- */

/* A free slot outside its span. */
struct gh_cached {
    uintptr_t address;
    uint16_t *state;
    uint64_t ticket; /* its canary in the low half, and its token in the top 16 bits */
};

/* One size class of one cache: a stack of free slots, from `floor` up. */
struct gh_bin {
    struct gh_cached *top, *floor, *limit;
    uint64_t popped;
    uint64_t sample_at;         /* the value of `popped` at which a gap ends */
    struct gh_cached *taken_to; /* the top that another thread saw when it took the slots */
    uint32_t popped_at_ageing, popped_at_flush;
    bool has_drawn; /* its first `sample_at` */
    bool ran_empty; /* and has not run full since */
};

/* How far beyond a bin's `sample_at` the next sample and the next candidate for a guard lie. One of them is
 * 0. */
struct gh_gaps {
    uint32_t to_sample, to_guard;
};

enum gh_cache_state {
    GH_CACHE_OPEN,
    GH_CACHE_CLOSED, /* another thread means to take what it holds */
    GH_CACHE_TAKEN,  /* and has done so */
};

struct gh_quarantine;
struct gh_past_call;

/* At the start of some metadata units, which hold the bins' stacks too. cache/bin.h has the protocol. */
struct gh_thread_cache {
    int64_t live_bytes; /* allocated through it, less freed through it */
    uint64_t salt;      /* makes its tokens differ from other caches' */
    int32_t calls_left; /* before the next look at the clock */
    uint8_t state;
    uint8_t shard;
    bool shared;          /* it belongs to no thread, and is used under its lock only */
    bool is_urged;        /* release has work left for its next calls */
    bool is_contested;    /* the slot in hand needs gh_spans_confirm */
    uint32_t allocations; /* under strict hardening */
    struct gh_lock lock;
    struct gh_cached in_hand; /* the slot of a call that could not finish on the fast path */

    struct gh_thread_cache *self;
    uint32_t index;               /* in the books' table */
    uint32_t generation;          /* of the process that made it */
    struct gh_cached *hand_place; /* where `in_hand` lay when the cache turned out to be closed, or NULL */
    struct gh_bin *hand_bin;
    uint64_t granted_bytes; /* the most that its bins and spares can hold */
    struct gh_random random;
    uint64_t picks; /* bits for the choice of slots under strict hardening */
    struct gh_quarantine *quarantine;
    struct gh_past_call *history;
    uint64_t history_calls;
    uint64_t bytes_until_sample; /* of runs and large blocks; 0 before the first draw */
    uint64_t ticked_ms, aged_ms;
    uint32_t ticks, tick_calls;
    uint32_t aged_classes;
    uint64_t seen_activity, seen_ns; /* by the thread that looks for idle caches */
    uint64_t closed_ns;
    uint32_t short_runs;                     /* asked for since the last ageing; saturates */
    uint32_t spare_runs[GH_SPARE_MAX_UNITS]; /* [n]: the number of the first of n + 1 free units, or 0 */
    _Alignas(64) struct gh_bin bins[GH_CLASS_COUNT + 1]; /* the last only counts runs */
    struct gh_gaps gaps[GH_CLASS_COUNT];
};

GH_INLINE unsigned gh_spare_units(const struct gh_thread_cache *cache) {
    unsigned units = 0;
    for (unsigned i = 0; i < GH_SPARE_MAX_UNITS; i++)
        units += GH_LOAD(cache->spare_runs[i]) ? i + 1 : 0;
    return units;
}

struct gh_thread_books {
    struct gh_lock lock;
    struct gh_thread_cache **caches; /* some of them NULL; it moves once, as it grows */
    uint32_t cache_count;            /* the entries from here on are all NULL */
    uint32_t retirements;            /* odd while a cache's counters move to the two below */
    int64_t retired_live_bytes;
    uint64_t retired_popped[GH_CLASS_COUNT + 1];
    uint64_t retired_lock_waits;
    uint64_t live, seen; /* threads that have allocated; a forked child starts again from its one thread */
};

/* ---- Guarded blocks ---- */

enum { GH_MARGIN_BYTES = 64 };

/* A block on pages of its own, between inaccessible ones. One of no bytes has no page. It has no canary: as
 * far as its pages reach, the GH_MARGIN_BYTES before it and after it all hold `pattern`. */
struct gh_guarded {
    uintptr_t address;
    uint64_t size_bytes;
    uint32_t allocated_site, allocated_thread; /* sites are ids in the depot, or 0 */
    uint32_t freed_site, freed_thread;
    uint32_t next;
    uint16_t state; /* as a run's; not live while the rest changes, and GH_STATE_QUARANTINED once freed */
    uint8_t pattern;
    uint8_t queue;
};

GH_INLINE uint64_t gh_margin_before(const struct gh_guarded *block, uint64_t page_bytes) {
    return block->size_bytes ? GH_MIN(block->address & (page_bytes - 1), (uint64_t)GH_MARGIN_BYTES) : 0;
}

GH_INLINE uint64_t gh_margin_after(const struct gh_guarded *block, uint64_t page_bytes) {
    uint64_t rest_bytes = -(block->address + block->size_bytes) & (page_bytes - 1);
    return block->size_bytes ? GH_MIN(rest_bytes, (uint64_t)GH_MARGIN_BYTES) : 0;
}

/* An access is blamed on the block with the least distance, if that is below the reach. It is twice the bytes
 * between the two, and one more for a freed block. */
enum { GH_GUARDED_REACH = 2 * (64 << 10) };

GH_INLINE uint64_t gh_guarded_distance(const struct gh_guarded *block, uint16_t state, uintptr_t address) {
    uintptr_t end = block->address + block->size_bytes;
    uint64_t bytes = address < block->address ? block->address - address
                     : address < end          ? 0
                                              : address - end + 1;
    return state && bytes < GH_GUARDED_REACH ? 2 * bytes + !gh_state_is_live(state) : GH_GUARDED_REACH;
}

struct gh_guarded_range {
    uintptr_t start;
    uint64_t bytes; /* used so far; never falls */
};

/* Blocks lie in the first four ranges, of which parts are unmapped, and the books in the other two. */
enum gh_guarded_area {
    GH_AREA_MAPPINGS,
    GH_AREA_CELLS,
    GH_AREA_HOLES,
    GH_AREA_EMPTY,
    GH_AREA_RECORDS,
    GH_AREA_INDEX,
    GH_AREAS
};

enum { GH_SUPPLY_ORDERS = 32, GH_SUPPLY_CELLS = 256 };

/* Orders for pages, which a recorder may fill through the process's userfaultfd. An order is for
 * GH_SUPPLY_CELLS cells, at every other page. In a forked child all of this reads as zeroes. */
struct gh_supply {
    uint64_t descriptor, device, inode;
    /* A ring. Page numbers, since the scan for lost blocks would take an address for a pointer. */
    uint64_t first_pages[GH_SUPPLY_ORDERS];
    uint64_t ordered;
    /* The low byte of the count, since only a byte is sure to be written at once. The recorder writes it. */
    uint8_t delivered;
};

struct gh_guarded_books {
    struct gh_lock lock;
    uint64_t count; /* of the records, which start at GH_AREA_RECORDS, never move and are in no order */
    uint64_t live_blocks, mapped_bytes; /* of the live ones that have pages */
    uint64_t allocations;               /* of those, ever */
    uint64_t missed;                    /* blocks that should have been guarded, and found no room */
    struct gh_guarded_range areas[GH_AREAS];
    uintptr_t supply; /* struct gh_supply, or 0 */
};

/* ---- Counters ---- */

/* X(constant, name in the JSON, what it tells a user) */
#define GH_SKIP_REASONS(X)                                                                        \
    X(GH_SKIP_WITHIN_ALLOWANCE, "within_allowance", "the free pages are kept for reuse")          \
    X(GH_SKIP_NO_FREE_PAGE, "no_free_page", "every page still holds a live block")                \
    X(GH_SKIP_TOO_FEW_PAGES, "too_few_pages", "too few pages are free to be worth a system call") \
    X(GH_SKIP_DISABLED, "disabled", "release_to_os_interval_ms or M_DECAY_TIME is negative")      \
    X(GH_SKIP_REFUSED, "kernel_refused", "madvise failed, as it does on locked memory")

#define GH_UNMAP_REASONS(X)                                                                        \
    X(GH_UNMAP_ENTRY_TOO_LARGE, "entry_too_large", "larger than a cache entry may be")             \
    X(GH_UNMAP_CACHE_FULL, "cache_full", "evicted from a full cache")                              \
    X(GH_UNMAP_CACHE_DISABLED, "cache_disabled", "M_CACHE_COUNT_MAX is 0, or hardening is strict") \
    X(GH_UNMAP_OUT_OF_MEMORY, "out_of_memory", "evicted because an allocation failed")             \
    X(GH_UNMAP_REFUSED, "kernel_refused", "the kernel refused to reset its pages")

#define GH_REASON_CONSTANT(constant, name, meaning) constant,
enum gh_skip_reason { GH_SKIP_REASONS(GH_REASON_CONSTANT) GH_SKIP_REASON_COUNT };
enum gh_unmap_reason { GH_UNMAP_REASONS(GH_REASON_CONSTANT) GH_UNMAP_REASON_COUNT };

/* releases attempted = releases_done + the sum of releases_skipped */
struct gh_class_books {
    uint32_t slot_bytes; /* for runs, the largest run */
    uint32_t span_units;
    uint64_t reciprocal; /* 2^32 / slot size, rounded up */
    uint64_t releases_done;
    uint64_t releases_skipped[GH_SKIP_REASON_COUNT];
    uint64_t released_bytes;
    uint64_t last_released_bytes;
    uint64_t last_release_ms;     /* gh_now_ms, or 0 for never */
    uint64_t latest_pushed_bytes; /* of free slots in the spans that were looked at since then */
};

enum { GH_CACHE_CAPACITY = 256 };

/* The pages of a freed large block, or the part of them that nothing has taken since. */
struct gh_cache_entry {
    uintptr_t mapping; /* as in a descriptor: between the guard pages */
    uint64_t mapping_bytes;
    uint64_t freed_ms;
    bool released; /* it has no pages */
};

/* listed = allocations - frees        unmaps in total = the sum of unmaps
 *
 * The cache is under the lock of the pool of blocks, and the rest under `lock`. */
struct gh_large_books {
    struct gh_lock lock;
    uint32_t live;   /* the number of a live or quarantined block's unit, or 0 */
    uint32_t listed; /* on that list */
    uint32_t sealed; /* of those, in quarantine */
    uint64_t allocations, frees;
    uint64_t allocated_bytes, freed_bytes; /* of mappings */
    uint64_t own_mapping_bytes;            /* of the listed blocks that lie outside the arenas */
    uint64_t largest_bytes;
    uint64_t most_live_blocks;
    uint64_t cache_lookups, cache_hits;
    uint64_t unmaps[GH_UNMAP_REASON_COUNT];
    uint64_t cache_max_entry_bytes;
    uint32_t cache_max_count;
    uint32_t cache_count;
    struct gh_cache_entry cache[GH_CACHE_CAPACITY]; /* the least recently freed first */
};

/* What the release policy is told, beside the pools' counts. */
struct gh_release_books {
    uint64_t sparse_bytes;   /* of the spans whose place is SPARSE */
    uint64_t thinned_bytes;  /* of the pages that spans have lost */
    uint64_t faulted_bytes;  /* of pages that were taken while not resident; never falls */
    uint64_t released_bytes; /* that a fault may be to blame on; never falls */
    uint64_t releases;       /* that the kernel carried out */
    uint64_t thinned_ms;     /* when a span that holds blocks last lost pages */
};

struct gh_shard_books {
    _Alignas(64) struct gh_lock lock;
    uint32_t threads; /* whose open caches refill from it */
};

struct gh_heap_books {
    bool started;
    /* GH_CANARY_BYTES, or under strict hardening twice that: the same four bytes again. A large block has
     * only as many as fit before its guard page. */
    uint8_t canary_bytes;
    bool has_markers;          /* some guard is or was a marker, at which gcore gives up on its mapping */
    struct gh_leaf **page_map; /* GH_LEAF_COUNT entries */
    struct gh_leaf *leaves;
    int64_t release_interval_ms;
    uint64_t allowance_bytes; /* of free pages that are kept for reuse */
    _Alignas(64) struct gh_thread_books threads;
    _Alignas(64) struct gh_release_books release;
    struct gh_shard_books shards[GH_SHARDS];
    _Alignas(64) struct gh_pool blocks;
    _Alignas(64) struct gh_pool metadata;
    struct gh_class_books classes[GH_CLASS_COUNT + 1];
    _Alignas(64) struct gh_large_books large;
    _Alignas(64) struct gh_guarded_books guarded;
};

/* Of spans, runs, large and guarded blocks, and of free pages that are not yet released. */
GH_INLINE uint64_t gh_mapped_bytes(const struct gh_heap_books *books) {
    return (GH_LOAD(books->blocks.used_units) + GH_LOAD(books->blocks.dirty_units)) * GH_UNIT_BYTES +
           GH_LOAD(books->large.own_mapping_bytes) + GH_LOAD(books->guarded.mapped_bytes);
}

extern GH_HIDDEN struct gh_heap_books gh_heap_books;

#endif
