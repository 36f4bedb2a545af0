/* What every output reads: one moment of one process with its sites symbolised, and the history around it.
 *
 * A viewer stands for one recording or one live process, and hands out views. A viewer has one view at a
 * time: the next gh_viewer_load or gh_viewer_refresh ends the last, though frames last as long as the viewer.
 * Nothing here prints, except the progress of slow symbols and what is wrong with a recording. A figure that
 * was not measured is GH_UNMEASURED. Texts are the target's own bytes: pass them through gh_safe_text. One
 * thread at a time. */
#ifndef GH_CLI_ANALYSIS_VIEW_H
#define GH_CLI_ANALYSIS_VIEW_H

#include "cli/common/process.h"
#include "cli/common/words.h"
#include "cli/recording/recording.h"

#include <jansson.h>

/* One stack that has samples. */
struct gh_view_site {
    struct gh_site totals;
    const char *file; /* of what a site has mapped, the file with most resident; or NULL */
    const struct gh_frame *const *frames; /* innermost first; none for the samples whose stack was dropped */
    size_t frame_count;
    size_t own_frame; /* the innermost frame of the program's own: past operator new, strdup and the like */
    /* By a scan, and already safe: the path to the holder that has most of its blocks; or NULL. */
    const char *held_by;
    uint64_t held_bytes, holders_bytes; /* what that has of this site, and in all */
};

struct gh_view_crash {
    struct gh_crash facts;
    struct gh_view_site stacks[GH_CRASH_STACK_COUNT]; /* with frames only */
};

/* A stored snapshot. */
struct gh_view_moment {
    int64_t id; /* the viewer's own */
    uint64_t time_ms;
    uint64_t total_bytes;
    const char *label; /* of a mark; otherwise NULL */
    bool is_deep, is_peak, is_end;
    bool is_exit;    /* taken as the process exited */
    bool is_scanned; /* for lost blocks */
};

/* One program in one process: a process that calls exec is listed again. */
struct gh_view_process {
    int64_t id; /* the viewer's own */
    pid_t pid, parent_pid;
    const char *name, *command;
    bool is_root;              /* the process that glassheap was given */
    uint64_t peak_bytes;       /* the highest RSS that was seen; unmeasured if it was never read */
    uint64_t high_water_bytes; /* the kernel's, at the last reading */
    uint64_t first_ms, last_ms;
    struct gh_footprint footprint;
    bool had_socket;
    enum gh_ending ending;
    int status;      /* the exit status, or the signal; -1 if unknown */
    bool oom_killed; /* by the kernel, for lack of memory */
    bool has_crash;  /* the library caught it in a misuse */
    bool is_scanned;
    uint64_t lost_bytes;    /* at its last scan; unmeasured without one, or if that could not tell */
    const char *unreadable; /* NULL, or the cause and the remedy */
};

/* The highest RSS that it is known to have had, whether or not a reading fell on it; may be unmeasured. */
GH_INLINE uint64_t gh_known_peak(const struct gh_view_process *process) {
    return gh_or_zero(process->high_water_bytes) > gh_or_zero(process->peak_bytes) ? process->high_water_bytes
                                                                                   : process->peak_bytes;
}

struct gh_viewer;
struct gh_collector;
struct gh_core_facts;

struct gh_view {
    struct gh_viewer *viewer;
    const struct gh_snapshot *snapshot; /* read sites below, not in its `profile` */
    const struct gh_view_process *process;
    const struct gh_core_facts *core;    /* NULL unless it is of a core file */
    const struct gh_view_moment *moment; /* one of `moments`; NULL for a live process */
    bool speaks_for_run; /* it was asked for as the peak, and not as a moment that happens to be that */
    uint64_t asked_ms;   /* the time of the service that it stands for; 0 for that of its moment */

    const struct gh_view_site *sites; /* by falling resident bytes */
    size_t site_count;
    const struct gh_view
        *whole; /* if the sites leave out what other processes have, the view with all of it */
    const struct gh_tick *ticks; /* the whole life of the process; if it is live, one for each refresh */
    size_t tick_count;
    const struct gh_view_moment *moments; /* by time; none for a live process */
    size_t moment_count;

    json_t *working_set, *structs; /* as in the JSON; NULL unless the build is instrumented */

    /* The view whose snapshot has `leaks`: this one, or if it speaks for the whole run, that of the last
     * scan. NULL if there is none. */
    const struct gh_view *scanned;
    /* That scan lost blocks that this moment did not have yet, so its sites have no lost bytes. */
    bool precedes_losses;
    const struct gh_view_site *const *sites_by_id; /* for gh_view_site */
    const struct gh_view_crash *crash;             /* of its process, at whatever moment; or NULL */
};

struct gh_view_error {
    enum gh_inspect_error cause; /* GH_INSPECT_OK unless a live process could not be read */
    char text[1024];             /* the whole message; empty if the recording's reader has said it */
};

/* Says the message, if it has not been said. Gives GH_EXIT_FAILURE. */
int gh_view_fail(const struct gh_view_error *error);

/* Every function that takes an error fills it and gives NULL when it fails. */
struct gh_viewer *gh_viewer_open(const struct gh_subject *subject, bool show_progress,
                                 struct gh_view_error *error);
/* The recording becomes the viewer's, and is closed if that fails. It may be NULL, for one that did not open.
 */
struct gh_viewer *gh_viewer_of_recording(struct gh_recording *recording, struct gh_view_error *error);
/* For many processes of one program. `symbols` stays the caller's, and must outlive the viewer. */
struct gh_viewer *gh_viewer_open_live(pid_t pid, struct gh_symbols *symbols, struct gh_view_error *error);
void gh_viewer_close(struct gh_viewer *viewer);
/* The recording's path; NULL for a live process or a core. */
const char *gh_viewer_path(const struct gh_viewer *viewer);

/* In the order in which they started. They last as long as the viewer. A live viewer has one. */
const struct gh_view_process *gh_viewer_processes(const struct gh_viewer *viewer, size_t *count);
/* As --pid: 0 is the process with the highest peak. */
const struct gh_view_process *gh_viewer_find_process(const struct gh_viewer *viewer, pid_t pid,
                                                     struct gh_view_error *error);

/* As --pid and --at, where 0 is the process with the weightiest finding, or else with the highest peak, and
 * NULL is "peak". At a time or the end, 0 is one of those that ran then. A live process gets a deep snapshot
 * now. */
const struct gh_view *gh_viewer_load_at(struct gh_viewer *viewer, pid_t pid, const char *when,
                                        struct gh_view_error *error);
/* For a view that precedes losses: that of the scan, which then speaks for the run. */
const struct gh_view *gh_viewer_load_last_scan(struct gh_viewer *viewer, struct gh_view_error *error);
/* Moment `moment_index` of a recorded process, or its peak for GH_VIEW_PEAK. */
#define GH_VIEW_PEAK SIZE_MAX
const struct gh_view *gh_viewer_load(struct gh_viewer *viewer, const struct gh_view_process *process,
                                     size_t moment_index, struct gh_view_error *error);
/* Reads a live process again. Only new stacks are symbolised. Without `deep`, it reads as deep as the
 * collector's budget allows, and the figures that are carried over show their age. If it fails, the sites of
 * the last view are still valid. */
const struct gh_view *gh_viewer_refresh(struct gh_viewer *viewer, bool deep, struct gh_view_error *error);

/* For a probe that reads blocks, after a live viewer has given a view. The probe fills `leaks` or `damage` of
 * the snapshot, and gh_viewer_refill then gives a view that shows them. Close the viewer before freeing them.
 */
struct gh_collector *gh_viewer_collector(const struct gh_viewer *viewer);
struct gh_snapshot *gh_viewer_snapshot(const struct gh_viewer *viewer);
const struct gh_view *gh_viewer_refill(struct gh_viewer *viewer);

/* Another moment of a recorded view's process, which leaves `view` as it is. NULL if the file is damaged. */
const struct gh_view *gh_view_open_moment(const struct gh_view *view, size_t moment_index);
void gh_view_close_moment(const struct gh_view *view);

/* Whether sites were measured. If so, no sites means that nothing was sampled. */
bool gh_view_has_sites(const struct gh_view *view);

/* Unmeasured without a scan. */
GH_INLINE uint64_t gh_view_lost_bytes(const struct gh_view *view) {
    return view->scanned ? view->scanned->snapshot->leaks->lost_bytes : GH_UNMEASURED;
}

/* ---- Names ---- */

/* To free, and already safe: the function, or else "libc.so.6+0x1a2b4", or else "0x7f3a1c0412c0". */
char *gh_frame_name(const struct gh_frame *frame);
/* The same where no file stands beside it. Each Python file has a <module>, so that gets the file's name. */
char *gh_frame_key(const struct gh_frame *frame);
/* The same with its place: "session_new (session.c:88)". Long template arguments are left out. */
char *gh_frame_place(const struct gh_frame *frame);
/* The same, of the site's own frame. */
char *gh_site_name(const struct gh_view_site *site);

/* NULL for the site without a stack. */
const struct gh_frame *gh_own_frame(const struct gh_view_site *site);
/* The value for `own_frame`. */
size_t gh_find_own_frame(const struct gh_frame *const *frames, size_t count);

/* ---- Findings ---- */

/* It owns what it points to, but for `kind`. Its texts are whole sentences, already safe. */
struct gh_finding {
    const char *kind; /* docs/json.md lists them */
    char *title, *evidence, *advice;
    uint64_t bytes;     /* at stake */
    bool is_fatal;      /* it ended the process, and so comes before all others */
    bool is_proven;     /* by a scan, and so comes before those that may be healthy */
    bool is_of_service; /* and of no one process: the next members are then those of the view */
    pid_t pid;
    int64_t process_id, moment_id; /* whose figures it gives; the moment's is 0 for a live process */
    uint64_t time_ms;              /* of that moment */
    uint32_t *site_ids;            /* the stacks behind it, the heaviest first */
    size_t site_count;
};

/* Those of the view's process, the weightiest first. Unless the view speaks for the whole run,
 * they give the figures of its moment. A healthy program has none. */
struct gh_finding *gh_view_findings(const struct gh_view *view, size_t *count);
void gh_finding_clear(struct gh_finding *finding);
void gh_findings_free(struct gh_finding *findings, size_t count);

#endif
