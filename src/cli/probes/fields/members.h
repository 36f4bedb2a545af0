/* A struct's members as its source declares them, and where the compiler would put them in another order.
 *
 * A shape's fields are what the report counts; members are what a programmer can move. A base class or an
 * unnamed struct is one member and several fields. */
#ifndef GH_CLI_PROBES_FIELDS_MEMBERS_H
#define GH_CLI_PROBES_FIELDS_MEMBERS_H

#include "cli/probes/fields/shapes.h"

struct gh_member {
    Dwarf_Die die, type;
    const char *name; /* NULL for a base or an unnamed struct or union; not made safe */
    uint64_t first_bit, bits;
    uint64_t alignment;
    bool is_bit_field;
    bool is_inherited; /* a base, or the pointer to virtual functions */
};

struct gh_members {
    struct gh_member *items; /* in the order of their declaration */
    size_t count, capacity;
    uint64_t size_bytes, alignment;
    bool has_virtual_base, has_aligned_member;
};

static inline uint64_t gh_member_start(const struct gh_member *member) {
    return member->first_bit / 8;
}

static inline uint64_t gh_member_end(const struct gh_member *member) {
    return (member->first_bit + member->bits + 7) / 8;
}

/* Of a struct, class or union. Free `items`. `shapes` has the definitions that a unit only declares. */
struct gh_members gh_read_members(struct gh_shapes *shapes, Dwarf_Die *type);
/* The member that holds a byte, the first if several do, or `count` for padding. */
size_t gh_member_at(const struct gh_members *members, uint64_t offset);

/* Places `count` members in that order by the System V rules, and gives the struct's size. `first_bits` is
 * indexed by member. */
uint64_t gh_lay_out(const struct gh_members *members, const size_t *order, size_t count,
                    uint64_t *first_bits);
/* Whether those rules explain the present layout. They do not if it is packed or has unnamed bit-fields. */
bool gh_is_laid_out_plainly(const struct gh_members *members);

/* The struct that holds that byte of `shape`, with the offset in it. Or NULL. */
const struct gh_shape *gh_step_in(const struct gh_shape *shape, uint64_t *offset);
/* The offset in `part` of a byte of `whole`, or false if no `part` holds that byte. */
bool gh_offset_in_struct(const struct gh_shape *whole, uint64_t offset, const struct gh_shape *part,
                         uint64_t *part_offset);
/* Where the first `part` lies in `whole`, or UINT64_MAX. In both, `whole` may be NULL. */
uint64_t gh_first_offset_of(const struct gh_shape *whole, const struct gh_shape *part);

/* Takes off typedefs and qualifiers, and with `arrays` those too. False for void. */
bool gh_bare_type(Dwarf_Die *type, bool arrays, Dwarf_Die *bare);
bool gh_is_aggregate(Dwarf_Die *type);
/* Either may be NULL. */
bool gh_are_same_names(const char *a, const char *b);
/* Without regard to typedefs, qualifiers and the lengths of arrays. */
bool gh_are_same_types(Dwarf_Die a, Dwarf_Die b);
/* Whether `b` follows `a` as the next element of an array would. */
bool gh_are_like_elements(const struct gh_member *a, const struct gh_member *b);
uint64_t gh_attribute_number(Dwarf_Die *die, unsigned name, uint64_t otherwise);

#define GH_FOR_CHILDREN(child, parent) \
    for (int end_ = dwarf_child(parent, &(child)); end_ == 0; end_ = dwarf_siblingof(&(child), &(child)))

#endif
