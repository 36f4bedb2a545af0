/* Makes a recording, and thins it so that its size is bounded however long it runs.
 *
 * What is added becomes visible to readers, and safe from SIGKILL, at the next commit, unless a reader has
 * kept the log from being emptied for so long that it is full. The first failure is
 * said once; the file then stays as it was at the last commit, and later calls do nothing. The writer has no
 * clock: every time comes from the caller. One thread at a time. */
#ifndef GH_CLI_RECORDING_WRITER_H
#define GH_CLI_RECORDING_WRITER_H

#include "cli/recording/recording.h"

/* Thinning starts here, which leaves room under 200 MB for the log and for what arrives meanwhile. */
#define GH_RECORDING_BUDGET_BYTES (128 * GH_MIB)

struct gh_writer;
struct gh_writer_process;

/* `path` is an empty file. Says what is wrong and gives NULL on failure. */
struct gh_writer *gh_writer_open(const char *path, const struct gh_recording_info *info,
                                 uint64_t budget_bytes);
/* Commits, marks the recording finished, and leaves one file. False if anything could not be stored. */
bool gh_writer_close(struct gh_writer *writer, uint64_t time_ms);
/* The same, followed by gh_recording_open, but sooner done. */
bool gh_writer_close_to_read(struct gh_writer *writer, uint64_t time_ms, struct gh_recording **recording);
/* False once the writer has failed. */
bool gh_writer_commit(struct gh_writer *writer, uint64_t time_ms);

void gh_writer_count_skipped_process(struct gh_writer *writer);
void gh_writer_count_skipped_marks(struct gh_writer *writer, uint64_t count);

/* Takes the pids, the texts, `is_root`, `first_ms` and `problem` from `identity`. */
struct gh_writer_process *gh_writer_begin_process(struct gh_writer *writer,
                                                  const struct gh_recorded_process *identity);
uint64_t gh_writer_process_id(const struct gh_writer_process *process);
void gh_writer_set_problem(struct gh_writer_process *process, enum gh_inspect_error problem);
/* These reach the file with the next reading, or with the end. */
void gh_writer_set_footprint(struct gh_writer_process *process, uint64_t high_water_bytes,
                             struct gh_footprint footprint);
void gh_writer_note_socket(struct gh_writer_process *process);
/* Takes `last_ms` and the fields about the ending from `end`, and frees `process`. */
void gh_writer_end_process(struct gh_writer_process *process, const struct gh_recorded_process *end);

struct gh_reading {
    const struct gh_snapshot *snapshot;
    uint64_t time_ms;
    enum gh_moment_kind kind; /* a mark, the exit, or else GH_MOMENT_LATEST */
    const char *label;
    struct gh_recorded_access access;
};

/* Stores a tick, and the snapshot. That of a mark or the exit is kept. Any other is kept until the next one,
 * and for longer if it is the peak or a periodic one is due. */
void gh_writer_add_reading(struct gh_writer_process *process, const struct gh_reading *reading);

void gh_writer_add_service_tick(struct gh_writer *writer, const struct gh_service_tick *tick);

/* May come after the process has ended. A frame is known by its address, so it must outlive the writer. */
void gh_writer_add_stack(struct gh_writer *writer, uint64_t process_id, uint32_t site_id,
                         const struct gh_frame *const *frames, size_t count);
/* For a frame that has changed in place. */
void gh_writer_update_frame(struct gh_writer *writer, const struct gh_frame *frame);

#endif
