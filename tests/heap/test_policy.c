/* The release policy, by replaying traces: a model heap follows a program's demand and obeys the policy. */
#include "heap/common/policy.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MIB UINT64_C(1048576)
enum { INTERVAL_MS = 5000, TICK_MS = 100 };

static struct {
    struct gh_policy policy;
    struct gh_usage usage;
    struct gh_targets targets;
    uint64_t now_ms, most_bytes;
} heap;

static void obey(void) {
    heap.targets = gh_policy_step(&heap.policy, heap.usage, heap.now_ms);
    assert_true(heap.targets.free_bytes <= heap.targets.allowance_bytes);
    uint64_t excess_bytes = heap.usage.free_bytes - GH_MIN(heap.usage.free_bytes, heap.targets.free_bytes);
    heap.usage.free_bytes -= excess_bytes;
    heap.usage.sparse_bytes = GH_MIN(heap.usage.sparse_bytes, heap.usage.free_bytes);
    heap.usage.released_bytes += excess_bytes;
    heap.targets = gh_policy_step(&heap.policy, heap.usage, heap.now_ms);
    heap.most_bytes = GH_MAX(heap.most_bytes, heap.usage.used_bytes + heap.usage.free_bytes);
}

/* A MiB at a time, each in a millisecond. Free pages serve only if `fits`. */
static void grow(uint64_t mib, bool fits) {
    for (; mib > 0; mib--, heap.now_ms++) {
        if (fits && heap.usage.free_bytes >= MIB)
            heap.usage.free_bytes -= MIB;
        else
            heap.usage.faulted_bytes += MIB;
        heap.usage.used_bytes += MIB;
        obey();
    }
}

static void shrink(uint64_t mib, bool leaves_sparse_spans) {
    for (; mib > 0; mib--, heap.now_ms++) {
        heap.usage.used_bytes -= MIB;
        heap.usage.free_bytes += MIB;
        heap.usage.sparse_bytes += leaves_sparse_spans ? MIB : 0;
        obey();
    }
}

static void cycle(uint64_t mib, unsigned times) {
    for (; times > 0; times--) {
        grow(mib, true);
        shrink(mib, false);
    }
}

static void tick_for(uint64_t ms) {
    for (uint64_t end_ms = heap.now_ms + ms; heap.now_ms < end_ms; heap.now_ms += TICK_MS)
        obey();
}

static void start_with(int64_t interval_ms) {
    heap.usage = (struct gh_usage){0};
    heap.now_ms = 1000;
    heap.most_bytes = 0;
    gh_policy_restart(&heap.policy, heap.usage, interval_ms);
}

static int start(void **state) {
    (void)state;
    start_with(INTERVAL_MS);
    return 0;
}

static void a_single_spike_goes_back_at_once(void **state) {
    (void)state;
    cycle(500, 1);
    assert_in_range(heap.usage.free_bytes, MIB, GH_POLICY_BASE_BYTES);
}

static void a_cycle_is_faulted_in_twice(void **state) {
    (void)state;
    cycle(300, 100);
    assert_in_range(heap.usage.faulted_bytes, 590 * MIB, 610 * MIB);
}

static void a_small_cycle_is_faulted_in_once(void **state) {
    (void)state;
    cycle(6, 3000);
    assert_int_equal(heap.usage.faulted_bytes, 6 * MIB);
}

static void spikes_that_are_far_apart_earn_nothing(void **state) {
    (void)state;
    for (int spike = 0; spike < 4; spike++) {
        cycle(200, 1);
        assert_true(heap.usage.free_bytes <= GH_POLICY_BASE_BYTES);
        tick_for(2 * (uint64_t)INTERVAL_MS + 4 * (uint64_t)TICK_MS);
    }
}

static void what_lies_idle_goes_within_the_interval(void **state) {
    (void)state;
    for (unsigned cycles = 2; cycles < 12; cycles++) {
        cycle(300, cycles);
        assert_true(heap.usage.free_bytes >= 290 * MIB);
        tick_for(INTERVAL_MS + 3 * TICK_MS);
        assert_int_equal(heap.usage.free_bytes, 0);
        assert_int_equal(heap.targets.allowance_bytes, GH_POLICY_BASE_BYTES);
        tick_for(INTERVAL_MS);
    }
}

static void the_first_call_after_a_long_silence_knows_it(void **state) {
    (void)state;
    cycle(300, 3);
    heap.now_ms += INTERVAL_MS;
    obey();
    assert_int_equal(heap.usage.free_bytes, 0);
}

static void a_smaller_cycle_keeps_only_what_it_uses(void **state) {
    (void)state;
    cycle(400, 3);
    uint64_t faulted_bytes = heap.usage.faulted_bytes;
    cycle(50, 100);
    assert_in_range(heap.usage.free_bytes, 50 * MIB, 50 * MIB + GH_POLICY_BASE_BYTES);
    assert_int_equal(heap.usage.faulted_bytes, faulted_bytes);
}

static void pages_that_cannot_serve_lift_the_peak_by_a_quarter_at_most(void **state) {
    (void)state;
    cycle(400, 3);
    grow(400, false);
    assert_in_range(heap.most_bytes, 400 * MIB, 500 * MIB + 2 * (uint64_t)GH_POLICY_STEP_BYTES);
}

static void sparse_spans_wait_until_the_heap_grows(void **state) {
    (void)state;
    grow(100, true);
    shrink(14, true);
    assert_int_equal(heap.usage.released_bytes, 0);
    grow(14, false);
    assert_true(heap.most_bytes <= 100 * MIB + 2 * (uint64_t)GH_POLICY_STEP_BYTES);
}

static void little_stays_that_the_kernel_cannot_take(void **state) {
    (void)state;
    cycle(1000, 3);
    assert_true(heap.targets.firm_bytes < 64 * MIB);
    grow(4000, true);
    assert_in_range(heap.targets.firm_bytes, 64 * MIB, 1000 * MIB);
}

static void an_interval_of_zero_keeps_nothing_and_a_negative_one_all(void **state) {
    (void)state;
    start_with(0);
    cycle(20, 3);
    assert_int_equal(heap.usage.faulted_bytes, 60 * MIB);
    start_with(-1);
    cycle(900, 1);
    tick_for(60000);
    assert_int_equal(heap.usage.free_bytes, 900 * MIB);
    assert_int_equal(heap.targets.firm_bytes, UINT64_MAX);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_single_spike_goes_back_at_once),
        TEST(a_cycle_is_faulted_in_twice),
        TEST(a_small_cycle_is_faulted_in_once),
        TEST(spikes_that_are_far_apart_earn_nothing),
        TEST(what_lies_idle_goes_within_the_interval),
        TEST(the_first_call_after_a_long_silence_knows_it),
        TEST(a_smaller_cycle_keeps_only_what_it_uses),
        TEST(pages_that_cannot_serve_lift_the_peak_by_a_quarter_at_most),
        TEST(sparse_spans_wait_until_the_heap_grows),
        TEST(little_stays_that_the_kernel_cannot_take),
        TEST(an_interval_of_zero_keeps_nothing_and_a_negative_one_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
