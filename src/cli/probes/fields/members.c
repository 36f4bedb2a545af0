#include "cli/probes/fields/members.h"

#include "cli/common/memory.h"

#include <dwarf.h>

/* Damaged DWARF may have a type that contains itself. */
enum { MAX_STEPS = 64, MAX_ALIGNMENT_STEPS = 4096, WIDEST_SCALAR_BYTES = 16 };

uint64_t gh_attribute_number(Dwarf_Die *die, unsigned name, uint64_t otherwise) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : otherwise;
}

bool gh_is_aggregate(Dwarf_Die *type) {
    int tag = dwarf_tag(type);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool gh_bare_type(Dwarf_Die *type, bool arrays, Dwarf_Die *bare) {
    *bare = *type;
    for (int step = 0; step < MAX_STEPS; step++) {
        Dwarf_Attribute attribute;
        if (dwarf_formref_die(dwarf_attr(bare, DW_AT_signature, &attribute), bare) != NULL)
            continue;
        int tag = dwarf_tag(bare);
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type && !(arrays && tag == DW_TAG_array_type))
            return true;
        if (!gh_type_of(bare, bare))
            return false;
    }
    return false;
}

bool gh_are_same_names(const char *a, const char *b) {
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

bool gh_are_same_types(Dwarf_Die a, Dwarf_Die b) {
    for (int step = 0; step < MAX_STEPS; step++) {
        bool has_a = gh_bare_type(&a, true, &a), has_b = gh_bare_type(&b, true, &b);
        if (!has_a || !has_b)
            return has_a == has_b;
        if (dwarf_tag(&a) != dwarf_tag(&b) || !gh_are_same_names(dwarf_diename(&a), dwarf_diename(&b)))
            return false;
        has_a = gh_type_of(&a, &a);
        has_b = gh_type_of(&b, &b);
        if (!has_a || !has_b)
            return has_a == has_b;
    }
    return false;
}

bool gh_are_like_elements(const struct gh_member *a, const struct gh_member *b) {
    return a->bits == b->bits && a->first_bit + a->bits == b->first_bit &&
           gh_are_same_types(a->type, b->type);
}

static bool is_data_member(Dwarf_Die *die) {
    return (dwarf_tag(die) == DW_TAG_member && !dwarf_hasattr(die, DW_AT_declaration)) ||
           dwarf_tag(die) == DW_TAG_inheritance;
}

/* 0 for a flexible array, and for a class that no unit defines. */
static uint64_t size_of(struct gh_shapes *shapes, Dwarf_Die *type) {
    Dwarf_Word bytes;
    Dwarf_Die bare, target;
    if (!gh_bare_type(type, false, &bare))
        return 0;
    if (dwarf_tag(&bare) == DW_TAG_ptr_to_member_type)
        return sizeof(void *) << (gh_type_of(&bare, &target) && dwarf_tag(&target) == DW_TAG_subroutine_type);
    if (dwarf_aggregate_size(&bare, &bytes) == 0)
        return bytes;
    const struct gh_shape *shape = gh_is_aggregate(&bare) ? gh_shape_of(shapes, &bare) : NULL;
    return shape != NULL ? shape->size_bytes : 0;
}

static uint64_t alignment_of(struct gh_shapes *shapes, Dwarf_Die *type, int *steps) {
    Dwarf_Die bare, member, inner;
    uint64_t alignment = gh_attribute_number(type, DW_AT_alignment, 1);
    if (++*steps > MAX_ALIGNMENT_STEPS || !gh_bare_type(type, false, &bare))
        return 1;
    if (dwarf_tag(&bare) == DW_TAG_array_type && !dwarf_hasattr(&bare, DW_AT_GNU_vector))
        return gh_type_of(&bare, &inner) ? alignment_of(shapes, &inner, steps) : 1;
    uint64_t bytes = size_of(shapes, &bare);
    if (!gh_is_aggregate(&bare)) {
        bool is_pair = gh_attribute_number(&bare, DW_AT_encoding, 0) == DW_ATE_complex_float ||
                       (dwarf_tag(&bare) == DW_TAG_ptr_to_member_type && bytes > sizeof(void *));
        return GH_MAX(alignment, (bytes & -bytes) >> is_pair);
    }
    if (dwarf_hasattr(&bare, DW_AT_declaration)) {
        const struct gh_shape *shape = gh_shape_of(shapes, &bare);
        if (shape == NULL)
            return sizeof(void *);
        bare = shape->die;
    }
    alignment = GH_MAX(alignment, gh_attribute_number(&bare, DW_AT_alignment, 1));
    GH_FOR_CHILDREN(member, &bare) {
        if (!is_data_member(&member) || !gh_type_of(&member, &inner))
            continue;
        uint64_t own = alignment_of(shapes, &inner, steps);
        own = gh_attribute_number(&member, DW_AT_alignment, own);
        if (own > 0 && gh_attribute_number(&member, DW_AT_data_member_location, 0) % own != 0)
            return 1; /* packed */
        alignment = GH_MAX(alignment, own);
    }
    return alignment > 0 && bytes % alignment == 0 ? alignment : 1;
}

/* DWARF 4 counts a bit-field's position from the most significant bit of its storage. */
static void read_bit_field(struct gh_member *member) {
    Dwarf_Die *die = &member->die;
    uint64_t storage_bits = gh_attribute_number(die, DW_AT_byte_size, member->bits / 8) * 8;
    member->is_bit_field = true;
    member->bits = gh_attribute_number(die, DW_AT_bit_size, 0);
    member->first_bit = gh_attribute_number(die, DW_AT_data_bit_offset, member->first_bit);
    if (dwarf_hasattr(die, DW_AT_bit_offset))
        member->first_bit += storage_bits - gh_attribute_number(die, DW_AT_bit_offset, 0) - member->bits;
}

/* A class that another library defines, as std::string under clang, has no size here. It gets its room. */
static void size_undefined_members(struct gh_members *members) {
    for (size_t i = 0; i < members->count; i++) {
        struct gh_member *member = &members->items[i];
        uint64_t end = i + 1 < members->count ? member[1].first_bit : members->size_bytes * 8;
        Dwarf_Die bare;
        if (member->bits == 0 && end > member->first_bit && gh_bare_type(&member->type, true, &bare) &&
            dwarf_hasattr(&bare, DW_AT_declaration))
            member->bits = end - member->first_bit;
    }
}

struct gh_members gh_read_members(struct gh_shapes *shapes, Dwarf_Die *type) {
    struct gh_members members = {.size_bytes = size_of(shapes, type),
                                 .alignment = GH_MAX(gh_attribute_number(type, DW_AT_alignment, 1), 1U)};
    Dwarf_Die die, member_type;
    GH_FOR_CHILDREN(die, type) {
        if (!is_data_member(&die) || !gh_type_of(&die, &member_type))
            continue;
        members.has_virtual_base |= dwarf_hasattr(&die, DW_AT_virtuality);
        int steps = 0;
        uint64_t natural = alignment_of(shapes, &member_type, &steps);
        uint64_t alignment = gh_attribute_number(&die, DW_AT_alignment, natural);
        members.has_aligned_member |= alignment != natural || alignment > WIDEST_SCALAR_BYTES;
        struct gh_member *member = GH_APPEND(members.items, members.count, members.capacity);
        *member = (struct gh_member){
            .die = die,
            .type = member_type,
            .name = dwarf_diename(&die),
            .first_bit = gh_attribute_number(&die, DW_AT_data_member_location, 0) * 8,
            .bits = size_of(shapes, &member_type) * 8,
            .alignment = gh_is_power_of_two(alignment) && alignment <= GH_MIB ? alignment : 1,
            .is_inherited = dwarf_tag(&die) == DW_TAG_inheritance || dwarf_hasattr(&die, DW_AT_artificial)};
        if (dwarf_hasattr(&die, DW_AT_bit_size))
            read_bit_field(member);
        if (dwarf_tag(&die) == DW_TAG_inheritance && member->bits == 8 &&
            gh_shape_of(shapes, &member_type) == NULL)
            member->bits = 0; /* an empty base */
    }
    size_undefined_members(&members);
    return members;
}

size_t gh_member_at(const struct gh_members *members, uint64_t offset) {
    size_t found = members->count;
    for (size_t i = 0; i < members->count; i++) {
        const struct gh_member *member = &members->items[i];
        /* A member may lie in the padding at the end of a base. */
        if (offset >= gh_member_start(member) && offset < gh_member_end(member) &&
            (found == members->count || members->items[found].is_inherited))
            found = i;
    }
    return found;
}

uint64_t gh_lay_out(const struct gh_members *members, const size_t *order, size_t count,
                    uint64_t *first_bits) {
    uint64_t end = 0, alignment = members->alignment, first_own = UINT64_MAX;
    for (size_t i = members->count; i-- > 0 && !members->items[i].is_inherited;)
        first_own = members->items[i].first_bit;
    for (size_t i = 0; i < count; i++) {
        const struct gh_member *member = &members->items[order[i]];
        uint64_t unit = member->alignment * 8, at = gh_align_up(end, unit);
        if (member->is_bit_field && end % unit + member->bits <= unit)
            at = end;
        first_bits[order[i]] = member->is_inherited ? member->first_bit : at;
        if (member->is_inherited)
            end = GH_MAX(end, GH_MIN(member->first_bit + member->bits, first_own));
        else
            end = at + member->bits;
        alignment = GH_MAX(alignment, member->alignment);
    }
    return gh_align_up((end + 7) / 8, alignment);
}

bool gh_is_laid_out_plainly(const struct gh_members *members) {
    size_t *order = xcalloc(members->count, sizeof *order);
    uint64_t *first_bits = xcalloc(members->count, sizeof *first_bits);
    for (size_t i = 0; i < members->count; i++)
        order[i] = i;
    bool is_plain = gh_lay_out(members, order, members->count, first_bits) == members->size_bytes;
    for (size_t i = 0; i < members->count; i++)
        is_plain &= first_bits[i] == members->items[i].first_bit;
    free(order);
    free(first_bits);
    return is_plain;
}

/* ---- Structs inside structs ---- */

const struct gh_shape *gh_step_in(const struct gh_shape *shape, uint64_t *offset) {
    const struct gh_field *field = gh_field_at(shape, *offset);
    if (field == NULL || field->inner == NULL)
        return NULL;
    *offset = (*offset - field->offset) % field->element_bytes;
    return field->inner;
}

bool gh_offset_in_struct(const struct gh_shape *whole, uint64_t offset, const struct gh_shape *part,
                         uint64_t *part_offset) {
    while (whole != NULL && whole != part && whole->size_bytes >= part->size_bytes)
        whole = gh_step_in(whole, &offset);
    *part_offset = offset;
    return whole == part;
}

uint64_t gh_first_offset_of(const struct gh_shape *whole, const struct gh_shape *part) {
    if (whole == NULL || whole == part)
        return whole == part ? 0 : UINT64_MAX;
    for (size_t i = 0; whole->size_bytes >= part->size_bytes && i < whole->field_count; i++) {
        uint64_t offset = gh_first_offset_of(whole->fields[i].inner, part);
        if (offset != UINT64_MAX)
            return whole->fields[i].offset + offset;
    }
    return UINT64_MAX;
}
