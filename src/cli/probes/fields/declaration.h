/* Types and structs as source text, from DWARF. */
#ifndef GH_CLI_PROBES_FIELDS_DECLARATION_H
#define GH_CLI_PROBES_FIELDS_DECLARATION_H

#include "cli/probes/fields/members.h"

#include <jansson.h>

/* A new array of safe lines that declare the struct with its members in that order. Of a class it has the
 * bases and the data members. */
json_t *gh_declaration_json(const struct gh_shape *shape, const struct gh_members *members,
                            const size_t *order);

bool gh_is_cxx(Dwarf_Die *die);

#endif
