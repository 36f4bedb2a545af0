/* Keeps a recording small, however long it runs. The root, and each process's peak and end, always stay. */
#include "cli/recording/writer_state.h"

enum { MIN_TICKS = 64, MIN_PERIODIC = 4, MAX_ROUNDS = 8 };

/* The newest quarter stays whole. The rest is cut into as many equal stretches, and each keeps its highest
 * tick, so that no spike is lost. */
static uint64_t thin_series(struct gh_database *database, const char *rows, const char *height,
                            uint64_t first_ms, uint64_t most) {
    uint64_t quarter = most / 4;
    uint64_t recent_ms = gh_database_number(
        database, "SELECT time_ms FROM %s ORDER BY time_ms DESC LIMIT 1 OFFSET %" PRIu64, rows, quarter);
    /* A power of two, so that stretches merge whole as the run gets longer. */
    uint64_t stretch_ms = 1;
    while (first_ms + stretch_ms * quarter < recent_ms)
        stretch_ms *= 2;
    gh_database_execute(database,
                        "DELETE FROM %s AND time_ms < %" PRIu64 " AND time_ms NOT IN (SELECT time_ms FROM"
                        " (SELECT time_ms, max(%s) FROM %s AND time_ms < %" PRIu64
                        " GROUP BY time_ms / %" PRIu64 "))",
                        rows, recent_ms, height, rows, recent_ms, stretch_ms);
    return gh_database_number(database, "SELECT count(*) FROM %s", rows);
}

static void thin_ticks(struct gh_writer_process *process) {
    char *rows = xasprintf("ticks WHERE process_id = %" PRIu64, process->row.id);
    process->tick_count = thin_series(&process->writer->database, rows, "rss_bytes", process->row.first_ms,
                                      process->writer->max_ticks);
    free(rows);
}

void gh_thin_service(struct gh_writer *writer) {
    writer->service_tick_count =
        thin_series(&writer->database, "service_ticks WHERE true", "pss_bytes", 0, GH_MOST_SERVICE_TICKS);
}

static void thin_periodic(struct gh_writer_process *process) {
    struct gh_database *database = &process->writer->database;
    process->periodic_gap_ms *= 2;
    char *periodic =
        xasprintf("snapshots WHERE process_id = %" PRIu64 " AND kind = 'periodic'", process->row.id);
    gh_database_execute(database,
                        "DELETE FROM %s AND id NOT IN (SELECT min(id) FROM %s GROUP BY (time_ms - %" PRIu64
                        ") / %" PRIu64 ")",
                        periodic, periodic, process->row.first_ms, process->periodic_gap_ms);
    process->periodic_count = gh_database_number(database, "SELECT count(*) FROM %s", periodic);
    free(periodic);
}

void gh_thin_process(struct gh_writer_process *process) {
    if (process->tick_count > process->writer->max_ticks)
        thin_ticks(process);
    while (process->periodic_count > process->writer->max_periodic)
        thin_periodic(process);
}

/* ---- Over the budget ---- */

#define ENDED "(SELECT id FROM processes WHERE ending != 'running' AND NOT is_root)"
/* As gh_outdoes_peak has it, the peak is the highest RSS, or the most live heap within 2% of that. */
#define HIGHEST                                                                                        \
    "SELECT id, process_id, max(rss_bytes) AS top_bytes FROM snapshots WHERE depth = 'deep' GROUP BY " \
    "process_id"
#define FULLEST                                                                                          \
    "SELECT near.id AS id, max(live_bytes) FROM snapshots AS near JOIN (" HIGHEST ") USING (process_id)" \
    " WHERE depth = 'deep' AND rss_bytes + rss_bytes / 50 >= top_bytes GROUP BY process_id"
/* Marks that are neither the peak nor the end of their process. */
#define SPARE_MARKS                                                                                      \
    "kind = 'mark' AND id NOT IN (SELECT id FROM (" HIGHEST ")) AND id NOT IN (SELECT id FROM (" FULLEST \
    "))"                                                                                                 \
    " AND id NOT IN (SELECT max(id) FROM snapshots GROUP BY process_id)"

/* Of the processes that ended, those with the lower peaks go, and last those that crashed or lost memory. The
 * newest stays, so that gaps in the ids show the loss. */
static void halve_ended_processes(struct gh_writer *writer) {
    gh_database_execute(&writer->database,
                        "DELETE FROM processes WHERE id IN (SELECT id FROM processes WHERE id IN " ENDED
                        " AND id < (SELECT max(id) FROM processes)"
                        " ORDER BY id IN (SELECT process_id FROM crashes),"
                        " (SELECT total(lost_bytes) FROM snapshots JOIN scans ON snapshot_id = snapshots.id"
                        " WHERE process_id = processes.id), peak_bytes, id"
                        " LIMIT (SELECT count(*) / 2 FROM " ENDED "))");
    writer->info.processes_skipped += (uint64_t)sqlite3_changes(writer->database.handle);
}

/* A third of the marks go: repeats of a label before the first with it, and where they lie closest. */
static void thin_marks(struct gh_writer *writer) {
    gh_database_execute(
        &writer->database,
        "DELETE FROM snapshots WHERE id IN (SELECT id FROM (SELECT id,"
        " row_number() OVER (PARTITION BY process_id, label ORDER BY id) AS repeat,"
        " time_ms - lag(time_ms) OVER (ORDER BY id) AS gap, row_number() OVER (ORDER BY id) AS place"
        " FROM snapshots WHERE " SPARE_MARKS ") ORDER BY repeat = 1, place %% 2, gap"
        " LIMIT (SELECT count(*) / 3 FROM snapshots WHERE " SPARE_MARKS "))");
    writer->info.marks_skipped += (uint64_t)sqlite3_changes(writer->database.handle);
}

static void halve_histories(struct gh_writer *writer) {
    writer->max_ticks = GH_MAX(writer->max_ticks / 2, MIN_TICKS);
    writer->max_periodic = GH_MAX(writer->max_periodic / 2, MIN_PERIODIC);
    struct gh_writer_process *process = NULL;
    LIST_FOREACH(process, &writer->processes, link) {
        gh_thin_process(process);
    }
}

/* Roughly the bytes of the snapshots that `condition` picks. */
static uint64_t weigh_snapshots(struct gh_database *database, const char *condition) {
    return gh_database_number(
        database,
        "SELECT total(300 + 60 * (SELECT count(*) FROM classes WHERE snapshot_id = id) +"
        " 40 * (SELECT count(*) FROM site_totals WHERE snapshot_id = id) +"
        " (SELECT total(45 + length(name)) FROM mappings WHERE snapshot_id = id) +"
        " (SELECT total(30 + length(name)) FROM holders WHERE snapshot_id = id) +"
        " 35 * (SELECT count(*) FROM lost_groups WHERE snapshot_id = id) +"
        " 25 * (SELECT count(*) FROM scanned_sites WHERE snapshot_id = id) +"
        " (SELECT total(length(working_set)) + total(length(structs)) FROM access_reports"
        " WHERE snapshot_id = id))"
        " FROM snapshots WHERE %s",
        condition);
}

static void thin_heaviest(struct gh_writer *writer) {
    struct gh_database *database = &writer->database;
    uint64_t ended_bytes =
        weigh_snapshots(database, "process_id IN " ENDED) +
        gh_database_number(database, "SELECT 70 * count(*) FROM ticks WHERE process_id IN " ENDED) +
        gh_database_number(database, "SELECT sum(length(command) + 60) FROM processes WHERE id IN " ENDED) +
        gh_database_number(database,
                           "SELECT sum(length(frame_ids) + 15) FROM sites WHERE process_id IN " ENDED);
    uint64_t mark_bytes = weigh_snapshots(database, SPARE_MARKS " AND process_id NOT IN " ENDED);
    uint64_t history_bytes = 0;
    if (writer->max_ticks > MIN_TICKS)
        history_bytes =
            weigh_snapshots(database, "kind = 'periodic' AND process_id NOT IN " ENDED) +
            gh_database_number(database, "SELECT 70 * count(*) FROM ticks WHERE process_id NOT IN " ENDED);
    if (history_bytes >= ended_bytes && history_bytes >= mark_bytes)
        halve_histories(writer);
    else if (ended_bytes >= mark_bytes)
        halve_ended_processes(writer);
    else
        thin_marks(writer);
}

static uint64_t used_bytes(struct gh_database *database) {
    return (gh_database_number(database, "PRAGMA page_count") -
            gh_database_number(database, "PRAGMA freelist_count")) *
           gh_database_number(database, "PRAGMA page_size");
}

void gh_thin_recording(struct gh_writer *writer) {
    struct gh_database *database = &writer->database;
    if (used_bytes(database) <= writer->thin_at_bytes)
        return;
    uint64_t step_bytes = writer->budget_bytes / 8;
    for (int round = 0; round < MAX_ROUNDS && used_bytes(database) > writer->budget_bytes - step_bytes;
         round++)
        thin_heaviest(writer);
    /* If what must stay is over the budget by itself, trying again at every commit would not help. */
    writer->thin_at_bytes = GH_MAX(writer->budget_bytes, used_bytes(database) + step_bytes);
}
