/* How to lay a struct out so that the program misses the cache less, where that is safe and saves enough. */
#ifndef GH_CLI_PROBES_FIELDS_ADVICE_H
#define GH_CLI_PROBES_FIELDS_ADVICE_H

#include "cli/probes/fields/relatives.h"
#include "cli/probes/fields/replay.h"

/* What the advice on all structs of one snapshot shares. */
struct gh_adviser {
    const struct gh_program *program;
    const struct gh_field_counts *counts;
    const struct gh_heat_map *map;
    struct gh_trace trace;
    struct gh_relatives *relatives; /* read when first needed */
};

void gh_adviser_open(struct gh_adviser *adviser, const struct gh_program *program,
                     const struct gh_field_counts *counts, const struct gh_heat_map *map);
void gh_adviser_close(struct gh_adviser *adviser);

/* Misses are those of the whole run in the cache model, and lines are means over the real instances. The
 * arrays have an item for each field. */
struct gh_advice {
    bool *is_hot;
    uint64_t misses;
    double hot_lines;
    json_t *kept; /* sentences on which fields stay, and why; empty unless the struct's misses matter */

    uint64_t saved_misses; /* by a new order; 0 if there is none to suggest */
    size_t *order;
    double reordered_hot_lines;
    json_t *declaration;
    const char *caution;

    uint64_t split_saved_misses; /* likewise */
    bool *is_split_off;
    uint64_t hot_bytes;
    bool needs_pointer; /* to the cold part, which an array does not */
};

struct gh_advice gh_advise_on(struct gh_adviser *adviser, const struct gh_heat *heat);
void gh_advice_free(struct gh_advice *advice);

/* EfficiencySanitizer's measure: over neighbouring fields, the sum of the larger count over the smaller. */
uint64_t gh_fragmentation_ratio(const struct gh_heat *heat);

#endif
