/* The inside of a viewer, for the files of this folder. */
#ifndef GH_CLI_ANALYSIS_VIEWER_H
#define GH_CLI_ANALYSIS_VIEWER_H

#include "cli/analysis/view.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/words.h"

/* A view and what it owns. */
struct gh_owned_view {
    struct gh_view view;
    struct gh_view_site *sites;
    struct gh_snapshot *loaded; /* NULL if the snapshot is the collector's */
};

/* What findings need to know of an earlier or later snapshot. */
struct gh_history_point {
    uint64_t time_ms, uptime_ms;
    size_t moment_index;
    uint64_t pinned_bytes, retained_bytes, cold_bytes; /* 0 where unmeasured */
    size_t site_count;
    uint64_t *live_bytes; /* by site id */
};

enum { GH_HISTORY_POINTS = 32 };

/* The life of one process. */
struct gh_timeline {
    const struct gh_view_process *process;
    struct gh_view_tick *ticks;
    size_t tick_count, tick_capacity;
    struct gh_view_moment *moments;
    size_t moment_count;
    struct gh_history_point history[GH_HISTORY_POINTS]; /* spread evenly; the last is the latest */
    size_t history_count;
};

struct gh_live;

struct gh_viewer {
    char *path;
    struct gh_recording *recording; /* this or `live` */
    struct gh_live *live;
    struct gh_view_process *processes;
    size_t process_count;
    struct gh_timeline timeline; /* of the process that was loaded last */
    struct gh_owned_view current;
};

/* Fills the error and gives NULL. */
GH_PRINTF(2, 3) void *gh_view_refuse(struct gh_view_error *error, const char *format, ...);

/* Gives a site's frames and their number. */
typedef size_t gh_stack_reader(struct gh_viewer *viewer, const struct gh_snapshot *snapshot, uint32_t site_id,
                               const struct gh_frame *const **frames);
/* Makes a view of the snapshot and of the viewer's timeline. */
void gh_view_fill(struct gh_owned_view *owned, struct gh_viewer *viewer, const struct gh_snapshot *snapshot,
                  gh_stack_reader *read_stack);
void gh_view_clear(struct gh_owned_view *owned);

void gh_timeline_add_tick(struct gh_timeline *timeline, uint64_t time_ms, const struct gh_rss *rss,
                          uint64_t swap_bytes, uint64_t threads_live);
/* There must be room. Does nothing for a snapshot without the library's books. */
void gh_timeline_add_point(struct gh_timeline *timeline, const struct gh_snapshot *snapshot, uint64_t time_ms,
                           size_t moment_index);
void gh_timeline_clear(struct gh_timeline *timeline);

bool gh_recorded_open(struct gh_viewer *viewer, struct gh_view_error *error);
/* Makes the timeline that of `process`, and ends the present view. */
void gh_recorded_select(struct gh_viewer *viewer, const struct gh_view_process *process);
/* The peak, with the working set and field counts of the end, since those gather over the whole run. */
const struct gh_view *gh_recorded_load_default(struct gh_viewer *viewer,
                                               const struct gh_view_process *process,
                                               struct gh_view_error *error);
/* Reads the timeline's history if that has not been done. */
void gh_recorded_read_history(struct gh_viewer *viewer);

/* Without `shared_symbols` it opens a table of its own. */
bool gh_live_open(struct gh_viewer *viewer, pid_t pid, struct gh_symbols *shared_symbols, bool show_progress,
                  struct gh_view_error *error);
void gh_live_close(struct gh_live *live);

#endif
