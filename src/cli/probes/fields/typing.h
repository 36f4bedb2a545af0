/* Which field of which struct each counted access was to.
 *
 * The code says most of it (claims.h). The run adds what the code cannot know: the larger struct around the
 * one that a function was given, and the struct behind a pointer to bytes or to a number. */
#ifndef GH_CLI_PROBES_FIELDS_TYPING_H
#define GH_CLI_PROBES_FIELDS_TYPING_H

#include "cli/probes/fields/instructions.h"
#include "cli/probes/fields/placements.h"
#include "cli/probes/fields/program.h"

/* From the least sure. */
enum gh_certainty { GH_TYPE_UNKNOWN, GH_TYPE_LIKELY, GH_TYPE_NAMED, GH_TYPE_CERTAIN };

/* The types are NULL for an access to no struct. */
struct gh_meaning {
    struct gh_typed_spot {
        struct gh_spot part;
        enum gh_certainty certainty;
        bool is_from_code;  /* it holds for every execution, and not just for those seen at this offset */
    } outer, inner, header; /* the last only if the code did not use it */
    bool repeats;           /* more of the outer type follow it */
    struct gh_type *alias;  /* an unrelated struct that was seen in the same bytes */
    struct gh_type *doubt;  /* a struct that may have got the access instead */
    const struct gh_global *global;
};

struct gh_typing {
    const struct gh_program *program;
    const struct gh_field_counts *counts;
    struct gh_type_claim *claims; /* for each counter */
    bool *wanders;                /* likewise: its instruction has different offsets in different groups */
    struct gh_placements *placements; /* for each group */
    struct gh_cover *on_stack;        /* for each counter: what was at its first address at that time */
    bool *is_named;                   /* for each group */
};

/* With `explains`, mistakes in GLASSHEAP_TYPES are reported. `program` and `counts` must outlive the result.
 */
struct gh_typing gh_type_accesses(const struct gh_program *program, const struct gh_field_counts *counts,
                                  bool explains);
void gh_typing_free(struct gh_typing *typing);

/* For a counter that gh_counter_group accepts, and an offset in its group. */
struct gh_meaning gh_meaning_of(const struct gh_typing *typing, const struct gh_counter *counter,
                                uint64_t offset);
/* Whether the instruction's points tell exactly how often each field was accessed. */
bool gh_points_are_exact(const struct gh_typing *typing, const struct gh_instruction *instruction);

#endif
