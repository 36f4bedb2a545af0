/* Which sites of mappings are behind a part of RSS that grows. The part decides whether there is growth: a
 * site alone would mistake a reservation, or a collector that moves its heap, for a leak. */
#ifndef GH_CLI_ANALYSIS_MAPPING_GROWTH_H
#define GH_CLI_ANALYSIS_MAPPING_GROWTH_H

#include "cli/analysis/findings.h"

/* The groups that have not been named yet. */
struct gh_mapping_growers {
    struct gh_site_groups groups;
};

struct gh_mapping_grower {
    struct gh_curve curve; /* of its resident bytes */
    struct gh_growth growth;
    double gained_bytes; /* while the part grew */
    const char *advice;
    char *subject;      /* this and the next are the caller's */
    uint32_t *site_ids; /* the stacks that gained, the one that gained most first */
    size_t site_count;
};

struct gh_mapping_growers gh_mapping_growers_of(const struct gh_view *last);
/* `times` is a curve without its bytes, with one of `points` for each of its own. False if no group is left
 * that grows and has a large share in the part's growth. */
bool gh_next_mapping_grower(struct gh_mapping_growers *growers, const struct gh_curve *times,
                            const struct gh_history_point *const *points, const struct gh_growth *of_part,
                            struct gh_mapping_grower *grower);
void gh_mapping_growers_free(struct gh_mapping_growers *growers);

#endif
