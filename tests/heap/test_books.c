/* What the books say about release, the cache of large blocks and sampling. */
#define GLASSHEAP_BUILDING
#include "base/clock.h"
#include "base/options.h"
#include "base/sys.h"
#include "heap/cache/threads.h"
#include "heap/common/counters.h"
#include "heap/heap.h"

#include <glassheap.h>
#include <malloc.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { COUNT = 40000, BASE_ALLOWANCE_BYTES = 8 << 20 };
static void *blocks[COUNT];

static void allocate_blocks(size_t count, size_t size_bytes) {
    for (size_t i = 0; i < count; i++)
        assert_non_null(blocks[i] = malloc(size_bytes));
}

static void free_blocks(size_t first, size_t count, size_t stride) {
    for (size_t i = first; i < count; i += stride)
        free(blocks[i]);
}

static const struct gh_class_books *class_for(size_t size_bytes) {
    return &gh_heap_books.classes[gh_class_of_size(size_bytes)];
}

static int leave_a_valid_empty_heap(void **state) {
    (void)state;
    mallopt(M_DECAY_TIME, 3600 * 1000);
    malloc_trim(0);
    mallopt(M_CACHE_COUNT_MAX, 32);
    mallopt(M_CACHE_SIZE_MAX, 64 << 20);
    const char *problem = gh_heap_validate();
    assert_string_equal(problem ? problem : "", "");
    assert_int_equal(gh_heap_books.blocks.used_units, 0);
    return 0;
}

static void a_little_free_memory_is_kept_and_says_why(void **state) {
    (void)state;
    allocate_blocks(2000, 500);
    free_blocks(0, 2000, 1);
    assert_true(class_for(500)->releases_skipped[GH_SKIP_WITHIN_ALLOWANCE] > 0);
    assert_int_equal(class_for(500)->last_release_ms, 0);
    assert_true(malloc_trim(0));
    assert_true(class_for(500)->released_bytes >= 2000 * 500 && class_for(500)->last_release_ms > 0);
}

static void a_spike_goes_back_at_once(void **state) {
    (void)state;
    allocate_blocks(COUNT, 2000);
    free_blocks(0, COUNT, 1);
    /* The thread's cache keeps a span alive, and sparse spans come on top of the base. */
    uint64_t sparse_bytes = gh_heap_books.release.sparse_bytes;
    assert_in_range(sparse_bytes, 0, 2 * GH_UNIT_BYTES);
    assert_in_range(gh_retained_bytes(), 0, BASE_ALLOWANCE_BYTES + sparse_bytes);
    assert_true(class_for(2000)->released_bytes >= COUNT * 2000 - 10 * GH_MIB);
}

/* The second round faults in what the first released, and so earns its allowance. */
static void cycle(size_t count, size_t size_bytes) {
    for (int round = 0; round < 2; round++) {
        allocate_blocks(count, size_bytes);
        free_blocks(0, count, 1);
    }
}

static void a_cycle_keeps_its_pages_and_offers_most_to_the_kernel(void **state) {
    (void)state;
    cycle(COUNT, 4000);
    cycle(COUNT, 4000);
    uint64_t releases = class_for(4000)->releases_done;
    cycle(COUNT, 4000);
    assert_int_equal(class_for(4000)->releases_done, releases);
    assert_true(gh_retained_bytes() >= COUNT * 3900);
    assert_true(gh_heap_books.blocks.firm_units * GH_UNIT_BYTES <= 56 * GH_MIB);
}

static void a_growing_heap_takes_the_pages_of_idle_classes(void **state) {
    (void)state;
    enum { SPARSE_BLOCKS = 12000, KEPT_ONE_IN = 30 };
    void *kept[SPARSE_BLOCKS / KEPT_ONE_IN];
    allocate_blocks(SPARSE_BLOCKS, 1200);
    for (size_t i = 0; i < SPARSE_BLOCKS; i++) {
        if (i % KEPT_ONE_IN == 0)
            kept[i / KEPT_ONE_IN] = blocks[i];
        else
            free(blocks[i]);
    }
    assert_int_equal(class_for(1200)->released_bytes, 0);
    allocate_blocks(COUNT, 300);
    assert_true(class_for(1200)->released_bytes > SPARSE_BLOCKS * 1200 / 2);
    free_blocks(0, COUNT, 1);
    for (size_t i = 0; i < GH_COUNT_OF(kept); i++)
        free(kept[i]);
}

/* Leaves spans of the size that hold one block in 100 and have lost their free pages. */
static size_t thin_out(size_t size_bytes, void **kept) {
    enum { THINNED_BLOCKS = 20000, KEPT_ONE_IN = 100 };
    allocate_blocks(THINNED_BLOCKS, size_bytes);
    size_t count = 0;
    for (size_t i = 0; i < THINNED_BLOCKS; i++) {
        if (i % KEPT_ONE_IN == 0)
            kept[count++] = blocks[i];
        else
            free(blocks[i]);
    }
    malloc_trim(0);
    return count;
}

static void thinned_spans_fill_first_and_retained_units_make_room(void **state) {
    (void)state;
    static void *kept[COUNT];
    size_t kept_count = thin_out(600, kept);
    cycle(4, 3 * GH_MIB);
    assert_true(gh_retained_bytes() >= 12 * GH_MIB);

    uint64_t used_units = gh_heap_books.blocks.used_units;
    allocate_blocks(15000, 600);
    assert_int_equal(gh_heap_books.blocks.used_units, used_units);
    assert_true(gh_retained_bytes() < 9 * GH_MIB);
    free_blocks(0, 15000, 1);
    for (size_t i = 0; i < kept_count; i++)
        free(kept[i]);
}

static void memory_that_cannot_serve_does_not_double_the_peak(void **state) {
    (void)state;
    cycle(20, 10 * GH_MIB);
    assert_true(gh_retained_bytes() >= 190 * GH_MIB);
    /* Too large for the cache, so it gets a mapping of its own. */
    allocate_blocks(1, 200 * GH_MIB);
    assert_in_range(gh_retained_bytes(), 32 * GH_MIB, 54 * GH_MIB);
    free_blocks(0, 1, 1);
}

static void a_large_blocks_pages_serve_slots_and_then_a_larger_block(void **state) {
    (void)state;
    cycle(3, 10 * GH_MIB);
    cycle(3, 10 * GH_MIB);
    uint64_t faulted_bytes = gh_heap_books.release.faulted_bytes;
    allocate_blocks(10000, 2000);
    free_blocks(0, 10000, 1);
    allocate_blocks(1, 8 * GH_MIB);
    assert_ptr_equal(realloc(blocks[0], 9 * GH_MIB), blocks[0]);
    free_blocks(0, 1, 1);
    assert_true(gh_heap_books.release.faulted_bytes < faulted_bytes + GH_MIB);
}

/* The unused rest of a huge page waits in the pool. */
static size_t most_faulted_in_ahead(bool thinning) {
    size_t most_bytes = 0;
    for (size_t i = 0; i < COUNT; i++) {
        gh_heap_books.release.thinned_ms = thinning ? gh_now_ms() : 0;
        assert_non_null(blocks[i] = malloc(2500));
        most_bytes = GH_MAX(most_bytes, gh_retained_bytes());
    }
    free_blocks(0, COUNT, 1);
    malloc_trim(0);
    return most_bytes;
}

static void only_a_heap_that_is_not_thinning_gets_huge_pages(void **state) {
    (void)state;
    if (gh_page_bytes() != 4 * GH_KIB)
        skip();
    assert_true(most_faulted_in_ahead(false) > GH_MIB);
    assert_int_equal(most_faulted_in_ahead(true), 0);
}

static void cycle_run(size_t size_bytes) {
    for (int round = 0; round < 100; round++) {
        allocate_blocks(1, size_bytes);
        free_blocks(0, 1, 1);
    }
}

static void a_busy_thread_keeps_at_most_a_mebibyte_of_runs(void **state) {
    (void)state;
    allocate_blocks(1, 100000);
    free_blocks(0, 1, 1);
    assert_int_equal(gh_heap_books.blocks.used_units, 0);
    cycle_run(100000);
    assert_int_equal(gh_heap_books.blocks.used_units, 2);
    for (size_t units = 1; units <= GH_RUN_MAX_UNITS; units++)
        cycle_run(units * GH_UNIT_BYTES - GH_CANARY_BYTES);
    assert_in_range(gh_spare_units(gh_this_cache), 10, 16);
    assert_null(gh_heap_validate());
}

static void a_spare_run_is_still_checked_and_zeroed(void **state) {
    (void)state;
    enum { BYTES = 200000 };
    cycle_run(BYTES);
    char *block = malloc(BYTES);
    memset(block, 'x', BYTES);
    free(block);
    assert_int_equal(gh_spare_units(gh_this_cache), 4);
    assert_int_equal(gh_heap_find((uintptr_t)block, &(struct gh_block){0}), GH_FAULT_FREED);
    assert_ptr_equal(calloc(1, BYTES), block);
    assert_null(memchr(block, 'x', BYTES));
    free(block);
}

static void no_run_is_kept_if_every_page_should_go_back(void **state) {
    (void)state;
    mallopt(M_DECAY_TIME, 0);
    cycle_run(100000);
    assert_int_equal(gh_heap_books.blocks.used_units, 0);
}

static void nothing_goes_back_while_release_is_disabled(void **state) {
    (void)state;
    mallopt(M_DECAY_TIME, -1);
    allocate_blocks(COUNT, 3000);
    free_blocks(0, COUNT, 1);
    assert_int_equal(class_for(3000)->releases_done, 0);
    assert_true(class_for(3000)->releases_skipped[GH_SKIP_DISABLED] > 0);
}

static void pinned_pages_are_named_as_the_reason(void **state) {
    (void)state;
    mallopt(M_DECAY_TIME, 0);
    allocate_blocks(COUNT, 100);
    free_blocks(0, COUNT, 2);
    assert_true(class_for(100)->releases_skipped[GH_SKIP_NO_FREE_PAGE] > 0);
    free_blocks(1, COUNT, 2);
}

static void half_empty_spans_give_back_their_free_pages(void **state) {
    (void)state;
    mallopt(M_DECAY_TIME, 0);
    allocate_blocks(4000, 16000);
    free_blocks(0, 4000, 2);
    assert_true(class_for(16000)->released_bytes >= 2000 * 16000 / 2);
    assert_true(gh_spans_are_thinning());
    free_blocks(1, 4000, 2);
}

static void each_unmap_has_its_reason(void **state) {
    (void)state;
    const struct gh_large_books *large = &gh_heap_books.large;
    assert_true(mallopt(M_CACHE_COUNT_MAX, 2));
    mallopt(M_CACHE_SIZE_MAX, 6 << 20);
    allocate_blocks(5, 5 * GH_MIB);
    free_blocks(0, 5, 1);
    assert_int_equal(large->unmaps[GH_UNMAP_CACHE_FULL], 3);
    assert_ptr_equal(large->cache[0].mapping, blocks[3]);
    assert_ptr_equal(large->cache[1].mapping, blocks[4]);
    allocate_blocks(1, 7 * GH_MIB);
    free_blocks(0, 1, 1);
    assert_int_equal(large->unmaps[GH_UNMAP_ENTRY_TOO_LARGE], 1);
    allocate_blocks(1, 5 * GH_MIB);
    assert_true(mallopt(M_CACHE_COUNT_MAX, 0));
    free_blocks(0, 1, 1);
    assert_int_equal(large->unmaps[GH_UNMAP_CACHE_DISABLED], 2);
    assert_int_equal(large->cache_lookups, 7);
    assert_int_equal(large->cache_hits, 1);
    assert_false(mallopt(M_CACHE_COUNT_MAX, GH_CACHE_CAPACITY + 1));
}

/* Rounds of one block stay within a bin, and long ones refill it. */
static void each_block_has_the_same_chance_of_being_sampled(void **state) {
    (void)state;
    static const size_t cases[][2] = {{4000, 1}, {4000, 1000}, {30000, 1}, {30000, 100}, {100000, 1}};
    for (size_t i = 0; i < GH_COUNT_OF(cases); i++) {
        double sampled = 0, expected = 0;
        for (size_t round = 0; round < 200000 / cases[i][1]; round++) {
            allocate_blocks(cases[i][1], cases[i][0]);
            for (size_t k = 0; k < cases[i][1]; k++) {
                struct gh_block block;
                assert_int_equal(gh_heap_find((uintptr_t)blocks[k], &block), GH_FAULT_NONE);
                size_t charged_bytes = block.unit->kind == GH_UNIT_SPAN ? block.room_bytes : block.size_bytes;
                sampled += block.sampled;
                expected += 1 - exp(-(double)charged_bytes / (double)gh_options.sample_bytes);
            }
            free_blocks(0, cases[i][1], 1);
        }
        assert_true(fabs(sampled - expected) < 6 * sqrt(expected));
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, leave_a_valid_empty_heap)

int main(void) {
    leave_a_valid_empty_heap(NULL);
    const struct CMUnitTest tests[] = {
        TEST(a_little_free_memory_is_kept_and_says_why),
        TEST(a_spike_goes_back_at_once),
        TEST(nothing_goes_back_while_release_is_disabled),
        TEST(pinned_pages_are_named_as_the_reason),
        TEST(half_empty_spans_give_back_their_free_pages),
        TEST(each_unmap_has_its_reason),
        TEST(a_growing_heap_takes_the_pages_of_idle_classes),
        TEST(thinned_spans_fill_first_and_retained_units_make_room),
        TEST(memory_that_cannot_serve_does_not_double_the_peak),
        TEST(only_a_heap_that_is_not_thinning_gets_huge_pages),
        TEST(a_busy_thread_keeps_at_most_a_mebibyte_of_runs),
        TEST(a_spare_run_is_still_checked_and_zeroed),
        TEST(no_run_is_kept_if_every_page_should_go_back),
        TEST(each_block_has_the_same_chance_of_being_sampled),
        TEST(a_cycle_keeps_its_pages_and_offers_most_to_the_kernel),
        TEST(a_large_blocks_pages_serve_slots_and_then_a_larger_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
