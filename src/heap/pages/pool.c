#include "heap/pages/pool.h"

#include "heap/pages/arena.h"
#include "heap/pages/bitmap.h"
#include "heap/pages/page_map.h"

#include <limits.h>

/* Pages with a setting of their own stay a mapping of their own, so only a heap of up to 4 GiB gets any. */
enum { MOST_PLAIN_ARENAS = 128 };

static unsigned index_of(uintptr_t address) {
    return (uint32_t)address >> GH_UNIT_SHIFT;
}

struct gh_zone *gh_pool_zone(const struct gh_pool *pool, uintptr_t address) {
    struct gh_leaf *leaf = GH_ACQUIRE(gh_page_map[address >> GH_LEAF_SHIFT]);
    return pool == &gh_heap_books.blocks ? &leaf->block_zone : &leaf->metadata_zone;
}

/* ---- Giving ---- */

/* The units from `at` to `end` have joined the set. Taking units leaves `longest` as it is, until a search
 * finds that it promises too much. */
GH_INLINE void note_stretch(struct gh_zone *zone, enum gh_unit_set set, unsigned at, unsigned end) {
    unsigned start = gh_bitmap_previous(zone, set, at - GH_MIN(at, (unsigned)GH_LONG_UNITS), at, false);
    unsigned reach =
        gh_bitmap_next(zone, set, end, GH_MIN(end + GH_LONG_UNITS, (unsigned)GH_LEAF_UNITS), false);
    for (; start < end; start = (start | (GH_ARENA_UNITS - 1)) + 1) {
        uint16_t *longest = &zone->longest[set][start / GH_ARENA_UNITS];
        *longest = (uint16_t)GH_MAX(*longest, GH_MIN(reach - start, (unsigned)GH_LONG_UNITS));
    }
}

static void add_units(struct gh_zone *zone, unsigned start, unsigned end, enum gh_condition condition) {
    for (unsigned at = start; at < end; at = (at | 63) + 1) {
        uint64_t *words = zone->words[at / 64];
        uint64_t mask = gh_bitmap_mask(at, end);
        GH_ASSERT((words[GH_FREE] & mask) == 0);
        words[GH_FREE] |= mask;
        words[GH_DIRTY] |= condition == GH_CLEAN ? 0 : mask;
        words[GH_FIRM] |= condition == GH_USED ? mask : 0;
    }
    note_stretch(zone, GH_FREE, start, end);
    if (condition != GH_CLEAN)
        note_stretch(zone, GH_DIRTY, start, end);
}

static void remove_free_units(struct gh_zone *zone, unsigned start, unsigned end) {
    for (unsigned at = start; at < end; at = (at | 63) + 1)
        zone->words[at / 64][GH_FREE] &= ~gh_bitmap_mask(at, end);
}

/* An arena that holds nothing goes, so that it counts against no limit. A stale pointer to slot states must
 * stay safe to use, so those arenas stay. */
static void remove_if_empty(struct gh_pool *pool, struct gh_arena *arena) {
    struct gh_zone *zone = gh_pool_zone(pool, arena->base);
    unsigned start = index_of(arena->base) + arena->first_unit, end = index_of(arena->base) + arena->end_unit;
    if (pool->arena_count == 1 || pool == &gh_heap_books.metadata ||
        gh_bitmap_next(zone, GH_FREE, start, end, false) < end ||
        gh_bitmap_next(zone, GH_DIRTY, start, end, true) < end)
        return;
    remove_free_units(zone, start, end);
    gh_arena_remove(pool, arena);
}

void gh_pool_give(struct gh_pool *pool, uintptr_t base, unsigned units, enum gh_condition condition) {
    add_units(gh_pool_zone(pool, base), index_of(base), index_of(base) + units, condition);
    GH_STORE(pool->used_units, pool->used_units - units);
    GH_STORE(pool->dirty_units, pool->dirty_units + (condition == GH_CLEAN ? 0 : units));
    GH_STORE(pool->firm_units, pool->firm_units + (condition == GH_USED ? units : 0));
    if (condition == GH_CLEAN)
        for (uintptr_t at = base; at < base + gh_units_to_bytes(units); at = (at | (GH_ARENA_BYTES - 1)) + 1)
            remove_if_empty(pool, gh_arena_at(at));
}

/* ---- Taking ---- */

GH_INLINE unsigned remove_bits(uint64_t *word, uint64_t mask, unsigned mask_bits) {
    uint64_t bits = *word & mask;
    *word ^= bits;
    return bits == mask ? mask_bits : gh_count_bits(bits);
}

/* Only a block's first unit gets a descriptor, so the others must stop naming the spans that they were. */
static void forget_spans(uintptr_t word_base, uint64_t spanned) {
    for (struct gh_unit *units = gh_unit_at(word_base); spanned; spanned &= spanned - 1)
        GH_STORE(units[gh_lowest_bit(spanned)].kind, GH_UNIT_NONE);
}

/* Drops the units that a failed commit has found to be somebody else's. */
GH_COLD static void drop_lost_units(struct gh_zone *zone, unsigned start, unsigned end) {
    for (unsigned at = start / GH_ARENA_UNITS * GH_ARENA_UNITS; at < end; at += GH_ARENA_UNITS)
        remove_free_units(zone, at + gh_arena_at(zone->base + gh_units_to_bytes(at))->end_unit,
                          at + GH_ARENA_UNITS);
}

static bool claim(struct gh_pool *pool, struct gh_zone *zone, unsigned start, unsigned units, enum gh_use use,
                  struct gh_extent *extent) {
    unsigned end = start + units;
    *extent = (struct gh_extent){.base = zone->base + gh_units_to_bytes(start), .units = units};
    unsigned dirty_start = gh_bitmap_next(zone, GH_DIRTY, start, end, true);
    unsigned dirty_end = gh_bitmap_previous(zone, GH_DIRTY, dirty_start, end, true);
    /* A large block's canary and guard page are in its last two units. */
    uintptr_t limit = extent->base + gh_units_to_bytes(units);
    bool plain = use == GH_FOR_LARGE && pool->arena_count <= MOST_PLAIN_ARENAS;
    if (gh_bitmap_next(zone, GH_DIRTY, start, end, false) < end &&
        !gh_arena_commit(pool, extent->base, limit, plain ? limit - 2 * (size_t)GH_UNIT_BYTES : 0)) {
        drop_lost_units(zone, start, end);
        return false;
    }
    extent->dirty_start = zone->base + gh_units_to_bytes(dirty_start);
    extent->dirty_end = zone->base + gh_units_to_bytes(dirty_end);

    unsigned firm_units = 0;
    for (unsigned at = start; at < end; at = (at | 63) + 1) {
        uint64_t *words = zone->words[at / 64];
        uint64_t mask = gh_bitmap_mask(at, end);
        unsigned count = GH_MIN(end, (at | 63) + 1) - at;
        GH_ASSERT((words[GH_FREE] & mask) == mask);
        words[GH_FREE] ^= mask;
        extent->dirty_units += remove_bits(&words[GH_DIRTY], mask, count);
        firm_units += remove_bits(&words[GH_FIRM], mask, count);
        if (use == GH_FOR_SPAN || use == GH_FOR_DENSE_SPAN) {
            words[GH_SPANNED] |= mask;
        } else if (use != GH_FOR_RELEASE && (words[GH_SPANNED] & mask)) {
            forget_spans(zone->base + gh_units_to_bytes(at & ~63U), words[GH_SPANNED] & mask);
            words[GH_SPANNED] &= ~mask;
        }
    }
    GH_STORE(pool->dirty_units, pool->dirty_units - extent->dirty_units);
    GH_STORE(pool->firm_units, pool->firm_units - firm_units);
    GH_STORE(pool->used_units, pool->used_units + units);
    return true;
}

/* Whoever walks an arena finds each span and run whole in it. */
static bool may_lie_at(unsigned at, unsigned units, enum gh_use use) {
    return use == GH_FOR_LARGE || at % GH_ARENA_UNITS + units <= GH_ARENA_UNITS;
}

/* The zone that has the lowest such stretch, or NULL. */
GH_INLINE struct gh_zone *find(struct gh_pool *pool, enum gh_unit_set set, unsigned units, enum gh_use use,
                               unsigned *at) {
    unsigned needed = GH_MIN(units, (unsigned)GH_LONG_UNITS);
    for (struct gh_zone *zone = pool->lowest; zone; zone = zone->higher) {
        for (unsigned arena = zone->first_arena; arena < zone->end_arena; arena++) {
            if (zone->longest[set][arena] < needed)
                continue;
            unsigned end = (arena + 1) * GH_ARENA_UNITS;
            *at = gh_bitmap_search(zone, set, arena * GH_ARENA_UNITS, end, units);
            if (*at == end)
                zone->longest[set][arena] = (uint16_t)GH_MIN(units - 1, (unsigned)GH_LONG_UNITS);
            else if (may_lie_at(*at, units, use))
                return zone;
        }
    }
    return NULL;
}

static void link_zone(struct gh_pool *pool, struct gh_zone *zone, uintptr_t address) {
    zone->base = gh_align_down(address, (uintptr_t)1 << GH_LEAF_SHIFT);
    zone->first_arena = GH_LEAF_ARENAS;
    zone->lower = pool->highest;
    while (zone->lower && zone->lower->base > zone->base)
        zone->lower = zone->lower->lower;
    struct gh_zone **from_below = zone->lower ? &zone->lower->higher : &pool->lowest;
    zone->higher = *from_below;
    *from_below = zone;
    *(zone->higher ? &zone->higher->lower : &pool->highest) = zone;
}

static bool add_arena(struct gh_pool *pool) {
    struct gh_arena *arena = gh_arena_add(pool);
    if (!arena)
        return false;
    struct gh_zone *zone = gh_pool_zone(pool, arena->base);
    if (zone->end_arena == 0)
        link_zone(pool, zone, arena->base);
    unsigned start = index_of(arena->base);
    zone->first_arena = GH_MIN(zone->first_arena, start / GH_ARENA_UNITS);
    zone->end_arena = GH_MAX(zone->end_arena, start / GH_ARENA_UNITS + 1);
    add_units(zone, start + arena->first_unit, start + arena->end_unit, GH_CLEAN);
    return true;
}

static uintptr_t end_of_highest_arena(const struct gh_pool *pool) {
    uintptr_t end = pool->next_address;
    for (const struct gh_arena *arena = pool->arenas; arena; arena = arena->next)
        end = GH_MAX(end, arena->base + GH_ARENA_BYTES);
    return end;
}

/* The first new arenas may lie at the end of a leaf. Those that go unused go again. */
GH_NOINLINE static bool grow_and_take(struct gh_pool *pool, unsigned units, enum gh_use use,
                                      struct gh_extent *extent) {
    uintptr_t lowest_gap = pool->next_address;
    if (units > GH_ARENA_UNITS)
        pool->next_address = end_of_highest_arena(pool);
    struct gh_arena *older = pool->arenas;
    struct gh_zone *zone = NULL;
    unsigned at = 0;
    for (unsigned left = 2 * (units / GH_ARENA_UNITS) + 2; !zone && left > 0 && add_arena(pool); left--)
        zone = find(pool, GH_FREE, units, use, &at);
    pool->next_address = units > GH_ARENA_UNITS ? lowest_gap : pool->next_address;
    bool taken = zone && claim(pool, zone, at, units, use, extent);
    for (struct gh_arena *arena = pool->arenas, *next; arena != older; arena = next) {
        next = arena->next;
        remove_if_empty(pool, arena);
    }
    return taken;
}

GH_INLINE bool take(struct gh_pool *pool, unsigned units, enum gh_use use, struct gh_extent *extent) {
    unsigned at;
    struct gh_zone *zone = pool->dirty_units >= units ? find(pool, GH_DIRTY, units, use, &at) : NULL;
    if (!zone)
        zone = find(pool, GH_FREE, units, use, &at);
    return zone ? claim(pool, zone, at, units, use, extent) : grow_and_take(pool, units, use, extent);
}

static unsigned planned_units(const struct gh_pool *pool) {
    unsigned units = 0;
    for (const struct gh_arena *arena = pool->arenas; arena; arena = arena->next)
        units += arena->is_reserved ? 0U : (unsigned)(arena->end_unit - arena->committed_end);
    return units;
}

/* Each attempt may find something in the way of one more planned arena. */
GH_COLD static bool take_elsewhere(struct gh_pool *pool, unsigned units, enum gh_use use,
                                   struct gh_extent *extent) {
    for (unsigned before = UINT_MAX, planned; (planned = planned_units(pool)) < before; before = planned)
        if (take(pool, units, use, extent))
            return true;
    return false;
}

bool gh_pool_take(struct gh_pool *pool, unsigned units, enum gh_use use, struct gh_extent *extent) {
    GH_ASSERT(units > 0 && units <= GH_POOL_MAX_UNITS);
    return take(pool, units, use, extent) || (pool->reserves && take_elsewhere(pool, units, use, extent));
}

bool gh_pool_take_next(struct gh_pool *pool, uintptr_t base, unsigned units, enum gh_use use,
                       struct gh_extent *extent) {
    unsigned at = index_of(base), end = at + units;
    if (at == 0 || end > GH_LEAF_UNITS || !may_lie_at(at - 1, units + 1, use))
        return false;
    struct gh_zone *zone = gh_pool_zone(pool, base);
    /* A block at the top of the heap can grow into the next arena. */
    unsigned reach = gh_bitmap_next(zone, GH_FREE, at, end, false);
    if (reach < end && end - reach <= GH_ARENA_UNITS &&
        zone->base + gh_units_to_bytes(reach) == pool->next_address &&
        !GH_LOAD(gh_arena_at(pool->next_address)->base) && add_arena(pool))
        reach = gh_bitmap_next(zone, GH_FREE, at, end, false);
    return reach == end && claim(pool, zone, at, units, use, extent);
}

/* ---- For release ---- */

static bool take_whole_huge_page(struct gh_pool *pool, enum gh_unit_set set, struct gh_extent *extent) {
    for (struct gh_zone *zone = pool->highest; zone; zone = zone->lower) {
        unsigned start = zone->first_arena * GH_ARENA_UNITS;
        for (unsigned at = zone->end_arena * GH_ARENA_UNITS; at > start;) {
            at -= GH_HUGE_UNITS;
            if ((uint32_t)(zone->words[at / 64][set] >> (at % 64)) == UINT32_MAX)
                return claim(pool, zone, at, GH_HUGE_UNITS, GH_FOR_RELEASE, extent);
        }
    }
    return false;
}

bool gh_pool_take_idle(struct gh_pool *pool, enum gh_unit_set set, unsigned max_units,
                       struct gh_extent *extent) {
    if (max_units >= GH_HUGE_UNITS && take_whole_huge_page(pool, set, extent))
        return true;
    for (struct gh_zone *zone = pool->highest; zone; zone = zone->lower) {
        unsigned first = zone->first_arena * GH_ARENA_UNITS;
        unsigned end = gh_bitmap_previous(zone, set, first, zone->end_arena * GH_ARENA_UNITS, true);
        if (end == first)
            continue;
        unsigned lowest = end - GH_MIN(max_units, (end - 1) % GH_HUGE_UNITS + 1);
        unsigned start = gh_bitmap_previous(zone, set, lowest, end, false);
        return claim(pool, zone, start, end - start, GH_FOR_RELEASE, extent);
    }
    return false;
}

bool gh_pool_take_dirty(struct gh_pool *pool, uintptr_t start, uintptr_t end, struct gh_extent *extent) {
    struct gh_zone *zone = gh_pool_zone(pool, start);
    unsigned limit = index_of(end - 1) + 1;
    unsigned at = gh_bitmap_next(zone, GH_DIRTY, index_of(start), limit, true);
    return at < limit && claim(pool, zone, at, gh_bitmap_next(zone, GH_DIRTY, at, limit, false) - at,
                               GH_FOR_RELEASE, extent);
}

bool gh_pool_has_dirty(struct gh_pool *pool, uintptr_t start, uintptr_t end) {
    unsigned limit = index_of(end - 1) + 1;
    return gh_bitmap_next(gh_pool_zone(pool, start), GH_DIRTY, index_of(start), limit, true) < limit;
}

void gh_pool_distrust(struct gh_pool *pool) {
    for (struct gh_arena *arena = pool->arenas; arena; arena = arena->next) {
        struct gh_zone *zone = gh_pool_zone(pool, arena->base);
        unsigned at = index_of(arena->base), limit = at + arena->committed_end;
        while ((at = gh_bitmap_next(zone, GH_FREE, at, limit, true)) < limit) {
            unsigned units = gh_bitmap_next(zone, GH_FREE, at, limit, false) - at;
            struct gh_extent extent;
            if (claim(pool, zone, at, units, GH_FOR_RELEASE, &extent))
                gh_pool_give(pool, extent.base, units, GH_USED);
            at += units;
        }
    }
}
