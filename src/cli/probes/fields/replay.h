/* Runs the bursts through the cache model at their real addresses, as they were or with one struct changed.
 */
#ifndef GH_CLI_PROBES_FIELDS_REPLAY_H
#define GH_CLI_PROBES_FIELDS_REPLAY_H

#include "cli/probes/fields/cache_model.h"
#include "cli/probes/fields/heat.h"
#include "cli/probes/fields/instructions.h"
#include "cli/probes/fields/members.h"

struct gh_traced_access {
    uint64_t address;
    const struct gh_shape *shape; /* the outermost struct, or NULL */
    uint32_t offset;              /* in that */
    uint32_t group;               /* UINT32_MAX if unknown */
    uint16_t bytes, misses;
};

/* What the bursts hold of one struct, also where it lies inside another. */
struct gh_struct_share {
    uint64_t misses;                      /* in the measured stretches */
    uint64_t starts[GH_CACHE_LINE_BYTES]; /* its accesses, by where in a line their instance starts */
};

/* A burst that follows a gap finds the cache as the one before left it, and its first part only warms it. */
struct gh_trace {
    struct gh_traced_access *accesses;
    size_t count;
    struct gh_stretch {
        size_t start, measured, end;
        bool is_cold;
        uint64_t misses;
    } stretches[GH_MAX_BURSTS];
    size_t stretch_count;
    uint64_t run_accesses, run_misses;
    double scale; /* from the measured stretches to the run */
    const struct gh_field_counts *counts;
    struct gh_struct_share **shares; /* by a shape's index; NULL where there is none */
    size_t share_capacity;
};

void gh_trace_load(struct gh_trace *trace, const struct gh_field_counts *counts,
                   const struct gh_heat_map *map);
void gh_trace_free(struct gh_trace *trace);
/* Never NULL. */
const struct gh_struct_share *gh_share_of(const struct gh_trace *trace, const struct gh_shape *shape);

/* The accesses of a trace to one struct. */
#define GH_ELSEWHERE UINT32_MAX
struct gh_subject {
    const struct gh_trace *trace;
    const struct gh_members *members;
    uint32_t *offsets; /* for each access, its offset in the struct, or GH_ELSEWHERE */
    uint64_t *starts;  /* of its instances, rising */
    size_t instance_count;
    uint64_t stride_bytes; /* the usual distance between neighbours */
};

struct gh_subject gh_subject_of(const struct gh_trace *trace, const struct gh_shape *shape,
                                const struct gh_members *members);
void gh_subject_free(struct gh_subject *subject);

static inline bool gh_lies_in_arrays(const struct gh_subject *subject) {
    return subject->stride_bytes == subject->members->size_bytes;
}

/* Both arrays are indexed by member. */
struct gh_new_layout {
    const uint64_t *first_bits;
    uint64_t size_bytes;
    const bool *is_split_off; /* NULL if none is; the places of those are in the cold part */
    uint64_t cold_bytes;
    bool has_pointer; /* to the cold part, in the last word */
};

/* Misses in the whole run. A layout of another size is judged by the worse of two guesses at where its
 * instances would lie: where they are, or as much closer as they have shrunk. A split has only the second. */
struct gh_saving {
    double misses, standard_error;
};
struct gh_saving gh_saving_of(const struct gh_subject *subject, const struct gh_new_layout *layout);

#endif
