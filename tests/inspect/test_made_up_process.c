/* The collector on a process whose every byte the test decides. */
#include "fake_process.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static struct gh_collector *collector;

static int set_up(void **state) {
    (void)state;
    fake_reset();
    return (int)gh_collector_open_source(fake_source(), &collector);
}

static int tear_down(void **state) {
    (void)state;
    gh_collector_close(collector);
    return 0;
}

static const struct gh_snapshot *collect(enum gh_depth depth) {
    struct gh_snapshot *snapshot;
    assert_int_equal(gh_collect(collector, depth, &snapshot), GH_INSPECT_OK);
    return snapshot;
}

static void every_figure_is_as_built(void **state) {
    (void)state;
    const struct gh_snapshot *snapshot = collect(GH_DEPTH_DEEP);
    const uint64_t *parts = snapshot->rss.parts;
    uint64_t page_bytes = (uint64_t)getpagesize();
    assert_int_equal(snapshot->books, GH_INSPECT_OK);
    assert_int_equal(parts[GH_PART_HEAP_LIVE], 2 * 40 + FAKE_RUN_BYTES);
    assert_int_equal(parts[GH_PART_HEAP_ROUNDING], 2 * 24 + GH_UNIT_BYTES - FAKE_RUN_BYTES);
    assert_int_equal(parts[GH_PART_HEAP_PINNED], page_bytes - 2 * 64);
    assert_int_equal(parts[GH_PART_HEAP_RETAINED], 2 * GH_UNIT_BYTES - page_bytes);
    assert_int_equal(parts[GH_PART_FILES], 64 * GH_KIB);
    assert_int_equal(parts[GH_PART_OTHER_ANONYMOUS], 64 * GH_KIB);
    assert_int_equal(snapshot->rss.total_bytes, 320 * GH_KIB);
    assert_int_equal(snapshot->rss.high_water_bytes, 640 * GH_KIB);
    assert_int_equal(snapshot->swap_bytes, 20 * GH_KIB);
    assert_int_equal(snapshot->pss_bytes, 96 * GH_KIB);
    assert_int_equal(snapshot->heap.live_blocks, 4);
    assert_int_equal(snapshot->heap.live_bytes, 2 * 40 + FAKE_RUN_BYTES + FAKE_LARGE_BYTES);
    assert_int_equal(snapshot->heap.classes[0].popped, 5);
    assert_int_equal(snapshot->heap.classes[0].pushed, 3);
    assert_false(gh_is_measured(snapshot->heap.classes[0].last_release_ms_ago));
    assert_false(gh_is_measured(snapshot->cgroup.current_bytes));
    assert_string_equal(snapshot->name, "a) b");
    assert_string_equal(snapshot->command, "fake --flag");
}

static void slots_are_counted_right_in_any_state(void **state) {
    (void)state;
    uint64_t blocks = 0, bytes = 0, quarantined_bytes = 0;
    for (uint32_t slot = 0; slot < GH_COUNT_OF(fake_memory.states); slot++) {
        /* Sizes above 63 are damage, and count as the whole slot. */
        uint16_t its_state = (uint16_t)((slot % 3 == 0 ? 0 : GH_STATE_FAMILY_MASK) | slot % 70);
        fake_memory.states[slot] = its_state;
        blocks += slot % 3 != 0;
        bytes += slot % 3 != 0 ? GH_MIN(slot % 70, 64U) : 0;
        quarantined_bytes += its_state == GH_STATE_QUARANTINED ? 64 : 0;
    }
    const struct gh_heap_snapshot *heap = &collect(GH_DEPTH_DEEP)->heap;
    assert_int_equal(heap->classes[0].live_blocks, blocks);
    assert_int_equal(heap->classes[0].live_bytes, bytes);
    assert_int_equal(heap->quarantined_bytes, quarantined_bytes);
}

static void a_site_has_its_stack_module_and_pinned_bytes(void **state) {
    (void)state;
    const struct gh_snapshot *snapshot = collect(GH_DEPTH_DEEP);
    const struct gh_site *site = &snapshot->profile.sites[1];
    uint64_t frames[GH_MAX_FRAMES];
    assert_int_equal(site->live_bytes, 80);
    assert_int_equal(site->live_blocks, 2);
    assert_int_equal(site->live_samples, 1);
    assert_int_equal(site->pinned_bytes, snapshot->rss.parts[GH_PART_HEAP_PINNED]);
    assert_int_equal(gh_snapshot_frames(snapshot, 1, frames), 2);
    assert_string_equal(gh_snapshot_module(snapshot, frames[0])->path, "/bin/fake program");
    assert_null(gh_snapshot_module(snapshot, frames[1]));
}

static void a_sample_is_not_blamed_for_what_it_cannot_stand_for(void **state) {
    (void)state;
    uint64_t page_bytes = (uint64_t)getpagesize();
    for (size_t slot = 0; slot < 1024; slot += page_bytes / 64)
        fake_memory.states[slot] = fake_memory.states[1];
    assert_in_range(collect(GH_DEPTH_DEEP)->profile.sites[1].pinned_bytes, 1, 2 * page_bytes);
    fake_memory.samples[2].isolation = 1;
    assert_false(gh_is_measured(collect(GH_DEPTH_DEEP)->profile.sites[1].pinned_bytes));
}

static void a_tick_has_one_heap_total_and_carries_the_rest_over(void **state) {
    (void)state;
    const struct gh_snapshot *snapshot = collect(GH_DEPTH_TICK);
    assert_int_equal(snapshot->rss.heap_bytes, FAKE_RESIDENT_UNITS * GH_UNIT_BYTES);
    assert_false(gh_is_measured(snapshot->heap.live_bytes));
    assert_false(gh_is_measured(snapshot->deep_age_ms));
    assert_int_equal(gh_collector_depth_due(collector), GH_DEPTH_DEEP);
    collect(GH_DEPTH_DEEP);
    snapshot = collect(GH_DEPTH_SITES);
    assert_false(gh_is_measured(snapshot->rss.parts[GH_PART_HEAP_LIVE]));
    assert_true(gh_is_measured(snapshot->deep_age_ms));
    assert_int_equal(snapshot->heap.live_blocks, 4);
    assert_int_equal(snapshot->profile.sites[1].pinned_bytes, (uint64_t)getpagesize() - 2 * 64);
}

static void expect_kernel_parts_alone(enum gh_inspect_error cause) {
    const struct gh_snapshot *snapshot = collect(GH_DEPTH_DEEP);
    assert_int_equal(snapshot->books, cause);
    assert_false(gh_is_measured(snapshot->rss.heap_bytes));
    assert_false(gh_is_measured(snapshot->heap.live_bytes));
    assert_int_equal(snapshot->profile.site_count, 0);
    assert_int_equal(snapshot->rss.parts[GH_PART_OTHER_ANONYMOUS], 256 * GH_KIB);
    assert_int_equal(snapshot->rss.total_bytes, 320 * GH_KIB);
    fake_reset();
}

static void books_that_cannot_be_used_name_the_cause(void **state) {
    (void)state;
    strcpy(fake_memory.root.version, "99.0.0");
    assert_string_equal(collect(GH_DEPTH_TICK)->library_version, "99.0.0");
    assert_int_equal(collect(GH_DEPTH_TICK)->books, GH_INSPECT_OK);
    fake_memory.root.layout++;
    expect_kernel_parts_alone(GH_INSPECT_OTHER_VERSION);
    fake_memory.heap.started = false;
    expect_kernel_parts_alone(GH_INSPECT_NOT_STARTED);
    fake_memory.root.magic = 0;
    expect_kernel_parts_alone(GH_INSPECT_CORRUPT);
    fake_memory.leaf.arenas[0].next = fake_memory.leaf.arenas;
    expect_kernel_parts_alone(GH_INSPECT_CORRUPT);
    fake_memory.thread_cache.self = NULL;
    expect_kernel_parts_alone(GH_INSPECT_CORRUPT);
    fake_memory.leaf.units[FAKE_LARGE_UNIT].next = 1;
    expect_kernel_parts_alone(GH_INSPECT_CORRUPT);
    memset(fake_memory.leaf.units, 0x41, GH_ARENA_UNITS * sizeof(struct gh_unit));
    expect_kernel_parts_alone(GH_INSPECT_CORRUPT);
    fake_memory.profile.depot.words.count = UINT64_MAX;
    expect_kernel_parts_alone(GH_INSPECT_CORRUPT);
    assert_int_equal(collect(GH_DEPTH_DEEP)->books, GH_INSPECT_OK);
}

static void a_list_caught_in_a_change_is_not_corrupt(void **state) {
    (void)state;
    fake_memory.leaf.units[FAKE_LARGE_UNIT].next = 1;
    fake_memory.heap.large.lock.word = GH_LOCKED;
    assert_int_equal(collect(GH_DEPTH_DEEP)->heap.large.live_blocks, 1);
}

static long read_and_heal(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    long result = fake_source()->read(source, pieces, count);
    if (pieces->address == (uintptr_t)&fake_memory.thread_cache)
        fake_memory.thread_cache.self = &fake_memory.thread_cache;
    return result;
}

static void damage_that_passes_is_not_reported(void **state) {
    (void)state;
    struct gh_source source = *fake_source();
    source.read = read_and_heal;
    gh_collector_close(collector);
    assert_int_equal(gh_collector_open_source(&source, &collector), GH_INSPECT_OK);
    fake_memory.thread_cache.self = NULL;
    assert_int_equal(collect(GH_DEPTH_DEEP)->books, GH_INSPECT_OK);
}

static void exec_starts_afresh_and_a_reused_pid_is_dead(void **state) {
    (void)state;
    struct gh_snapshot *snapshot;
    assert_int_equal(collect(GH_DEPTH_DEEP)->image, 1);
    fake_memory.root.loaded_ns++;
    assert_int_equal(collect(GH_DEPTH_TICK)->image, 2);
    assert_int_equal(collect(GH_DEPTH_TICK)->profile.site_count, 0);
    fake_set_text("stat", "7 (b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 4096 1 1 4096 8192 99999 0\n");
    assert_int_equal(collect(GH_DEPTH_TICK)->image, 3);
    fake_set_text("stat", "7 (b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 501 4096 1 1 4096 8192 99999 0\n");
    assert_int_equal(gh_collect(collector, GH_DEPTH_TICK, &snapshot), GH_INSPECT_DEAD);
    assert_null(snapshot);
}

static void a_mapping_that_comes_twice_counts_once(void **state) {
    (void)state;
    fake_set_text(
        "smaps",
        "10000-20000 rw-p 00000000 00:00 0\nRss: 64 kB\n10000-30000 rw-p 00000000 00:00 0\nRss: 128 kB\n");
    assert_int_equal(collect(GH_DEPTH_TICK)->books, GH_INSPECT_NO_LIBRARY);
    assert_int_equal(collect(GH_DEPTH_TICK)->rss.total_bytes, 128 * GH_KIB);
}

static void expect_cgroup(uint64_t limit_bytes, uint64_t current_bytes, uint64_t oom_kills) {
    struct gh_cgroup cgroup = collect(GH_DEPTH_TICK)->cgroup;
    assert_int_equal(cgroup.limit_bytes, limit_bytes);
    assert_int_equal(cgroup.current_bytes, current_bytes);
    assert_int_equal(cgroup.oom_kills, oom_kills);
}

static void cgroup_2_gives_the_nearest_limit_with_its_own_use(void **state) {
    (void)state;
    fake_set_text("cgroup", "0::/a/b/c\n");
    fake_set_text(
        "/proc/thread-self/mountinfo",
        "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:26 / /c\\040g rw shared:9 - cgroup2 cgroup2 rw\n");
    fake_set_text("/c g/a/b/memory.max", "max\n");
    fake_set_text("/c g/a/b/memory.current", "8192\n");
    fake_set_text("/c g/a/b/memory.events", "max 4\noom 3\noom_kill 0\noom_group_kill 5\n");
    expect_cgroup(GH_UNMEASURED, 8192, 0);
    fake_set_text("/c g/a/memory.max", "65536\n");
    fake_set_text("/c g/memory.max", "131072\n");
    fake_set_text("/c g/a/memory.current", "57344\n");
    fake_set_text("/c g/memory.current", "61440\n");
    fake_set_text("/c g/a/memory.stat", "anon 8192\nfile 40960\nfile_mapped 1\nshmem 36864\n");
    expect_cgroup(65536, 57344, 0);
    struct gh_cgroup split = gh_collector_cgroup(collector);
    assert_int_equal(split.anonymous_bytes, 8192);
    assert_int_equal(split.page_cache_bytes, 4096);
    assert_int_equal(split.tmpfs_bytes, 36864);
    assert_int_equal(split.kernel_bytes, 8192);
    assert_false(split.throttles);
    fake_set_text("/c g/memory.current", "126976\n");
    expect_cgroup(131072, 126976, 0);
    fake_set_text("/c g/a/b/memory.high", "9216\n");
    expect_cgroup(9216, 8192, 0);
    assert_true(gh_collector_cgroup(collector).throttles);
    fake_set_text("cgroup", NULL);
    fake_set_text("/c g/a/b/memory.events", "oom_kill 1\n");
    assert_int_equal(gh_collector_cgroup(collector).oom_kills, 1);
    fake_set_text("cgroup", "0::/../outside\n");
    expect_cgroup(GH_UNMEASURED, GH_UNMEASURED, GH_UNMEASURED);
}

static void cgroup_1_is_found_in_a_container(void **state) {
    (void)state;
    fake_set_text("cgroup", "5:cpu:/x\n4:memory:/docker/abc\n0::/\n");
    fake_set_text("/proc/thread-self/mountinfo",
                  "1 0 0:1 / /u rw - cgroup2 none rw\n2 0 0:2 /docker/ab /wrong rw - cgroup none rw,memory\n"
                  "3 0 0:2 /docker/abc /m rw - cgroup none rw,memory\n");
    fake_set_text("/m/memory.limit_in_bytes", "9223372036854771712\n");
    fake_set_text("/m/memory.usage_in_bytes", "4096\n");
    fake_set_text("/m/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 2\n");
    expect_cgroup(GH_UNMEASURED, 4096, 2);
    fake_set_text("/m/memory.limit_in_bytes", "1048576\n");
    expect_cgroup(1048576, 4096, 2);
}

static void a_dying_process_stays_in_its_cgroup_1(void **state) {
    (void)state;
    fake_set_text("/proc/thread-self/mountinfo", "3 0 0:2 / /m rw - cgroup none rw,memory\n");
    fake_set_text("/m/memory.usage_in_bytes", "8192\n");
    fake_set_text("/m/memory.oom_control", "oom_kill 0\n");
    fake_set_text("/m/a/memory.usage_in_bytes", "4096\n");
    fake_set_text("/m/a/memory.oom_control", "oom_kill 1\n");
    fake_set_text("cgroup", "4:memory:/a\n");
    expect_cgroup(GH_UNMEASURED, 4096, 1);
    fake_set_text("cgroup", "4:memory:/\n"); /* it was moved */
    expect_cgroup(GH_UNMEASURED, 8192, 0);
    fake_set_text("cgroup", "4:memory:/a\n");
    expect_cgroup(GH_UNMEASURED, 4096, 1);
    fake_set_text("cgroup", "4:memory:/\n"); /* it has the flag PF_EXITING */
    fake_set_text("stat", "7 (b) R 1 7 7 0 -1 4 0 0 0 0 0 0 0 0 20 0 1 0 500 4096 1 1 4096 8192 12288 0\n");
    expect_cgroup(GH_UNMEASURED, 4096, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_figure_is_as_built),
        TEST(slots_are_counted_right_in_any_state),
        TEST(a_site_has_its_stack_module_and_pinned_bytes),
        TEST(a_sample_is_not_blamed_for_what_it_cannot_stand_for),
        TEST(a_tick_has_one_heap_total_and_carries_the_rest_over),
        TEST(books_that_cannot_be_used_name_the_cause),
        TEST(a_list_caught_in_a_change_is_not_corrupt),
        TEST(damage_that_passes_is_not_reported),
        TEST(exec_starts_afresh_and_a_reused_pid_is_dead),
        TEST(a_mapping_that_comes_twice_counts_once),
        TEST(cgroup_2_gives_the_nearest_limit_with_its_own_use),
        TEST(cgroup_1_is_found_in_a_container),
        TEST(a_dying_process_stays_in_its_cgroup_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
