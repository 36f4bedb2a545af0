/* Cuts a function's steps into basic blocks, and finds the ways from one to another. */
#ifndef GH_CLI_PROBES_FIELDS_BLOCKS_H
#define GH_CLI_PROBES_FIELDS_BLOCKS_H

#include "cli/probes/fields/flow.h"

/* `flow` has its steps and the effects of its calls. False if there are too many blocks or ways. */
bool gh_find_blocks(struct gh_flow *flow, const struct gh_address_ranges *code, uint32_t entry_step);

#endif
