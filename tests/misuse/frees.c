/* Frees and reallocations of what is not a live block. Each announces the address that the report must name.
 */
#include "scenario.h"

#include <sys/mman.h>

static void *free_it(void *block) {
    free(block);
    return NULL;
}

static void *allocate(void *size) {
    return malloc((size_t)size);
}

static char *freed_block(size_t size) {
    char *block = announce(malloc(size));
    free(hide(block));
    return block;
}

SCENARIO(double_free) {
    free(freed_block(size));
}

SCENARIO(double_free_after_other_frees) {
    char *others[20];
    char *block = announce(malloc(size));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = malloc(size);
    free(hide(block));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        free(others[i]);
    free(block);
}

SCENARIO(double_free_after_release) {
    char *block = freed_block(size);
    malloc_trim(0);
    free(block);
}

SCENARIO(double_free_after_overwrite) {
    char *block = freed_block(size);
    memset(block, 0x41, size);
    free(block);
}

/* The thread exists first, because starting one allocates, and might be given the freed address. */
static pthread_barrier_t turn;

static void *free_in_turn(void *block) {
    pthread_barrier_wait(&turn);
    return free_it(block);
}

SCENARIO(double_free_second_in_another_thread) {
    pthread_barrier_init(&turn, NULL, 2);
    char *block = announce(malloc(size));
    pthread_t thread = start_thread(free_in_turn, block);
    free(block);
    pthread_barrier_wait(&turn);
    join_thread(thread);
}

SCENARIO(double_free_first_in_another_thread) {
    char *block = announce(malloc(size));
    join_thread(start_thread(free_it, block));
    free(block);
}

SCENARIO(double_free_after_its_thread_ended) {
    char *block = announce(join_thread(start_thread(allocate, (void *)size)));
    free(hide(block));
    free(block);
}

SCENARIO(double_free_of_aligned) {
    char *block = announce(memalign(256, size));
    free(hide(block));
    free(block);
}

SCENARIO(double_free_after_realloc_to_zero) {
    char *block = announce(malloc(size));
    CHECK(realloc(hide(block), 0) == NULL);
    free(block);
}

SCENARIO(realloc_of_freed) {
    hide(realloc(freed_block(size), size + 1));
}

SCENARIO(free_misaligned) {
    free(announce(hide(malloc(size)) + 1));
}

SCENARIO(free_interior) {
    free(announce(hide(malloc(size)) + (size / 2 & ~(size_t)15)));
}

SCENARIO(realloc_interior) {
    hide(realloc(announce(hide(malloc(size)) + (size / 2 & ~(size_t)15)), size));
}

/* A copy of a real block with all that surrounds it would fool an allocator that trusts headers. */
SCENARIO(free_forged) {
    char *real = filled(48, 1);
    char *neighbour = filled(48, 1);
    char *forgery = filled(4096, 0);
    memcpy(forgery + 1024, (real > neighbour ? real : neighbour) - 16, 80);
    free(announce(forgery + 1024 + 16));
}

SCENARIO(free_stack) {
    _Alignas(64) char local[64] = "";
    free(announce(local));
}

SCENARIO(free_global) {
    static _Alignas(4096) char global[64];
    free(announce(global));
}

SCENARIO(free_mapping) {
    free(announce(mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

SCENARIO(free_address) {
    free(announce((void *)size));
}

SCENARIO(realloc_address) {
    hide(realloc(announce((void *)size), 100));
}

/* The block's own address, but for bits that no table of 48-bit addresses looks at. */
SCENARIO(free_with_high_bits) {
    free(announce((void *)((uintptr_t)malloc(size) | (uintptr_t)1 << 52)));
}

SCENARIO(free_sized_too_small) {
    free_sized(announce(malloc(size)), size - 1);
}

SCENARIO(free_sized_minus_one) {
    free_sized(announce(malloc(size)), hide_size(SIZE_MAX));
}

SCENARIO(free_sized_too_large) {
    free_sized(announce(malloc(size)), size + 1);
}

SCENARIO(free_aligned_sized_too_large) {
    free_aligned_sized(announce(aligned_alloc(64, size)), 64, size + 64);
}

SCENARIO(free_aligned_sized_misaligned) {
    char *block = aligned_alloc(64, size);
    free_aligned_sized(announce(block), ((uintptr_t)block & -(uintptr_t)block) * 2, size);
}
