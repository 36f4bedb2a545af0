/* Where the value of each register comes from, throughout one function: its static single assignment form.
 *
 * A value is a node times a scale plus an offset, so moves, `lea`, pushes and shifts make no new node, and
 * two registers that point into one object share theirs. Arithmetic wraps. A call is taken to change only its
 * results, since right code reads no register that a call may have changed. */
#ifndef GH_CLI_PROBES_FIELDS_FLOW_H
#define GH_CLI_PROBES_FIELDS_FLOW_H

#include "cli/probes/fields/steps.h"
#include "cli/symbols/ranges.h"

/* After these come one node for each step, and then one for each register at the start of each block. */
enum {
    GH_NODE_ZERO,
    GH_NODE_IMAGE,
    GH_NODE_FRAME, /* the stack pointer before the call of the function */
    GH_NODE_UNKNOWN,
    GH_NODE_AT_ENTRY, /* plus a register's number */
};
enum { GH_NODE_OF_STEP = GH_NODE_AT_ENTRY + GH_REGISTERS };

struct gh_value {
    uint32_t node;
    uint64_t scale, offset;
};

struct gh_register_values {
    struct gh_value of[GH_REGISTERS];
};

struct gh_basic_block {
    uint32_t first, end; /* steps; a table of jumps is a block of none */
    uint32_t *sources, *targets;
    size_t source_count, source_capacity, target_count, target_capacity;
    uint64_t merged; /* a bit for each register that has its own node here */
    uint32_t mark;
    struct gh_register_values at_start, at_end;
};

/* A value, and the step at which to ask about it. */
struct gh_value_at {
    struct gh_value value;
    uint32_t step;
};

enum gh_call_effect {
    GH_CALL_RETURNS,
    GH_CALL_LOADS, /* and gives the word that its first argument points to, as the hook of an atomic operation
                      does */
    GH_CALL_HAS_NO_RESULT,
    GH_CALL_NEVER_RETURNS,
};

struct gh_flow {
    /* The caller sets these, and zeroes the rest. */
    const struct gh_binary *binary;
    struct gh_decoder *decoder;
    enum gh_call_effect (*effect_of)(void *context, uint64_t callee);
    void *context;

    struct gh_steps steps; /* by address */
    struct gh_operands {
        /* Of a sum or a choice; an address and what is stored there; a callee and its first argument. */
        struct gh_value first, second;
        uint32_t block;
        uint8_t effect;
    } *operands; /* for each step */
    struct gh_basic_block *blocks;
    size_t block_count, block_capacity;
    uint32_t entry; /* a block */
    struct gh_spill {
        uint64_t offset; /* in the frame */
        uint32_t step;
    } *spills; /* by offset and step */
    size_t spill_count, spill_capacity;
    uint32_t mark;
};

/* `code` is sorted. False for a function that is too large or has no step at `entry`. */
bool gh_follow_flow(struct gh_flow *flow, const struct gh_address_ranges *code, uint64_t entry);
void gh_flow_free(struct gh_flow *flow);

/* The first step at or after an address; their number if there is none. */
uint32_t gh_step_from(const struct gh_flow *flow, uint64_t address);
/* Changes the registers as that step does. */
void gh_take_step(struct gh_flow *flow, uint32_t step, struct gh_register_values *registers);
void gh_registers_before(struct gh_flow *flow, uint32_t step, struct gh_register_values *registers);

/* The step that makes a node, or NULL. */
const struct gh_code_step *gh_step_of_node(const struct gh_flow *flow, uint32_t node);
/* The block in which a node comes to be. */
uint32_t gh_block_of_node(const struct gh_flow *flow, uint32_t node);

enum { GH_MAX_ORIGINS = 64 };
struct gh_origins {
    size_t count;
    struct gh_value_at items[GH_MAX_ORIGINS];
};
/* The values of which a node is one: where paths merge, at a conditional move, or at a load from the frame.
 * False for any other node, and if they are too many. */
bool gh_origins_of(struct gh_flow *flow, uint32_t node, struct gh_origins *origins);
/* The same for the word at that offset of the frame, before a step. */
bool gh_spilled_at(struct gh_flow *flow, uint64_t offset, uint32_t step, struct gh_origins *origins);

#endif
