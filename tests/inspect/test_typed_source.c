/* A source with no files at all, as a core file is, gives the same snapshot as /proc does. */
#include "fake_process.h"
#include "inspect/facts.h"

#include <errno.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static struct gh_resident_range resident = {FAKE_ARENA, FAKE_ARENA + FAKE_RESIDENT_UNITS *GH_UNIT_BYTES};

static enum gh_inspect_error give_process(struct gh_process *process, struct gh_source *source,
                                          struct gh_lines *lines) {
    (void)source, (void)lines;
    *process = (struct gh_process){.state = 'T', .threads = 1};
    return GH_INSPECT_OK;
}

static void describe(const struct gh_process *process, const struct gh_source *source, struct gh_lines *lines,
                     struct gh_snapshot *snapshot) {
    (void)source, (void)lines;
    snapshot->state = process->state;
}

static bool give_threads(const struct gh_source *source, struct gh_lines *lines, struct gh_buffer *ids) {
    (void)source, (void)lines;
    return gh_buffer_reset(ids, sizeof(uint64_t));
}

static int give_mappings(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines,
                         bool with_sizes) {
    (void)source, (void)lines, (void)with_sizes;
    const struct gh_mapping arena = {.start = FAKE_ARENA,
                                     .end = FAKE_ARENA + GH_ARENA_BYTES,
                                     .resident_bytes = resident.end - resident.start,
                                     .readable = true,
                                     .writable = true};
    const struct gh_mapping program = {.start = (uintptr_t)&fake_memory,
                                       .end = (uintptr_t)(&fake_memory + 1),
                                       .inode = 7,
                                       .resident_bytes = 128 * GH_KIB,
                                       .anonymous_bytes = 64 * GH_KIB,
                                       .kind = GH_MAPPING_FILE,
                                       .readable = true,
                                       .writable = true,
                                       .executable = true};
    if (!gh_mappings_begin(mappings) || !gh_mappings_add(mappings, &arena, "") ||
        !gh_mappings_add(mappings, &program, "/bin/fake"))
        return -ENOMEM;
    gh_mappings_end(mappings);
    return 0;
}

static int give_residency(struct gh_residency *residency, const struct gh_source *source,
                          struct gh_mappings *mappings) {
    static const struct gh_buffer ranges = {.data = &resident, .used_bytes = sizeof resident};
    (void)source;
    gh_residency_of_ranges(residency, &ranges, mappings);
    return 0;
}

static enum gh_inspect_error explain(const struct gh_source *source, struct gh_lines *lines, long error) {
    (void)source, (void)lines, (void)error;
    return GH_INSPECT_CORRUPT;
}

static void typed_facts_do_without_files(void **state) {
    (void)state;
    static const struct gh_facts facts = {give_process,   describe, give_threads, give_mappings,
                                          give_residency, explain,  NULL,         NULL};
    fake_reset();
    struct gh_source sources[] = {*fake_source(), *fake_source()};
    sources[1].open = NULL;
    sources[1].facts = &facts;
    struct gh_collector *collectors[2];
    struct gh_snapshot *snapshots[2];
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(gh_collector_open_source(&sources[i], &collectors[i]), GH_INSPECT_OK);
        assert_int_equal(gh_collect(collectors[i], GH_DEPTH_DEEP, &snapshots[i]), GH_INSPECT_OK);
        assert_int_equal(snapshots[i]->books, GH_INSPECT_OK);
    }
    assert_memory_equal(snapshots[1]->rss.parts, snapshots[0]->rss.parts, sizeof snapshots[0]->rss.parts);
    assert_int_equal(snapshots[1]->profile.sites[1].pinned_bytes,
                     snapshots[0]->profile.sites[1].pinned_bytes);
    assert_string_equal(snapshots[1]->profile.modules[0].path, "/bin/fake");
    assert_int_equal(snapshots[1]->state, 'T');
    gh_collector_close(collectors[0]);
    gh_collector_close(collectors[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(typed_facts_do_without_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
