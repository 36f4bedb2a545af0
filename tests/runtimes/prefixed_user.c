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
