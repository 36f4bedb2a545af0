/* The writer and the reader, with made-up snapshots and simulated time. */
#include "cli/common/memory.h"
#include "cli/recording/writer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAX_SITES = 50000, HOUR_MS = 3600000, WEEK_MS = 7 * 24 * HOUR_MS };

static char path[64];
static struct gh_site sites[MAX_SITES];
static struct gh_snapshot snapshot;
static struct gh_writer *writer;
static struct gh_recording *recording;

static int make_file(void **state) {
    (void)state;
    memcpy(path, "/tmp/glassheap-test-XXXXXX", sizeof "/tmp/glassheap-test-XXXXXX");
    snapshot = (struct gh_snapshot){.name = "server", .command = "server --port 80"};
    snapshot.profile = (struct gh_profile_snapshot){.sites = sites, .cold_idle_ms = GH_UNMEASURED};
    snapshot.heap.class_count = 1;
    return close(mkstemp(path));
}

static int remove_file(void **state) {
    (void)state;
    gh_recording_close(recording);
    recording = NULL;
    return unlink(path);
}

static struct gh_writer_process *begin_process(int pid, uint64_t time_ms) {
    return gh_writer_begin_process(
        writer, &(struct gh_recorded_process){
                    .pid = pid, .is_root = pid == 1, .name = "", .command = "", .first_ms = time_ms});
}

static struct gh_writer_process *begin(uint64_t budget_bytes) {
    writer = gh_writer_open(path, &(struct gh_recording_info){.version = "1", .command = "c", .host = "h"},
                            budget_bytes);
    assert_non_null(writer);
    return begin_process(1, 0);
}

static void end_process(struct gh_writer_process *process) {
    gh_writer_end_process(process, &(struct gh_recorded_process){.ending = GH_ENDING_EXIT});
}

/* Closes the file and opens it for reading. Gives its size. */
static uint64_t finish(struct gh_writer_process *root) {
    end_process(root);
    assert_true(gh_writer_close(writer, 0));
    recording = gh_recording_open(path);
    assert_non_null(recording);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return (uint64_t)status.st_size;
}

static void set_sites(size_t count, uint64_t bytes) {
    snapshot.profile.site_count = count;
    for (uint32_t id = 0; id < count; id++)
        sites[id] = (struct gh_site){.id = id,
                                     .live_bytes = bytes + id,
                                     .live_blocks = 5000,
                                     .live_samples = 40,
                                     .resident_bytes = bytes,
                                     .pss_bytes = GH_UNMEASURED,
                                     .allocated_bytes = 9 * bytes,
                                     .allocated_blocks = 90000,
                                     .allocated_samples = 700,
                                     .pinned_bytes = bytes / 2,
                                     .cold_bytes = GH_UNMEASURED};
}

/* A deep reading has a heap that is three quarters live and one quarter pinned. */
static void read_at(struct gh_writer_process *process, uint64_t time_ms, uint64_t bytes, enum gh_depth depth,
                    const char *label) {
    snapshot.depth = depth;
    snapshot.rss = (struct gh_rss){.total_bytes = bytes, .heap_bytes = bytes, .high_water_bytes = bytes};
    snapshot.rss.parts[GH_PART_HEAP_LIVE] = bytes - bytes / 4;
    snapshot.rss.parts[GH_PART_HEAP_PINNED] = bytes / 4;
    for (int part = 0; part < GH_HEAP_PART_COUNT && depth != GH_DEPTH_DEEP; part++)
        snapshot.rss.parts[part] = GH_UNMEASURED;
    gh_writer_add_reading(process,
                          &(struct gh_reading){.snapshot = &snapshot,
                                               .time_ms = time_ms,
                                               .kind = label != NULL ? GH_MOMENT_MARK : GH_MOMENT_LATEST,
                                               .label = label});
}

static struct gh_snapshot *load_end(void) {
    const struct gh_recorded_moment *moments = NULL;
    size_t count = gh_recording_moments(recording, 1, &moments);
    assert_true(count > 0);
    struct gh_snapshot *loaded = gh_recording_load(recording, moments[count - 1].id);
    assert_non_null(loaded);
    return loaded;
}

static struct gh_recorded_moment find_peak(void) {
    const struct gh_recorded_moment *moments = NULL;
    size_t count = gh_recording_moments(recording, 1, &moments);
    assert_true(count > 0);
    return moments[gh_peak_moment(moments, count)];
}

/* Gives each word a value of its own, so that a field that is not stored, or stored twice, shows. */
static void number_words(void *record, size_t bytes) {
    static uint64_t next = 1000;
    for (size_t at = 0; at + sizeof next <= bytes; at += sizeof next, next++)
        memcpy((char *)record + at, &next, sizeof next);
}

#define NUMBER_FIELDS(record, first, last) \
    number_words(&(record).first, (size_t)((char *)(&(record).last + 1) - (char *)&(record).first))
#define ASSERT_FIELDS_EQUAL(a, b, first, last) \
    assert_memory_equal(&(a).first, &(b).first, (size_t)((char *)(&(a).last + 1) - (char *)&(a).first))

static void a_snapshot_comes_back_whole(void **state) {
    (void)state;
    struct gh_writer_process *root = begin(GH_RECORDING_BUDGET_BYTES);
    NUMBER_FIELDS(snapshot, uptime_ms, cgroup.kernel_bytes);
    NUMBER_FIELDS(snapshot, rss, heap.release_interval_ms);
    snapshot.cgroup.throttles = true;
    NUMBER_FIELDS(snapshot.heap.classes[0], popped, latest_pushed_bytes);
    NUMBER_FIELDS(snapshot.heap.large, live_blocks, cache_max_entry_bytes);
    NUMBER_FIELDS(snapshot.profile, sample_bytes, cold_idle_ms);
    set_sites(2, 0);
    NUMBER_FIELDS(sites[1], live_bytes, inherited_bytes);
    snapshot.swap_bytes = GH_UNMEASURED;
    snapshot.depth = GH_DEPTH_DEEP;
    snapshot.heap.large.cache_count = 1;
    snapshot.heap.large.cache[0] = (struct gh_cached_mapping){0x7f0000000000, 4096, 7, true};
    gh_writer_add_reading(root, &(struct gh_reading){&snapshot, 5, GH_MOMENT_EXIT, NULL, {"{}", NULL}});
    static const struct gh_frame inner = {.function = "it's",
                                          .file = "a.c",
                                          .module = "/bin/a",
                                          .build_id = "ab12",
                                          .address = 0x1234,
                                          .line = 7,
                                          .inlined = true},
                                 outer = {.address = 9};
    gh_writer_add_stack(writer, 1, 1, (const struct gh_frame *[]){&inner, &outer, &inner}, 3);
    finish(root);

    struct gh_snapshot *loaded = load_end();
    ASSERT_FIELDS_EQUAL(*loaded, snapshot, uptime_ms, heap.class_count);
    ASSERT_FIELDS_EQUAL(loaded->heap.classes[0], snapshot.heap.classes[0], popped, latest_pushed_bytes);
    ASSERT_FIELDS_EQUAL(loaded->heap.large, snapshot.heap.large, live_blocks, cache[0].released);
    ASSERT_FIELDS_EQUAL(loaded->profile, snapshot.profile, sample_bytes, site_count);
    ASSERT_FIELDS_EQUAL(loaded->profile.sites[1], sites[1], live_bytes, inherited_bytes);
    assert_string_equal(loaded->command, "server --port 80");
    gh_recording_free_snapshot(loaded);
    assert_string_equal(gh_recording_access(recording, find_peak().id).working_set, "{}");
    const struct gh_frame *const *frames = NULL;
    assert_int_equal(gh_recording_stack(recording, 1, 1, &frames), 3);
    assert_ptr_equal(frames[0], frames[2]);
    assert_string_equal(frames[0]->function, "it's");
    assert_true(frames[0]->inlined && frames[0]->line == 7 && frames[0]->address == 0x1234);
    assert_null(frames[1]->function);
}

static void the_last_tick_carries_the_heap_parts_and_changed_sites(void **state) {
    (void)state;
    struct gh_writer_process *root = begin(GH_RECORDING_BUDGET_BYTES);
    set_sites(2, 100);
    read_at(root, 0, 4000, GH_DEPTH_DEEP, NULL);
    set_sites(3, 100);
    sites[1].live_bytes = 77;
    read_at(root, 100, 9000, GH_DEPTH_SITES, NULL);
    finish(root);
    struct gh_snapshot *loaded = load_end();
    assert_int_equal(loaded->rss.parts[GH_PART_HEAP_LIVE], 8000);
    assert_int_equal(loaded->rss.parts[GH_PART_HEAP_PINNED], 1000);
    assert_int_equal(loaded->profile.sites[0].live_bytes, 100);
    assert_int_equal(loaded->profile.sites[1].live_bytes, 77);
    assert_int_equal(loaded->profile.sites[2].live_bytes, 102);
    gh_recording_free_snapshot(loaded);
    assert_int_equal(find_peak().rss_bytes, 4000);
}

static void a_cold_snapshot_stands_for_the_peak_only_if_it_is_close(void **state) {
    (void)state;
    struct gh_writer_process *root = begin(GH_RECORDING_BUDGET_BYTES);
    read_at(root, 0, 10000, GH_DEPTH_DEEP, "full");
    snapshot.profile.cold_idle_ms = 2000;
    read_at(root, 2000, 9900, GH_DEPTH_DEEP, NULL);
    read_at(root, 3000, 9700, GH_DEPTH_DEEP, NULL);
    finish(root);
    assert_int_equal(find_peak().time_ms, 2000);
}

static void free_after_the_peak(const char *label, uint64_t last_bytes) {
    struct gh_writer_process *root = begin(GH_RECORDING_BUDGET_BYTES);
    snapshot.heap.live_bytes = 9000;
    read_at(root, 0, 10000, GH_DEPTH_DEEP, label);
    snapshot.heap.live_bytes = 8000;
    read_at(root, 5000, 10100, GH_DEPTH_DEEP, NULL);
    snapshot.heap.live_bytes = 0;
    read_at(root, 6000, last_bytes, GH_DEPTH_DEEP, "freed");
    finish(root);
}

static void freeing_does_not_replace_the_peak(void **state) {
    (void)state;
    free_after_the_peak(NULL, 10150);
    assert_int_equal(find_peak().time_ms, 0);
}

static void freeing_does_not_replace_a_mark_at_the_peak(void **state) {
    (void)state;
    free_after_the_peak("full", 10150);
    assert_int_equal(find_peak().time_ms, 0);
}

static void clearly_more_is_the_peak_whatever_is_live(void **state) {
    (void)state;
    free_after_the_peak(NULL, 10400);
    assert_int_equal(find_peak().time_ms, 6000);
}

static void a_week_keeps_its_shape_and_its_spike(void **state) {
    (void)state;
    enum { TICK_MS = 15000, SPIKE_MS = 3 * HOUR_MS + TICK_MS };
    struct gh_writer_process *root = begin(GH_RECORDING_BUDGET_BYTES);
    for (uint64_t time_ms = 0; time_ms <= WEEK_MS; time_ms += TICK_MS) {
        read_at(root, time_ms, time_ms == SPIKE_MS ? 9 * GH_GIB : GH_GIB + time_ms,
                time_ms % 60000 == 0 ? GH_DEPTH_DEEP : GH_DEPTH_TICK, NULL);
        if (time_ms % HOUR_MS == 0)
            assert_true(gh_writer_commit(writer, time_ms));
    }
    assert_in_range(finish(root), 1, 4 * GH_MIB);

    const struct gh_tick *ticks = NULL;
    size_t count = gh_recording_ticks(recording, 1, &ticks), spikes = 0;
    assert_in_range(count, 4096, 16384);
    for (size_t i = 1; i < count; i++) {
        assert_in_range(ticks[i].time_ms - ticks[i - 1].time_ms, TICK_MS,
                        i + 4096 < count ? WEEK_MS / 1000 : TICK_MS);
        spikes += ticks[i].time_ms == SPIKE_MS;
    }
    assert_int_equal(spikes, 1);
    const struct gh_recorded_moment *moments = NULL;
    count = gh_recording_moments(recording, 1, &moments);
    assert_in_range(count, 32, 66);
    for (size_t i = 1; i < count; i++)
        assert_in_range(moments[i].time_ms - moments[i - 1].time_ms, 0, WEEK_MS / 30);
}

static void a_week_of_workers_with_many_sites_stays_under_200_mb(void **state) {
    (void)state;
    enum { WORKERS = 4 };
    struct gh_writer_process *workers[WORKERS] = {begin(GH_RECORDING_BUDGET_BYTES)};
    for (int i = 1; i < WORKERS; i++)
        workers[i] = begin_process(1 + i, 0);
    set_sites(MAX_SITES, GH_GIB);
    for (uint64_t time_ms = 0; time_ms <= WEEK_MS; time_ms += 7 * HOUR_MS) {
        for (int i = 0; i < WORKERS; i++)
            read_at(workers[i], time_ms, GH_GIB, GH_DEPTH_DEEP, NULL);
        assert_true(gh_writer_commit(writer, time_ms));
    }
    for (int i = 1; i < WORKERS; i++)
        end_process(workers[i]);
    /* Without thinning there would be over 200 MB, and the file never shrinks, so this is its largest. */
    assert_in_range(finish(workers[0]), GH_RECORDING_BUDGET_BYTES, 160000000);
    const struct gh_site_point *points = NULL;
    assert_in_range(gh_recording_site_history(recording, 1, 7, &points), 4, 24);
    assert_int_equal(points[0].live_bytes, GH_GIB + 7);
}

static void endless_children_give_way_to_the_largest(void **state) {
    (void)state;
    enum { CHILDREN = 5000, LARGEST = 17 };
    struct gh_writer_process *root = begin(GH_MIB);
    set_sites(20, GH_MIB);
    for (int pid = 2; pid < 2 + CHILDREN; pid++) {
        struct gh_writer_process *child = begin_process(pid, (uint64_t)pid);
        read_at(child, (uint64_t)pid, pid == LARGEST ? GH_GIB : GH_MIB, GH_DEPTH_DEEP, NULL);
        end_process(child);
        if (pid % 20 == 0)
            assert_true(gh_writer_commit(writer, 0));
    }
    assert_in_range(finish(root), 1, GH_MIB * 5 / 4);
    const struct gh_recorded_process *processes = NULL;
    size_t count = gh_recording_processes(recording, &processes);
    assert_int_equal(count + gh_recording_info(recording)->processes_skipped, 1 + CHILDREN);
    assert_true(processes[0].is_root);
    assert_int_equal(processes[1].pid, LARGEST);
}

static void endless_marks_give_way_to_rare_ones(void **state) {
    (void)state;
    enum { MARKS = 5000, HIGHEST = 1234 };
    struct gh_writer_process *root = begin(2 * GH_MIB);
    set_sites(40, GH_MIB);
    for (uint64_t mark = 0; mark < MARKS; mark++) {
        /* RSS creeps up a little after the peak's blocks are freed. */
        uint64_t bytes = mark == HIGHEST ? GH_GIB : mark == HIGHEST + 1 ? GH_GIB + GH_MIB : GH_MIB;
        snapshot.heap.live_bytes = mark == HIGHEST ? GH_GIB / 2 : 0;
        read_at(root, mark * 1000, bytes, GH_DEPTH_DEEP, mark == 7 ? "rare" : "request");
        if (mark % 20 == 0)
            assert_true(gh_writer_commit(writer, 0));
    }
    assert_in_range(finish(root), 1, GH_MIB * 5 / 2);
    const struct gh_recorded_moment *moments = NULL;
    size_t count = gh_recording_moments(recording, 1, &moments), rare = 0;
    assert_int_equal(count + gh_recording_info(recording)->marks_skipped, MARKS);
    for (size_t i = 0; i < count; i++)
        rare += strcmp(moments[i].label, "rare") == 0;
    assert_int_equal(rare, 1);
    assert_int_equal(find_peak().time_ms, HIGHEST * 1000);
    assert_int_equal(moments[count - 1].time_ms, (MARKS - 1) * 1000);
}

static void a_replaced_snapshot_has_the_last_figures_of_each_class(void **state) {
    (void)state;
    /* One stays, one changes and changes back, one comes late, and one falls to nothing. */
    static const uint64_t resident[][4] = {{5, 6, 0, 8}, {5, 9, 0, 8}, {5, 6, 7, 0}};
    struct gh_writer_process *root = begin(GH_RECORDING_BUDGET_BYTES);
    snapshot.heap.class_count = GH_COUNT_OF(resident[0]);
    for (size_t step = 0; step < GH_COUNT_OF(resident); step++) {
        for (size_t i = 0; i < snapshot.heap.class_count; i++)
            snapshot.heap.classes[i] =
                (struct gh_class_snapshot){.size_bytes = 16 * (i + 1), .resident_bytes = resident[step][i]};
        read_at(root, step + 1, GH_MIB, GH_DEPTH_DEEP, NULL);
    }
    finish(root);
    struct gh_snapshot *loaded = load_end();
    assert_int_equal(loaded->heap.class_count, snapshot.heap.class_count);
    for (size_t i = 0; i < loaded->heap.class_count; i++)
        assert_int_equal(loaded->heap.classes[i].resident_bytes, resident[2][i]);
    gh_recording_free_snapshot(loaded);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, remove_file)
    const struct CMUnitTest tests[] = {
        TEST(a_snapshot_comes_back_whole),
        TEST(the_last_tick_carries_the_heap_parts_and_changed_sites),
        TEST(a_replaced_snapshot_has_the_last_figures_of_each_class),
        TEST(a_cold_snapshot_stands_for_the_peak_only_if_it_is_close),
        TEST(freeing_does_not_replace_the_peak),
        TEST(freeing_does_not_replace_a_mark_at_the_peak),
        TEST(clearly_more_is_the_peak_whatever_is_live),
        TEST(a_week_keeps_its_shape_and_its_spike),
        TEST(a_week_of_workers_with_many_sites_stays_under_200_mb),
        TEST(endless_children_give_way_to_the_largest),
        TEST(endless_marks_give_way_to_rare_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
