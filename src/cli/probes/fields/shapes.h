/* The layouts of structs and classes, read from DWARF.
 *
 * Every unit that includes a header describes its structs again; equal ones become one shape here, so shapes
 * compare by address. They last until the table is closed, and so must the DWARF that they came from. */
#ifndef GH_CLI_PROBES_FIELDS_SHAPES_H
#define GH_CLI_PROBES_FIELDS_SHAPES_H

#include "base/compiler.h"

#include <elfutils/libdw.h>

struct gh_shape;

struct gh_field {
    char *name;
    uint64_t offset, size_bytes, alignment;
    uint64_t element_bytes; /* of an array; otherwise the same as the size */
    struct gh_shape *inner; /* its type or its elements', if that is a struct */
    bool is_opaque;         /* bytes, a union or a bit-field, in which any access is plausible */
    bool is_fixed;          /* inherited, or the pointer to virtual functions: a programmer cannot move it */
    bool is_tail;           /* a flexible array */
};

struct gh_shape_list {
    struct gh_shape **items;
    size_t count, capacity;
};

struct gh_shape {
    char *name; /* with its scopes, and without "struct" */
    uint64_t size_bytes, alignment;
    struct gh_field *fields; /* by rising offset; there is at least one */
    size_t field_count, field_capacity;
    size_t index; /* among all shapes */
    Dwarf_Die die;
    bool knows_pointees;
    struct gh_shape_list pointees;
    uint64_t visit; /* for a search to mark it */
};

struct gh_shapes;
struct gh_shapes *gh_shapes_open(void);
void gh_shapes_close(struct gh_shapes *shapes);
/* For a shape that is in no table. */
void gh_shape_free(struct gh_shape *shape);

/* Makes a struct, class or typedef known by name. `scope` is "" or ends with "::". */
void gh_shapes_declare(struct gh_shapes *shapes, Dwarf_Die *type, const char *scope);
struct gh_shape *gh_shape_named(struct gh_shapes *shapes, const char *name);

/* The struct that a type is, or is an array of. NULL if it is neither. */
struct gh_shape *gh_shape_of(struct gh_shapes *shapes, Dwarf_Die *type);

enum gh_target { GH_TARGET_UNKNOWN, GH_TARGET_STRUCT, GH_TARGET_SCALAR };
/* What a pointer, a reference or a class that wraps one pointer points to. Bytes and void tell nothing. */
enum gh_target gh_target_of(struct gh_shapes *shapes, Dwarf_Die *type, struct gh_shape **shape);

/* Adds the structs that the pointers anywhere in a value of this type lead to. */
void gh_add_pointees(struct gh_shapes *shapes, Dwarf_Die *type, struct gh_shape_list *list);
const struct gh_shape_list *gh_pointees_of(struct gh_shapes *shapes, struct gh_shape *shape);

/* The field that holds a byte, or NULL for padding. A tail holds every byte after its start. */
const struct gh_field *gh_field_at(const struct gh_shape *shape, uint64_t offset);
/* Whether code that knows this struct might make that access. */
bool gh_access_fits(const struct gh_shape *shape, uint64_t offset, uint64_t width_bytes);
/* From the C++ library, which a programmer cannot change. */
bool gh_is_standard_name(const char *name);

/* The type of a variable, member or other type. False for void. */
bool gh_type_of(Dwarf_Die *die, Dwarf_Die *type);

#endif
