/* A diff as text and as JSON. */
#ifndef GH_CLI_OUTPUTS_REPORT_DIFF_H
#define GH_CLI_OUTPUTS_REPORT_DIFF_H

#include "cli/analysis/diff.h"
#include "cli/analysis/gate.h"

#include <stdio.h>

/* What is compared besides the sites. Each pair is before and after. */
struct gh_diff_sides {
    char *const *names; /* the operands, as typed */
    const struct gh_service *services[2];
    const struct gh_view *views[2];
    struct gh_gauge gauge[2];
    bool whole_tree, whole_run;
};

void gh_print_diff(FILE *out, const struct gh_diff *diff, const struct gh_diff_sides *sides,
                   size_t site_limit);
/* Without `sites`. */
json_t *gh_diff_json(const struct gh_diff_sides *sides);
json_t *gh_site_change_json(const struct gh_site_change *change);

#endif
