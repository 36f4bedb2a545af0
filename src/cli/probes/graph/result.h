/* What a scan keeps, and the two steps that fill it. */
#ifndef GH_CLI_PROBES_GRAPH_RESULT_H
#define GH_CLI_PROBES_GRAPH_RESULT_H

#include "cli/probes/graph/dominators.h"

struct gh_scan {
    struct gh_leaks leaks;
    char **texts; /* all that `leaks` points to */
    size_t text_count, text_capacity;
};

/* What both steps read. */
struct gh_findings_source {
    const struct gh_graph *graph;
    const struct gh_roots *roots;
    const struct gh_dominators *dominators;
    const char **classes; /* by block type: its name, or NULL */
};

/* Takes the text over, and gives it. */
const char *gh_scan_keep(struct gh_scan *scan, char *text);
/* The row of a site that has a live sample. */
struct gh_scanned_site *gh_scan_site(struct gh_scan *scan, uint32_t site_id);

/* The totals, the groups and what each site has lost. */
void gh_sum_lost(struct gh_scan *scan, const struct gh_findings_source *from);
/* The holders, and each site's. */
void gh_sum_holders(struct gh_scan *scan, const struct gh_findings_source *from);

#endif
