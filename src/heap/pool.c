#include "heap/pool.h"

#include "base/sys.h"
#include "heap/arena.h"
#include "heap/bitmap.h"
#include "heap/page_map.h"

static unsigned index_in_arena(uintptr_t address) {
    return (unsigned)(address % GH_ARENA_BYTES / GH_UNIT_BYTES);
}

/* Moves the arena to the list for its longest stretch in a set. Taking units leaves it where it is, until a
 * search finds that it promises too much. */
static void refile(struct gh_pool *pool, struct gh_arena *arena, enum gh_unit_set set, unsigned longest)
    GH_REQUIRES(pool->lock) {
    struct gh_pool_set *lists = &pool->sets[set];
    struct gh_arena_set *own = &arena->sets[set];
    if (own->longest == longest)
        return;
    if (own->longest) {
        *(own->previous ? &own->previous->sets[set].next : &lists->by_longest[own->longest - 1]) = own->next;
        if (own->next)
            own->next->sets[set].previous = own->previous;
        if (!lists->by_longest[own->longest - 1])
            lists->nonempty &= ~((uint64_t)1 << (own->longest - 1));
    }
    own->longest = longest;
    if (longest) {
        own->previous = NULL;
        own->next = lists->by_longest[longest - 1];
        if (own->next)
            own->next->sets[set].previous = arena;
        lists->by_longest[longest - 1] = arena;
        lists->nonempty |= (uint64_t)1 << (longest - 1);
    }
}

static void add_to_set(struct gh_pool *pool, struct gh_arena *arena, enum gh_unit_set set, unsigned at,
                       uint64_t pattern) GH_REQUIRES(pool->lock) {
    struct gh_arena_set *own = &arena->sets[set];
    gh_bitmap_flip(own->bits, at, pattern);
    unsigned longest = own->longest;
    /* Only the stretches that the new bits are part of can have grown. */
    while (pattern && longest < GH_RUN_MAX_UNITS) {
        unsigned inside = at + gh_lowest_bit(pattern);
        unsigned end = gh_bitmap_next(own->bits, inside, false);
        longest = GH_MAX(longest, end - gh_bitmap_previous(own->bits, inside, false));
        pattern &= ~gh_low_bits(end - at);
    }
    refile(pool, arena, set, GH_MIN(longest, (unsigned)GH_RUN_MAX_UNITS));
}

static bool claim(struct gh_pool *pool, struct gh_arena *arena, unsigned at, unsigned units,
                  struct gh_extent *extent) GH_REQUIRES(pool->lock) {
    if (!gh_arena_commit(pool, arena, at + units))
        return false;
    *extent = (struct gh_extent){arena->base + gh_units_to_bytes(at), units,
                                 gh_bitmap_get(arena->sets[GH_DIRTY].bits, at, units),
                                 gh_bitmap_get(arena->run_tails, at, units)};
    gh_bitmap_flip(arena->sets[GH_FREE].bits, at, gh_low_bits(units));
    gh_bitmap_flip(arena->sets[GH_DIRTY].bits, at, extent->dirty);
    gh_bitmap_flip(arena->run_tails, at, extent->run_tails);
    GH_STORE(pool->dirty_units, pool->dirty_units - gh_count_bits(extent->dirty));
    arena->used_units += units;
    GH_STORE(pool->used_units, pool->used_units + units);
    return true;
}

static bool take_from_set(struct gh_pool *pool, enum gh_unit_set set, unsigned units,
                          struct gh_extent *extent) GH_REQUIRES(pool->lock) {
    for (uint64_t long_enough; (long_enough = pool->sets[set].nonempty & ~gh_low_bits(units - 1));) {
        struct gh_arena *arena = pool->sets[set].by_longest[gh_lowest_bit(long_enough)];
        unsigned at = gh_bitmap_search(arena->sets[set].bits, units);
        if (at < GH_ARENA_UNITS)
            return claim(pool, arena, at, units, extent);
        refile(pool, arena, set, units - 1);
    }
    return false;
}

static bool grow(struct gh_pool *pool, unsigned units) GH_REQUIRES(pool->lock) {
    /* If an arena is long enough, the kernel refused to commit it, and would refuse another. */
    if (pool->sets[GH_FREE].nonempty & ~gh_low_bits(units - 1))
        return false;
    struct gh_arena *arena = gh_arena_add(pool);
    if (!arena)
        return false;
    unsigned end = GH_ARENA_UNITS - gh_arena_margin(pool);
    for (unsigned at = gh_arena_margin(pool); at < end; at += 64)
        add_to_set(pool, arena, GH_FREE, at, gh_low_bits(end - at));
    return true;
}

bool gh_pool_take(struct gh_pool *pool, unsigned units, struct gh_extent *extent) {
    gh_lock(&pool->lock);
    bool taken = take_from_set(pool, GH_DIRTY, units, extent) ||
                 take_from_set(pool, GH_FREE, units, extent) ||
                 (grow(pool, units) && take_from_set(pool, GH_FREE, units, extent));
    gh_unlock(&pool->lock);
    return taken;
}

bool gh_pool_take_next(struct gh_pool *pool, uintptr_t base, unsigned units, struct gh_extent *extent) {
    unsigned at = index_in_arena(base);
    if (at == 0 || at + units > GH_ARENA_UNITS)
        return false;
    struct gh_arena *arena = gh_arena_at(base);
    gh_lock(&pool->lock);
    bool taken = gh_bitmap_get(arena->sets[GH_FREE].bits, at, units) == gh_low_bits(units) &&
                 claim(pool, arena, at, units, extent);
    gh_unlock(&pool->lock);
    return taken;
}

/* Requests go to the tightest arenas. Of the others, the least used is the nearest to being unmapped. */
static struct gh_arena *idlest_arena(struct gh_pool *pool) GH_REQUIRES(pool->lock) {
    enum { MAX_CANDIDATES = 32 };
    struct gh_arena *idlest = NULL;
    unsigned seen = 0;
    for (uint64_t left = pool->sets[GH_DIRTY].nonempty; left; left &= gh_low_bits(gh_highest_bit(left))) {
        struct gh_arena *arena = pool->sets[GH_DIRTY].by_longest[gh_highest_bit(left)];
        for (; arena && seen++ < MAX_CANDIDATES; arena = arena->sets[GH_DIRTY].next)
            if (!idlest || arena->used_units < idlest->used_units)
                idlest = arena;
    }
    return idlest;
}

bool gh_pool_take_idle(struct gh_pool *pool, unsigned max_units, struct gh_extent *extent) {
    gh_lock(&pool->lock);
    bool taken = false;
    for (struct gh_arena *arena; (arena = idlest_arena(pool));) {
        /* From the top, because requests take the lowest units. */
        const uint64_t *bits = arena->sets[GH_DIRTY].bits;
        unsigned end = gh_bitmap_previous(bits, GH_ARENA_UNITS, true);
        if (end > 0) {
            unsigned units = GH_MIN(end - gh_bitmap_previous(bits, end, false), max_units);
            taken = claim(pool, arena, end - units, units, extent);
            break;
        }
        refile(pool, arena, GH_DIRTY, 0);
    }
    gh_unlock(&pool->lock);
    return taken;
}

/* An arena that holds nothing goes, so that it counts against no limit. A stale pointer to slot states must
 * stay safe to read, so those arenas stay. */
static bool should_unmap(const struct gh_pool *pool, const struct gh_arena *arena) {
    return arena->used_units == 0 && gh_bitmap_next(arena->sets[GH_DIRTY].bits, 0, true) == GH_ARENA_UNITS &&
           pool->arena_count > 1 && pool != &gh_heap_books.metadata;
}

void gh_pool_give(struct gh_pool *pool, const struct gh_extent *extent) {
    struct gh_arena *arena = gh_arena_at(extent->base);
    unsigned at = index_in_arena(extent->base);
    gh_lock(&pool->lock);
    GH_ASSERT(gh_bitmap_get(arena->sets[GH_FREE].bits, at, extent->units) == 0);
    add_to_set(pool, arena, GH_FREE, at, gh_low_bits(extent->units));
    add_to_set(pool, arena, GH_DIRTY, at, extent->dirty);
    gh_bitmap_flip(arena->run_tails, at, extent->run_tails);
    GH_STORE(pool->dirty_units, pool->dirty_units + gh_count_bits(extent->dirty));
    GH_STORE(pool->used_units, pool->used_units - extent->units);
    arena->used_units -= extent->units;
    bool unmap = should_unmap(pool, arena);
    if (unmap) {
        refile(pool, arena, GH_FREE, 0);
        refile(pool, arena, GH_DIRTY, 0);
        gh_arena_remove(pool, arena);
    }
    gh_unlock(&pool->lock);
    if (unmap)
        gh_unmap((void *)gh_align_down(extent->base, GH_ARENA_BYTES), GH_ARENA_BYTES);
}
