/* Where in each group the run has shown structs to lie.
 *
 * An instruction that is known to access a field, and is seen at an offset of a group, places its struct
 * there. */
#ifndef GH_CLI_PROBES_FIELDS_PLACEMENTS_H
#define GH_CLI_PROBES_FIELDS_PLACEMENTS_H

#include "cli/probes/fields/claims.h"
#include "inspect/access_snapshot.h"

struct gh_placement {
    struct gh_type *type;
    uint64_t start;
    bool is_proven;
};

/* Of one group. Starts zeroed; free `items` at the end. */
struct gh_placements {
    struct gh_placement *items;
    size_t count, capacity;
    /* The one struct that each block holds, or holds an array of. Its type is NULL for an arena. */
    struct gh_placement whole;
    bool repeats;
    struct gh_placement
        header;            /* a shorter struct, and no member, as which the code uses the whole's start */
    bool is_mixed;         /* some blocks seem to hold no struct */
    uint64_t filled_bytes; /* the size of each block, if a proven struct has just that size; or 0 */
};

void gh_add_placement(struct gh_placements *placements, struct gh_placement placement);
/* After the last of those. */
void gh_settle_placements(struct gh_placements *placements, const struct gh_group *group);
/* Once settled: whether the blocks are too short for it, unless the code proves otherwise. */
bool gh_rules_out(const struct gh_placements *placements, const struct gh_type *type);
/* Instead of adding and settling, for a type that the user has named. */
void gh_place_named(struct gh_placements *placements, struct gh_type *type, const struct gh_group *group);

/* Keeps `living` settled and up to date with an access to a stack. `placement` may be NULL; with `is_local`
 * it is in the accessing function's own frame. */
void gh_move_on_stack(struct gh_placements *living, uint64_t stack_pointer,
                      const struct gh_placement *placement, bool is_local);

struct gh_cover {
    struct gh_spot part;   /* its type is NULL if nothing is known there */
    struct gh_type *rival; /* one that was seen there too, and is no part of it */
    bool is_sure;          /* every block of the group has it there */
    bool repeats;
};
/* The largest struct that has the byte at that offset. Those that hold `wanted`, if it is not NULL, come
 * first. */
struct gh_cover gh_cover_at(const struct gh_placements *placements, uint64_t offset,
                            const struct gh_spot *wanted);

#endif
