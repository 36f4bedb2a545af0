/* What the debug information of an instrumented program says about its code and its globals.
 *
 * Files are opened once, and each instruction is looked up once. Addresses are those in the target's memory.
 */
#ifndef GH_CLI_PROBES_FIELDS_PROGRAM_H
#define GH_CLI_PROBES_FIELDS_PROGRAM_H

#include "cli/probes/fields/code.h"
#include "cli/probes/fields/fields.h"

struct gh_program_file;

/* The modules of one process. */
struct gh_program {
    struct gh_shapes *shapes;
    struct gh_type_table *table;
    size_t count;
    struct {
        const struct gh_access_module *module;
        struct gh_program_file *file;
    } loaded[GH_MAX_ACCESS_MODULES];
};

void gh_program_load(struct gh_program *program, struct gh_types *types, const struct gh_field_counts *counts,
                     int pid);

/* Of one of the `count` modules; NULL if it has no debug information. */
Dwarf *gh_program_dwarf(const struct gh_program *program, size_t index);

/* Quickest when asked by rising address. */
struct gh_type_claim gh_program_claim(const struct gh_program *program, struct gh_operand operand);
/* gh_code_find_unhooked for every file. */
void gh_program_find_unhooked(const struct gh_program *program, gh_shape_test *matters, const void *context);
/* The global or thread-local variable at an offset of a group, and the offset in it. Or NULL. */
const struct gh_global *gh_global_in(const struct gh_program *program, const struct gh_group *group,
                                     uint64_t group_offset, uint64_t *offset);
/* Why there is no debug information for `pc`, as a sentence; NULL if there is. */
const char *gh_why_untyped(const struct gh_program *program, uintptr_t pc);

/* To free, and safe: "xmalloc (util.c:9) from node_new (tree.c:31)". */
char *gh_group_site(const struct gh_program *program, const struct gh_group *group);
/* Whether one of the group's frames is in that function, or at that FILE:LINE. */
bool gh_group_passes(const struct gh_program *program, const struct gh_group *group, const char *where);

/* True the first time only, for messages that a recorder would otherwise repeat with each snapshot. */
bool gh_types_first_use(struct gh_types *types);

#endif
