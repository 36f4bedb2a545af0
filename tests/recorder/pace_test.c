/* The pacing of readings, by replaying traces of RSS in simulated time. */
#include "cli/recorder/pace.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { START_MS = 1000, GLANCE_MS = 20, MINUTE_MS = 60000, MOST_PROCESSES = 50 };

/* RSS in MiB at an age. */
typedef double trace(uint64_t age_ms);

struct replay {
    struct gh_budget budget;
    struct gh_pace paces[MOST_PROCESSES];
    uint64_t now_ms, spent_us, readings, deep_readings, longest_unread_ms;
};

static void begin(struct replay *replay, size_t processes) {
    *replay = (struct replay){.now_ms = START_MS};
    gh_budget_start(&replay->budget, 100, false, START_MS);
    for (size_t i = 0; i < processes; i++) {
        gh_pace_join(&replay->budget);
        replay->paces[i].found_ms = START_MS;
    }
}

/* A tick costs 0.3 ms and 5 ms for each GiB, and a deep reading ten times that. */
static void read_once(struct replay *replay, struct gh_pace *pace, bool deep) {
    uint64_t cost_us = (300 + 5000 * pace->glance_bytes / GH_GIB) * (deep ? 10 : 1);
    replay->spent_us += cost_us;
    replay->readings++;
    replay->deep_readings += deep;
    gh_pace_note_reading(&replay->budget, pace, deep, replay->now_ms, cost_us);
}

static void visit(struct replay *replay, struct gh_pace *pace, double mebibytes) {
    bool deep = false;
    gh_pace_glance(pace, (uint64_t)(mebibytes * GH_MIB));
    replay->longest_unread_ms =
        GH_MAX(replay->longest_unread_ms, replay->now_ms - GH_MAX(pace->read_ms, pace->found_ms));
    if (gh_pace_is_due(&replay->budget, pace, replay->now_ms, &deep))
        read_once(replay, pace, deep);
}

static void play(struct replay *replay, size_t processes, trace *rss, uint64_t duration_ms) {
    for (begin(replay, processes); replay->now_ms < START_MS + duration_ms; replay->now_ms += GLANCE_MS)
        for (size_t i = 0; i < processes; i++)
            visit(replay, &replay->paces[i], rss(replay->now_ms - START_MS));
}

static double small(uint64_t age_ms) {
    return 10 + (double)(age_ms % 7) / 256;
}
static double large(uint64_t age_ms) {
    return 1024 + (double)(age_ms / GLANCE_MS % 3);
}
static double huge(uint64_t age_ms) {
    return 9216 + large(age_ms);
}
/* A GiB in 0.8 s, held for 60 ms. */
static double spike(uint64_t age_ms) {
    return age_ms > 860 ? 10 : 10 + 1.25 * (double)GH_MIN(age_ms, 800);
}
/* As under a garbage collector: 6% more and a pause, over and over. */
static double staircase(uint64_t age_ms) {
    double mebibytes = 20;
    for (uint64_t step = 0; step < GH_MIN(age_ms, 2000) / 40; step++)
        mebibytes *= 1.06;
    return mebibytes;
}
static double leak(uint64_t age_ms) {
    return 10 + (double)age_ms / 500;
}
static double saw(uint64_t age_ms) {
    return 10 + (double)(age_ms % 500);
}

static void a_lone_process_is_read_at_every_interval(void **state) {
    (void)state;
    struct replay replay;
    play(&replay, 1, small, MINUTE_MS);
    assert_int_equal(replay.readings, 600);
    assert_int_equal(replay.deep_readings, 60);
}

static void processes_that_wait_are_read_once_a_second(void **state) {
    (void)state;
    struct replay replay;
    play(&replay, 2, small, MINUTE_MS);
    assert_int_equal(replay.readings, 2 * 60);
}

static void no_trace_costs_more_than_the_share(void **state) {
    (void)state;
    static trace *const traces[] = {small, large, huge, spike, staircase, leak, saw};
    static const size_t counts[] = {1, 4, MOST_PROCESSES};
    enum { DURATION_MS = 20 * MINUTE_MS };
    for (size_t i = 0; i < GH_COUNT_OF(traces) * GH_COUNT_OF(counts); i++) {
        struct replay replay;
        size_t count = counts[i % GH_COUNT_OF(counts)];
        play(&replay, count, traces[i / GH_COUNT_OF(counts)], DURATION_MS);
        assert_in_range(replay.spent_us / 1000, 1, DURATION_MS * 4 / 100);
        for (size_t at = 0; at < count; at++)
            assert_int_not_equal(replay.paces[at].deep_ms, 0);
    }
}

static void none_of_many_large_processes_is_starved(void **state) {
    (void)state;
    struct replay replay;
    play(&replay, MOST_PROCESSES, large, 30 * MINUTE_MS);
    assert_in_range(replay.longest_unread_ms, 0, 2 * MINUTE_MS);
    for (size_t i = 0; i < MOST_PROCESSES; i++)
        assert_in_range(replay.now_ms - replay.paces[i].deep_ms, 0, 4 * MINUTE_MS);
}

static void the_top_is_read_deeply(void **state) {
    (void)state;
    struct replay replay;
    play(&replay, 1, spike, 2000);
    assert_int_equal(replay.paces[0].peak_bytes, 1010 * GH_MIB);
    assert_in_range(replay.deep_readings, 5, 15);
    play(&replay, 1, staircase, 3000);
    assert_in_range(replay.paces[0].peak_bytes, (uint64_t)(staircase(3000) * 0.98 * GH_MIB), GH_GIB);
    play(&replay, 1, saw, MINUTE_MS);
    assert_in_range(replay.paces[0].peak_bytes, 320 * GH_MIB, 490 * GH_MIB);
}

static void a_process_that_waits_is_read_when_pauses_have_used_up_their_part(void **state) {
    (void)state;
    struct replay replay;
    play(&replay, 4, staircase, 2000);
    assert_false(gh_pace_affords(&replay.budget, &replay.paces[0], GH_OCCASION_ROUTINE, replay.now_ms));
    assert_true(gh_pace_affords(&replay.budget, &replay.paces[0], GH_OCCASION_LAST_CHANCE, replay.now_ms));
}

static void a_flood_of_brief_children_neither_costs_more_nor_starves_their_parent(void **state) {
    (void)state;
    struct replay replay;
    begin(&replay, 1);
    for (; replay.now_ms < START_MS + MINUTE_MS; replay.now_ms += GLANCE_MS) {
        struct gh_pace child = {.found_ms = replay.now_ms, .glance_bytes = 30 * GH_MIB};
        gh_pace_join(&replay.budget);
        if (gh_pace_affords(&replay.budget, &child, GH_OCCASION_LAST_CHANCE, replay.now_ms))
            read_once(&replay, &child, true);
        visit(&replay, &replay.paces[0], 10);
        gh_pace_leave(&replay.budget, &child);
        replay.spent_us += child.deep_cost_us; /* for its stacks and symbols */
    }
    assert_in_range(replay.spent_us / 1000, MINUTE_MS / 50, MINUTE_MS * 35 / 1000);
    assert_in_range(replay.longest_unread_ms, 0, 5000);
}

static void a_short_build_spends_little_of_the_savings(void **state) {
    (void)state;
    struct replay replay;
    for (begin(&replay, 1); replay.now_ms < START_MS + 1000; replay.now_ms += GLANCE_MS) {
        struct gh_pace child = {.found_ms = replay.now_ms, .glance_bytes = 30 * GH_MIB};
        gh_pace_note_upkeep(&replay.budget, 400);
        replay.spent_us += 400;
        if (gh_pace_affords(&replay.budget, &child, GH_OCCASION_LAST_CHANCE, replay.now_ms))
            read_once(&replay, &child, true);
    }
    assert_in_range(replay.spent_us / 1000, 30, 60);
    struct gh_pace large_child = {.found_ms = replay.now_ms, .glance_bytes = 200 * GH_MIB};
    assert_true(gh_pace_affords(&replay.budget, &large_child, GH_OCCASION_ROUTINE, replay.now_ms));
    struct gh_pace worker = {
        .found_ms = replay.now_ms, .glance_bytes = 8 * GH_MIB, .needs_first_reading = true};
    assert_true(gh_pace_affords(&replay.budget, &worker, GH_OCCASION_ROUTINE, replay.now_ms));
    struct gh_pace sum = {
        .found_ms = replay.now_ms, .glance_bytes = 60 * GH_MIB, .peak_bytes = 55 * GH_MIB, .is_sum = true};
    assert_false(gh_pace_affords(&replay.budget, &sum, GH_OCCASION_ROUTINE, replay.now_ms));
    sum.glance_bytes = 70 * GH_MIB;
    assert_true(gh_pace_affords(&replay.budget, &sum, GH_OCCASION_ROUTINE, replay.now_ms));
}

static void upkeep_starves_no_lasting_process(void **state) {
    (void)state;
    struct replay replay;
    for (begin(&replay, 1); replay.now_ms < START_MS + MINUTE_MS; replay.now_ms += GLANCE_MS) {
        gh_pace_note_upkeep(&replay.budget, 5000);
        visit(&replay, &replay.paces[0], 10);
    }
    assert_in_range(replay.readings, 580, 600);
}

static void a_reading_that_is_late_does_not_put_off_the_next_deep_one(void **state) {
    (void)state;
    struct replay replay;
    for (begin(&replay, 2); replay.now_ms < START_MS + MINUTE_MS; replay.now_ms += GLANCE_MS + 3)
        visit(&replay, &replay.paces[0], 10);
    assert_int_equal(replay.deep_readings, 60);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_process_is_read_at_every_interval),
        cmocka_unit_test(processes_that_wait_are_read_once_a_second),
        cmocka_unit_test(no_trace_costs_more_than_the_share),
        cmocka_unit_test(none_of_many_large_processes_is_starved),
        cmocka_unit_test(the_top_is_read_deeply),
        cmocka_unit_test(a_process_that_waits_is_read_when_pauses_have_used_up_their_part),
        cmocka_unit_test(a_flood_of_brief_children_neither_costs_more_nor_starves_their_parent),
        cmocka_unit_test(a_short_build_spends_little_of_the_savings),
        cmocka_unit_test(upkeep_starves_no_lasting_process),
        cmocka_unit_test(a_reading_that_is_late_does_not_put_off_the_next_deep_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
