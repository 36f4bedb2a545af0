/* Finds the pointers that are in scope at an instruction. */
#ifndef GH_CLI_PROBES_FIELDS_SCOPE_H
#define GH_CLI_PROBES_FIELDS_SCOPE_H

#include "cli/probes/fields/program.h"

/* `address` is in the file, inside a call of `function`. `frames` may be NULL. `scope` starts zeroed. */
void gh_read_scope(struct gh_shapes *shapes, Dwarf_Die *function, Dwarf_CFI *frames, uint64_t address,
                   struct gh_scope *scope);

#endif
