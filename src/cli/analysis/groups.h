/* Sites gathered under their own frame. One line of a program is often reached by hundreds of stacks, none of
 * which would stand out alone. */
#ifndef GH_CLI_ANALYSIS_GROUPS_H
#define GH_CLI_ANALYSIS_GROUPS_H

#include "cli/analysis/view.h"

enum gh_weight { GH_BY_RESIDENT, GH_BY_LIVE, GH_BY_PINNED, GH_BY_COLD, GH_BY_ALLOCATED };

/* 0 where it was not measured, except that live bytes stand in for resident ones. A mapping has no live
 * weight, since its length may be a reservation. */
uint64_t gh_site_weight(const struct gh_site *totals, enum gh_weight weight);

void gh_site_add(struct gh_site *sum, const struct gh_site *site);

/* A bit for each part in which the view has a row of the site's mappings. */
unsigned gh_site_parts(const struct gh_view *view, const struct gh_site *site);

/* 0 for two sites of one group. Blocks and mappings are never in one. */
int gh_compare_own_frames(const struct gh_view_site *left, const struct gh_view_site *right);

struct gh_site_group {
    struct gh_site totals; /* pinned and cold bytes are unmeasured if they are so for all its sites */
    const struct gh_view_site **sites; /* the heaviest first */
    size_t site_count;
};

struct gh_site_groups {
    struct gh_site_group *items; /* the heaviest first */
    size_t count;
    uint64_t total_bytes; /* the weight of them all */
    const struct gh_view_site **members;
};

/* Sites of no weight are left out. */
struct gh_site_groups gh_group_sites(const struct gh_view *view, enum gh_weight weight);
void gh_site_groups_free(struct gh_site_groups *groups);

#endif
