/* The types of the debug information as a graph, for asking what lies at an offset.
 *
 * Typedefs and qualifiers are gone, and NULL stands for void and for whatever is not described. Parts are
 * read when they are first asked for. Each question has a bounded cost, since damaged DWARF may have cycles.
 */
#ifndef GH_CLI_PROBES_FIELDS_TYPES_H
#define GH_CLI_PROBES_FIELDS_TYPES_H

#include "cli/probes/fields/shapes.h"

enum gh_type_kind { GH_SCALAR, GH_POINTER, GH_ARRAY, GH_STRUCT, GH_UNION };

struct gh_type_member {
    struct gh_type *type;
    uint64_t offset, size_bytes;
    bool is_bit_field, is_base, is_unnamed;
};

struct gh_type {
    enum gh_type_kind kind;
    uint64_t size_bytes;     /* 0 for a flexible array */
    struct gh_type *element; /* of an array, never NULL */
    /* Made up for an iterator of the C++ library, which declares only the links of the node that it points
     * to. An iterator at the end points to links with no element after them. */
    bool is_node;

    /* For types.c alone. */
    struct gh_type_table *table;
    Dwarf_Die die, as_written;
    bool is_read, knows_shape, has_tail;
    struct gh_type *pointee, *pointer;
    struct gh_type_member *members;
    size_t member_count, member_capacity;
    struct gh_shape *shape;
};

struct gh_type_table *gh_type_table_open(struct gh_shapes *shapes);
void gh_type_table_close(struct gh_type_table *table);

struct gh_type *gh_type_from(struct gh_type_table *table, Dwarf_Die *type);
/* The type of a variable, or that which a function returns. */
struct gh_type *gh_declared_type(struct gh_type_table *table, Dwarf_Die *die);
struct gh_type *gh_pointer_to(struct gh_type *type);

const struct gh_type_member *gh_members_of(struct gh_type *type, size_t *count);
/* NULL unless it is a struct with fields. */
struct gh_shape *gh_shape_of_type(struct gh_type *type);
/* Also true for the descriptions that two units have of one type. */
bool gh_same_type(struct gh_type *a, struct gh_type *b);
/* Whether it is a struct or a union, or an array of them. */
bool gh_has_members(const struct gh_type *type);
/* Whether it ends with an array of no element or one, which may go on past its size. */
bool gh_has_tail(struct gh_type *type);
/* Whether the member has the byte at that offset of `type`. */
bool gh_member_covers(struct gh_type *type, const struct gh_type_member *member, uint64_t offset);

/* What the pointer at that offset points to. `is_sure` becomes false if a union may hold something else. */
struct gh_type *gh_pointee_at(struct gh_type *type, uint64_t offset, bool *is_sure);

/* From the worst: padding or outside, a part of a scalar or more than one, bytes, exactly a scalar. */
enum gh_fit { GH_FITS_NOT, GH_FITS_LOOSELY, GH_FITS_BYTES, GH_FITS_EXACTLY };
enum gh_fit gh_fit_of(struct gh_type *type, uint64_t offset, uint64_t width_bytes);

/* Whether the offset lies in an array along which steps of `stride_bytes` keep to one field. */
bool gh_is_in_array(struct gh_type *type, uint64_t offset, uint64_t stride_bytes);

/* Whether an `inner` at that offset is `outer`, or a part of it, or is kept in its bytes. */
enum gh_holding { GH_HOLDS_NOT, GH_HOLDS_IN_BYTES, GH_HOLDS_AS_PART };
enum gh_holding gh_holding_of(struct gh_type *outer, uint64_t offset, struct gh_type *inner);
/* Turns an offset in `outer` into one in its part of type `inner` that has the byte. False if none has. */
bool gh_offset_in_part(struct gh_type *outer, uint64_t *offset, struct gh_type *inner);

/* Calls `visit` for each struct that has some of those bytes of `type`, which may be NULL, from the outside
 * in. */
void gh_visit_structs(struct gh_type *type, uint64_t offset, uint64_t bytes,
                      void (*visit)(void *context, struct gh_shape *shape), void *context);

#endif
