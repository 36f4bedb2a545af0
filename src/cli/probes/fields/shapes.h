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
    bool is_tail;           /* a last array of no element or one, which may go on past the size */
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
    bool is_virtual_base;       /* of a class in use, whose code finds it by a distance that it looks up */
    bool has_unhooked_instance; /* whose accesses the compiler did not instrument */
};

struct gh_shapes;
struct gh_shapes *gh_shapes_open(void);
void gh_shapes_close(struct gh_shapes *shapes);
/* For a shape that is in no table. */
void gh_shape_free(struct gh_shape *shape);

/* Makes a struct, class or typedef known by name. `scope` is "" or ends with "::". */
void gh_shapes_declare(struct gh_shapes *shapes, Dwarf_Die *type, const char *scope);
/* NULL if there is none. */
Dwarf_Die *gh_struct_named(struct gh_shapes *shapes, const char *name);

/* The struct that a type is, or is an array of. NULL if it is neither. */
struct gh_shape *gh_shape_of(struct gh_shapes *shapes, Dwarf_Die *type);

/* The field that holds a byte, or NULL for padding. A tail holds every byte after its start. */
const struct gh_field *gh_field_at(const struct gh_shape *shape, uint64_t offset);
/* From the C++ library, which a programmer cannot change. */
bool gh_is_standard_name(const char *name);

/* The type of a variable, member or other type. False for void. */
bool gh_type_of(Dwarf_Die *die, Dwarf_Die *type);
/* Goes through typedefs and qualifiers, and from a struct's declaration to its definition. */
bool gh_find_definition(struct gh_shapes *shapes, Dwarf_Die *type, Dwarf_Die *definition);
/* Whether a child of a struct is a member or a base that lies at the same offset in every instance. */
bool gh_has_fixed_place(Dwarf_Die *die);
/* True for a bit-field, for which `size_bytes` changes from its type's to that of the bytes that it touches.
 */
bool gh_place_member(Dwarf_Die *member, uint64_t *offset, uint64_t *size_bytes);

#endif
