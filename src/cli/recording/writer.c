/* The writer's file, processes and stacks. */
#include "cli/common/message.h"
#include "cli/recording/reader_state.h"
#include "cli/recording/writer_state.h"

#include <stdio.h>

enum { MAX_TICKS = 16384, MAX_PERIODIC = 64, FIRST_PERIODIC_GAP_MS = 500 };

struct frame_id {
    const struct gh_frame *frame;
    uint64_t id;
};

static hashval_t hash_frame(const void *entry) {
    return htab_hash_pointer(((const struct frame_id *)entry)->frame);
}

static int same_frame(const void *a, const void *b) {
    return ((const struct frame_id *)a)->frame == ((const struct frame_id *)b)->frame;
}

static void free_writer(struct gh_writer *writer) {
    gh_database_close(&writer->log.prober);
    gh_database_close(&writer->database);
    htab_delete(writer->frame_ids);
    free(writer->path);
    free(writer);
}

static void put_info(struct gh_writer *writer) {
    gh_database_put(&writer->database, &gh_recording_table, &(struct gh_row_key){.number = 1}, &writer->info);
}

struct gh_writer *gh_writer_open(const char *path, const struct gh_recording_info *info,
                                 uint64_t budget_bytes) {
    struct gh_writer *writer = xmalloc(sizeof *writer);
    *writer = (struct gh_writer){.path = xstrdup(path),
                                 .info = *info,
                                 .frame_ids = htab_create(1024, hash_frame, same_frame, free),
                                 .budget_bytes = budget_bytes,
                                 .thin_at_bytes = budget_bytes,
                                 .max_ticks = MAX_TICKS,
                                 .max_periodic = MAX_PERIODIC};
    struct gh_database *database = &writer->database;
    gh_database_open(database, path, "mode=rw");
    /* The tables go into the file itself, before there is a log, so that the file alone is always a
     * recording. */
    gh_database_execute(database, "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;"
                                  "PRAGMA journal_mode = MEMORY; BEGIN");
    gh_schema_create(database);
    put_info(writer);
    gh_database_execute(database, "COMMIT");
    gh_writer_start_log(writer);
    if (database->error == 0)
        return writer;
    gh_say("cannot write the recording %s: %s; choose another place with -o FILE", path,
           gh_database_problem(database));
    free_writer(writer);
    return NULL;
}

static bool still_writing(struct gh_writer *writer) {
    struct gh_database *database = &writer->database;
    if (database->error != 0 && !writer->failure_said) {
        writer->failure_said = true;
        gh_say("cannot write to %s any more: %s. The recording stops here and keeps what it has; the program "
               "is not affected. Make room, or choose another place with -o FILE",
               writer->path, gh_database_problem(database));
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    }
    return database->error == 0;
}

bool gh_writer_commit(struct gh_writer *writer, uint64_t time_ms) {
    gh_thin_recording(writer);
    writer->info.duration_ms = time_ms;
    put_info(writer);
    gh_writer_commit_log(writer, time_ms);
    return still_writing(writer);
}

static bool finish(struct gh_writer *writer, uint64_t time_ms) {
    writer->info.finished = true;
    bool complete = gh_writer_commit(writer, time_ms);
    /* Without a log, the file opens from read-only places. This fails while a reader has it open; the last
     * one to close it then folds the log in. */
    sqlite3_exec(writer->database.handle, "ROLLBACK", NULL, NULL, NULL);
    /* A journal on the disk is of use only if it is synced. */
    sqlite3_exec(writer->database.handle,
                 writer->log.is_synced ? "PRAGMA journal_mode = DELETE" : "PRAGMA journal_mode = MEMORY",
                 NULL, NULL, NULL);
    return complete;
}

bool gh_writer_close(struct gh_writer *writer, uint64_t time_ms) {
    bool complete = finish(writer, time_ms);
    free_writer(writer);
    return complete;
}

bool gh_writer_close_to_read(struct gh_writer *writer, uint64_t time_ms, struct gh_recording **recording) {
    bool complete = finish(writer, time_ms);
    *recording = gh_recording_take_over(&writer->database, writer->path);
    free_writer(writer);
    return complete;
}

void gh_writer_count_skipped_process(struct gh_writer *writer) {
    writer->info.processes_skipped++;
}

void gh_writer_count_skipped_marks(struct gh_writer *writer, uint64_t count) {
    writer->info.marks_skipped += count;
}

/* ---- Processes ---- */

static void put_process(struct gh_writer_process *process) {
    gh_database_put(&process->writer->database, &gh_processes_table, NULL, &process->row);
}

struct gh_writer_process *gh_writer_begin_process(struct gh_writer *writer,
                                                  const struct gh_recorded_process *identity) {
    struct gh_writer_process *process = xcalloc(1, sizeof *process);
    process->writer = writer;
    process->periodic_gap_ms = FIRST_PERIODIC_GAP_MS;
    snprintf(process->name, sizeof process->name, "%s", identity->name);
    snprintf(process->command, sizeof process->command, "%s", identity->command);
    process->row = (struct gh_recorded_process){.id = ++writer->last_process_id,
                                                .pid = identity->pid,
                                                .parent_pid = identity->parent_pid,
                                                .is_root = identity->is_root,
                                                .name = process->name,
                                                .command = process->command,
                                                .first_ms = identity->first_ms,
                                                .last_ms = identity->first_ms,
                                                .peak_bytes = GH_UNMEASURED,
                                                .high_water_bytes = GH_UNMEASURED,
                                                .footprint = {GH_UNMEASURED, GH_UNMEASURED},
                                                .exit_status = GH_UNMEASURED,
                                                .signal = GH_UNMEASURED,
                                                .problem = identity->problem};
    LIST_INSERT_HEAD(&writer->processes, process, link);
    put_process(process);
    return process;
}

uint64_t gh_writer_process_id(const struct gh_writer_process *process) {
    return process->row.id;
}

void gh_writer_set_problem(struct gh_writer_process *process, enum gh_inspect_error problem) {
    process->row.problem = problem;
    put_process(process);
}

void gh_writer_set_footprint(struct gh_writer_process *process, uint64_t high_water_bytes,
                             struct gh_footprint footprint) {
    process->row.high_water_bytes = high_water_bytes;
    process->row.footprint = footprint;
}

void gh_writer_note_socket(struct gh_writer_process *process) {
    process->row.had_socket = true;
}

void gh_writer_end_process(struct gh_writer_process *process, const struct gh_recorded_process *end) {
    process->row.last_ms = GH_MAX(process->row.last_ms, end->last_ms);
    process->row.ending = end->ending;
    process->row.exit_status = end->exit_status;
    process->row.signal = end->signal;
    process->row.oom_killed = end->oom_killed;
    put_process(process);
    LIST_REMOVE(process, link);
    gh_forget_snapshot(&process->peak);
    gh_forget_snapshot(&process->latest);
    free(process);
}

/* ---- Stacks ---- */

static uint64_t store_frame(struct gh_writer *writer, const struct gh_frame *frame) {
    struct frame_id key = {.frame = frame};
    void **slot = htab_find_slot(writer->frame_ids, &key, INSERT);
    if (*slot == NULL) {
        key.id = htab_elements(writer->frame_ids);
        *slot = xmemdup(&key, sizeof key, sizeof key);
        gh_database_put(&writer->database, &gh_frames_table, &(struct gh_row_key){.number = key.id}, frame);
    }
    return ((const struct frame_id *)*slot)->id;
}

void gh_writer_add_stack(struct gh_writer *writer, uint64_t process_id, uint32_t site_id,
                         const struct gh_frame *const *frames, size_t count) {
    enum { ID_TEXT = sizeof ",18446744073709551615" };
    char *ids = xmalloc(count * ID_TEXT + sizeof "[]");
    char *end = stpcpy(ids, "[");
    for (size_t i = 0; i < count; i++)
        end += snprintf(end, ID_TEXT, "%s%" PRIu64, i == 0 ? "" : ",", store_frame(writer, frames[i]));
    memcpy(end, "]", sizeof "]");
    gh_database_put(&writer->database, &gh_sites_table,
                    &(struct gh_row_key){.parent_id = process_id, .number = site_id},
                    &(struct gh_stack_row){ids});
    free(ids);
}

void gh_writer_update_frame(struct gh_writer *writer, const struct gh_frame *frame) {
    const struct frame_id *stored = htab_find(writer->frame_ids, &(struct frame_id){.frame = frame});
    if (stored != NULL)
        gh_database_put(&writer->database, &gh_frames_table, &(struct gh_row_key){.number = stored->id},
                        frame);
}
