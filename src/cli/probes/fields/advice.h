/* Which fields of a struct are hot, and how to lay it out so that they share cache lines. */
#ifndef GH_CLI_PROBES_FIELDS_ADVICE_H
#define GH_CLI_PROBES_FIELDS_ADVICE_H

#include "cli/probes/fields/heat.h"

/* Lines are counted for a struct that starts on one. */
struct gh_advice {
    bool *is_hot;  /* for each field */
    size_t *order; /* the indices of all fields, hot ones first */
    uint64_t hot_lines, reordered_hot_lines;
    uint64_t hot_bytes; /* of a struct with just the hot fields and those that cannot move */
    bool reorder, split;
};

struct gh_advice gh_advise_on(const struct gh_heat *heat);
void gh_advice_free(struct gh_advice *advice);

/* EfficiencySanitizer's measure: over neighbouring fields, the sum of the larger count over the smaller. */
uint64_t gh_fragmentation_ratio(const struct gh_heat *heat);

#endif
