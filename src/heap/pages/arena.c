#include "heap/pages/arena.h"

#include "base/sys.h"
#include "heap/pages/page_map.h"

#include <sys/auxv.h>

void gh_arenas_start(struct gh_random *random) {
    /* The first stack lies near the top of the address space, whatever its size. The second quarter is far
     * from where the kernel puts programs and libraries, so arenas there can follow one another. */
    uintptr_t on_first_stack = getauxval(AT_RANDOM) | (uintptr_t)1 << 35;
    uintptr_t quarter = (uintptr_t)1 << (GH_MIN(gh_highest_bit(on_first_stack), 47U) - 1);
    uintptr_t leaf = gh_align_down(quarter + gh_random_next(random) % quarter, (uintptr_t)1 << GH_LEAF_SHIFT);
    gh_heap_books.metadata.next_address = leaf + gh_random_next(random) % 16 * GH_ARENA_BYTES;
    gh_heap_books.blocks.next_address = leaf + (32 + gh_random_next(random) % 32) * GH_ARENA_BYTES;
}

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

static char *reserve_arena(struct gh_pool *pool) {
    while (gh_leaf_find(pool->next_address) && GH_LOAD(gh_arena_at(pool->next_address)->base))
        pool->next_address += GH_ARENA_BYTES;
    char *base = reserve(pool->next_address, GH_ARENA_BYTES);
    if (!base)
        return NULL;
    pool->next_address += GH_ARENA_BYTES;
    if ((uintptr_t)base % GH_ARENA_BYTES == 0)
        return base;
    gh_unmap(base, GH_ARENA_BYTES);
    return reserve_anywhere();
}

struct gh_arena *gh_arena_add(struct gh_pool *pool) {
    char *base = reserve_arena(pool);
    if (!base)
        return NULL;
    if (!gh_page_map_cover((uintptr_t)base)) {
        gh_unmap(base, GH_ARENA_BYTES);
        return NULL;
    }
    struct gh_arena *arena = gh_arena_at((uintptr_t)base);
    GH_STORE(arena->committed_units, gh_arena_margin(pool));
    GH_STORE(arena->huge_pages, 0);
    arena->previous = NULL;
    arena->next = pool->arenas;
    GH_PUBLISH(arena->base, (uintptr_t)base);
    if (arena->next)
        arena->next->previous = arena;
    GH_PUBLISH(pool->arenas, arena);
    pool->arena_count++;
    GH_STORE(pool->arenas_added, pool->arenas_added + 1);
    return arena;
}

void gh_arena_remove(struct gh_pool *pool, struct gh_arena *arena) {
    *(arena->previous ? &arena->previous->next : &pool->arenas) = arena->next;
    if (arena->next)
        arena->next->previous = arena->previous;
    pool->arena_count--;
    /* Its descriptors stay resident, so the next arena had better use the same ones. */
    pool->next_address = GH_MIN(pool->next_address, arena->base);
    void *base = (void *)arena->base;
    GH_PUBLISH(arena->base, 0);
    gh_unmap(base, GH_ARENA_BYTES);
}

/* In steps of a huge page, which keeps a small program's commit charge and core file small. */
static bool commit(struct gh_pool *pool, struct gh_arena *arena, uintptr_t start, uintptr_t end,
                   uintptr_t plain_end) {
    uintptr_t from = arena->base + gh_units_to_bytes(arena->committed_units);
    if (end <= from)
        return true;
    end = GH_MIN(gh_align_up(end, GH_HUGE_BYTES),
                 arena->base + gh_units_to_bytes(GH_ARENA_UNITS - gh_arena_margin(pool)));
    if (!gh_protect((void *)from, end - from, PROT_READ | PROT_WRITE))
        return false;
    GH_STORE(arena->committed_units, (uint32_t)((end - arena->base) / GH_UNIT_BYTES));
    /* The kernel would fill a sparse arena with huge pages. pages/pages.c asks for them where they pay. */
    for (; from >= start && from + GH_HUGE_BYTES <= GH_MIN(plain_end, end); from += GH_HUGE_BYTES)
        __atomic_or_fetch(&arena->huge_pages, gh_huge_page_bit(from), __ATOMIC_RELAXED);
    if (from < end)
        gh_advise((void *)from, end - from, MADV_NOHUGEPAGE);
    return true;
}

bool gh_arena_commit(struct gh_pool *pool, uintptr_t start, uintptr_t end, uintptr_t plain_end) {
    for (uintptr_t base = gh_align_down(start, GH_ARENA_BYTES); base < end; base += GH_ARENA_BYTES)
        if (!commit(pool, gh_arena_at(base), start, GH_MIN(end, base + GH_ARENA_BYTES), plain_end))
            return false;
    return true;
}
