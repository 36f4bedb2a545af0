#include "cli/recording/schema.h"

#include "cli/recording/mapping_rows.h"
#include "cli/recording/scans.h"

#define NAME_OF(constant, name) [constant] = (name),
const char *const gh_ending_names[GH_ENDING_COUNT] = {GH_ENDINGS(NAME_OF)};
const char *const gh_moment_kind_names[GH_MOMENT_KIND_COUNT] = {GH_MOMENT_KINDS(NAME_OF)};

static const char *ending_name(unsigned ending) {
    return ending < GH_ENDING_COUNT ? gh_ending_names[ending] : NULL;
}

static const char *kind_name(unsigned kind) {
    return kind < GH_MOMENT_KIND_COUNT ? gh_moment_kind_names[kind] : NULL;
}

static const char *depth_name(unsigned depth) {
    static const char *const names[] = {
        [GH_DEPTH_TICK] = "tick", [GH_DEPTH_SITES] = "sites", [GH_DEPTH_DEEP] = "deep"};
    return depth < GH_COUNT_OF(names) ? names[depth] : NULL;
}

/* Columns of the struct that RECORD names. */
#define COLUMN(name, type, member) GH_FIELD(name, type, RECORD, member, )
#define FIGURE(member) COLUMN(#member, FIGURE, member)
#define NAMED(name, member, namer) GH_FIELD(name, NAME, RECORD, member, .name_of = (namer))

#define RECORD gh_row_key
static const struct gh_model_field by_id[] = {COLUMN("id", FIGURE, number), {0}};
static const struct gh_model_field by_process[] = {COLUMN("process_id", FIGURE, parent_id), {0}};
static const struct gh_model_field by_snapshot[] = {COLUMN("snapshot_id", FIGURE, parent_id), {0}};
static const struct gh_model_field by_site[] = {
    COLUMN("process_id", FIGURE, parent_id), COLUMN("site_id", FIGURE, number), {0}};
static const struct gh_model_field by_position[] = {
    COLUMN("snapshot_id", FIGURE, parent_id), COLUMN("position", FIGURE, number), {0}};
#undef RECORD

#define RECORD gh_recording_info
static const struct gh_model_field recording_columns[] = {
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
static const struct gh_model_field process_columns[] = {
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
    NAMED("problem", problem, gh_problem_name),
    COLUMN("own_peak_bytes", FIGURE, footprint.own_bytes),
    COLUMN("backed_peak_bytes", FIGURE, footprint.backed_bytes),
    COLUMN("had_socket", BOOL, had_socket),
    {0},
};
const struct gh_table gh_processes_table = {"processes", NULL, process_columns, "id", NULL};
#undef RECORD

const struct gh_table gh_ticks_table = {"ticks", by_process, gh_tick_fields, "process_id, time_ms",
                                        "processes"};
const struct gh_table gh_service_ticks_table = {"service_ticks", NULL, gh_service_tick_fields, "time_ms",
                                                NULL};

#define RECORD gh_recorded_moment
static const struct gh_model_field moment_columns[] = {
    FIGURE(process_id),
    FIGURE(id),
    FIGURE(time_ms),
    NAMED("kind", kind, kind_name),
    COLUMN("label", TEXT, label),
    NAMED("depth", depth, depth_name),
    {0},
};
const struct gh_table gh_snapshots_table = {"snapshots", moment_columns, gh_snapshot_fields, "id",
                                            "processes"};
static const struct gh_model_field moment_size[] = {
    FIGURE(rss_bytes),
    FIGURE(live_bytes),
    COLUMN("id IN (SELECT snapshot_id FROM scans)", BOOL, is_scanned),
    {0}};
const struct gh_table gh_moments_table = {"snapshots", moment_columns, moment_size, "id", "processes"};
#undef RECORD

const struct gh_table gh_classes_table = {"classes", by_snapshot, gh_class_fields, "snapshot_id, size_bytes",
                                          "snapshots"};
const struct gh_table gh_large_cache_table = {"large_cache", by_position, gh_cached_mapping_fields,
                                              "snapshot_id, position", "snapshots"};
const struct gh_table gh_site_totals_table = {"site_totals", by_snapshot, gh_site_fields,
                                              "snapshot_id, site_id", "snapshots"};

const struct gh_table gh_crashes_table = {"crashes", by_process, gh_crash_fields, "process_id", "processes"};

#define RECORD gh_recorded_access
static const struct gh_model_field access_columns[] = {
    COLUMN("working_set", TEXT, working_set), COLUMN("structs", TEXT, structs), {0}};
const struct gh_table gh_access_table = {"access_reports", by_snapshot, access_columns, "snapshot_id",
                                         "snapshots"};
#undef RECORD

#define RECORD gh_stack_row
static const struct gh_model_field site_columns[] = {COLUMN("frame_ids", TEXT, frame_ids), {0}};
const struct gh_table gh_sites_table = {"sites", by_site, site_columns, "process_id, site_id", "processes"};
#undef RECORD

#define RECORD gh_frame
static const struct gh_model_field frame_columns[] = {
    COLUMN("function", TEXT, function),
    COLUMN("file", TEXT, file),
    COLUMN("line", INT, line),
    COLUMN("inlined", BOOL, inlined),
    COLUMN("module", TEXT, module),
    COLUMN("build_id", TEXT, build_id),
    FIGURE(address),
    COLUMN("language", TEXT, language),
    COLUMN("why_unnamed", TEXT, why_unnamed),
    {0},
};
const struct gh_table gh_frames_table = {"frames", by_id, frame_columns, "id", NULL};
#undef RECORD

static const struct gh_table *const tables[] = {
    &gh_recording_table, &gh_processes_table,   &gh_ticks_table,         &gh_snapshots_table,
    &gh_classes_table,   &gh_large_cache_table, &gh_site_totals_table,   &gh_access_table,
    &gh_sites_table,     &gh_frames_table,      &gh_service_ticks_table, &gh_mappings_table,
    &gh_scans_table,     &gh_lost_groups_table, &gh_holders_table,       &gh_scanned_sites_table,
    &gh_crashes_table,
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
                                table->name, table->parent, table->name, table->head[0].column);
    }
}

void gh_schema_upgrade(struct gh_database *database, uint64_t format) {
    /* Entry n is what takes format n to n + 1, once it has every table and column. New ones start as NULL. */
    static const char *const steps[] = {
        [1] = "INSERT OR IGNORE INTO service_ticks (time_ms, processes, unread_processes, pss_bytes, "
              "rss_bytes, cgroup_bytes)"
              " SELECT time_ms, 1, 0, pss_bytes, rss_bytes, cgroup_bytes FROM ticks"
              " WHERE (SELECT count(DISTINCT pid) FROM processes) = 1",
        [2] = "",
        [3] = "",
    };
    _Static_assert(GH_COUNT_OF(steps) == GH_RECORDING_FORMAT, "each format needs a step that leads to it");
    if (format >= GH_RECORDING_FORMAT)
        return;
    /* Every format has these, and an empty one in place of a lost one would hide the damage. */
    gh_database_check(database, format == 0 ? SQLITE_CORRUPT : SQLITE_OK);
    gh_database_execute(database,
                        "SELECT 1 FROM recording, processes, ticks, snapshots, classes, large_cache, "
                        "site_totals, access_reports, sites, frames LIMIT 0");
    for (size_t i = 0; i < GH_COUNT_OF(tables); i++)
        gh_database_complete(database, tables[i]);
    for (; format < GH_COUNT_OF(steps) && database->error == 0; format++)
        gh_database_execute(database, "%s", steps[format]);
}
