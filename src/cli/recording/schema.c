#include "cli/recording/schema.h"

#define NAME_OF(constant, name) [constant] = (name),
const char *const gh_ending_names[GH_ENDING_COUNT] = {GH_ENDINGS(NAME_OF)};
const char *const gh_moment_kind_names[GH_MOMENT_KIND_COUNT] = {GH_MOMENT_KINDS(NAME_OF)};

static const char *ending_name(unsigned ending) {
    return ending < GH_ENDING_COUNT ? gh_ending_names[ending] : NULL;
}

static const char *kind_name(unsigned kind) {
    return kind < GH_MOMENT_KIND_COUNT ? gh_moment_kind_names[kind] : NULL;
}

static const char *problem_name(unsigned problem) {
    return problem < GH_INSPECT_ERROR_COUNT ? gh_inspect_error_names[problem].name : NULL;
}

static const char *depth_name(unsigned depth) {
    static const char *const names[] = {
        [GH_DEPTH_TICK] = "tick", [GH_DEPTH_SITES] = "sites", [GH_DEPTH_DEEP] = "deep"};
    return depth < GH_COUNT_OF(names) ? names[depth] : NULL;
}

/* Columns of the struct that RECORD names. */
#define COLUMN(name, type, member) GH_COLUMN(name, type, RECORD, member)
#define FIGURE(member) COLUMN(#member, FIGURE, member)
#define NAMED(name, member, name_of) GH_COLUMN_WITH(name, NAME, RECORD, member, name_of)
#define PART(constant, name, label, meaning) COLUMN(name "_bytes", FIGURE, rss.parts[constant]),
#define RSS_DETAILS                                                              \
    COLUMN("heap_bytes", FIGURE, rss.heap_bytes),                                \
        GH_PARTS(PART) COLUMN("high_water_bytes", FIGURE, rss.high_water_bytes), \
        COLUMN("huge_bytes", FIGURE, rss.huge_bytes), COLUMN("skew_bytes", FIGURE, rss.skew_bytes)

#define RECORD gh_row_key
static const struct gh_column by_id[] = {COLUMN("id", FIGURE, number), {0}};
static const struct gh_column by_process[] = {COLUMN("process_id", FIGURE, parent_id), {0}};
static const struct gh_column by_snapshot[] = {COLUMN("snapshot_id", FIGURE, parent_id), {0}};
static const struct gh_column by_site[] = {
    COLUMN("process_id", FIGURE, parent_id), COLUMN("site_id", FIGURE, number), {0}};
static const struct gh_column by_position[] = {
    COLUMN("snapshot_id", FIGURE, parent_id), COLUMN("position", FIGURE, number), {0}};
#undef RECORD

#define RECORD gh_recording_info
static const struct gh_column recording_columns[] = {
    COLUMN("version", TEXT, version),
    COLUMN("command", TEXT, command),
    COLUMN("host", TEXT, host),
    FIGURE(started_unix_ms),
    FIGURE(duration_ms),
    FIGURE(interval_ms),
    FIGURE(processes_skipped),
    FIGURE(marks_skipped),
    COLUMN("finished", BOOL, finished),
    {0},
};
const struct gh_table gh_recording_table = {"recording", by_id, recording_columns, "id", NULL};
#undef RECORD

#define RECORD gh_recorded_process
static const struct gh_column process_columns[] = {
    FIGURE(id),
    COLUMN("pid", INT, pid),
    COLUMN("parent_pid", INT, parent_pid),
    COLUMN("is_root", BOOL, is_root),
    COLUMN("name", TEXT, name),
    COLUMN("command", TEXT, command),
    FIGURE(first_ms),
    FIGURE(last_ms),
    FIGURE(peak_bytes),
    FIGURE(high_water_bytes),
    NAMED("ending", ending, ending_name),
    FIGURE(exit_status),
    FIGURE(signal),
    COLUMN("oom_killed", BOOL, oom_killed),
    NAMED("problem", problem, problem_name),
    {0},
};
const struct gh_table gh_processes_table = {"processes", NULL, process_columns, "id", NULL};
#undef RECORD

#define RECORD gh_recorded_tick
static const struct gh_column tick_columns[] = {
    FIGURE(time_ms),
    COLUMN("rss_bytes", FIGURE, rss.total_bytes),
    RSS_DETAILS,
    FIGURE(swap_bytes),
    FIGURE(pss_bytes),
    FIGURE(cgroup_bytes),
    FIGURE(threads_live),
    FIGURE(threads_seen),
    {0},
};
const struct gh_table gh_ticks_table = {"ticks", by_process, tick_columns, "process_id, time_ms",
                                        "processes"};
#undef RECORD

#define RECORD gh_recorded_moment
static const struct gh_column moment_columns[] = {
    FIGURE(process_id),
    FIGURE(id),
    FIGURE(time_ms),
    NAMED("kind", kind, kind_name),
    COLUMN("label", TEXT, label),
    NAMED("depth", depth, depth_name),
    FIGURE(rss_bytes),
    {0},
};
#undef RECORD

#define RECORD gh_snapshot
#define LARGE(member) COLUMN("large_" #member, FIGURE, heap.large.member)
#define UNMAPS(constant, name, meaning) COLUMN("large_unmaps_" name, FIGURE, heap.large.unmaps[constant]),
#define PROFILE(member) COLUMN(#member, FIGURE, profile.member)
static const struct gh_column snapshot_columns[] = {
    RSS_DETAILS,
    FIGURE(swap_bytes),
    FIGURE(pss_bytes),
    FIGURE(hugetlb_bytes),
    FIGURE(page_bytes),
    COLUMN("cgroup_limit_bytes", FIGURE, cgroup.limit_bytes),
    COLUMN("cgroup_bytes", FIGURE, cgroup.current_bytes),
    COLUMN("cgroup_oom_kills", FIGURE, cgroup.oom_kills),
    FIGURE(threads_live),
    FIGURE(threads_seen),
    COLUMN("state", LETTER, state),
    NAMED("problem", books, problem_name),
    COLUMN("library_version", CHARS, library_version),
    FIGURE(unix_ms),
    FIGURE(uptime_ms),
    FIGURE(took_us),
    FIGURE(sites_age_ms),
    FIGURE(deep_age_ms),
    COLUMN("live_bytes", FIGURE, heap.live_bytes),
    COLUMN("live_blocks", FIGURE, heap.live_blocks),
    COLUMN("mapped_bytes", FIGURE, heap.mapped_bytes),
    COLUMN("heap_threads_live", FIGURE, heap.threads_live),
    COLUMN("heap_threads_seen", FIGURE, heap.threads_seen),
    COLUMN("lock_waits", FIGURE, heap.lock_waits),
    COLUMN("quarantined_bytes", FIGURE, heap.quarantined_bytes),
    COLUMN("allowance_bytes", FIGURE, heap.allowance_bytes),
    COLUMN("release_interval_ms", SIGNED, heap.release_interval_ms),
    LARGE(live_blocks),
    LARGE(live_bytes),
    LARGE(most_live_blocks),
    LARGE(allocations),
    LARGE(frees),
    LARGE(allocated_bytes),
    LARGE(freed_bytes),
    LARGE(largest_bytes),
    LARGE(cache_hits),
    LARGE(cache_lookups),
    LARGE(cache_max_count),
    LARGE(cache_max_entry_bytes),
    GH_UNMAP_REASONS(UNMAPS) LARGE(unmaps_total),
    PROFILE(sample_bytes),
    PROFILE(samples_dropped),
    PROFILE(depot_stacks),
    PROFILE(depot_bytes),
    PROFILE(depot_dropped),
    PROFILE(cold_idle_ms),
    PROFILE(site_count),
    {0},
};
const struct gh_table gh_snapshots_table = {"snapshots", moment_columns, snapshot_columns, "id", "processes"};
#undef RECORD

#define RECORD gh_class_snapshot
#define SKIPS(constant, name, meaning) COLUMN("skipped_" name, FIGURE, releases_skipped[constant]),
static const struct gh_column class_columns[] = {
    FIGURE(size_bytes),
    COLUMN("is_runs", BOOL, is_runs),
    FIGURE(popped),
    FIGURE(pushed),
    FIGURE(live_blocks),
    FIGURE(live_bytes),
    FIGURE(total_blocks),
    FIGURE(mapped_bytes),
    FIGURE(resident_bytes),
    FIGURE(pinned_bytes),
    FIGURE(retained_bytes),
    FIGURE(region),
    FIGURE(releases_attempted),
    GH_SKIP_REASONS(SKIPS) FIGURE(released_bytes),
    FIGURE(last_released_bytes),
    FIGURE(last_release_ms_ago),
    FIGURE(latest_pushed_bytes),
    {0},
};
const struct gh_table gh_classes_table = {"classes", by_snapshot, class_columns, "snapshot_id, size_bytes",
                                          "snapshots"};
#undef RECORD

#define RECORD gh_cached_mapping
static const struct gh_column cache_columns[] = {
    FIGURE(address), FIGURE(bytes), FIGURE(freed_ms_ago), COLUMN("released", BOOL, released), {0}};
const struct gh_table gh_large_cache_table = {"large_cache", by_position, cache_columns,
                                              "snapshot_id, position", "snapshots"};
#undef RECORD

#define RECORD gh_site
static const struct gh_column site_total_columns[] = {
    COLUMN("site_id", INT, id), FIGURE(live_bytes),
    FIGURE(live_blocks),        FIGURE(live_samples),
    FIGURE(allocated_bytes),    FIGURE(allocated_blocks),
    FIGURE(allocated_samples),  FIGURE(pinned_bytes),
    FIGURE(cold_bytes),         {0},
};
const struct gh_table gh_site_totals_table = {"site_totals", by_snapshot, site_total_columns,
                                              "snapshot_id, site_id", "snapshots"};
#undef RECORD

#define RECORD gh_recorded_access
static const struct gh_column access_columns[] = {
    COLUMN("working_set", TEXT, working_set), COLUMN("structs", TEXT, structs), {0}};
const struct gh_table gh_access_table = {"access_reports", by_snapshot, access_columns, "snapshot_id",
                                         "snapshots"};
#undef RECORD

#define RECORD gh_stack_row
static const struct gh_column site_columns[] = {COLUMN("frame_ids", TEXT, frame_ids), {0}};
const struct gh_table gh_sites_table = {"sites", by_site, site_columns, "process_id, site_id", "processes"};
#undef RECORD

#define RECORD gh_frame
static const struct gh_column frame_columns[] = {
    COLUMN("function", TEXT, function),
    COLUMN("file", TEXT, file),
    COLUMN("line", INT, line),
    COLUMN("inlined", BOOL, inlined),
    COLUMN("module", TEXT, module),
    COLUMN("build_id", TEXT, build_id),
    FIGURE(address),
    {0},
};
const struct gh_table gh_frames_table = {"frames", by_id, frame_columns, "id", NULL};
#undef RECORD

static const struct gh_table *const tables[] = {
    &gh_recording_table,   &gh_processes_table,   &gh_ticks_table,  &gh_snapshots_table, &gh_classes_table,
    &gh_large_cache_table, &gh_site_totals_table, &gh_access_table, &gh_sites_table,     &gh_frames_table,
};

void gh_schema_create(struct gh_database *database) {
    gh_database_execute(database, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                        GH_RECORDING_APPLICATION_ID, GH_RECORDING_FORMAT);
    for (size_t i = 0; i < GH_COUNT_OF(tables); i++)
        gh_database_create(database, tables[i]);
    gh_database_execute(database, "CREATE INDEX snapshots_by_process ON snapshots (process_id, time_ms)");
}

void gh_schema_cascade(struct gh_database *database) {
    for (size_t i = 0; i < GH_COUNT_OF(tables); i++) {
        const struct gh_table *table = tables[i];
        /* A foreign key would also cascade when its parent is only replaced. */
        if (table->parent != NULL)
            gh_database_execute(database,
                                "CREATE TEMP TRIGGER delete_%s AFTER DELETE ON %s "
                                "BEGIN DELETE FROM %s WHERE %s = old.id; END",
                                table->name, table->parent, table->name, table->head[0].name);
    }
}

void gh_schema_upgrade(struct gh_database *database, uint64_t format) {
    /* Entry n is the SQL that takes format n to n + 1. There is no format 0. */
    static const char *const steps[] = {NULL};
    _Static_assert(GH_COUNT_OF(steps) == GH_RECORDING_FORMAT, "each format needs a step that leads to it");
    for (; format < GH_COUNT_OF(steps); format++) {
        if (steps[format] == NULL)
            gh_database_check(database, SQLITE_CORRUPT);
        else
            gh_database_execute(database, "%s", steps[format]);
    }
}
