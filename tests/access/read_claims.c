/* Prints the field that the code of a file proves for each call of a hook. The file may be for another
 * machine. */
#include "cli/probes/fields/program.h"

#include <stdio.h>

enum { CODE_BYTES = 1 << 17 };

int main(int argument_count, char **arguments) {
    static struct gh_access_module module = {.end = CODE_BYTES};
    static struct gh_program program;
    if (argument_count != 2)
        return 2;
    snprintf(module.path, sizeof module.path, "%s", arguments[1]);
    struct gh_types *types = gh_types_open();
    gh_program_load(&program, types, &(struct gh_field_counts){.modules = &module, .module_count = 1}, 0);
    for (uint64_t address = 1; address < CODE_BYTES; address++) {
        struct gh_type_claim claim =
            gh_program_claim(&program, (struct gh_operand){address, 1, false, false});
        const struct gh_shape *shape =
            claim.strength == GH_PROVEN ? gh_shape_of_type(claim.inner.type) : NULL;
        const struct gh_field *field = shape != NULL ? gh_field_at(shape, claim.inner.offset) : NULL;
        if (field != NULL)
            printf("%s.%s\n", shape->name, field->name);
    }
    gh_types_close(types);
    return 0;
}
