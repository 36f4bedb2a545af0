/* What docs/guarantees.md says is caught only by chance, or not at all. */
#include "scenario.h"

// NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-core.*): these are the misuses under test

/* Prints the first canary byte of many blocks: a one-byte overflow goes unnoticed if it writes just that. */
SCENARIO(print_first_canary_bytes) {
    for (int i = 0; i < 6400; i++)
        printf("%d\n", (unsigned char)hide(malloc(size))[size]);
}

SCENARIO(second_free_after_reuse) {
    /* Among live neighbours, so that its span stays. */
    hide(malloc(size));
    char *first = hide(malloc(size));
    free(hide(first));
    char *later;
    while ((later = hide(malloc(size))) != first)
        free(later);
    free(first);
}

SCENARIO(read_of_a_freed_slot) {
    char *block = filled(size, 'x');
    free(hide(block));
    printf("%d\n", block[0]);
}

SCENARIO(read_past_a_block) {
    char *block = filled(size, 'x');
    printf("%d\n", block[size]);
    free(block);
}

SCENARIO(write_beyond_the_canary) {
    char *block = filled(size, 'x');
    block[size + 8] = 'x';
    free(block);
}

SCENARIO(overflow_of_a_block_that_stays) {
    filled(size, 'x')[size] = 'x';
}

// NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-core.*)
