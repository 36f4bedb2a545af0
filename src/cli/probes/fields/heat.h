/* Reads and writes by field, summed over every group that holds the same struct. */
#ifndef GH_CLI_PROBES_FIELDS_HEAT_H
#define GH_CLI_PROBES_FIELDS_HEAT_H

#include "cli/probes/fields/typing.h"

enum { GH_HEAT_SOURCES = 3 };

struct gh_heat {
    const struct gh_shape *shape;
    uint64_t (*counts)[2]; /* reads and writes, for each field */
    uint64_t by_certainty[GH_TYPE_CERTAIN + 1];
    uint64_t estimated; /* accesses whose field is a guess, because their offsets were too many to count */
    uint64_t instances;
    char *note; /* why the type is unknown */

    /* Where the busiest instances are: one of the three is set. */
    struct gh_source_of_heat {
        const struct gh_group *group;
        const struct gh_global *global;
        const struct gh_shape *container;
        uint64_t accesses;
    } sources[GH_HEAT_SOURCES + 1];
};

struct gh_heat_map {
    struct gh_heat **by_shape; /* by a shape's index; NULL where there is none */
    size_t shape_capacity;
    struct gh_heat **all;
    size_t count, capacity;
    struct gh_shape_list made_up; /* the shapes of unknown types, with a field for each offset */
};

/* `map` starts zeroed. With `explains`, mistakes in GLASSHEAP_TYPES are reported. */
void gh_measure_heat(const struct gh_program *program, const struct gh_field_counts *counts, bool explains,
                     struct gh_heat_map *map);
void gh_heat_map_free(struct gh_heat_map *map);

static inline uint64_t gh_field_accesses(const struct gh_heat *heat, size_t field) {
    return heat->counts[field][0] + heat->counts[field][1];
}

#endif
