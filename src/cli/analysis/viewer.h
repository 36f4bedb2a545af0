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
    struct gh_mapping_row *rows; /* a copy, since the sites point to its names and outlast a failed refresh */
    struct gh_snapshot *loaded;  /* NULL if the snapshot is the collector's */
    struct gh_view_site **by_id;
    char **paths; /* by the index of a holder */
    size_t path_count;
    const struct gh_view *borrowed_scan;
    struct gh_view_crash *crash;
};

/* What findings need to know of an earlier or later snapshot. */
struct gh_history_point {
    uint64_t time_ms, uptime_ms;
    size_t moment_index;
    uint64_t parts[GH_PART_COUNT], cold_bytes; /* 0 where unmeasured; `heap_live` is as requested */
    uint64_t rss_bytes, heap_bytes;            /* resident */
    uint64_t backed_mapped_bytes, busy_ms;     /* may be unmeasured */
    uint64_t allocated_bytes;                  /* by all heap sites so far */
    uint64_t heap_threads;                     /* live ones that have allocated */
    bool is_unsteady;
    size_t site_count;
    uint64_t *live_bytes;     /* by site id; of a mapping site, the length */
    uint64_t *resident_bytes; /* likewise, and part of the same block; the live bytes where unmeasured */
};

enum { GH_HISTORY_POINTS = 32 };

/* A finding about the whole life of a process. */
struct gh_trend {
    struct gh_finding finding;
    /* For growth, what it takes to give the figures of another moment. */
    char *subject;
    bool is_of_blocks; /* live ones, which a scan can explain */
    enum gh_part part; /* where there are no sites */
    uint64_t first_bytes;
    size_t last_point;   /* of its curve */
    uint64_t held_bytes; /* then */
    double bytes_per_ms;
};

/* The largest growth that is no finding, since it has a likelier cause. */
struct gh_set_aside {
    char *note; /* NULL if there was none */
    uint64_t bytes;
};

/* What a site had allocated when a fork made this process. */
struct gh_allocated {
    uint64_t bytes, blocks, samples;
};

/* The life of one process. */
struct gh_timeline {
    const struct gh_view_process *process;
    struct gh_tick *ticks;
    size_t tick_count, tick_capacity;
    struct gh_view_moment *moments;
    size_t moment_count;
    struct gh_history_point history[GH_HISTORY_POINTS]; /* spread evenly; the last is the latest */
    size_t history_count;
    struct gh_trend *trends; /* from that history, once `has_trends` */
    size_t trend_count, trend_capacity;
    bool has_trends;
    struct gh_set_aside set_aside;
    struct gh_allocated *at_fork; /* by site id; NULL until a sum has asked */
    size_t at_fork_count;
    struct gh_stack *stacks; /* of a recording, by site id */
    size_t stack_capacity;
};

struct gh_live;
struct gh_fleet;

struct gh_viewer {
    char *path;
    struct gh_recording *recording; /* this or `live` */
    struct gh_live *live;
    struct gh_view_process *processes;
    size_t process_count;
    struct gh_timeline timeline; /* of the process that was loaded last */
    struct gh_owned_view current;
    bool is_borrowed;      /* the path, the recording and the processes are another viewer's */
    struct gh_fleet *tree; /* the descendants of a live process, once they have been asked for */
    /* Of every recorded process, over its whole life; once `has_findings`. */
    struct gh_finding *findings;
    size_t finding_count;
    struct gh_set_aside set_aside;
    bool has_findings;
};

/* A viewer of the same recording with a view of its own. Close it before `viewer`. */
struct gh_viewer *gh_viewer_borrow(const struct gh_viewer *viewer);
/* Fills the viewer's `findings` if that has not been done. */
void gh_viewer_find_all(struct gh_viewer *viewer);
size_t gh_nearest_moment(const struct gh_timeline *timeline, uint64_t time_ms);
struct gh_symbols *gh_live_symbols(const struct gh_live *live);
void gh_timeline_forget_trends(struct gh_timeline *timeline);

/* Fills the error and gives NULL. */
GH_PRINTF(2, 3) void *gh_view_refuse(struct gh_view_error *error, const char *format, ...);

/* Gives a site's frames and their number. */
typedef size_t gh_stack_reader(struct gh_viewer *viewer, const struct gh_snapshot *snapshot, uint32_t site_id,
                               const struct gh_frame *const **frames);
/* Makes a view of the snapshot and of the viewer's timeline. */
void gh_view_fill(struct gh_owned_view *owned, struct gh_viewer *viewer, const struct gh_snapshot *snapshot,
                  gh_stack_reader *read_stack);
/* Gives the sites what the snapshot's own scan says of them, or that of another moment, which it takes over.
 */
void gh_view_add_scan(struct gh_owned_view *owned);
void gh_view_borrow_scan(struct gh_owned_view *owned, const struct gh_view *scanned);
void gh_view_add_crash(struct gh_owned_view *owned, const struct gh_crash *crash,
                       const struct gh_stack stacks[GH_CRASH_STACK_COUNT]);
/* The order of a view's sites, for qsort. */
int gh_most_resident_first(const void *left, const void *right);
void gh_view_clear(struct gh_owned_view *owned);

void gh_timeline_add_tick(struct gh_timeline *timeline, struct gh_tick tick);
/* There must be room. */
void gh_timeline_add_point(struct gh_timeline *timeline, const struct gh_snapshot *snapshot, uint64_t time_ms,
                           size_t moment_index);
void gh_timeline_clear(struct gh_timeline *timeline);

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
/* A core is a live process that never changes. */
bool gh_live_open_core(struct gh_viewer *viewer, const char *path, bool show_progress,
                       struct gh_view_error *error);
void gh_live_close(struct gh_live *live);

#endif
