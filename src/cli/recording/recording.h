/* A recording: one SQLite file with the history of a tree of processes. docs/recordings.md has the schema.
 *
 * This header has what a recording holds and how to read it; writer.h makes one. Every `time_ms` counts from
 * the start of the recording, and a figure that was not measured is GH_UNMEASURED. Texts are the target's own
 * bytes. An open recording does not change, even while its file is written: open it again to see more. What
 * the functions give belongs to the recording until it is closed, unless they say otherwise. */
#ifndef GH_CLI_RECORDING_RECORDING_H
#define GH_CLI_RECORDING_RECORDING_H

#include "cli/model/model.h"
#include "cli/symbols/symbols.h"

#define GH_RECORDING_SUFFIX ".glassheap"

struct gh_recording_info {
    const char *version; /* of the glassheap that wrote it */
    const char *command; /* that `run` started, or of the process that `record` was given */
    const char *host;
    uint64_t started_unix_ms;
    uint64_t duration_ms;
    uint64_t interval_ms;
    uint64_t processes_skipped; /* seen, but too small and brief to read, or thinned out later */
    uint64_t marks_skipped;     /* made by a process that could not be read, or thinned out later */
    bool finished;              /* false while it is written, and if the recorder was killed */
};

#define GH_ENDINGS(X)                                                                        \
    X(GH_ENDING_RUNNING, "running") /* when it was last seen */                              \
    X(GH_ENDING_EXIT, "exit")       /* with `exit_status`, if the recorder could learn it */ \
    X(GH_ENDING_SIGNAL, "signal")                                                            \
    X(GH_ENDING_EXEC, "exec") /* another entry has the same pid */                           \
    X(GH_ENDING_GONE, "gone") /* by _exit or a signal, and only its parent was told which */

#define GH_MOMENT_KINDS(X)                                                    \
    X(GH_MOMENT_PERIODIC, "periodic")                                         \
    X(GH_MOMENT_PEAK, "peak") /* the highest, unless a mark or the exit is */ \
    X(GH_MOMENT_MARK, "mark")                                                 \
    X(GH_MOMENT_EXIT, "exit")                                                 \
    X(GH_MOMENT_LATEST, "latest") /* the last reading; the one kind that may not be deep */

#define GH_RECORDING_CONSTANT(constant, name) constant,
enum gh_ending { GH_ENDINGS(GH_RECORDING_CONSTANT) GH_ENDING_COUNT };
enum gh_moment_kind { GH_MOMENT_KINDS(GH_RECORDING_CONSTANT) GH_MOMENT_KIND_COUNT };
extern const char *const gh_ending_names[GH_ENDING_COUNT];
extern const char *const gh_moment_kind_names[GH_MOMENT_KIND_COUNT];

/* A process that stays below this may come and go unseen. */
#define GH_SMALL_PROCESS_BYTES (8 * GH_MIB)

/* A process's highest RSS by the kernel's own record, which no reading can miss, without what it inherited.
 */
struct gh_footprint {
    uint64_t own_bytes;
    uint64_t
        backed_bytes; /* in a worker's inherited mappings, or in a program's files: others map them too */
};

/* One program in one process: exec ends an entry and begins another. */
struct gh_recorded_process {
    uint64_t id;
    int pid, parent_pid;
    bool is_root; /* the process that the recorder was given */
    const char *name, *command;
    uint64_t first_ms, last_ms; /* when it was first and last seen */
    uint64_t peak_bytes;        /* the highest RSS of any reading; unmeasured if it has none */
    uint64_t high_water_bytes;  /* the kernel's, at the last glance */
    struct gh_footprint footprint;
    bool had_socket;
    enum gh_ending ending;
    uint64_t exit_status, signal;
    bool oom_killed;
    enum gh_inspect_error problem; /* why it, or its books, could not be read at the last try */
};

/* A stored snapshot. */
struct gh_recorded_moment {
    uint64_t id, process_id;
    uint64_t time_ms;
    enum gh_moment_kind kind;
    const char *label; /* NULL unless it is a mark */
    uint64_t rss_bytes;
    enum gh_depth depth;
    /* Only in a list of moments. */
    uint64_t live_bytes; /* may be unmeasured */
    bool is_scanned;     /* for lost blocks */
};

/* The values of a report's `working_set` and `structs`, as JSON text; NULL where they were not measured. */
struct gh_recorded_access {
    const char *working_set, *structs;
};

struct gh_site_point {
    uint64_t time_ms;
    uint64_t live_bytes, live_samples;
};

struct gh_recording;

/* Says what is wrong and gives NULL if the file is missing, foreign, truncated or newer. */
struct gh_recording *gh_recording_open(const char *path);
void gh_recording_close(struct gh_recording *recording);
const char *gh_recording_path(const struct gh_recording *recording);

/* Damage that shows later is said once. From then on this is true, and lists may be short. */
bool gh_recording_is_damaged(const struct gh_recording *recording);

const struct gh_recording_info *gh_recording_info(const struct gh_recording *recording);

/* Each list is in the order of time, and the function gives its length. */
size_t gh_recording_processes(struct gh_recording *recording, const struct gh_recorded_process **processes);
size_t gh_recording_ticks(struct gh_recording *recording, uint64_t process_id, const struct gh_tick **ticks);
size_t gh_recording_service_ticks(struct gh_recording *recording, const struct gh_service_tick **ticks);
/* The process's last tick at or before that time. False if it has none. */
bool gh_recording_tick_at(struct gh_recording *recording, uint64_t process_id, uint64_t time_ms,
                          struct gh_tick *tick);
/* Its first one after that time. */
bool gh_recording_tick_after(struct gh_recording *recording, uint64_t process_id, uint64_t time_ms,
                             struct gh_tick *tick);
/* The last is `end`. Periodic ones are spread evenly over the run. */
size_t gh_recording_moments(struct gh_recording *recording, uint64_t process_id,
                            const struct gh_recorded_moment **moments);
/* Whether a later deep moment takes the place of the peak so far. */
bool gh_outdoes_peak(const struct gh_recorded_moment *later, const struct gh_recorded_moment *peak);
/* Which of those moments is `peak`: the one of that kind, else the deep one that none outdoes, else the last.
 */
size_t gh_peak_moment(const struct gh_recorded_moment *moments, size_t count);
/* One point for each of the process's moments. */
size_t gh_recording_site_history(struct gh_recording *recording, uint64_t process_id, uint32_t site_id,
                                 const struct gh_site_point **points);

/* The caller's, until gh_recording_free_snapshot; NULL if the file is damaged. `profile.sites` is indexed by
 * id, and there are no modules, depot or watched blocks: stacks come from gh_recording_stack. A snapshot that
 * is not deep has the heap's four parts carried over from one that is `deep_age_ms` older, fitted to its own
 * `heap_bytes`, so that the parts still add up. */
struct gh_snapshot *gh_recording_load(struct gh_recording *recording, uint64_t moment_id);
void gh_recording_free_snapshot(struct gh_snapshot *snapshot);

struct gh_recorded_access gh_recording_access(struct gh_recording *recording, uint64_t moment_id);

/* The lost bytes at the process's last scan. False, and unmeasured, if it has none. */
bool gh_recording_last_loss(struct gh_recording *recording, uint64_t process_id, uint64_t *lost_bytes);
/* False unless the library stopped that process for a misuse. The stacks come from gh_recording_stack. */
bool gh_recording_crash(struct gh_recording *recording, uint64_t process_id, struct gh_crash *crash);

/* A site's frames, innermost first, and their number: 0 if the recorder has not stored them. Frames that are
 * equal have the same address. */
size_t gh_recording_stack(struct gh_recording *recording, uint64_t process_id, uint32_t site_id,
                          const struct gh_frame *const **frames);

#endif
