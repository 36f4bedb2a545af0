/* The difference between two views, by part and by site.
 *
 * A site is known by the names of its functions, so that it is the same site after a rebuild has moved its
 * lines, files and addresses. The sides are 0, before, and 1, after. */
#ifndef GH_CLI_ANALYSIS_DIFF_H
#define GH_CLI_ANALYSIS_DIFF_H

#include "cli/analysis/view.h"

struct gh_site_change {
    const struct gh_view_site *site; /* one that stands for it: from after, unless it is gone */
    char *own_key, *stack_key;       /* its own function; all its functions */
    struct gh_site totals[2];
};

struct gh_diff {
    const struct gh_view *views[2];
    bool has_sites;                /* both sides measured them */
    struct gh_site_change *stacks; /* by falling size of change */
    size_t stack_count;
    struct gh_site_change *functions; /* the same, gathered under their own function; the keys are borrowed */
    size_t function_count;
};

struct gh_diff gh_diff_views(const struct gh_view *before, const struct gh_view *after);
void gh_diff_free(struct gh_diff *diff);

/* How far its resident, pinned, cold and lost bytes moved, together. Where a side did not measure resident
 * bytes, the live ones of blocks stand in. */
uint64_t gh_change_bytes(const struct gh_site_change *change);
/* Whether those or its live bytes moved. The changes for which this holds come first. */
bool gh_has_changed(const struct gh_site_change *change);

#endif
