/* Programs that grow under `run --guard all`, until the recorder makes their pages. */
#include "scenario.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

enum { PAGE_BYTES = 4096, BLOCK_BYTES = 96, MOST_BLOCKS = 100000 };

static bool has_page(const char *address) {
    unsigned char is_present = 0;
    return mincore((void *)((uintptr_t)address / PAGE_BYTES * PAGE_BYTES), 1, &is_present) == 0 && is_present;
}

static size_t count;

/* Nothing is freed, so only the recorder can have given a page to the cell after a new block's. */
static char *supplied_block(void) {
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

/* Prints how many blocks it has lost. */
SCENARIO(supplied_and_lost) {
    supplied_block();
    for (count++; count % 4000 != 0 || count < 12000; count++)
        hide(malloc(BLOCK_BYTES));
    printf("%zu\n", count);
}

/* Under strict hardening each block needs a new page, however few are live. */
SCENARIO(supplied_within_the_pool) {
    size_t before = resident_bytes();
    for (size_t i = 0; i < 40000; i++) {
        free(filled(BLOCK_BYTES, 1));
        if (i % 1000 == 0)
            usleep(10000);
    }
    CHECK_AT_MOST(resident_bytes(), before + size);
}

static volatile sig_atomic_t has_forked, is_child;

static void fork_now(int signal) {
    (void)signal;
    pid_t child = fork();
    is_child = child == 0;
    CHECK(is_child || child_succeeds(child));
    has_forked = true;
}

/* The child goes on with the allocation that the signal has interrupted. */
SCENARIO(supplied_fork_in_a_handler) {
    supplied_block();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_now, .sa_flags = SA_RESTART}, NULL);
    for (int round = 0; round < 300; round++) {
        has_forked = false;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10 + round % 40}, NULL);
        for (int i = 0; !has_forked; i++)
            if (i < 100)
                filled(BLOCK_BYTES, 1);
        if (is_child)
            _exit(0);
    }
}
