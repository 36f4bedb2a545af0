#include "heap/pages/arena.h"

#include "base/sys.h"
#include "heap/common/mode.h"
#include "heap/pages/page_map.h"

#include <errno.h>
#include <sys/auxv.h>

#define LEAF_BYTES ((uintptr_t)1 << GH_LEAF_SHIFT)

enum {
    LEAST_STEP_BYTES = 2 * GH_UNIT_BYTES,
    /* The usual RLIMIT_MEMLOCK. A heap that locks more has no tight limit. */
    SMALL_BYTES = 8 << 20,
};

/* The two first arenas share a leaf, and each starts at a random unit. */
static uintptr_t first_leaf;
static uint8_t first_units[2];

void gh_arenas_start(struct gh_random *random) {
    /* The first stack lies near the top of the address space, whatever its size. The second quarter is far
     * from where the kernel puts programs and libraries, so arenas there can follow one another. */
    uintptr_t on_first_stack = getauxval(AT_RANDOM) | (uintptr_t)1 << 35;
    uintptr_t quarter =
        (uintptr_t)1 << (GH_MIN(gh_highest_bit(on_first_stack), GH_USER_ADDRESS_BITS - 1U) - 1);
    first_leaf = gh_align_down(quarter + gh_random_next(random) % quarter, LEAF_BYTES);
    for (size_t i = 0; i < GH_COUNT_OF(first_units); i++)
        first_units[i] = (uint8_t)gh_random_next(random);
    gh_heap_books.metadata.next_address = first_leaf;
    gh_heap_books.blocks.next_address = first_leaf + GH_ARENA_BYTES;
    uintptr_t apart = gh_align_down(gh_random_next(random) % (LEAF_BYTES / 2), GH_UNIT_BYTES);
    gh_page_map_start(first_leaf, 2 * (size_t)GH_ARENA_BYTES, first_leaf - 2 * LEAF_BYTES + apart);
    /* The leaf below that one, or in a small address space what there is of it. */
    gh_place_books(first_leaf - 2 * LEAF_BYTES - GH_MIN(LEAF_BYTES, quarter / 8) + apart / 8,
                   GH_MIN(LEAF_BYTES, quarter / 8) / 2);
}

/* ---- Adding and removing ---- */

static char *reserve(uintptr_t hint, size_t bytes) {
    return gh_map((void *)hint, bytes, PROT_NONE, MAP_NORESERVE);
}

static char *reserve_anywhere(void) {
    size_t bytes = 2 * (size_t)GH_ARENA_BYTES;
    char *mapping = reserve(0, bytes);
    if (!mapping)
        return NULL;
    char *base = (char *)gh_align_up((uintptr_t)mapping, GH_ARENA_BYTES);
    size_t before_bytes = (size_t)(base - mapping);
    if (before_bytes)
        gh_unmap(mapping, before_bytes);
    gh_unmap(base + GH_ARENA_BYTES, GH_ARENA_BYTES - before_bytes);
    return base;
}

static bool has_arena(uintptr_t address) {
    return gh_leaf_find(address) && GH_LOAD(gh_arena_at(address)->base);
}

static uintptr_t reserve_arena(uintptr_t hint) {
    char *base = reserve(hint, GH_ARENA_BYTES);
    if (base && (uintptr_t)base % GH_ARENA_BYTES != 0) {
        gh_unmap(base, GH_ARENA_BYTES);
        base = reserve_anywhere();
    }
    /* The kernel does not know of an arena that is only planned. */
    if (base && (has_arena((uintptr_t)base) || !gh_page_map_cover((uintptr_t)base))) {
        gh_unmap(base, GH_ARENA_BYTES);
        return 0;
    }
    return (uintptr_t)base;
}

/* Gives the base of an arena that the page map covers, or 0. */
static uintptr_t place_arena(struct gh_pool *pool) {
    /* Blocks grow upwards from the first leaf, and the books get the one below. */
    if (pool == &gh_heap_books.metadata && pool->next_address == first_leaf + GH_ARENA_BYTES)
        pool->next_address = first_leaf - LEAF_BYTES;
    while (has_arena(pool->next_address))
        pool->next_address += GH_ARENA_BYTES;
    uintptr_t base = pool->next_address;
    if (!pool->reserves && !gh_page_map_cover(base)) {
        if (!gh_page_map_is_stuck())
            return 0;
        pool->reserves = true;
    }
    if (pool->reserves)
        base = reserve_arena(gh_page_map_is_stuck() ? 0 : base);
    pool->next_address += base ? GH_ARENA_BYTES : 0;
    return base;
}

struct gh_arena *gh_arena_add(struct gh_pool *pool) {
    uintptr_t base = place_arena(pool);
    if (!base)
        return NULL;
    /* A unit at each end of the books stays inaccessible, so that no overflow runs into them. */
    unsigned margin = pool == &gh_heap_books.metadata;
    struct gh_arena *arena = gh_arena_at(base);
    arena->is_reserved = pool->reserves;
    GH_STORE(arena->first_unit, (uint16_t)(margin + (pool->arenas_added == 0 ? first_units[margin] : 0)));
    GH_STORE(arena->committed_end, arena->first_unit);
    GH_STORE(arena->end_unit, (uint16_t)(GH_ARENA_UNITS - margin));
    GH_STORE(arena->huge_pages, 0);
    arena->previous = NULL;
    arena->next = pool->arenas;
    GH_PUBLISH(arena->base, base);
    if (arena->next)
        arena->next->previous = arena;
    GH_PUBLISH(pool->arenas, arena);
    GH_STORE(pool->arena_count, pool->arena_count + 1);
    GH_STORE(pool->arenas_added, pool->arenas_added + 1);
    return arena;
}

void gh_arena_remove(struct gh_pool *pool, struct gh_arena *arena) {
    *(arena->previous ? &arena->previous->next : &pool->arenas) = arena->next;
    if (arena->next)
        arena->next->previous = arena->previous;
    GH_STORE(pool->arena_count, pool->arena_count - 1);
    /* Its descriptors stay resident, so the next arena had better use the same ones. */
    pool->next_address = GH_MIN(pool->next_address, arena->base);
    uintptr_t start = arena->base + gh_units_to_bytes(arena->is_reserved ? 0 : arena->first_unit);
    uintptr_t end =
        arena->base + gh_units_to_bytes(arena->is_reserved ? GH_ARENA_UNITS : arena->committed_end);
    GH_PUBLISH(arena->base, 0);
    if (start < end)
        gh_unmap((void *)start, end - start);
}

/* ---- Committing ---- */

static bool reserve_step(struct gh_pool *pool, struct gh_arena *arena, uintptr_t from, uintptr_t end) {
    enum gh_placed placed = arena->is_reserved ? GH_PLACED : gh_map_at(from, end - from, PROT_NONE);
    if (placed == GH_OCCUPIED) {
        GH_STORE(arena->end_unit, arena->committed_end);
        pool->reserves = true;
    }
    return placed == GH_PLACED;
}

/* The kernel would fill a sparse arena with huge pages. pages/pages.c asks for them where they pay. */
static void forbid_huge_pages(struct gh_arena *arena, uintptr_t from, uintptr_t end, uintptr_t plain_start,
                              uintptr_t plain_end) {
    uintptr_t at = gh_align_up(GH_MAX(from, plain_start), GH_HUGE_BYTES);
    if (at + GH_HUGE_BYTES <= GH_MIN(plain_end, end)) {
        if (from < at)
            gh_advise((void *)from, at - from, MADV_NOHUGEPAGE);
        for (from = at; from + GH_HUGE_BYTES <= GH_MIN(plain_end, end); from += GH_HUGE_BYTES)
            __atomic_or_fetch(&arena->huge_pages, gh_huge_page_bit(from), __ATOMIC_RELAXED);
    }
    if (from < end)
        gh_advise((void *)from, end - from, MADV_NOHUGEPAGE);
}

/* A sixteenth of the pool, up to a huge page. */
static size_t step_bytes(const struct gh_pool *pool) {
    if (GH_LOAD(gh_mode.coarse))
        return GH_UNIT_BYTES;
    size_t bytes =
        GH_MAX(gh_units_to_bytes(pool->used_units + pool->dirty_units) / 16, (size_t)LEAST_STEP_BYTES);
    return GH_MIN((size_t)1 << gh_highest_bit(bytes), (size_t)GH_HUGE_BYTES);
}

/* After mlockall(MCL_FUTURE) every new page counts against a limit, and the kernel refuses this advice. */
static void note_locking(uintptr_t fresh_page) {
    const struct gh_pool *blocks = &gh_heap_books.blocks;
    uint64_t bytes = gh_units_to_bytes(GH_LOAD(blocks->used_units) + GH_LOAD(blocks->dirty_units));
    bool is_tight =
        bytes < SMALL_BYTES && GH_SYSCALL(SYS_madvise, fresh_page, gh_page_bytes(), MADV_DONTNEED) == -EINVAL;
    if (is_tight != GH_LOAD(gh_mode.coarse))
        gh_mode_set_coarse(is_tight);
}

static bool commit(struct gh_pool *pool, struct gh_arena *arena, uintptr_t start, uintptr_t needed_end,
                   uintptr_t plain_end) {
    uintptr_t from = arena->base + gh_units_to_bytes(arena->committed_end);
    if (needed_end <= from)
        return true;
    uintptr_t end =
        GH_MIN(gh_align_up(needed_end, step_bytes(pool)), arena->base + gh_units_to_bytes(arena->end_unit));
    if (!reserve_step(pool, arena, from, end)) {
        /* A limit may still leave room for less. */
        if (end == needed_end || arena->end_unit == arena->committed_end ||
            !reserve_step(pool, arena, from, needed_end))
            return false;
        end = needed_end;
    }
    /* First, or pages that are locked would be faulted in, and then stay a mapping of their own. */
    forbid_huge_pages(arena, from, end, start, plain_end);
    if (!gh_protect((void *)from, end - from, PROT_READ | PROT_WRITE)) {
        if (!arena->is_reserved)
            gh_unmap((void *)from, end - from);
        return false;
    }
    GH_STORE(arena->committed_end, (uint16_t)((end - arena->base) / GH_UNIT_BYTES));
    note_locking(from);
    return true;
}

bool gh_arena_commit(struct gh_pool *pool, uintptr_t start, uintptr_t end, uintptr_t plain_end) {
    for (uintptr_t base = gh_align_down(start, GH_ARENA_BYTES); base < end; base += GH_ARENA_BYTES)
        if (!commit(pool, gh_arena_at(base), start, GH_MIN(end, base + GH_ARENA_BYTES), plain_end))
            return false;
    return true;
}

void gh_arena_shorten(struct gh_arena *arena, unsigned end_unit) {
    if (!arena->is_reserved && end_unit < arena->committed_end &&
        gh_unmap((void *)(arena->base + gh_units_to_bytes(end_unit)),
                 gh_units_to_bytes(arena->committed_end - end_unit)))
        GH_STORE(arena->committed_end, (uint16_t)end_unit);
}
