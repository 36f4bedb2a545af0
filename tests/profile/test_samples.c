/* The profiler never touches a recorded block, so any number serves as one here. */
#include "base/options.h"
#include "base/sys.h"
#include "profile/profile.h"
#include "profile/samples.h"

#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void *block_number(size_t number) {
    return (void *)(0x10000000 + 16 * number);
}

static GH_NOINLINE void record(size_t number, size_t size_bytes) {
    gh_profile_record(block_number(number), size_bytes, size_bytes, __builtin_return_address(0));
    __asm__ volatile("");
}

static void sample_every(uint64_t sample_bytes) {
    gh_options.sample_bytes = sample_bytes;
    gh_profile_start();
}

static struct gh_site_sums live_sums(void) {
    struct gh_site_sums live = {0};
    for (uint32_t id = 0; id < gh_profile_books.sites.count; id++) {
        const struct gh_site_totals *site = gh_site(id);
        live.bytes += site->allocated.bytes - site->freed.bytes;
        live.block_parts += site->allocated.block_parts - site->freed.block_parts;
        live.samples += site->allocated.samples - site->freed.samples;
    }
    return live;
}

static uint64_t mapped_bytes(void) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < GH_PROFILE_RANGES; i++)
        bytes += gh_profile_books.ranges[i].bytes;
    return bytes;
}

static unsigned calls, failing_call;

static int fail_one_call(long number) {
    (void)number;
    return ++calls == failing_call ? ENOMEM : 0;
}

static void nothing_is_mapped_before_the_first_sample(void **state) {
    (void)state;
    uintptr_t frames[4];
    sample_every(1);
    gh_profile_forget(block_number(1));
    assert_int_equal(gh_profile_site_of(block_number(1)), 0);
    assert_int_equal(gh_unwind(frames, 4, NULL), 4);
    gh_profile_lock_all();
    gh_profile_unlock_all();
    assert_int_equal(mapped_bytes(), 0);
}

static void a_failed_system_call_loses_at_most_a_counted_sample(void **state) {
    (void)state;
    enum { ROUNDS = 20000 };
    gh_sys_fault_hook = fail_one_call;
    for (size_t i = 0; i < ROUNDS; i++) {
        calls = 0;
        failing_call = 1 + i % 3;
        record(i, 10);
    }
    gh_sys_fault_hook = NULL;
    assert_in_range(gh_profile_books.samples_dropped, 1, ROUNDS / 10);
    assert_int_equal(live_sums().samples + gh_profile_books.samples_dropped, ROUNDS);
    for (size_t i = 0; i < ROUNDS; i++)
        gh_profile_forget(block_number(i));
    assert_int_equal(live_sums().bytes, 0);
}

static void the_steady_state_makes_no_system_call(void **state) {
    (void)state;
    failing_call = 0;
    gh_sys_fault_hook = fail_one_call;
    for (size_t i = 0; i < 2000; i++) {
        if (i == 1000)
            calls = 0;
        record(i, 1000);
        gh_profile_forget(block_number(i));
    }
    gh_sys_fault_hook = NULL;
    assert_int_equal(calls, 0);
}

static void totals_follow_a_model_and_the_tables_shrink_again(void **state) {
    (void)state;
    enum { BLOCKS = 300000 };
    static size_t sizes_bytes[BLOCKS];
    struct gh_site_sums model = {0};
    unsigned seed = 1;
    uint64_t mapped_before = mapped_bytes();
    for (size_t step = 0; step < (size_t)3 * BLOCKS; step++) {
        size_t number = (size_t)rand_r(&seed) % BLOCKS;
        model.bytes -= sizes_bytes[number];
        model.samples -= sizes_bytes[number] != 0;
        if (sizes_bytes[number] != 0 && step % 2 == 0) {
            gh_profile_forget(block_number(number));
            sizes_bytes[number] = 0;
            continue;
        }
        sizes_bytes[number] = 1 + (size_t)rand_r(&seed);
        record(number, sizes_bytes[number]);
        model.bytes += sizes_bytes[number];
        model.samples++;
    }
    model.block_parts = model.samples * GH_BLOCK_PARTS;
    struct gh_site_sums live = live_sums();
    assert_memory_equal(&live, &model, sizeof live);
    assert_true(mapped_bytes() > mapped_before + 4 * GH_MIB);
    for (size_t number = 0; number < BLOCKS; number++) {
        struct gh_sample sample = {0};
        assert_int_equal(gh_samples_find((uintptr_t)block_number(number), &sample), sizes_bytes[number] != 0);
        assert_int_equal(sample.size_bytes, sizes_bytes[number]);
        gh_profile_forget(block_number(number));
    }
    assert_int_equal(live_sums().samples, 0);
    assert_true(mapped_bytes() < mapped_before + GH_MIB);
}

static void weights_match_the_formula(void **state) {
    (void)state;
    const uint64_t gaps_bytes[] = {2, 4096, 512 * GH_KIB, 64 * GH_GIB};
    for (size_t i = 0; i < GH_COUNT_OF(gaps_bytes); i++) {
        sample_every(gaps_bytes[i]);
        for (size_t size_bytes = 1; size_bytes < 1024 * GH_GIB; size_bytes += 1 + size_bytes / 3) {
            struct gh_sample sample;
            record(0, size_bytes);
            assert_true(gh_samples_remove((uintptr_t)block_number(0), &sample));
            double expected = -1 / expm1(-(double)size_bytes / (double)gaps_bytes[i]);
            assert_true(fabs(sample.weight / expected - 1) < 1e-6);
        }
    }
    assert_int_equal(live_sums().bytes, 0);
}

static int allocate_meanwhile(long number) {
    (void)number;
    gh_sys_fault_hook = NULL;
    record(0, 1);
    gh_profile_forget(block_number(1));
    return 0;
}

/* The hook runs under a shard's lock, as a signal handler might. */
static void re_entry_drops_the_inner_sample(void **state) {
    (void)state;
    uint64_t dropped_before = gh_profile_books.samples_dropped;
    gh_sys_fault_hook = allocate_meanwhile;
    for (size_t i = 1; gh_sys_fault_hook; i++)
        record(i, 1);
    assert_int_equal(gh_profile_books.samples_dropped, dropped_before + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_mapped_before_the_first_sample),
        cmocka_unit_test(a_failed_system_call_loses_at_most_a_counted_sample),
        cmocka_unit_test(the_steady_state_makes_no_system_call),
        cmocka_unit_test(totals_follow_a_model_and_the_tables_shrink_again),
        cmocka_unit_test(weights_match_the_formula),
        cmocka_unit_test(re_entry_drops_the_inner_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
