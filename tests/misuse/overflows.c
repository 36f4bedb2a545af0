/* Writes past the requested size. Each prints "written" once the write has not faulted. */
#include "scenario.h"

static char *flip_byte_after(char *block, size_t size) {
    announce(block);
    hide(block)[size] ^= 1;
    puts("written");
    return block;
}

static void *free_it(void *block) {
    free(block);
    return NULL;
}

SCENARIO(overflow_by_one_bit) {
    free(flip_byte_after(malloc(size), size));
}

SCENARIO(overflow_by_terminator) {
    char *block = announce(malloc(size));
    block[size] = '\0';
    puts("written");
    free(block);
}

SCENARIO(overflow_then_realloc) {
    hide(realloc(flip_byte_after(malloc(size), size), size + 1));
}

SCENARIO(overflow_then_free_in_another_thread) {
    join_thread(start_thread(free_it, flip_byte_after(malloc(size), size)));
}

SCENARIO(overflow_of_calloc) {
    free(flip_byte_after(calloc(1, size), size));
}

SCENARIO(overflow_of_aligned) {
    free(flip_byte_after(memalign(4096, size), size));
}

SCENARIO(overflow_after_shrinking) {
    free(flip_byte_after(realloc(malloc(size + size / 16 + 1), size), size));
}

SCENARIO(overflow_after_growing) {
    free(flip_byte_after(realloc(malloc(size - size / 16), size), size));
}

SCENARIO(overflow_of_reused_memory) {
    free(hide(malloc(size + size / 16)));
    free(flip_byte_after(malloc(size), size));
}

/* Every size from 0 to `size`, each in a child, which must not survive. */
SCENARIO(overflow_at_every_size) {
    for (size_t bytes = 0; bytes <= size; bytes++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            char *block = hide(malloc(bytes));
            block[bytes] = '\0';
            free(block);
            _exit(0);
        }
        CHECK(!child_succeeds(child));
    }
}

SCENARIO(underflow_by_a_page) {
    volatile char *block = announce(malloc(size));
    for (long i = 1; i <= sysconf(_SC_PAGESIZE); i++)
        block[-i] = 1;
}
