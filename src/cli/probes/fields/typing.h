/* Works out which struct the blocks of a group hold.
 *
 * A pointer variable that was seen to point into a block is proof. Failing that, the structs that the code
 * could reach are tried against the block's size and the offsets and widths of the accesses. */
#ifndef GH_CLI_PROBES_FIELDS_TYPING_H
#define GH_CLI_PROBES_FIELDS_TYPING_H

#include "cli/probes/fields/instructions.h"
#include "cli/probes/fields/program.h"

struct gh_group_use {
    const struct gh_group *group;
    const struct gh_instruction *instructions;
    size_t count;
    uint64_t total;
};

/* From the least sure. */
enum gh_certainty { GH_TYPE_UNKNOWN, GH_TYPE_LIKELY, GH_TYPE_NAMED, GH_TYPE_CERTAIN };

/* A struct at `start` of each block, and if it `repeats`, one after another to the end. */
struct gh_placement {
    struct gh_shape *shape;
    uint64_t start;
    bool repeats;
};

/* The offset in the struct, or false if the placement does not cover that byte of the block. */
bool gh_offset_within(const struct gh_placement *placement, uint64_t block_offset, uint64_t *offset);

enum { GH_RIVALS_SHOWN = 4 };

struct gh_typing {
    enum gh_certainty certainty;
    struct gh_placement placement;
    bool holds_scalars; /* it is known to be no struct */
    size_t rival_count; /* structs that fit equally well */
    const struct gh_shape *rivals[GH_RIVALS_SHOWN];
};
struct gh_typing gh_type_group(const struct gh_program *program, const struct gh_group_use *use);

/* The struct that this one instruction is known to use, for blocks that hold several kinds. */
bool gh_type_instruction(const struct gh_program *program, const struct gh_instruction *instruction,
                         struct gh_placement *placement);

/* As a user would mean it when naming the group's type. */
struct gh_placement gh_place_named(struct gh_shape *shape, const struct gh_group *group);

#endif
