/* What the debug information of an instrumented program says about its code and its globals.
 *
 * Files are opened once, and each instruction is looked up once. Addresses are those in the target's memory.
 */
#ifndef GH_CLI_PROBES_FIELDS_PROGRAM_H
#define GH_CLI_PROBES_FIELDS_PROGRAM_H

#include "cli/probes/fields/fields.h"
#include "cli/probes/fields/shapes.h"

/* A pointer that is in scope at an instruction, and where its value is then. */
enum gh_whereabouts { GH_IN_REGISTER, GH_ABOVE_STACK_POINTER, GH_ABOVE_FRAME_POINTER };
struct gh_variable {
    enum gh_whereabouts whereabouts;
    int64_t place;          /* the register's number, or the distance in bytes */
    int64_t addend;         /* to the register's value */
    struct gh_shape *shape; /* NULL if it points to a scalar */
};

struct gh_scope {
    struct gh_variable *variables;
    size_t variable_count, variable_capacity;
    struct gh_shape_list pointees; /* of every variable, wherever it is */
};

struct gh_global {
    uint64_t address, size_bytes; /* in the file */
    struct gh_shape *shape;
    char *name;
};

struct gh_program_file;

/* The modules of one process. */
struct gh_program {
    struct gh_shapes *shapes;
    size_t count;
    struct {
        const struct gh_access_module *module;
        struct gh_program_file *file;
    } loaded[GH_MAX_ACCESS_MODULES];
};

void gh_program_load(struct gh_program *program, struct gh_types *types, const struct gh_field_counts *counts,
                     int pid);

/* Never NULL. `pc` is a return address. */
const struct gh_scope *gh_scope_at(const struct gh_program *program, uintptr_t pc);
/* The structs that the globals of the module at `pc` point to, or NULL. */
const struct gh_shape_list *gh_global_pointees(const struct gh_program *program, uintptr_t pc);
/* The global struct, or array of structs, that holds an address, and the offset in it. Or NULL. */
const struct gh_global *gh_global_at(const struct gh_program *program, uintptr_t address, uint64_t *offset);
/* Why there is no debug information for `pc`, as a sentence; NULL if there is. */
const char *gh_why_untyped(const struct gh_program *program, uintptr_t pc);

/* To free, and safe: "xmalloc (util.c:9) from node_new (tree.c:31)". */
char *gh_group_site(const struct gh_program *program, const struct gh_group *group);
/* Whether one of the group's frames is in that function, or at that FILE:LINE. */
bool gh_group_passes(const struct gh_program *program, const struct gh_group *group, const char *where);

/* True the first time only, for messages that a recorder would otherwise repeat with each snapshot. */
bool gh_types_first_use(struct gh_types *types);

#endif
