/* Races that are too narrow to meet by chance. A thread is held between two steps of the fast path while
 * another makes whole calls. */
#include "heap/fast.h"

#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { BLOCK_BYTES = 700, BLOCKS = 3000 };

static void *blocks[2 * BLOCKS];

static void run_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work, argument), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

/* With a cache of its own, which goes back to the spans as it ends. */
static void *free_and_end(void *block) {
    free(malloc(1));
    free(block);
    return NULL;
}

static void *trim(void *unused) {
    malloc_trim(0);
    return unused;
}

/* Allocates them all, and makes room in the bin for a free. */
static void allocate_blocks(void) {
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(BLOCK_BYTES);
    free(malloc(BLOCK_BYTES));
}

static bool passes_check(void *pointer, struct gh_block *block) {
    return gh_fast_check(pointer, GH_FAST_SLOTS, GH_FAMILY_MALLOC, block);
}

static enum gh_fault go_on_freeing(struct gh_block *block) {
    enum gh_fast_free result = gh_fast_free(gh_this_cache, block);
    return result == GH_FREED        ? GH_FAULT_NONE
           : result == GH_HALF_FREED ? gh_heap_finish_free(block)
                                     : gh_heap_free(block);
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

static void fill_up_and_expect_no_overlap(size_t kept) {
    for (size_t i = kept; i < GH_COUNT_OF(blocks); i++)
        assert_non_null(blocks[i] = malloc(BLOCK_BYTES));
    qsort(blocks, GH_COUNT_OF(blocks), sizeof *blocks, by_address);
    for (size_t i = 1; i < GH_COUNT_OF(blocks); i++)
        assert_true((char *)blocks[i] >= (char *)blocks[i - 1] + BLOCK_BYTES);
    for (size_t i = 0; i < GH_COUNT_OF(blocks); i++)
        free(blocks[i]);
}

static void a_cache_that_is_taken_loses_no_slot(void **state) {
    (void)state;
    allocate_blocks();
    for (size_t i = 0; i < BLOCKS; i++) {
        /* Each of the next two calls finds its cache taken, with the top where it was. */
        if (i % 100 == 50)
            run_thread(trim, NULL);
        free(blocks[i]);
        if (i % 100 == 99)
            run_thread(trim, NULL);
        free(malloc(BLOCK_BYTES));
    }
    assert_null(gh_heap_validate());
    run_thread(trim, NULL);
    assert_int_equal(gh_heap_books.blocks.used_units, 0);
}

static void *finish_in_own_cache(void *block) {
    free(malloc(BLOCK_BYTES));
    return (void *)(uintptr_t)go_on_freeing(block);
}

/* Both threads pass the check before either writes, in each order. */
static void simultaneous_frees_hand_no_slot_out_twice(void **state) {
    (void)state;
    enum { KEPT_ONE_IN = 8 };
    allocate_blocks();
    size_t kept = 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        struct gh_block ours, theirs;
        if (i % KEPT_ONE_IN == 0 || !passes_check(blocks[i], &ours) || !passes_check(blocks[i], &theirs)) {
            blocks[kept++] = blocks[i];
            continue;
        }
        if (i % 2)
            go_on_freeing(&ours);
        run_thread(finish_in_own_cache, &theirs);
        if (i % 2 == 0)
            go_on_freeing(&ours);
    }
    fill_up_and_expect_no_overlap(kept);
}

static void a_free_whose_span_has_ended_meanwhile_is_reported(void **state) {
    (void)state;
    allocate_blocks();
    struct gh_block block;
    size_t last = BLOCKS / 2;
    while (!passes_check(blocks[last], &block))
        last++;
    for (size_t i = 0; i < BLOCKS; i++)
        if (i != last)
            free(blocks[i]);
    malloc_trim(0);
    assert_true(passes_check(blocks[last], &block));
    run_thread(free_and_end, blocks[last]);
    assert_int_equal(block.unit->kind, GH_UNIT_WAS_SPAN);

    /* Its units and its states serve other spans. */
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(i % 2 ? BLOCK_BYTES + 100 : BLOCK_BYTES);
    assert_int_equal(go_on_freeing(&block), GH_FAULT_FREED);
}

int main(void) {
    /* A race leaves the counts wrong, and a report ends a real program, so their order matters. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cache_that_is_taken_loses_no_slot),
        cmocka_unit_test(simultaneous_frees_hand_no_slot_out_twice),
        cmocka_unit_test(a_free_whose_span_has_ended_meanwhile_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
