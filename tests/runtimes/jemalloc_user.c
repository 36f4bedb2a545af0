/* Mixes jemalloc's own functions with malloc and free, as its manual allows. */
#include "scenario.h"

#include <dlfcn.h>

void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
size_t sallocx(const void *block, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);
size_t nallocx(size_t size, int flags);
int mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size);

enum { ZEROED = 0x40, ALIGNED_TO_256 = 8, ARENA_SHIFT = 20 };

SCENARIO(blocks_cross_over) {
    static void (*volatile const from_a_table)(void *, int) = dallocx;
    for (int i = 0; i < 20; i++) {
        free(memset(mallocx(size, 0), 1, size));
        sdallocx(filled(size, 1), size, 0);
        from_a_table(filled(size, 1), 0);
        free(memset(filled(size, 1), 2, nallocx(size, 0)));
        free(((void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx"))(size, 0));
    }
}

SCENARIO(flags_are_obeyed) {
    free(filled(size, 1));
    char *block = mallocx(size, ZEROED | ALIGNED_TO_256);
    CHECK((uintptr_t)block % 256 == 0 && is_filled(block, size, 0));
    size_t usable = sallocx(block, 0);
    CHECK(usable >= size && usable == malloc_usable_size(block) && usable == nallocx(size, ALIGNED_TO_256));
    usable = xallocx(block, usable + 1, 0, 0);
    memset(block, 3, usable);
    for (int flags = ZEROED; flags <= (ZEROED | ALIGNED_TO_256); flags += ALIGNED_TO_256) {
        size_t grown = 3 * sallocx(block, 0);
        free(filled(grown, 1));
        block = rallocx(block, grown, flags);
        CHECK(is_filled(block, usable, 3) && is_filled(block + usable, grown - usable, 0));
    }
    CHECK((uintptr_t)block % 256 == 0);
    free(block);
}

static unsigned arena_of(void *block) {
    unsigned arena = 0;
    CHECK(mallctl("arenas.lookup", &arena, &(size_t){sizeof arena}, (void *)&block, sizeof block) == 0);
    return arena;
}

SCENARIO(own_arena_stays_jemallocs) {
    unsigned arena = 0;
    CHECK(mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0) == 0);
    /* jemalloc may get the addresses that this block had. */
    free(filled(100 * MIB, 1));
    int flags = (int)(arena + 1) << ARENA_SHIFT | 1 << 8; /* without a thread cache */
    char *block = mallocx(size, flags);
    CHECK(arena_of(block) == arena && malloc_usable_size(block) >= size && sallocx(block, 0) >= size);
    block = rallocx(memset(block, 4, size), 2 * size, flags);
    CHECK(arena_of(block) == arena);
    block = realloc(block, 4 * size);
    CHECK(is_filled(block, size, 4));
    free(block);
    sdallocx(mallocx(size, flags), size, flags);
}

SCENARIO(free_of_a_global) {
    static _Alignas(16) char global[16];
    free(mallocx(1, 0));
    free(hide(global));
}

SCENARIO(double_dallocx) {
    char *block = mallocx(size, 0);
    dallocx(block, 0);
    dallocx(hide(block), 0);
}

SCENARIO(hold) {
    for (size_t i = 0; i < size; i++)
        hide(memset(mallocx(MIB, 0), 1, MIB));
}
