#include "heap/cache/cache.h"

#include "base/sys.h"
#include "heap/pages/kernel.h"
#include "heap/pages/pages.h"
#include "heap/spans/shard.h"

#include <string.h>

enum {
    /* The most slots in a bin: USUAL_SLOTS, or more within the first bound, or fewer to stay in the second.
     */
    USUAL_SLOTS = 32,
    SMALL_BIN_BYTES = 32 << 10,
    LARGE_BIN_BYTES = 384 << 10,
    MOST_SLOTS = 256,
    /* Stacks of up to this many lie side by side, so that a class that is little used costs no page. */
    SHORT_SLOTS = 4,
    /* Under strict hardening a bin starts with as many as this, to pick from. */
    STRICT_SLOTS = 32,

    /* A thread that has had this many blocks of a class is busy in it. */
    BUSY_SLOTS = 1024,
    /* Another thread's slots go back this many at a time: too few for a system call each, or much stack. */
    TAKEN_SLOTS = 15,

    CACHE_GRANT_BYTES = 16 << 20,
    /* Past this for the process, only a cache that has less than the next may grow. */
    PROCESS_GRANT_BYTES = 32 << 20,
    SMALL_GRANT_BYTES = 128 << 10,
    /* What an open cache is charged for its stacks, and for the pages that its slots keep. */
    OPEN_BYTES = 64 << 10,

    /* A thread that seldom wants a short run keeps none. */
    BUSY_RUNS = 64,
    MOST_SPARE_UNITS = 16,
};

uint64_t gh_granted_bytes;

static unsigned most_slots(unsigned size_class) {
    unsigned slot_bytes = gh_slot_bytes(size_class);
    return GH_MAX(GH_MIN(SMALL_BIN_BYTES / slot_bytes, (unsigned)MOST_SLOTS),
                  GH_MIN(LARGE_BIN_BYTES / slot_bytes, (unsigned)USUAL_SLOTS));
}

/* Where each class's long stack starts, in entries after the cache. The next one starts where it must end. */
static uint16_t long_stacks[GH_CLASS_COUNT + 1];

void gh_caches_start(void) {
    long_stacks[1] = GH_CLASS_COUNT * SHORT_SLOTS;
    for (unsigned size_class = 1; size_class < GH_CLASS_COUNT; size_class++)
        long_stacks[size_class + 1] = (uint16_t)(long_stacks[size_class] + most_slots(size_class));
    GH_ASSERT(sizeof(struct gh_thread_cache) + long_stacks[GH_CLASS_COUNT] * sizeof(struct gh_cached) <=
              gh_units_to_bytes(GH_CACHE_UNITS));
}

static struct gh_cached *stack_at(struct gh_thread_cache *cache, size_t entry) {
    return (struct gh_cached *)(cache + 1) + entry;
}

static void reset_bins(struct gh_thread_cache *cache) {
    for (size_t size_class = 1; size_class < GH_CLASS_COUNT; size_class++) {
        struct gh_bin *bin = &cache->bins[size_class];
        bin->floor = bin->top = bin->limit = bin->taken_to = stack_at(cache, size_class * SHORT_SLOTS);
    }
}

static unsigned room_of(const struct gh_bin *bin) {
    return (unsigned)(bin->limit - bin->floor);
}

static void add_grant(struct gh_thread_cache *cache, int64_t bytes) {
    cache->granted_bytes += (uint64_t)bytes;
    GH_ADD(gh_granted_bytes, (uint64_t)bytes);
}

static bool may_grow(const struct gh_thread_cache *cache, size_t bytes) {
    uint64_t own_bytes = cache->granted_bytes + bytes;
    return own_bytes <= SMALL_GRANT_BYTES ||
           (own_bytes <= CACHE_GRANT_BYTES && GH_LOAD(gh_granted_bytes) + bytes <= PROCESS_GRANT_BYTES);
}

void gh_cache_init(struct gh_thread_cache *cache, uint32_t index, bool shared, struct gh_random *seeds) {
    memset(cache, 0, sizeof *cache);
    cache->self = cache;
    cache->index = index;
    cache->salt = gh_salt_of(index);
    cache->shared = shared;
    cache->state = GH_CACHE_TAKEN;
    gh_random_split(seeds, &cache->random);
    reset_bins(cache);
}

void gh_cache_open(struct gh_thread_cache *cache) {
    if (cache->state == GH_CACHE_TAKEN) {
        if (cache->hand_place && cache->hand_place >= cache->hand_bin->taken_to)
            gh_spans_give(&cache->in_hand, 1);
        reset_bins(cache);
        /* A shared cache seldom refills. */
        cache->shard = (uint8_t)(cache->shared ? 0 : gh_shard_join());
        add_grant(cache, OPEN_BYTES);
    } else if (cache->hand_place) {
        cache->hand_bin->top = cache->hand_place + 1;
    }
    cache->hand_place = NULL;
    GH_STORE(cache->state, GH_CACHE_OPEN);
}

/* ---- Bins ---- */

/* Gives the bin's room, in slots. */
static unsigned grow(struct gh_thread_cache *cache, unsigned size_class) {
    struct gh_bin *bin = &cache->bins[size_class];
    unsigned slots = room_of(bin);
    size_t slot_bytes = gh_slot_bytes(size_class);
    unsigned most = (unsigned)(long_stacks[size_class + 1] - long_stacks[size_class]);
    if (slots == most)
        return slots;
    unsigned first =
        gh_mode.strict ? GH_MIN(SMALL_BIN_BYTES / (unsigned)slot_bytes + 1, (unsigned)STRICT_SLOTS) : 1;
    unsigned more = GH_MIN(slots ? slots : first, most - slots);
    if (!may_grow(cache, more * slot_bytes) && !(gh_mode.strict && slots == 0))
        return slots;
    add_grant(cache, (int64_t)(more * slot_bytes));
    struct gh_cached *floor = stack_at(cache, long_stacks[size_class]);
    if (slots + more > SHORT_SLOTS && bin->floor != floor) {
        size_t count = (size_t)(bin->top - bin->floor);
        bin->floor = memcpy(floor, bin->floor, count * sizeof *floor);
        GH_PUBLISH(bin->top, floor + count);
    }
    bin->limit = bin->floor + slots + more;
    return slots + more;
}

/* Under strict hardening: swaps `slot` with a random one of the first `index`, or with none. Gives the slot
 * that then belongs at `index`. */
GH_INLINE struct gh_cached shuffle_in(struct gh_thread_cache *cache, struct gh_cached *slots, unsigned index,
                                      struct gh_cached slot) {
    enum { PICK_BITS = 10 };
    /* The top bit marks how far the random bits reach. */
    if (cache->picks >> PICK_BITS == 0)
        cache->picks = gh_random_next(&cache->random) | UINT64_C(1) << 63;
    struct gh_cached *other = &slots[(cache->picks & gh_low_bits(PICK_BITS)) * (index + 1) >> PICK_BITS];
    cache->picks >>= PICK_BITS;
    if (other == slots + index)
        return slot;
    struct gh_cached displaced = {GH_LOAD(other->address), GH_LOAD(other->state), GH_LOAD(other->ticket)};
    GH_STORE(other->address, slot.address);
    GH_STORE(other->state, slot.state);
    GH_STORE(other->ticket, slot.ticket);
    return displaced;
}

bool gh_cache_refill(struct gh_thread_cache *cache, unsigned size_class) {
    struct gh_bin *bin = &cache->bins[size_class];
    GH_ASSERT(cache->state == GH_CACHE_OPEN && bin->top == bin->floor);
    unsigned room = grow(cache, size_class);
    /* A bin that only runs empty is filled, and one that also runs full is left in the middle. A thread whose
     * every call has work to do must come back. */
    unsigned wanted = gh_mode.strict             ? room
                      : GH_LOAD(cache->is_urged) ? 1
                                                 : GH_MAX(bin->ran_empty ? room : room / 2, 1U);
    bin->ran_empty = true;
    struct gh_cached *slots = bin->floor;
    /* A span of several units is too much for each thread that has little use for it. */
    bool shares = gh_slot_bytes(size_class) > GH_FAST_SLOT_BYTES && bin->popped < BUSY_SLOTS;
    unsigned count = gh_spans_take(cache, shares ? 0 : cache->shard, size_class, slots + wanted, wanted);
    if (count < wanted)
        memmove(slots, slots + wanted - count, count * sizeof *slots);
    for (unsigned index = 1; gh_mode.strict && index < count; index++)
        slots[index] = shuffle_in(cache, slots, index, slots[index]);
    GH_PUBLISH(bin->top, slots + count);
    return count > 0;
}

/* The oldest go. */
static void flush(struct gh_bin *bin, unsigned kept) {
    gh_spans_give(bin->floor, (unsigned)(bin->top - bin->floor) - kept);
    memmove(bin->floor, bin->top - kept, kept * sizeof *bin->top);
    GH_PUBLISH(bin->top, bin->floor + kept);
}

void gh_cache_put_fields(struct gh_thread_cache *cache, unsigned size_class, uintptr_t address,
                         uint16_t *state, uint64_t ticket) {
    struct gh_bin *bin = &cache->bins[size_class];
    GH_ASSERT(cache->state == GH_CACHE_OPEN && bin->top >= bin->floor);
    if (bin->top >= bin->limit) {
        unsigned room = grow(cache, size_class);
        if (room == 0) {
            gh_spans_give(&(struct gh_cached){address, state, ticket}, 1);
            return;
        }
        if (bin->top >= bin->limit)
            flush(bin, (uint32_t)bin->popped == bin->popped_at_flush ? 0 : room / 2);
        bin->popped_at_flush = (uint32_t)bin->popped;
        bin->ran_empty = false;
    }
    struct gh_cached slot = {address, state, ticket};
    if (gh_mode.strict)
        slot = shuffle_in(cache, bin->floor, (unsigned)(bin->top - bin->floor), slot);
    gh_bin_push(cache, bin, bin->top, slot);
}

/* ---- Spares ---- */

static bool remove_spare(struct gh_thread_cache *cache, unsigned units, struct gh_extent *extent) {
    uintptr_t base = (uintptr_t)cache->spare_runs[units - 1] << GH_UNIT_SHIFT;
    if (!base)
        return false;
    /* First, so that a child forked meanwhile may lose the units but cannot have them twice. */
    GH_STORE(cache->spare_runs[units - 1], 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *extent = (struct gh_extent){base, units, units, base, base + gh_units_to_bytes(units)};
    return true;
}

bool gh_cache_take_spare(struct gh_thread_cache *cache, unsigned units, struct gh_extent *extent) {
    if (units > GH_SPARE_MAX_UNITS)
        return false;
    /* Quick reuse is what a quarantine is there to prevent. */
    if (cache->short_runs < BUSY_RUNS && !gh_mode.quarantine &&
        may_grow(cache, gh_units_to_bytes(MOST_SPARE_UNITS)) && ++cache->short_runs == BUSY_RUNS)
        add_grant(cache, (int64_t)gh_units_to_bytes(MOST_SPARE_UNITS));
    return remove_spare(cache, units, extent);
}

bool gh_cache_keep_spare(struct gh_thread_cache *cache, uintptr_t base, unsigned units) {
    if (units > GH_SPARE_MAX_UNITS || cache->short_runs < BUSY_RUNS || cache->spare_runs[units - 1] ||
        gh_spare_units(cache) + units > MOST_SPARE_UNITS || GH_LOAD(gh_heap_books.release_interval_ms) == 0)
        return false;
    GH_PUBLISH(cache->spare_runs[units - 1], (uint32_t)(base >> GH_UNIT_SHIFT));
    return true;
}

static void give_up_spares(struct gh_thread_cache *cache) {
    struct gh_extent extent;
    for (unsigned units = 1; units <= GH_SPARE_MAX_UNITS; units++)
        if (remove_spare(cache, units, &extent))
            gh_pages_give(extent.base, units, GH_USED);
    if (cache->short_runs == BUSY_RUNS)
        add_grant(cache, -(int64_t)gh_units_to_bytes(MOST_SPARE_UNITS));
    cache->short_runs = 0;
}

/* ---- Emptying ---- */

/* Gives how many slots it held. */
static unsigned empty_bin(struct gh_thread_cache *cache, unsigned size_class) {
    struct gh_bin *bin = &cache->bins[size_class];
    unsigned count = (unsigned)(bin->top - bin->floor);
    if (count > 0)
        flush(bin, 0);
    if (bin->limit > bin->floor)
        add_grant(cache, -(int64_t)room_of(bin) * gh_slot_bytes(size_class));
    bin->limit = bin->floor;
    return count;
}

bool gh_cache_age(struct gh_thread_cache *cache) {
    GH_ASSERT(cache->state == GH_CACHE_OPEN);
    for (unsigned flushed = 0; cache->aged_classes + 1U < GH_CLASS_COUNT;) {
        if (flushed >= MOST_SLOTS)
            return false;
        struct gh_bin *bin = &cache->bins[++cache->aged_classes];
        if ((uint32_t)bin->popped == bin->popped_at_ageing)
            flushed += empty_bin(cache, cache->aged_classes);
        bin->popped_at_ageing = (uint32_t)bin->popped;
    }
    cache->aged_classes = 0;
    give_up_spares(cache);
    return true;
}

void gh_cache_empty(struct gh_thread_cache *cache) {
    for (unsigned size_class = 1; size_class < GH_CLASS_COUNT; size_class++)
        empty_bin(cache, size_class);
    give_up_spares(cache);
}

void gh_cache_take_all(struct gh_thread_cache *cache) {
    if (cache->state == GH_CACHE_TAKEN)
        return;
    for (struct gh_bin *bin = cache->bins + 1; bin < cache->bins + GH_CLASS_COUNT; bin++) {
        bin->taken_to = GH_ACQUIRE(bin->top);
        /* From copies, since the owner may be reading the top entry. */
        for (const struct gh_cached *place = bin->floor; place < bin->taken_to;) {
            struct gh_cached slots[TAKEN_SLOTS];
            unsigned count = 0;
            while (count < GH_COUNT_OF(slots) && place < bin->taken_to)
                slots[count++] = gh_cached_read(place++);
            gh_spans_give(slots, count);
        }
    }
    give_up_spares(cache);
    add_grant(cache, -(int64_t)cache->granted_bytes);
    if (!cache->shared)
        gh_shard_leave(cache->shard);
    GH_STORE(cache->state, GH_CACHE_TAKEN);
}

void gh_cache_abandon_slots(struct gh_thread_cache *cache) {
    for (struct gh_bin *bin = cache->bins + 1; bin < cache->bins + GH_CLASS_COUNT; bin++)
        bin->top = bin->floor;
}

void gh_cache_drop_stacks(struct gh_thread_cache *cache) {
    GH_ASSERT(cache->state == GH_CACHE_TAKEN);
    size_t kept_bytes = gh_align_up(sizeof *cache, gh_page_bytes());
    gh_kernel_discard((uintptr_t)cache + kept_bytes, gh_units_to_bytes(GH_CACHE_UNITS) - kept_bytes);
}
