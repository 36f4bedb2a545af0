/* The whole tree of processes around a view, at the view's moment. If the view speaks for the whole run, the
 * sum is the service's own peak, and the findings are those of every process's life. */
#ifndef GH_CLI_ANALYSIS_SERVICE_H
#define GH_CLI_ANALYSIS_SERVICE_H

#include "cli/analysis/view.h"

struct gh_service_member {
    const struct gh_view_process *process;
    const struct gh_view *live_view; /* NULL in a recording */
    uint64_t rss_bytes, private_bytes;
    double anonymous_bytes;
    double bytes_per_second; /* of its anonymous memory, over the later half of its life so far; NAN if
                                unknown */
};

struct gh_service {
    const struct gh_view *view;
    const struct gh_view_process *root; /* its last program */
    const char *name;                   /* of the root's program at the time of the sum */
    struct gh_service_tick sum;         /* unmeasured in a recording that has none */
    uint64_t peak_pss_bytes;            /* unmeasured for a live process */
    const struct gh_service_tick *ticks;
    size_t tick_count;
    size_t running_tick_count; /* without those of a shutdown that raised the sum */
    bool is_tree;              /* it ever had more than one process */
    bool finished;             /* false for a recording whose recorder did not end it */

    struct gh_service_member *members; /* those that ran then, by falling private memory */
    size_t member_count;
    struct gh_finding *findings; /* the weightiest first */
    size_t finding_count;
    bool is_undecided; /* something grew that is no finding; a note says what */
    /* Sentences, already safe, on what limits the report. */
    char **notes;
    size_t note_count, note_capacity;
};

/* It lasts no longer than the view. For a live process this reads the descendants. */
struct gh_service *gh_service_open(const struct gh_view *view);
void gh_service_close(struct gh_service *service);
/* Fills `members`, to free, with those that ran at the time of `sum`. */
void gh_list_recorded_members(struct gh_service *service);
/* Whether another member is its child and has the same title. */
bool gh_is_master(const struct gh_service *service, const struct gh_view_process *process);
/* NULL if it is none of the service's. */
const struct gh_view_process *gh_finding_process(const struct gh_service *service,
                                                 const struct gh_finding *finding);

/* A view of each process, parents first, with what they inherited by fork counted once: a site's figures
 * leave out what an earlier view has. `merged` is the first view that has sites, with the sites of them all.
 */
struct gh_summed {
    const struct gh_view **views;
    size_t count;
    struct gh_view merged;
    struct gh_view *copies;
    struct gh_viewer **viewers;
    size_t viewer_count;
};

/* `count` is at least 1, and the views' frames are of one table of symbols. */
struct gh_summed gh_sum_views(const struct gh_view *const *views, size_t count);
/* Of the processes that ran at the view's moment, or with `at_peaks` of all of them, each at its own peak. */
struct gh_summed gh_sum_service(const struct gh_service *service, bool at_peaks);
void gh_summed_free(struct gh_summed *summed);

/* Adds notes on what the core of the view cannot tell, and on what it lacks. */
void gh_note_core(struct gh_service *service);

#endif
