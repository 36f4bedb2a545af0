/* The figures that `diff --fail-over` judges. A reading catches a brief peak or misses it, and the peaks of
 * two workers overlap or do not, so a whole run is judged by figures that depend on neither. */
#ifndef GH_CLI_ANALYSIS_GATE_H
#define GH_CLI_ANALYSIS_GATE_H

#include "cli/analysis/service.h"

struct gh_gauge {
    const char *name; /* to stand before "grew by" */
    uint64_t bytes;   /* may be unmeasured */
};

enum { GH_GAUGE_RESIDENT, GH_GAUGE_LIVE, GH_GAUGE_LOST, GH_GAUGE_COUNT };

/* With `whole_tree`, of the service; else of the view's process. With `whole_run`, the view is a recorded
 * peak. */
void gh_read_gauges(const struct gh_service *service, bool whole_tree, bool whole_run,
                    struct gh_gauge gauges[GH_GAUGE_COUNT]);

/* The process of a recording that had lost most at its last scan, or NULL if no scan could tell. A forked
 * child has what its parent had lost, so a sum would count that again. */
const struct gh_view_process *gh_worst_loser(const struct gh_viewer *viewer);

/* NULL if the run is sound, or else a phrase to free that says how it failed. */
char *gh_why_run_is_unsound(const struct gh_service *service, bool whole_tree);

#endif
