/* What a scan keeps, and the two steps that fill it. */
#ifndef GH_CLI_PROBES_GRAPH_RESULT_H
#define GH_CLI_PROBES_GRAPH_RESULT_H

#include "cli/probes/graph/dominators.h"

struct gh_scan {
    struct gh_leaks leaks;
    char **texts; /* all that `leaks` points to */
    size_t text_count, text_capacity;
};

/* The bytes of like blocks are known exactly. With this many samples among them, those bytes are divided
 * among the samples' sites, which removes most of the sampling error. */
enum { GH_TELLING_SAMPLES = 3 };

/* What both steps read. */
struct gh_findings_source {
    const struct gh_graph *graph;
    const struct gh_roots *roots;
    const struct gh_dominators *dominators;
    const char **classes; /* by block type: its name, or NULL */
};

/* Of an estimate, which damaged books can make absurd. */
GH_INLINE uint64_t gh_whole_number(double estimate) {
    return estimate > 0 && estimate < 1e18 ? (uint64_t)(estimate + 0.5) : 0;
}

/* Takes the text over, and gives it. */
const char *gh_scan_keep(struct gh_scan *scan, char *text);
/* The row of a site that has a live sample. */
struct gh_scanned_site *gh_scan_site(struct gh_scan *scan, uint32_t site_id);

/* The totals, the groups and what each site has lost. */
void gh_sum_lost(struct gh_scan *scan, const struct gh_findings_source *from);
/* The holders, and each site's. */
void gh_sum_holders(struct gh_scan *scan, const struct gh_findings_source *from);

#endif
