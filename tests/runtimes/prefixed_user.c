/* Mixes the prefixed functions of tcmalloc or mimalloc with malloc and free. */
#include "scenario.h"

#ifdef TCMALLOC
#define NAMED(tcmalloc, mimalloc) __asm__(tcmalloc)
#else
#define NAMED(tcmalloc, mimalloc) __asm__(mimalloc)
#endif

void *its_malloc(size_t size) NAMED("tc_malloc", "mi_malloc");
void *its_realloc(void *block, size_t size) NAMED("tc_realloc", "mi_realloc");
void its_free(void *block) NAMED("tc_free", "mi_free");
void its_free_sized(void *block, size_t size) NAMED("tc_free_sized", "mi_free_size");
size_t its_size(void *block) NAMED("tc_malloc_size", "mi_usable_size");

SCENARIO(blocks_cross_over) {
    for (int i = 0; i < 20; i++) {
        char *blocks[] = {memset(its_malloc(size), 5, size), filled(size, 5)};
        for (size_t at = 0; at < COUNT_OF(blocks); at++) {
            CHECK(malloc_usable_size(blocks[at]) >= size && its_size(blocks[at]) >= size);
            blocks[at] = its_realloc(realloc(blocks[at], 2 * size), 3 * size);
            CHECK(is_filled(blocks[at], size, 5));
        }
        free(blocks[i % 2]);
        its_free(blocks[1 - i % 2]);
        its_free_sized(malloc(size), size);
        its_free(its_realloc(NULL, size));
    }
}

#ifdef TCMALLOC
size_t MallocExtension_GetAllocatedSize(const void *block);
void *extension(void) __asm__("_ZN15MallocExtension8instanceEv");
void *new_array(size_t size) __asm__("_Znam");
void *tc_newarray(size_t size);
void tc_deletearray(void *block), tc_cfree(void *block);

SCENARIO(rarer_functions_take_either_block) {
    enum { GET_ALLOCATED_SIZE = 22 }; /* its place among the virtual methods */
    size_t (**methods)(void *, const void *) = *(void **)extension();
    char *blocks[] = {its_malloc(size), malloc(size)};
    for (size_t at = 0; at < COUNT_OF(blocks); at++) {
        CHECK(MallocExtension_GetAllocatedSize(blocks[at]) == malloc_usable_size(blocks[at]));
        CHECK(methods[GET_ALLOCATED_SIZE](extension(), blocks[at]) == malloc_usable_size(blocks[at]));
        tc_cfree(blocks[at]);
    }
    tc_deletearray(new_array(size));
    tc_deletearray(tc_newarray(size));
}
#else
void *mi_realloc_aligned_at(void *block, size_t size, size_t alignment, size_t offset);
void *mi_heap_get_default(void), *mi_heap_rezalloc(void *heap, void *block, size_t size);
void *mi_reallocn(void *block, size_t count, size_t size), *mi_expand(void *block, size_t size);
void mi_free_aligned(void *block, size_t alignment);

SCENARIO(rarer_functions_take_either_block) {
    char *blocks[] = {memset(its_malloc(size), 5, size), filled(size, 5)};
    for (size_t at = 0; at < COUNT_OF(blocks); at++) {
        CHECK(mi_expand(blocks[at], 4 * size + (8 << 20)) == NULL);
        CHECK(mi_reallocn(blocks[at], SIZE_MAX / 2, 4) == NULL);
        char *moved = mi_realloc_aligned_at(blocks[at], 2 * size, 256, 0);
        CHECK((uintptr_t)moved % 256 == 0 && is_filled(moved, size, 5));
        free(moved);
    }
    char *grown = mi_heap_rezalloc(mi_heap_get_default(), filled(size, 5), 3 * size + 64);
    CHECK(is_filled(grown, size, 5) && grown[3 * size + 63] == 0);
    free(grown);
    mi_free_aligned(malloc(size), 8);
}
#endif
