/* What a function's variables say about the values in its flow. */
#ifndef GH_CLI_PROBES_FIELDS_VARIABLES_H
#define GH_CLI_PROBES_FIELDS_VARIABLES_H

#include "cli/probes/fields/flow.h"
#include "cli/probes/fields/types.h"

/* A `type` lies at `node` + `offset`. */
struct gh_type_fact {
    uint32_t node;
    uint32_t first, end; /* the steps at which a variable says so */
    uint16_t depth;      /* of inlined calls */
    bool is_variable; /* the variable lies there, and does not point there, so it is no element of an array */
    uint64_t offset;
    struct gh_type *type;
    uint64_t piece_offset, piece_bytes; /* unless both are 0, only that part of the variable is there */
};

/* Starts zeroed. */
struct gh_type_facts {
    struct gh_type_fact *items; /* by node */
    size_t count, capacity;
    struct gh_type **results; /* for each step that is a call, what the debug information says it returns */
};

void gh_read_variables(struct gh_type_table *table, struct gh_flow *flow, Dwarf_Die *function,
                       struct gh_type_facts *facts);
void gh_type_facts_free(struct gh_type_facts *facts);
const struct gh_type_fact *gh_facts_about(const struct gh_type_facts *facts, uint32_t node, size_t *count);

/* The value of DW_OP_addr or of one of its indexed forms, and of a constant likewise. */
bool gh_constant_of(Dwarf_Attribute *location, Dwarf_Op *op, uint64_t *constant);

#endif
