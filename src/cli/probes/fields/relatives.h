/* What the rest of a program's declarations say about a struct: other structs that start as it does, unions
 * that overlay it, and functions outside the instrumented code that can reach it. */
#ifndef GH_CLI_PROBES_FIELDS_RELATIVES_H
#define GH_CLI_PROBES_FIELDS_RELATIVES_H

#include "cli/probes/fields/freedom.h"
#include "cli/probes/fields/program.h"

/* Reads every unit of the program. */
struct gh_relatives;
struct gh_relatives *gh_relatives_open(const struct gh_program *program);
void gh_relatives_close(struct gh_relatives *relatives);

void gh_heed_relatives(struct gh_relatives *relatives, const struct gh_shape *shape,
                       struct gh_freedom *freedom);

#endif
