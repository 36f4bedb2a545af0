/* Nothing that a program writes into a block steers the allocator, and nothing in a block gives it away. */
#include "scenario.h"

enum { BLOCKS = 4000 };

static int by_address(const void *left, const void *right) {
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static void check_disjoint(char **blocks, size_t count, size_t size) {
    qsort(blocks, count, sizeof *blocks, by_address);
    for (size_t i = 1; i < count; i++)
        CHECK(blocks[i - 1] + size <= blocks[i]);
}

static char **every_other_block_freed(size_t size) {
    char **blocks = pointer_array(BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = filled(size, 0);
    for (size_t i = 0; i < BLOCKS; i += 2)
        free(hide(blocks[i]));
    return blocks;
}

SCENARIO(poisoned_free_blocks_steer_nothing) {
    static _Alignas(64) char target[64];
    char **blocks = every_other_block_freed(size);
    for (size_t i = 0; i < BLOCKS; i += 2)
        for (size_t word = 0; word < size / sizeof(char *); word++)
            ((char **)blocks[i])[word] = target;
    for (size_t i = 0; i < BLOCKS; i += 2) {
        blocks[i] = filled(size, 1);
        CHECK(blocks[i] != target);
    }
    check_disjoint(blocks, BLOCKS, size);
    CHECK(is_filled(target, sizeof target, 0));
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

SCENARIO(free_blocks_hold_no_books) {
    char **blocks = every_other_block_freed(size);
    for (size_t i = 0; i < BLOCKS; i += 2)
        CHECK(is_filled(blocks[i], size, 0));
}

/* Prints a block's address and the bytes after it. */
SCENARIO(print_place_and_canary) {
    unsigned char *block = (unsigned char *)announce(malloc(size));
    printf("%02x%02x%02x%02x\n", block[size], block[size + 1], block[size + 2], block[size + 3]);
}
