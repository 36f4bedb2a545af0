/* What the report opens with for a tree of processes, on recordings whose every figure is made up here. */
#include "cli/outputs/report/text.h"
#include "cli/recording/writer.h"

#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

enum { MOST_PROCESSES = 25, DURATION_MS = 30000, STEP_MS = 1000 };

/* What a process holds, in MiB; nothing at all while it does not run. */
struct holding {
    double heap, inherited;
    double copied;  /* of what it inherited */
    double segment; /* shared by them all */
};
/* Process 0 is the parent, and `t` is the share of the run. */
typedef struct holding story(int process, double t);

static double busy_share;
static char *report;

static uint64_t bytes_of(double mebibytes) {
    return (uint64_t)(mebibytes * GH_MIB);
}

static void add_reading(struct gh_writer_process *entry, struct holding held, uint64_t time_ms,
                        struct gh_service_tick *sum) {
    struct gh_snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    struct gh_site sites[] = {{0},
                              {.id = 1,
                               .live_bytes = bytes_of(held.heap),
                               .resident_bytes = bytes_of(held.heap),
                               .live_samples = 1,
                               .allocated_bytes = bytes_of(held.heap),
                               .allocated_blocks = 1 << 20,
                               .allocated_samples = 1,
                               .cold_bytes = GH_UNMEASURED}};
    snapshot->profile = (struct gh_profile_snapshot){
        .sample_bytes = 512 * GH_KIB, .cold_idle_ms = GH_UNMEASURED, .site_count = 2, .sites = sites};
    uint64_t *parts = snapshot->rss.parts;
    parts[GH_PART_HEAP_LIVE] = snapshot->rss.heap_bytes = snapshot->heap.live_bytes = bytes_of(held.heap);
    parts[GH_PART_OTHER_ANONYMOUS] = bytes_of(held.inherited);
    parts[GH_PART_SHARED] = bytes_of(held.segment);
    snapshot->rss.total_bytes = bytes_of(held.heap) + bytes_of(held.inherited) + bytes_of(held.segment);
    snapshot->private_bytes = bytes_of(held.heap + held.copied);
    snapshot->uptime_ms = time_ms;
    snapshot->busy_ms = (uint64_t)(busy_share * (double)time_ms);
    snapshot->is_forked = true;
    snprintf(snapshot->name, sizeof snapshot->name, "app");
    snapshot->depth = GH_DEPTH_DEEP;
    snapshot->cgroup = GH_NO_CGROUP;
    gh_writer_add_reading(
        entry, &(struct gh_reading){.snapshot = snapshot, .time_ms = time_ms, .kind = GH_MOMENT_LATEST});
    sum->pss_bytes += snapshot->private_bytes + (sum->processes++ == 0 ? bytes_of(held.segment) : 0);
    sum->rss_bytes += snapshot->rss.total_bytes;
    free(snapshot);
}

static void record(const char *path, story *tell) {
    static const struct gh_frame own = {.function = "remember"};
    struct gh_recording_info info = {.version = GH_VERSION, .command = "app", .host = "here"};
    struct gh_writer *writer = gh_writer_open(path, &info, GH_RECORDING_BUDGET_BYTES);
    assert_non_null(writer);
    struct gh_writer_process *entries[MOST_PROCESSES] = {0};
    for (uint64_t time_ms = 0; time_ms <= DURATION_MS; time_ms += STEP_MS) {
        struct gh_service_tick sum = {.time_ms = time_ms, .cgroup = GH_NO_CGROUP};
        for (int i = 0; i < MOST_PROCESSES; i++) {
            struct holding held = tell(i, (double)time_ms / DURATION_MS);
            if (held.heap > 0 && !entries[i]) {
                struct gh_recorded_process identity = {
                    .pid = 10 + i, .is_root = i == 0, .name = "app", .command = "app", .first_ms = time_ms};
                entries[i] = gh_writer_begin_process(writer, &identity);
                gh_writer_add_stack(writer, gh_writer_process_id(entries[i]), 1,
                                    (const struct gh_frame *const[]){&own}, 1);
            }
            if (held.heap > 0)
                add_reading(entries[i], held, time_ms, &sum);
        }
        gh_writer_add_service_tick(writer, &sum);
    }
    for (int i = 0; i < MOST_PROCESSES && entries[i]; i++)
        gh_writer_end_process(entries[i], &(struct gh_recorded_process){.ending = GH_ENDING_EXIT});
    assert_true(gh_writer_close(writer, DURATION_MS));
}

static void print_report_of(story *tell) {
    char *path = make_temp_file(GH_RECORDING_SUFFIX);
    record(path, tell);
    struct gh_view_error error;
    struct gh_viewer *viewer = gh_viewer_open(&(struct gh_subject){.path = path}, false, &error);
    unlink(path);
    free(path);
    assert_non_null(viewer);
    struct gh_service *service = gh_service_open(gh_viewer_load_at(viewer, 0, NULL, &error));
    size_t length = 0;
    free(report);
    FILE *out = open_memstream(&report, &length);
    gh_print_report(out, service, service->view, &(struct gh_text_options){1, false});
    fclose(out);
    gh_service_close(service);
    gh_viewer_close(viewer);
}

static void expect_words(const char *words, bool is_wanted) {
    if ((strstr(report, words) != NULL) != is_wanted)
        fail_msg("%s '%s' in:\n%s", is_wanted ? "no" : "unwanted", words, report);
}

static struct holding workers_pile_up(int process, double t) {
    return (struct holding){.heap = process <= 24 * t ? 5 : 0};
}
static struct holding pool_fills(int process, double t) {
    return (struct holding){.heap = process <= 100 * t ? 5 : 0};
}
static struct holding each_leaks_a_little(int process, double t) {
    return (struct holding){.heap = process == 0 ? 1 : 1 + 3 * t};
}
static struct holding segment_fills(int process, double t) {
    return (struct holding){.heap = process < 5, .segment = 100 * t};
}
static struct holding three_leak(int process, double t) {
    return (struct holding){.heap = process == 0 ? 1 : (process < 4) * (1 + 50 * t)};
}
/* A slow start, four idle workers, and a shutdown in which they copy their pages before they free them. */
static struct holding preforked(int process, double t) {
    if (process == 0)
        return (struct holding){.heap = 1 + 200 * GH_MIN(t, 0.3)};
    return (struct holding){.heap = process < 5 && t > 0.3 ? 5 : 0,
                            .inherited = t < 0.92 ? 60 : 20,
                            .copied = t < 0.85 ? 0 : 150 * (t - 0.85)};
}

static void workers_that_pile_up_are_found(void **state) {
    (void)state;
    print_report_of(workers_pile_up);
    expect_words("1. The service keeps growing", true);
    expect_words("Its processes pile up", true);
    expect_words("In pid", false);
    print_report_of(pool_fills);
    expect_words("No findings", true);
}

static void a_leak_that_is_spread_thin_is_found(void **state) {
    (void)state;
    print_report_of(each_leaks_a_little);
    expect_words("1. The service, in 24 processes at once, keeps growing", true);
    expect_words("allocated by remember", true);
    busy_share = 1;
    print_report_of(each_leaks_a_little);
    busy_share = 0;
    expect_words("keeps growing", false);
    expect_words("No findings", false);
}

static void a_segment_that_fills_gets_a_note(void **state) {
    (void)state;
    print_report_of(segment_fills);
    expect_words("The service rose from", true);
    expect_words("keeps growing", false);
    expect_words("No findings", false);
}

static void one_leak_in_many_workers_is_told_once(void **state) {
    (void)state;
    print_report_of(three_leak);
    expect_words("The same grows in 2 more processes (12, 13), by 97 MiB in all", true);
    expect_words("  2. ", false);
}

static void a_service_is_shown_as_it_ran_and_not_as_it_shut_down(void **state) {
    (void)state;
    print_report_of(preforked);
    expect_words("app (5 processes): 81 MiB, 25 s in", true);
    expect_words("The peak of 171 MiB came 30 s in", true);
    expect_words("No findings", true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_that_pile_up_are_found),
        cmocka_unit_test(a_leak_that_is_spread_thin_is_found),
        cmocka_unit_test(a_segment_that_fills_gets_a_note),
        cmocka_unit_test(one_leak_in_many_workers_is_told_once),
        cmocka_unit_test(a_service_is_shown_as_it_ran_and_not_as_it_shut_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
