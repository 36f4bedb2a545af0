/* Names a word of a global or of a stack by its variable and field, from the DWARF. */
#ifndef GH_CLI_PROBES_GRAPH_VARIABLES_H
#define GH_CLI_PROBES_GRAPH_VARIABLES_H

#include "cli/probes/graph/modules.h"
#include "cli/probes/graph/stacks.h"

struct gh_stack_variable {
    struct gh_range range;
    const char *name; /* NULL for a whole frame */
    char *function;
    Dwarf_Die type;
};

/* Starts zeroed. */
struct gh_variables {
    struct gh_stack_variable *items;
    size_t count, capacity;
};

/* Replaces the list by the frames and variables of a stack, as far as it can be unwound. */
void gh_variables_of_stack(struct gh_variables *variables, struct gh_modules *modules,
                           const struct gh_thread_stack *stack);
/* Whether the frames lead from the stack pointer up to where the thread began, so that none lies below it. */
bool gh_stack_unwinds_to_start(struct gh_modules *modules, const struct gh_thread_stack *stack);
void gh_variables_free(struct gh_variables *variables);

/* These give a name to free, or NULL, and lower `*end` to where the name stops applying. */

/* "server.sessions in main (std::map)", or "a frame of main". */
char *gh_variables_name(const struct gh_variables *variables, uint64_t address, uint64_t *end,
                        bool *is_variable);
/* "server.sessions (std::map)", for the global that has that name and start. */
char *gh_global_field(struct gh_loaded_module *module, const char *name, uint64_t start, uint64_t address,
                      uint64_t *end);

/* For frames.c: adds the variables that a function keeps in its frame at `pc`, an address in the file. */
struct gh_frame_bases {
    uint64_t canonical, stack_pointer, frame_pointer;
};
void gh_variables_add_frame(struct gh_variables *variables, struct gh_image *image, uint64_t pc,
                            struct gh_frame_bases bases);

#endif
