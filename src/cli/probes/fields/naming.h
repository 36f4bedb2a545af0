/* The types that the user names in GLASSHEAP_TYPES, and the stand-ins for those that stay unknown. */
#ifndef GH_CLI_PROBES_FIELDS_NAMING_H
#define GH_CLI_PROBES_FIELDS_NAMING_H

#include "cli/probes/fields/typing.h"

/* Starts zeroed. */
struct gh_named_types {
    struct gh_named_type {
        char *where;         /* a function or FILE:LINE, or NULL */
        uint64_t size_bytes; /* of the blocks, otherwise */
        struct gh_type *type;
    } *items;
    size_t count, capacity;
};

void gh_read_named_types(const struct gh_program *program, bool explains, struct gh_named_types *named);
void gh_named_types_free(struct gh_named_types *named);
struct gh_type *gh_type_named_for(const struct gh_program *program, const struct gh_named_types *named,
                                  const struct gh_group *group);

/* The instructions of a group for which no type is known. */
struct gh_group_use {
    const struct gh_group *group;
    const struct gh_instruction *instructions;
    size_t count;
    uint64_t total;
};

/* A shape with a field for each offset that was used, to free with gh_shape_free. Arrays are folded by their
 * stride. NULL if the accesses look like those to a plain array or a buffer. */
struct gh_shape *gh_make_up_shape(const struct gh_group_use *use);
/* To free: why the group has no type, and how to give it one. */
char *gh_explain_unknown(const struct gh_program *program, const struct gh_group_use *use);

#endif
