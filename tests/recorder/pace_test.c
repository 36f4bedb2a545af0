/* The pacing of readings, in simulated time. */
#include "cli/recorder/pace.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { START_MS = 1000, GLANCE_MS = 20, MINUTE_MS = 60000 };

struct simulation {
    struct gh_budget budget;
    uint64_t now_ms, spent_us, ticks, deep_readings;
};

static struct simulation begin(uint64_t interval_ms, bool interval_given) {
    struct simulation simulation = {.now_ms = START_MS};
    gh_budget_start(&simulation.budget, interval_ms, interval_given, START_MS);
    return simulation;
}

/* A tick costs 0.3 ms and 5 ms for each GiB, and a deep reading ten times that. */
static void visit(struct simulation *simulation, struct gh_pace *pace, uint64_t bytes) {
    gh_pace_glance(pace, bytes, simulation->now_ms);
    enum gh_depth depth = simulation->now_ms - pace->deep_ms >= 1000 ? GH_DEPTH_DEEP : GH_DEPTH_TICK;
    if (!gh_pace_is_due(&simulation->budget, pace, simulation->now_ms, &depth))
        return;
    uint64_t cost_us = (300 + 5000 * bytes / GH_GIB) * (depth == GH_DEPTH_DEEP ? 10 : 1);
    simulation->spent_us += cost_us;
    simulation->ticks++;
    simulation->deep_readings += depth == GH_DEPTH_DEEP;
    gh_pace_note_reading(&simulation->budget, pace, depth, simulation->now_ms, cost_us);
}

static void a_small_root_is_read_at_every_interval(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    for (; simulation.now_ms < START_MS + MINUTE_MS; simulation.now_ms += GLANCE_MS)
        visit(&simulation, &root, 10 * GH_MIB);
    assert_int_equal(simulation.ticks, 600);
    assert_int_equal(simulation.deep_readings, 60);
}

static void a_root_that_waits_for_a_child_is_read_once_a_second(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    gh_pace_join(&simulation.budget);
    gh_pace_join(&simulation.budget);
    for (; simulation.now_ms < START_MS + MINUTE_MS; simulation.now_ms += GLANCE_MS)
        visit(&simulation, &root, 10 * GH_MIB + simulation.now_ms % 7 * 4096);
    assert_int_equal(simulation.ticks, 60);
}

/* Two compilers grow from 100 to 400 MiB in 3 s, and pause at every other glance. */
static void growing_neighbours_are_not_read_at_every_pause(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace compilers[2] = {{.found_ms = START_MS}, {.found_ms = START_MS}};
    for (uint64_t step = 0; step < 150; step++, simulation.now_ms += GLANCE_MS) {
        for (size_t i = 0; i < GH_COUNT_OF(compilers); i++)
            visit(&simulation, &compilers[i], (100 + step / 2 * 4) * GH_MIB);
    }
    assert_in_range(simulation.deep_readings, 12, 24);
    assert_in_range(compilers[0].peak_bytes, 320 * GH_MIB, 400 * GH_MIB);
}

static void many_large_processes_share_the_budget(void **state) {
    (void)state;
    enum { WORKERS = 50, MINUTES = 30 };
    struct simulation simulation = begin(100, false);
    struct gh_pace workers[WORKERS] = {0};
    for (; simulation.now_ms < START_MS + MINUTES * MINUTE_MS; simulation.now_ms += GLANCE_MS) {
        for (size_t i = 0; i < WORKERS; i++)
            visit(&simulation, &workers[i], GH_GIB + simulation.now_ms % 3 * 4096);
    }
    assert_in_range(simulation.spent_us / 1000, 1, MINUTES * MINUTE_MS * 5 / 100);
    for (size_t i = 0; i < WORKERS; i++)
        assert_in_range(simulation.now_ms - workers[i].deep_ms, 0, 2 * MINUTE_MS);
}

static void the_top_of_a_spike_is_read_deeply(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    for (uint64_t step = 1; step <= 50; step++, simulation.now_ms += GLANCE_MS)
        visit(&simulation, &root, GH_MIN(step, 40) * 25 * GH_MIB);
    assert_in_range(root.peak_bytes, 950 * GH_MIB, 1000 * GH_MIB);
}

static void a_steep_climb_is_read_at_each_half(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    for (uint64_t bytes = GH_MIB; bytes < 200 * GH_MIB; bytes += bytes / 7, simulation.now_ms += GLANCE_MS) {
        visit(&simulation, &root, bytes);
        assert_true(bytes < GH_MAX(root.peak_bytes * 3 / 2, root.peak_bytes + 8 * GH_MIB));
    }
    assert_in_range(simulation.deep_readings, 7, 11);
}

/* It grows by 6% and pauses, over and over, as under a garbage collector. */
static void a_staircase_is_not_read_at_every_step(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    uint64_t bytes = 20 * GH_MIB;
    for (uint64_t glance = 0; glance < 80; glance++, simulation.now_ms += GLANCE_MS) {
        bytes += glance % 2 == 0 && glance < 50 ? bytes / 16 : 0;
        visit(&simulation, &root, bytes);
    }
    assert_in_range(simulation.deep_readings, 5, 10);
    assert_in_range(root.peak_bytes, bytes - bytes / 50, bytes);
}

static void a_fall_is_read_even_just_after_a_pause(void **state) {
    (void)state;
    static const uint64_t mebibytes[] = {40, 44, 44, 47, 50, 49};
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    for (size_t i = 0; i < GH_COUNT_OF(mebibytes); i++, simulation.now_ms += GLANCE_MS)
        visit(&simulation, &root, mebibytes[i] * GH_MIB);
    assert_int_equal(root.peak_bytes, mebibytes[5] * GH_MIB);
}

static void a_long_pause_is_read_even_just_after_another(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace root = {.is_root = true, .found_ms = START_MS};
    for (uint64_t step = 0; step < 4; step++) {
        uint64_t bytes = (600 + 100 * step) * GH_MIB;
        for (uint64_t glance = 0; glance < 12; glance++, simulation.now_ms += GLANCE_MS)
            visit(&simulation, &root, bytes);
        assert_int_equal(root.peak_bytes, bytes);
    }
}

static void the_last_of_the_allowance_is_kept_for_exits(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    struct gh_pace children[50] = {0};
    for (size_t i = 0; i < GH_COUNT_OF(children); i++) {
        children[i].found_ms = START_MS;
        visit(&simulation, &children[i], 8 * GH_MIB);
    }
    assert_in_range(simulation.deep_readings, 1, 10);
    assert_true(gh_pace_admits(&simulation.budget, &children[49], simulation.now_ms));
}

static void brief_children_get_a_small_share(void **state) {
    (void)state;
    struct simulation simulation = begin(100, false);
    while (simulation.now_ms < START_MS + MINUTE_MS) {
        struct gh_pace child = {.found_ms = simulation.now_ms};
        gh_pace_join(&simulation.budget);
        for (uint64_t step = 1; step <= 3; step++, simulation.now_ms += GLANCE_MS)
            visit(&simulation, &child, step * 8 * GH_MIB);
        gh_pace_leave(&simulation.budget, &child);
    }
    assert_in_range(simulation.spent_us / 1000, MINUTE_MS / 200, MINUTE_MS / 80);

    simulation.budget.allowance_us = INT32_MIN;
    struct gh_pace child = {.found_ms = simulation.now_ms, .glance_bytes = 8 * GH_MIB};
    assert_false(gh_pace_admits(&simulation.budget, &child, simulation.now_ms));
    struct gh_pace large = {.found_ms = simulation.now_ms, .glance_bytes = 100 * GH_MIB};
    assert_true(gh_pace_admits(&simulation.budget, &large, simulation.now_ms));
    assert_true(gh_pace_admits(&simulation.budget, &child, simulation.now_ms + 1000));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_root_is_read_at_every_interval),
        cmocka_unit_test(a_root_that_waits_for_a_child_is_read_once_a_second),
        cmocka_unit_test(growing_neighbours_are_not_read_at_every_pause),
        cmocka_unit_test(many_large_processes_share_the_budget),
        cmocka_unit_test(the_top_of_a_spike_is_read_deeply),
        cmocka_unit_test(a_steep_climb_is_read_at_each_half),
        cmocka_unit_test(a_staircase_is_not_read_at_every_step),
        cmocka_unit_test(a_fall_is_read_even_just_after_a_pause),
        cmocka_unit_test(a_long_pause_is_read_even_just_after_another),
        cmocka_unit_test(the_last_of_the_allowance_is_kept_for_exits),
        cmocka_unit_test(brief_children_get_a_small_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
