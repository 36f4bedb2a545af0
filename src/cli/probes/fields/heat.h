/* Reads and writes by field, summed over every place that holds the same struct. */
#ifndef GH_CLI_PROBES_FIELDS_HEAT_H
#define GH_CLI_PROBES_FIELDS_HEAT_H

#include "cli/probes/fields/typing.h"

enum { GH_HEAT_SOURCES = 3 };

/* Where instances are: one of the three is set. */
struct gh_source_of_heat {
    const struct gh_group *group;
    const struct gh_global *global;
    const struct gh_shape *container;
    uint64_t accesses, instances;
};

struct gh_heat {
    const struct gh_shape *shape;
    uint64_t (*counts)[2]; /* reads and writes, for each field */
    uint64_t by_certainty[GH_TYPE_CERTAIN + 1];
    uint64_t estimated; /* accesses that were shared out by samples */
    uint64_t swept;     /* the accesses that each field got from long copies and fills of arrays */
    bool is_doubted;    /* accesses that are not counted here may have been to it */
    bool lacks_dropped; /* the tables of the process filled up */
    uint64_t instances;
    char *note; /* why the type is unknown */
    /* The structs that were seen in the same bytes without either being a member of the other. */
    struct gh_shape_list aliases;
    struct gh_source_of_heat sources[GH_HEAT_SOURCES]; /* the busiest */

    /* While it is measured, with a container's group and global too. */
    struct gh_source_of_heat *places;
    size_t place_count, place_capacity;
};

struct gh_heat_map {
    struct gh_heat **by_shape; /* by a shape's index; NULL where there is none */
    size_t shape_capacity;
    struct gh_heat **all; /* none is of the C++ library */
    size_t count, capacity;
    struct gh_shape_list made_up; /* the shapes of unknown types, with a field for each offset */
    struct gh_typing typing;
};

/* `map` starts zeroed. With `explains`, mistakes in GLASSHEAP_TYPES are reported. */
void gh_measure_heat(const struct gh_program *program, const struct gh_field_counts *counts, bool explains,
                     struct gh_heat_map *map);
void gh_heat_map_free(struct gh_heat_map *map);

/* The outermost struct, other than the C++ library's, that a counter's access at an offset of its group was
 * to. Or NULL. */
const struct gh_shape *gh_struct_at(const struct gh_heat_map *map, size_t counter, uint64_t group_offset,
                                    uint64_t *offset);
/* The innermost struct that the counter's own code has for its accesses. NULL if it has none, as with a
 * pointer to bytes or to a number. In an array member, the offset is that of any one element. */
const struct gh_shape *gh_struct_used_by(const struct gh_heat_map *map, size_t counter, uint64_t *offset);

static inline uint64_t gh_field_accesses(const struct gh_heat *heat, size_t field) {
    return heat->counts[field][0] + heat->counts[field][1];
}

uint64_t gh_heat_accesses(const struct gh_heat *heat);
bool gh_heat_is_worth_listing(const struct gh_heat *heat, uint64_t threshold);
/* "certain" only if the type of every access is, and every count is exact. */
const char *gh_heat_certainty(const struct gh_heat *heat);
/* To free, or NULL: why it is not certain. */
char *gh_heat_note(const struct gh_heat *heat);

#endif
