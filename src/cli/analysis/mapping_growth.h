/* Which sites of mappings are behind a part of RSS that grows. The part decides whether there is growth: a
 * site alone would mistake a reservation, or a collector that moves its heap, for a leak. */
#ifndef GH_CLI_ANALYSIS_MAPPING_GROWTH_H
#define GH_CLI_ANALYSIS_MAPPING_GROWTH_H

#include "cli/analysis/findings.h"

struct gh_mapping_growers {
    const struct gh_view *last;
    struct gh_site_groups groups;
    unsigned *given_for; /* by group: a bit for each part for which it was given */
};

struct gh_mapping_grower {
    struct gh_curve curve; /* of its resident bytes */
    struct gh_growth growth;
    double gained_bytes;             /* while the part grew */
    const struct gh_view_site *site; /* the stack that gained most */
    const char *advice;
    char *subject;      /* NULL if it was given for an earlier part. This and the next are the caller's */
    uint32_t *site_ids; /* the stacks that gained, the one that gained most first */
    size_t site_count;
};

struct gh_mapping_growers gh_mapping_growers_of(const struct gh_view *last);
/* `times` is a curve without its bytes, with one of `points` for each of its own. False if no group is left
 * that grows and has a large share in the part's growth. */
bool gh_next_mapping_grower(struct gh_mapping_growers *growers, const struct gh_curve *times,
                            const struct gh_history_point *const *points, enum gh_part part,
                            const struct gh_growth *of_part, struct gh_mapping_grower *grower);
/* If a finding names the grower's line for its blocks, adds the grower to that, frees what the grower points
 * to and gives true. An interpreter's objects go into arenas or to malloc by their size, and are one leak. */
bool gh_join_mapping_grower(struct gh_timeline *timeline, const struct gh_mapping_grower *grower);
void gh_mapping_growers_free(struct gh_mapping_growers *growers);

#endif
