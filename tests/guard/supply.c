/* Programs that grow under `run --guard all`, until the recorder makes their pages. */
#include "scenario.h"

#include <sys/mman.h>

enum { PAGE_BYTES = 4096, BLOCK_BYTES = 96, MOST_BLOCKS = 100000 };

static bool has_page(const char *address) {
    unsigned char is_present = 0;
    return mincore((void *)((uintptr_t)address / PAGE_BYTES * PAGE_BYTES), 1, &is_present) == 0 && is_present;
}

/* Nothing is freed, so only the recorder can have given a page to the cell after a new block's. */
static char *supplied_block(void) {
    static size_t count;
    for (;; count++) {
        char *block = hide(calloc(1, BLOCK_BYTES));
        CHECK(count < MOST_BLOCKS && is_filled(block, BLOCK_BYTES, 0));
        memset(block, 1, BLOCK_BYTES);
        if (count > 5000 && has_page(block + 2 * PAGE_BYTES))
            return block;
        if (count > 5000 && count % 100 == 0)
            usleep(20000);
    }
}

static void grow_and_shrink(void) {
    enum { BLOCKS = 20000 };
    char **blocks = pointer_array(BLOCKS);
    supplied_block();
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = filled(BLOCK_BYTES, (int)(i % 200));
    for (size_t i = 0; i < BLOCKS; i++) {
        CHECK(is_filled(blocks[i], BLOCK_BYTES, (int)(i % 200)));
        free(blocks[i]);
    }
}

SCENARIO(supplied_parent_and_child) {
    supplied_block();
    pid_t child = fork();
    grow_and_shrink();
    if (child == 0)
        _exit(0);
    CHECK(child_succeeds(child));
}

SCENARIO(supplied_until_descriptors_close) {
    supplied_block();
    closefrom(STDERR_FILENO + 1);
    for (size_t i = 0; i < 10000; i++)
        CHECK(is_filled(filled(BLOCK_BYTES, 2), BLOCK_BYTES, 2));
}

SCENARIO(supplied_read_after_free) {
    char *block = supplied_block(), *stale = hide(block);
    free(block);
    usleep(50000);
    CHECK(*(volatile char *)stale == 1);
}

SCENARIO(supplied_over_read) {
    CHECK(*(volatile char *)(supplied_block() + BLOCK_BYTES) != 1);
}
