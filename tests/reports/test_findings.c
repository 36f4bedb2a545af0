/* Findings that depend on time, on recordings whose every figure and instant is made up here. */
#include "cli/analysis/findings.h"
#include "cli/analysis/service.h"
#include "cli/analysis/shape.h"
#include "cli/common/memory.h"
#include "cli/recording/writer.h"

#include <math.h>
#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAX_STACKS = 40, TICK_MS = 100 };

/* How the next process ends, and over how many stacks its heap is spread. */
static enum gh_ending ending = GH_ENDING_EXIT;
static uint32_t stacks = 8;
static bool is_killed;
/* The share of its life for which it works, and how much of a CPU that takes. */
static double works_until = 1, busy_share = 0.05;
/* Of the last report: the first finding's title, or else its first note. */
static char said[512];

/* What the process holds, in MiB, when it has run for the share `t` of its life. */
struct heap {
    double live, pinned, retained, mapped;
    double file;           /* what is resident of a file of 8 GiB, which a site has mapped */
    double sampling_error; /* what the sites have more than `live` */
    double metadata, threads;
    bool is_unsteady;
};
typedef struct heap story(double t);

static void fill_snapshot(struct gh_snapshot *snapshot, struct gh_site *sites, struct heap heap,
                          double work) {
    uint64_t *parts = snapshot->rss.parts;
    parts[GH_PART_HEAP_LIVE] = snapshot->heap.live_bytes = (uint64_t)(heap.live * GH_MIB);
    parts[GH_PART_HEAP_PINNED] = (uint64_t)(heap.pinned * GH_MIB);
    parts[GH_PART_HEAP_RETAINED] = (uint64_t)(heap.retained * GH_MIB);
    snapshot->rss.total_bytes = snapshot->rss.heap_bytes =
        parts[GH_PART_HEAP_LIVE] + parts[GH_PART_HEAP_PINNED] + parts[GH_PART_HEAP_RETAINED];
    snapshot->heap.mapped_bytes = snapshot->rss.heap_bytes;
    parts[GH_PART_OTHER_ANONYMOUS] = (uint64_t)(heap.mapped * GH_MIB);
    parts[GH_PART_HEAP_METADATA] = (uint64_t)(heap.metadata * GH_MIB);
    snapshot->rss.total_bytes += parts[GH_PART_OTHER_ANONYMOUS] + parts[GH_PART_HEAP_METADATA];
    snapshot->heap.threads_live = (uint64_t)heap.threads;
    snapshot->is_unsteady = heap.is_unsteady;
    if (heap.is_unsteady)
        snapshot->heap.live_bytes = GH_UNMEASURED;
    snapshot->profile = (struct gh_profile_snapshot){.sample_bytes = 512 * GH_KIB,
                                                     .cold_idle_ms = GH_UNMEASURED,
                                                     .site_count = stacks + 1,
                                                     .sites = sites};
    for (uint32_t id = 1; id <= stacks; id++)
        sites[id] =
            (struct gh_site){.id = id,
                             .live_bytes = (uint64_t)((heap.live + heap.sampling_error) * GH_MIB) / stacks,
                             .live_blocks = 9,
                             .live_samples = 1,
                             .allocated_bytes = (uint64_t)(work * GH_GIB),
                             .allocated_blocks = 1 << 20,
                             .allocated_samples = 2048,
                             .pinned_bytes = parts[GH_PART_HEAP_PINNED] / stacks,
                             .cold_bytes = GH_UNMEASURED,
                             .resident_bytes = GH_UNMEASURED};
}

static void map_file(struct gh_snapshot *snapshot, double mebibytes) {
    static struct gh_mapping_row row = {.part = GH_PART_FILES, .name = "/index"};
    row.site_id = snapshot->profile.site_count++;
    row.resident_bytes = snapshot->rss.parts[GH_PART_FILES] = (uint64_t)(mebibytes * GH_MIB);
    snapshot->rss.total_bytes += row.resident_bytes;
    snapshot->mapping_rows = &row;
    snapshot->mapping_row_count = 1;
    snapshot->profile.sites[row.site_id] = (struct gh_site){.id = (uint32_t)row.site_id,
                                                            .is_mapping = true,
                                                            .live_bytes = 8 * GH_GIB,
                                                            .resident_bytes = row.resident_bytes,
                                                            .allocated_bytes = 8 * GH_GIB,
                                                            .allocated_blocks = 1,
                                                            .allocated_samples = 1};
}

/* As the recorder does it: ticks, a deep snapshot each second, and one at exit. One function has all the
 * stacks. */
static void record(const char *path, story *tell, uint64_t duration_ms) {
    static const struct gh_frame wrapper = {.function = "xmalloc"}, own = {.function = "remember"};
    static const struct gh_frame *const frames[] = {&wrapper, &own};
    static const struct gh_frame mapper = {.function = "open_index"}, *const mapping[] = {&mapper};
    struct gh_recording_info info = {
        .version = GH_VERSION, .command = "app", .host = "here", .interval_ms = TICK_MS};
    struct gh_writer *writer = gh_writer_open(path, &info, GH_RECORDING_BUDGET_BYTES);
    assert_non_null(writer);
    struct gh_recorded_process identity = {
        .pid = 7, .is_root = true, .name = "app", .command = "app", .last_ms = duration_ms, .ending = ending};
    identity.oom_killed = is_killed;
    struct gh_writer_process *process = gh_writer_begin_process(writer, &identity);
    for (uint32_t id = 1; id <= stacks; id++)
        gh_writer_add_stack(writer, gh_writer_process_id(process), id, frames, 2);
    gh_writer_add_stack(writer, gh_writer_process_id(process), stacks + 1, mapping, 1);
    struct gh_snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    struct gh_site sites[MAX_STACKS + 2] = {0};
    uint64_t step_ms = duration_ms > 60000 ? 10000 : TICK_MS;
    for (uint64_t time_ms = step_ms; time_ms <= duration_ms; time_ms += step_ms) {
        bool is_last = time_ms == duration_ms;
        double t = (double)time_ms / (double)duration_ms, work = GH_MIN(t, works_until);
        fill_snapshot(snapshot, sites, tell(t), work);
        if (tell(t).file > 0)
            map_file(snapshot, tell(t).file);
        snapshot->busy_ms = (uint64_t)(work * busy_share * (double)duration_ms);
        snapshot->uptime_ms = time_ms;
        snapshot->depth = is_last || time_ms % 1000 == 0 ? GH_DEPTH_DEEP : GH_DEPTH_TICK;
        gh_writer_add_reading(process,
                              &(struct gh_reading){.snapshot = snapshot,
                                                   .time_ms = time_ms,
                                                   .kind = is_last ? GH_MOMENT_EXIT : GH_MOMENT_LATEST});
    }
    free(snapshot);
    gh_writer_end_process(process, &identity);
    assert_true(gh_writer_close(writer, duration_ms));
}

/* `kind` is that of the only finding, or NULL for none. */
static void expect(story *tell, uint64_t duration_ms, const char *kind) {
    char *path = make_temp_file(GH_RECORDING_SUFFIX);
    record(path, tell, duration_ms);
    struct gh_view_error error;
    struct gh_viewer *viewer = gh_viewer_open(&(struct gh_subject){.path = path}, false, &error);
    unlink(path);
    free(path);
    assert_non_null(viewer);
    struct gh_service *service = gh_service_open(gh_viewer_load_at(viewer, 0, NULL, &error));
    const struct gh_finding *findings = service->findings;
    size_t count = service->finding_count;
    snprintf(said, sizeof said, "%s",
             count                   ? findings[0].title
             : service->is_undecided ? service->notes[0]
                                     : "");
    if (count != (kind != NULL))
        fail_msg("after %lu ms: %s", duration_ms, count ? findings[0].title : "no finding");
    if (kind) {
        assert_string_equal(findings[0].kind, kind);
        assert_true(strstr(kind, "_site") == NULL || strncmp(findings[0].title, "remember ", 9) == 0);
    }
    gh_service_close(service);
    gh_viewer_close(viewer);
}

static void expect_at_any_length(story *tell, const char *kind) {
    static const uint64_t durations_ms[] = {2300, 3000, 4700, 30000, 3600000};
    for (size_t i = 0; i < GH_COUNT_OF(durations_ms); i++)
        expect(tell, durations_ms[i], kind);
}

static struct heap leak(double t) {
    return (struct heap){.live = 20 * t};
}
static struct heap leak_after_loading(double t) {
    return (struct heap){.live = 500 + 100 * t};
}
static struct heap late_leak(double t) {
    return (struct heap){.live = t < 0.5 ? 1 : 200 * t - 99};
}
static struct heap build_and_hold(double t) {
    return (struct heap){.live = 300 * GH_MIN(t, 0.1)};
}
static struct heap build_slowly_and_hold(double t) {
    return (struct heap){.live = 300 * GH_MIN(t, 0.75)};
}
static struct heap build_and_free(double t) {
    return (struct heap){.live = t < 1 ? 300 * t : 0};
}
static struct heap wait_and_build(double t) {
    return (struct heap){.live = t < 0.95 ? 1 : 300};
}
static struct heap fill_a_bounded_cache(double t) {
    return (struct heap){.live = 300 * t / (t + 0.05)};
}
static struct heap saw(double t) {
    return (struct heap){.live = 300 * (3.9 * t - (int)(3.9 * t))};
}
static struct heap drift_within_error(double t) {
    return (struct heap){.live = 100 + 10 * t};
}
static struct heap leak_in_steps(double t) {
    return (struct heap){.live = 40 * (1 + (int)(3.9 * t))};
}
static struct heap load_twice(double t) {
    return (struct heap){.live = t < 0.3 ? 1 : 100 * (1 + (t > 0.8))};
}
static struct heap load_twice_slowly(double t) {
    return (struct heap){.live =
                             1000 * (GH_MIN(GH_MAX(t, 0.2), 0.29) + GH_MIN(GH_MAX(t, 0.75), 0.84) - 0.95)};
}
static struct heap load_twice_on_a_busy_machine(double t) {
    return (struct heap){.live = GH_MIN(4000 * t, 200) + 200 * fmin(fmax(t - 0.6, 0) / 0.26, 1)};
}
static struct heap garbage_over_a_bounded_heap(double t) {
    return (struct heap){.live = 100 * GH_MIN(5 * t, 1) + 100 * (7.95 * t - (int)(7.95 * t))};
}
static struct heap garbage_over_a_leak(double t) {
    return (struct heap){.live = 400 * t + 60 * (7.95 * t - (int)(7.95 * t))};
}
static struct heap double_an_array(double t) {
    double live = 1;
    while (live < 280 * t)
        live *= 2;
    return (struct heap){.live = GH_MIN(live, 512)};
}
static struct heap leak_in_the_last_quarter(double t) {
    return (struct heap){.live = t < 0.75 ? 1 : 800 * t - 599};
}
static struct heap approach_a_bound(double t) {
    return (struct heap){.live = 300 * (1 - exp(-3 * t))};
}
static struct heap fragment(double t) {
    return t < 0.45 ? (struct heap){.live = 201} : (struct heap){.live = 10, .pinned = 190};
}
static struct heap tear_down(double t) {
    if (t < 0.85)
        return (struct heap){.live = 200};
    return t < 1 ? (struct heap){.live = 20, .pinned = 181} : (struct heap){.live = 1, .pinned = 20};
}
static struct heap idle_with_allowance(double t) {
    return t < 0.3 ? (struct heap){.live = 200} : (struct heap){.live = 1, .retained = 150};
}
static struct heap threads_go_idle(double t) {
    return (struct heap){.live = 1, .retained = 500 * t};
}
static struct heap cycle(double t) {
    return (int)(t * 15) % 2 ? (struct heap){.live = 200} : (struct heap){.retained = 200};
}

static struct heap full_cache_whose_samples_drift(double t) {
    return (struct heap){.live = 40, .sampling_error = 30 * t - 15};
}
static struct heap leak_that_ends_unsteady(double t) {
    return (struct heap){.live = 100 + 100 * t, .is_unsteady = t > 0.9};
}
static struct heap overestimated_leak(double t) {
    return (struct heap){.live = 30 * t, .sampling_error = 7 * t};
}
static struct heap underestimated_leak_after_loading(double t) {
    double loaded = 400 * GH_MIN(t, 0.15);
    return (struct heap){.live = loaded + 45 * t, .sampling_error = -loaded - 45 * GH_MIN(t, 0.15)};
}
static struct heap leak_until_a_slow_shutdown(double t) {
    return (struct heap){.live = t < 0.8 ? 56 + 40 * GH_MIN(t, 0.68) : 400 * (1 - t)};
}
static struct heap collector_warms_up(double t) {
    return (struct heap){.live = 1, .mapped = 12 * t};
}
static struct heap collected_heap_leaks(double t) {
    return (struct heap){.live = 1, .mapped = 24 * t};
}

/* Lua's collector over a full cache. It falls to 9 MiB every 3 s, and the later readings miss that. */
static struct heap saw_in_step_with_the_readings(double t) {
    static const double live[] = {0,    2.5,  5.2,  7.7,  11.6, 8.9,  12.4, 15.6, 13.6,
                                  14.1, 14.5, 12.0, 13.5, 15.9, 17.7, 14.8, 0};
    double now = live[lround(t * 16)];
    return (struct heap){.live = now, .retained = GH_MAX(20 * GH_MIN(t / 0.6, 1) - now, 0)};
}

/* A queue beside a larger heap is full after two thirds, and its estimate wanders on. */
static struct heap full_queue_whose_samples_drift(double t) {
    return (struct heap){.live = 500 + 110 * GH_MIN(t, 0.67),
                         .sampling_error = -500 + 80 * GH_MAX(t - 0.67, 0)};
}

static void the_exact_heap_overrules_the_samples(void **state) {
    (void)state;
    expect(full_cache_whose_samples_drift, 30000, NULL);
    expect(full_queue_whose_samples_drift, 30000, NULL);
    expect(saw_in_step_with_the_readings, 16000, NULL);
    expect(leak_that_ends_unsteady, 30000, "growing_site");
    expect(overestimated_leak, 30000, "growing_site");
    assert_non_null(strstr(said, "holds 30 MiB"));
    expect(underestimated_leak_after_loading, 30000, "growing_site");
}

/* Lua's collector over a full cache, as a recorder on an overloaded machine read it: seconds and MiB. */
static void a_saw_that_is_seldom_read_is_no_leak(void **state) {
    (void)state;
    static const double readings[][2] = {{0.2, 0},     {1.7, 3.2},   {2.2, 4.6},   {3, 7.4},     {3.9, 9},
                                         {4.5, 10.5},  {5, 11.9},    {5.4, 8.8},   {7.2, 14.2},  {7.3, 15.2},
                                         {8, 15.4},    {8.7, 9.3},   {10.3, 13.7}, {12.3, 11.3}, {13.3, 13.7},
                                         {14.7, 18.5}, {16.3, 13.6}, {17, 0}};
    struct gh_curve curve = {.count = GH_COUNT_OF(readings), .least_bytes = 4 * GH_MIB, .has_ended = true};
    for (size_t i = 0; i < curve.count; i++)
        curve.points[i] = (struct gh_curve_point){.time_ms = readings[i][0] * 1000,
                                                  .bytes = readings[i][1] * GH_MIB,
                                                  .allocated_bytes = readings[i][0] * 6 * GH_MIB};
    struct gh_growth growth;
    assert_false(gh_curve_grows(&curve, &growth));
    for (size_t i = 0; i + 1 < curve.count; i++)
        curve.points[i].bytes += readings[i][0] * 3 * GH_MIB;
    assert_true(gh_curve_grows(&curve, &growth));
}

static void a_slow_shutdown_hides_nothing(void **state) {
    (void)state;
    expect(leak_until_a_slow_shutdown, 30000, "growing_site");
}

static void growth_that_is_set_aside_is_named(void **state) {
    (void)state;
    expect(build_and_hold, 30000, NULL);
    assert_string_equal(said, "");
    expect(collector_warms_up, 30000, NULL);
    assert_non_null(strstr(said, "garbage collector"));
    expect(collected_heap_leaks, 30000, "growing_part");
    busy_share = 1;
    expect(collected_heap_leaks, 30000, NULL);
    assert_non_null(strstr(said, "batch job"));
    expect(build_and_free, 30000, NULL);
    assert_non_null(strstr(said, "remember grew by"));
}

static void a_server_on_a_loaded_machine_is_no_batch_job(void **state) {
    (void)state;
    busy_share = 0.8;
    expect(build_and_free, 30000, "growing_site");
}

static struct heap guarded_pool_of_threads(double t) {
    return (struct heap){.live = 5, .metadata = 80 * t, .threads = GH_MIN(2000 * t, 200)};
}
static struct heap guarded_leak(double t) {
    return (struct heap){.live = 20 * t, .metadata = 80 * t, .threads = 1};
}
static struct heap threads_that_never_end(double t) {
    return (struct heap){.live = 5, .metadata = 80 * t, .threads = 2000 * t};
}

static void metadata_grows_only_with_threads(void **state) {
    (void)state;
    expect(guarded_pool_of_threads, 30000, NULL);
    expect(guarded_leak, 30000, "growing_site");
    expect(threads_that_never_end, 30000, "growing_part");
    assert_non_null(strstr(said, "metadata"));
}

static void steady_growth_is_found(void **state) {
    (void)state;
    expect_at_any_length(leak, "growing_site");
    expect(leak_after_loading, 30000, "growing_site");
    expect(late_leak, 30000, "growing_site");
    expect(drift_within_error, 30000, "growing_part");
}

static void growth_of_any_shape_is_found(void **state) {
    (void)state;
    static story *const stories[] = {leak_in_steps, garbage_over_a_leak, double_an_array,
                                     leak_in_the_last_quarter, build_and_free};
    for (size_t i = 0; i < GH_COUNT_OF(stories); i++) {
        expect(stories[i], 30000, "growing_site");
        expect(stories[i], 3600000, "growing_site");
    }
}

static void growth_that_stops_with_the_traffic_is_found(void **state) {
    (void)state;
    works_until = 0.75;
    expect(build_slowly_and_hold, 30000, "growing_site");
    busy_share = 1;
    expect(build_slowly_and_hold, 30000, NULL);
}

static int reset(void **state) {
    (void)state;
    ending = GH_ENDING_EXIT;
    is_killed = false;
    stacks = 8;
    works_until = 1;
    busy_share = 0.05;
    return 0;
}

static void a_heap_that_is_built_is_no_leak(void **state) {
    (void)state;
    expect_at_any_length(build_and_hold, NULL);
    expect_at_any_length(build_slowly_and_hold, NULL);
    expect(load_twice, 30000, NULL);
    expect(load_twice_slowly, 30000, NULL);
    expect(load_twice_on_a_busy_machine, 30000, NULL);
    expect(garbage_over_a_bounded_heap, 30000, NULL);
    expect(approach_a_bound, 30000, NULL);
    expect_at_any_length(wait_and_build, NULL);
    expect(fill_a_bounded_cache, 30000, NULL);
    expect(saw, 30000, NULL);
    expect(leak, 1200, NULL);
}

static void pinning_after_the_peak_is_found_unless_it_is_teardown(void **state) {
    (void)state;
    expect_at_any_length(fragment, "pinning_site");
    expect(tear_down, 4500, NULL);
}

static void an_allowance_is_reported_only_when_it_lies_idle(void **state) {
    (void)state;
    expect(threads_go_idle, 1800, "release_skipped");
    expect(cycle, 30000, NULL);
    /* It works on, so its rounds fall between the readings. */
    expect(idle_with_allowance, 30000, NULL);
    works_until = 0.3;
    expect(idle_with_allowance, 30000, "release_skipped");
    expect(idle_with_allowance, 4000, NULL);
}

static void growth_by_many_paths_is_a_jobs_data_if_the_job_finished(void **state) {
    (void)state;
    busy_share = 1;
    expect_at_any_length(build_and_free, NULL);
    expect(leak, 30000, "growing_site");
    stacks = MAX_STACKS;
    expect(leak, 30000, NULL);
    ending = GH_ENDING_SIGNAL;
    expect(leak, 30000, "growing_site");
}

static struct heap idle_beside_a_file(double t) {
    struct heap heap = idle_with_allowance(t);
    heap.file = 1;
    return heap;
}
/* Under a limit, the kernel drops the file's pages to make room. */
static struct heap burst_that_evicts_a_file(double t) {
    double burst = t > 0.99 ? 200 : 0;
    return (struct heap){.live = 10 + burst, .file = 300 - burst};
}
static struct heap burst_while_a_file_is_read(double t) {
    return (struct heap){.live = t > 0.99 ? 60 : 10, .file = t > 0.99 ? 300 : 1};
}

static void a_mapped_file_hides_nothing(void **state) {
    (void)state;
    works_until = 0.3;
    expect(idle_beside_a_file, 30000, "release_skipped");
    is_killed = true;
    ending = GH_ENDING_SIGNAL;
    expect(burst_that_evicts_a_file, 30000, "out_of_memory");
    assert_non_null(strstr(said, "was remember"));
    expect(burst_while_a_file_is_read, 30000, "out_of_memory");
    assert_non_null(strstr(said, "was remember"));
}

static void only_a_curve_that_rose_last_is_still_rising(void **state) {
    (void)state;
    for (int rise = 0; rise <= 1; rise++) {
        struct gh_curve curve = {.points = {{.bytes = 1}, {.bytes = 9}, {.bytes = 9 + rise}}, .count = 3};
        char *evidence = gh_growth_evidence(&curve, &(struct gh_growth){.to = 2});
        assert_int_equal(strstr(evidence, "still rising") != NULL, rise);
        free(evidence);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(steady_growth_is_found, reset),
        cmocka_unit_test(only_a_curve_that_rose_last_is_still_rising),
        cmocka_unit_test_setup(metadata_grows_only_with_threads, reset),
        cmocka_unit_test_setup(the_exact_heap_overrules_the_samples, reset),
        cmocka_unit_test_setup(a_mapped_file_hides_nothing, reset),
        cmocka_unit_test_setup(a_slow_shutdown_hides_nothing, reset),
        cmocka_unit_test_setup(a_saw_that_is_seldom_read_is_no_leak, reset),
        cmocka_unit_test_setup(growth_that_is_set_aside_is_named, reset),
        cmocka_unit_test_setup(a_server_on_a_loaded_machine_is_no_batch_job, reset),
        cmocka_unit_test_setup(a_heap_that_is_built_is_no_leak, reset),
        cmocka_unit_test_setup(growth_of_any_shape_is_found, reset),
        cmocka_unit_test_setup(growth_that_stops_with_the_traffic_is_found, reset),
        cmocka_unit_test_setup(pinning_after_the_peak_is_found_unless_it_is_teardown, reset),
        cmocka_unit_test_setup(an_allowance_is_reported_only_when_it_lies_idle, reset),
        cmocka_unit_test_setup(growth_by_many_paths_is_a_jobs_data_if_the_job_finished, reset)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
