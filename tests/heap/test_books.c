/* What the books say about release, the cache and sampling, and that a racing double free leaves them sound.
 */
#include "base/options.h"
#include "base/sys.h"
#include "heap/allowance.h"
#include "heap/cache.h"
#include "heap/core.h"
#include "heap/fast.h"
#include "heap/release.h"

#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { COUNT = 40000, BASE_ALLOWANCE_BYTES = 8 << 20 };
static void *blocks[COUNT];

static void allocate_blocks(size_t count, size_t size_bytes) {
    for (size_t i = 0; i < count; i++)
        assert_non_null(blocks[i] = core_allocate(size_bytes, 0, false));
}

static void free_blocks(size_t first, size_t count, size_t stride) {
    for (size_t i = first; i < count; i += stride)
        assert_int_equal(core_free(blocks[i]), GH_FAULT_NONE);
}

static const struct gh_class_books *class_for(size_t size_bytes) {
    return &gh_heap_books.classes[gh_class_of_size(size_bytes)];
}

static int leave_a_valid_empty_heap(void **state) {
    (void)state;
    gh_release_set_interval(3600 * 1000);
    gh_release_now(true);
    gh_cache_start();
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
    assert_true(gh_release_now(true));
    assert_true(class_for(500)->released_bytes >= 2000 * 500 && class_for(500)->last_release_ms > 0);
}

static void a_spike_goes_back_at_once(void **state) {
    (void)state;
    allocate_blocks(COUNT, 2000);
    free_blocks(0, COUNT, 1);
    assert_true(gh_retained_bytes() <= BASE_ALLOWANCE_BYTES);
    assert_true(class_for(2000)->released_bytes >= COUNT * 2000 - 10 * GH_MIB);
}

static void a_cycle_earns_its_allowance_and_loses_it_when_idle(void **state) {
    (void)state;
    gh_allowance_note_released(100 * GH_MIB);
    gh_allowance_note_fresh_units(100 * GH_MIB);
    allocate_blocks(COUNT, 1500);
    free_blocks(0, COUNT, 1);
    assert_int_equal(class_for(1500)->releases_done, 0);
    size_t idle_bytes = 0;
    assert_true(gh_allowance_decay(UINT64_MAX / 2, &idle_bytes));
    assert_true(idle_bytes >= COUNT * 1400);
    assert_int_equal(gh_allowance_bytes(), BASE_ALLOWANCE_BYTES);
}

static void a_table_that_doubles_earns_no_allowance(void **state) {
    (void)state;
    void *table = core_allocate(5 * GH_MIB, 0, false);
    for (size_t bytes = 10 * GH_MIB; bytes < 200 * GH_MIB; bytes *= 2) {
        void *larger = core_allocate(bytes, 0, false);
        assert_int_equal(core_free(table), GH_FAULT_NONE);
        table = larger;
    }
    assert_int_equal(core_free(table), GH_FAULT_NONE);
    assert_int_equal(gh_allowance_bytes(), BASE_ALLOWANCE_BYTES);
}

static void a_growing_heap_takes_the_pages_of_idle_classes(void **state) {
    (void)state;
    enum { SPARSE_BLOCKS = 3000, KEPT_ONE_IN = 30 };
    void *kept[SPARSE_BLOCKS / KEPT_ONE_IN];
    allocate_blocks(SPARSE_BLOCKS, 1200);
    for (size_t i = 0; i < SPARSE_BLOCKS; i++) {
        if (i % KEPT_ONE_IN == 0)
            kept[i / KEPT_ONE_IN] = blocks[i];
        else
            assert_int_equal(core_free(blocks[i]), GH_FAULT_NONE);
    }
    assert_int_equal(class_for(1200)->released_bytes, 0);
    allocate_blocks(COUNT, 300);
    assert_true(class_for(1200)->released_bytes > SPARSE_BLOCKS * 1200 / 2);
    free_blocks(0, COUNT, 1);
    for (size_t i = 0; i < GH_COUNT_OF(kept); i++)
        assert_int_equal(core_free(kept[i]), GH_FAULT_NONE);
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
            assert_int_equal(core_free(blocks[i]), GH_FAULT_NONE);
    }
    gh_release_now(true);
    return count;
}

static void thinned_spans_fill_first_and_retained_units_make_room(void **state) {
    (void)state;
    static void *kept[COUNT];
    size_t kept_count = thin_out(600, kept);
    gh_allowance_note_released(GH_GIB);
    gh_allowance_note_fresh_units(GH_GIB);
    allocate_blocks(4, 3 * GH_MIB);
    free_blocks(0, 4, 1);
    assert_true(gh_retained_bytes() >= 12 * GH_MIB);

    uint64_t used_units = gh_heap_books.blocks.used_units;
    allocate_blocks(15000, 600);
    assert_int_equal(gh_heap_books.blocks.used_units, used_units);
    assert_true(gh_retained_bytes() < 5 * GH_MIB);
    free_blocks(0, 15000, 1);
    for (size_t i = 0; i < kept_count; i++)
        assert_int_equal(core_free(kept[i]), GH_FAULT_NONE);
}

static void memory_that_cannot_serve_does_not_double_the_peak(void **state) {
    (void)state;
    gh_allowance_note_released(GH_GIB);
    gh_allowance_note_fresh_units(GH_GIB);
    allocate_blocks(20, 10 * GH_MIB);
    free_blocks(0, 20, 1);
    assert_true(gh_retained_bytes() >= 200 * GH_MIB);
    allocate_blocks(200, GH_MIB - GH_CANARY_BYTES);
    assert_in_range(gh_retained_bytes(), 32 * GH_MIB, 52 * GH_MIB);
    free_blocks(0, 200, 1);
}

/* The unused rest of a huge page waits in the pool. */
static size_t most_faulted_in_ahead(bool thinning) {
    size_t most_bytes = 0;
    for (size_t i = 0; i < COUNT; i++) {
        if (thinning)
            gh_allowance_note_thinned();
        assert_non_null(blocks[i] = core_allocate(2500, 0, false));
        most_bytes = GH_MAX(most_bytes, gh_retained_bytes());
    }
    free_blocks(0, COUNT, 1);
    gh_release_now(true);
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
    assert_in_range(gh_spare_units(gh_this_heap), 10, 16);
    assert_null(gh_heap_validate());
}

static void a_spare_run_is_still_checked_and_zeroed(void **state) {
    (void)state;
    enum { BYTES = 200000 };
    cycle_run(BYTES);
    char *block = core_allocate(BYTES, 0, false);
    memset(block, 'x', BYTES);
    assert_int_equal(core_free(block), GH_FAULT_NONE);
    assert_int_equal(gh_spare_units(gh_this_heap), 4);
    assert_int_equal(core_free(block), GH_FAULT_FREED);
    assert_ptr_equal(core_allocate(BYTES, 0, true), block);
    assert_null(memchr(block, 'x', BYTES));
    assert_int_equal(core_free(block), GH_FAULT_NONE);
}

static void no_run_is_kept_if_every_page_should_go_back(void **state) {
    (void)state;
    gh_release_set_interval(0);
    cycle_run(100000);
    assert_int_equal(gh_heap_books.blocks.used_units, 0);
}

static void nothing_goes_back_while_release_is_disabled(void **state) {
    (void)state;
    gh_release_set_interval(-1);
    allocate_blocks(COUNT, 3000);
    free_blocks(0, COUNT, 1);
    assert_int_equal(class_for(3000)->releases_done, 0);
    assert_true(class_for(3000)->releases_skipped[GH_SKIP_DISABLED] > 0);
}

static void pinned_pages_are_named_as_the_reason(void **state) {
    (void)state;
    gh_release_set_interval(0);
    allocate_blocks(COUNT, 100);
    free_blocks(0, COUNT, 2);
    assert_true(class_for(100)->releases_skipped[GH_SKIP_NO_FREE_PAGE] > 0);
    free_blocks(1, COUNT, 2);
}

static void half_empty_spans_give_back_their_free_pages(void **state) {
    (void)state;
    gh_release_set_interval(0);
    allocate_blocks(4000, 16000);
    free_blocks(0, 4000, 2);
    assert_true(class_for(16000)->released_bytes >= 2000 * 16000 / 2);
    assert_true(gh_allowance_is_thinning());
    free_blocks(1, 4000, 2);
}

static void each_unmap_has_its_reason(void **state) {
    (void)state;
    const struct gh_large_books *large = &gh_heap_books.large;
    assert_true(gh_cache_set_max_count(2));
    gh_cache_set_max_entry_bytes(6 * GH_MIB);
    allocate_blocks(5, 5 * GH_MIB);
    free_blocks(0, 5, 1);
    assert_int_equal(large->unmaps[GH_UNMAP_CACHE_FULL], 3);
    assert_ptr_equal(large->cache[0].mapping, blocks[3]);
    assert_ptr_equal(large->cache[1].mapping, blocks[4]);
    allocate_blocks(1, 7 * GH_MIB);
    free_blocks(0, 1, 1);
    assert_int_equal(large->unmaps[GH_UNMAP_ENTRY_TOO_LARGE], 1);
    allocate_blocks(1, 5 * GH_MIB);
    assert_true(gh_cache_set_max_count(0));
    free_blocks(0, 1, 1);
    assert_int_equal(large->unmaps[GH_UNMAP_CACHE_DISABLED], 2);
    assert_int_equal(large->cache_lookups, 7);
    assert_int_equal(large->cache_hits, 1);
    assert_false(gh_cache_set_max_count(GH_CACHE_CAPACITY + 1));
}

/* Rounds of one block come from the stash, and long ones mostly from the mask. */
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

struct racer {
    void *block;
    struct gh_fast_slot slot;
};

static void *finish_free(void *argument) {
    struct racer *racer = argument;
    gh_free_slot((uintptr_t)racer->block, &racer->slot);
    return NULL;
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

/* Both threads pass the check before either writes, in each order, for blocks in every kind of span. */
static void simultaneous_frees_hand_no_slot_out_twice(void **state) {
    (void)state;
    enum { LIVE = 3000, KEPT_ONE_IN = 64 };
    allocate_blocks(LIVE, 700);
    size_t kept = 0;
    for (size_t i = 0; i < LIVE; i++) {
        struct racer racer = {.block = blocks[i]};
        if (i % KEPT_ONE_IN == 0 || !gh_fast_check(racer.block, GH_FAMILY_MALLOC, &racer.slot)) {
            blocks[kept++] = racer.block;
            continue;
        }
        pthread_t other;
        if (i % 2)
            finish_free(&racer);
        assert_int_equal(pthread_create(&other, NULL, finish_free, &racer), 0);
        pthread_join(other, NULL);
        if (i % 2 == 0)
            finish_free(&racer);
    }
    for (size_t i = kept; i < 2 * (size_t)LIVE; i++)
        assert_non_null(blocks[i] = core_allocate(700, 0, false));
    qsort(blocks, 2 * (size_t)LIVE, sizeof *blocks, by_address);
    for (size_t i = 1; i < 2 * (size_t)LIVE; i++)
        assert_true((char *)blocks[i] >= (char *)blocks[i - 1] + 700);
    free_blocks(0, 2 * (size_t)LIVE, 1);
}

#define TEST(name) cmocka_unit_test_teardown(name, leave_a_valid_empty_heap)

int main(void) {
    core_start();
    leave_a_valid_empty_heap(NULL);
    const struct CMUnitTest tests[] = {
        TEST(a_little_free_memory_is_kept_and_says_why),
        TEST(a_spike_goes_back_at_once),
        TEST(nothing_goes_back_while_release_is_disabled),
        TEST(pinned_pages_are_named_as_the_reason),
        TEST(half_empty_spans_give_back_their_free_pages),
        TEST(each_unmap_has_its_reason),
        TEST(a_table_that_doubles_earns_no_allowance),
        TEST(a_growing_heap_takes_the_pages_of_idle_classes),
        TEST(thinned_spans_fill_first_and_retained_units_make_room),
        TEST(memory_that_cannot_serve_does_not_double_the_peak),
        TEST(only_a_heap_that_is_not_thinning_gets_huge_pages),
        TEST(a_busy_thread_keeps_at_most_a_mebibyte_of_runs),
        TEST(a_spare_run_is_still_checked_and_zeroed),
        TEST(no_run_is_kept_if_every_page_should_go_back),
        TEST(each_block_has_the_same_chance_of_being_sampled),
        TEST(simultaneous_frees_hand_no_slot_out_twice),
        TEST(a_cycle_earns_its_allowance_and_loses_it_when_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
