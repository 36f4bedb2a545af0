/* Structs whose accesses gcc does not instrument: locals whose address is never taken, and constants. */
#ifndef GH_CLI_PROBES_FIELDS_UNHOOKED_H
#define GH_CLI_PROBES_FIELDS_UNHOOKED_H

#include "cli/probes/fields/variables.h"

bool gh_is_from_gcc(Dwarf_Die *die);

/* Both set `has_unhooked_instance` in the shapes of a variable and of its parts. */
void gh_note_unhooked_locals(struct gh_flow *flow, const struct gh_type_facts *facts);
void gh_note_if_constant(Dwarf_Die *variable, struct gh_type *type);

/* Whether the function can run without a hook that would show it. */
bool gh_may_run_unseen(struct gh_flow *flow);

#endif
