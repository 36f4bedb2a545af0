#include "cli/probes/fields/shapes.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <dwarf.h>
#include <libiberty/splay-tree.h>
#include <stdio.h>

/* Damaged DWARF may have a type that contains itself. */
enum { MAX_NESTING = 24 };

struct gh_shapes {
    splay_tree by_die;       /* the address of a DIE to its shape, or to 0 */
    splay_tree by_signature; /* the text of a layout to its shape */
    splay_tree declared;     /* a name with its scopes to a copy of its DIE */
    splay_tree full_names;   /* the address of a DIE to its name with scopes */
    struct gh_shape_list all;
    int nesting;
};

struct gh_shapes *gh_shapes_open(void) {
    struct gh_shapes *shapes = xcalloc(1, sizeof *shapes);
    shapes->by_die = splay_tree_new(splay_tree_compare_pointers, NULL, NULL);
    shapes->by_signature = splay_tree_new(splay_tree_compare_strings, splay_tree_delete_pointers, NULL);
    shapes->declared =
        splay_tree_new(splay_tree_compare_strings, splay_tree_delete_pointers, splay_tree_delete_pointers);
    shapes->full_names = splay_tree_new(splay_tree_compare_pointers, NULL, splay_tree_delete_pointers);
    return shapes;
}

void gh_shape_free(struct gh_shape *shape) {
    for (size_t i = 0; i < shape->field_count; i++)
        free(shape->fields[i].name);
    free(shape->fields);
    free(shape->name);
    free(shape);
}

void gh_shapes_close(struct gh_shapes *shapes) {
    for (size_t i = 0; i < shapes->all.count; i++)
        gh_shape_free(shapes->all.items[i]);
    free(shapes->all.items);
    splay_tree_delete(shapes->by_die);
    splay_tree_delete(shapes->by_signature);
    splay_tree_delete(shapes->declared);
    splay_tree_delete(shapes->full_names);
    free(shapes);
}

static void *look_up(splay_tree tree, const void *key) {
    splay_tree_node node = splay_tree_lookup(tree, (splay_tree_key)key);
    return node != NULL ? (void *)node->value : NULL;
}

/* ---- Types ---- */

bool gh_type_of(Dwarf_Die *die, Dwarf_Die *type) {
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) != NULL;
}

static uint64_t number_of(Dwarf_Die *die, unsigned name, uint64_t otherwise) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : otherwise;
}

static uint64_t size_of(Dwarf_Die *type) {
    Dwarf_Word bytes;
    Dwarf_Die target;
    /* Neither compiler gives a size to a pointer to a member, and one to a function has two words. */
    if (dwarf_tag(type) == DW_TAG_ptr_to_member_type)
        return sizeof(void *) << (gh_type_of(type, &target) && dwarf_tag(&target) == DW_TAG_subroutine_type);
    return dwarf_aggregate_size(type, &bytes) == 0 ? bytes : 0;
}

static bool is_struct(Dwarf_Die *type) {
    return dwarf_tag(type) == DW_TAG_structure_type || dwarf_tag(type) == DW_TAG_class_type;
}

/* DWARF 4 also calls a static member a member. A virtual base has a different place in each class. */
bool gh_has_fixed_place(Dwarf_Die *die) {
    return (dwarf_tag(die) == DW_TAG_member && !dwarf_hasattr(die, DW_AT_declaration)) ||
           (dwarf_tag(die) == DW_TAG_inheritance && !dwarf_hasattr(die, DW_AT_virtuality));
}

static void declare_as(struct gh_shapes *shapes, const char *name, Dwarf_Die *type) {
    if (look_up(shapes->declared, name) == NULL)
        splay_tree_insert(shapes->declared, (splay_tree_key)xstrdup(name),
                          (splay_tree_value)xmemdup(type, sizeof *type, sizeof *type));
}

void gh_shapes_declare(struct gh_shapes *shapes, Dwarf_Die *type, const char *scope) {
    const char *name = dwarf_diename(type);
    if (name == NULL || (!is_struct(type) && scope[0] != '\0'))
        return;
    char *full_name = concat(scope, name, NULL);
    Dwarf_Die peeled;
    if (dwarf_peel_type(type, &peeled) == 0 && is_struct(&peeled) &&
        !dwarf_hasattr(&peeled, DW_AT_declaration))
        declare_as(shapes, full_name, type);
    if (scope[0] != '\0')
        splay_tree_insert(shapes->full_names, (splay_tree_key)type->addr, (splay_tree_value)full_name);
    else
        free(full_name);
}

static const char *name_of(struct gh_shapes *shapes, Dwarf_Die *type) {
    const char *full_name = look_up(shapes->full_names, type->addr);
    return full_name != NULL ? full_name : dwarf_diename(type);
}

/* Goes through typedefs and qualifiers, perhaps arrays, and from a struct's declaration to its definition.
 * `alias` gets the name of the last typedef. */
static bool peel(struct gh_shapes *shapes, Dwarf_Die *type, bool arrays_too, Dwarf_Die *element,
                 const char **alias) {
    *element = *type;
    for (int step = 0; step < MAX_NESTING; step++) {
        Dwarf_Attribute attribute;
        int tag = dwarf_tag(element);
        if (dwarf_formref_die(dwarf_attr(element, DW_AT_signature, &attribute), element) != NULL)
            continue;
        if (is_struct(element) && dwarf_hasattr(element, DW_AT_declaration)) {
            const char *name = name_of(shapes, element);
            const Dwarf_Die *definition = name != NULL ? look_up(shapes->declared, name) : NULL;
            if (definition == NULL)
                return false;
            *element = *definition;
            continue;
        }
        if (tag != DW_TAG_typedef && (tag != DW_TAG_array_type || !arrays_too) && tag != DW_TAG_const_type &&
            tag != DW_TAG_volatile_type && tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type)
            return true;
        if (tag == DW_TAG_typedef && alias != NULL)
            *alias = dwarf_diename(element);
        if (!gh_type_of(element, element))
            return false;
    }
    return false;
}

bool gh_find_definition(struct gh_shapes *shapes, Dwarf_Die *type, Dwarf_Die *definition) {
    return peel(shapes, type, false, definition, NULL);
}

/* ---- Layouts ---- */

static char *union_name(Dwarf_Die *type) {
    Dwarf_Die member;
    const char *first = dwarf_child(type, &member) == 0 ? dwarf_diename(&member) : NULL;
    return xasprintf("(union with %s)", first != NULL ? first : "no name");
}

/* DWARF 4 counts a bit-field's position from the most significant bit of its storage. */
bool gh_place_member(Dwarf_Die *member, uint64_t *offset, uint64_t *size_bytes) {
    *offset = number_of(member, DW_AT_data_member_location, 0);
    if (!dwarf_hasattr(member, DW_AT_bit_size))
        return false;
    uint64_t bits = number_of(member, DW_AT_bit_size, 0);
    uint64_t first_bit = number_of(member, DW_AT_data_bit_offset, *offset * 8);
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        first_bit += number_of(member, DW_AT_byte_size, *size_bytes) * 8 -
                     number_of(member, DW_AT_bit_offset, 0) - bits;
    *offset = first_bit / 8;
    *size_bytes = (first_bit % 8 + bits + 7) / 8;
    return true;
}

static void describe_field(struct gh_shapes *shapes, Dwarf_Die *member, Dwarf_Die *type,
                           struct gh_field *field) {
    Dwarf_Die element = *type, peeled;
    bool is_array = dwarf_peel_type(type, &peeled) == 0 && dwarf_tag(&peeled) == DW_TAG_array_type;
    bool is_known = peel(shapes, type, true, &element, NULL);
    field->inner = gh_shape_of(shapes, type);
    field->element_bytes = GH_MAX(size_of(&element), 1U);
    field->size_bytes = is_array ? size_of(type) : field->element_bytes;
    field->is_tail = is_array && field->size_bytes <= field->element_bytes;
    field->is_opaque =
        !is_known || dwarf_tag(&element) == DW_TAG_union_type || (is_array && field->element_bytes == 1);
    uint64_t natural = GH_MIN(field->element_bytes & -field->element_bytes, field->is_opaque ? 8U : 16U);
    field->alignment =
        number_of(member, DW_AT_alignment, field->inner != NULL ? field->inner->alignment : natural);
    if (!gh_is_power_of_two(field->alignment))
        field->alignment = 1;
    const char *name = dwarf_diename(member);
    char *made_up = name == NULL ? union_name(&element) : NULL;
    field->name = gh_safe_text(name != NULL ? name : made_up);
    field->is_fixed = dwarf_hasattr(member, DW_AT_artificial);
    free(made_up);
    if (gh_place_member(member, &field->offset, &field->size_bytes)) {
        field->element_bytes = GH_MAX(field->size_bytes, 1U);
        field->alignment = 1;
        field->is_opaque = true;
    }
}

/* The members of a base class or of an unnamed struct are named as the shape's own. */
static void adopt_fields(struct gh_shape *shape, const struct gh_shape *part, uint64_t offset, bool is_base) {
    for (size_t i = 0; part != NULL && i < part->field_count; i++) {
        struct gh_field *field = GH_APPEND(shape->fields, shape->field_count, shape->field_capacity);
        *field = part->fields[i];
        field->name = xstrdup(field->name);
        field->offset += offset;
        field->is_fixed |= is_base;
    }
}

static void read_member(struct gh_shapes *shapes, Dwarf_Die *member, struct gh_shape *shape) {
    Dwarf_Die type;
    if (!gh_has_fixed_place(member) || !gh_type_of(member, &type))
        return;
    uint64_t offset = number_of(member, DW_AT_data_member_location, 0);
    bool is_base = dwarf_tag(member) == DW_TAG_inheritance;
    if (is_base || (dwarf_diename(member) == NULL && is_struct(&type))) {
        adopt_fields(shape, gh_shape_of(shapes, &type), offset, is_base);
        return;
    }
    struct gh_field field = {.offset = offset};
    describe_field(shapes, member, &type, &field);
    *GH_APPEND(shape->fields, shape->field_count, shape->field_capacity) = field;
}

/* By insertion, which keeps the order of bit-fields that share a byte. */
static void settle_fields(struct gh_shape *shape) {
    for (size_t i = 0; i < shape->field_count; i++) {
        struct gh_field field = shape->fields[i];
        size_t at = i;
        for (; at > 0 && shape->fields[at - 1].offset > field.offset; at--)
            shape->fields[at] = shape->fields[at - 1];
        shape->fields[at] = field;
        shape->alignment = GH_MAX(shape->alignment, field.alignment);
    }
    for (size_t i = 0; i + 1 < shape->field_count; i++)
        shape->fields[i].is_tail = false;
}

/* Gives the shape that is equal to this one, which is kept only if it is the first. */
static struct gh_shape *intern(struct gh_shapes *shapes, struct gh_shape *shape) {
    char *signature = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&signature, &length);
    if (text == NULL)
        xmalloc_failed(BUFSIZ);
    fprintf(text, "%s %lu", shape->name, shape->size_bytes);
    for (size_t i = 0; i < shape->field_count; i++)
        fprintf(text, " %s@%lu", shape->fields[i].name, shape->fields[i].offset);
    fclose(text);
    struct gh_shape *known = look_up(shapes->by_signature, signature);
    if (known != NULL) {
        free(signature);
        gh_shape_free(shape);
        return known;
    }
    splay_tree_insert(shapes->by_signature, (splay_tree_key)signature, (splay_tree_value)shape);
    shape->index = shapes->all.count;
    *GH_APPEND(shapes->all.items, shapes->all.count, shapes->all.capacity) = shape;
    return shape;
}

static struct gh_shape *read_shape(struct gh_shapes *shapes, Dwarf_Die *type, const char *alias) {
    struct gh_shape *shape = xcalloc(1, sizeof *shape);
    const char *name = name_of(shapes, type);
    name = name != NULL ? name : alias;
    shape->name = gh_safe_text(name != NULL ? name : "(unnamed struct)");
    shape->size_bytes = size_of(type);
    shape->die = *type;
    Dwarf_Die member;
    for (int end = dwarf_child(type, &member); end == 0; end = dwarf_siblingof(&member, &member))
        read_member(shapes, &member, shape);
    settle_fields(shape);
    if (shape->field_count > 0 && shape->size_bytes > 0)
        return intern(shapes, shape);
    gh_shape_free(shape);
    return NULL;
}

struct gh_shape *gh_shape_of(struct gh_shapes *shapes, Dwarf_Die *type) {
    Dwarf_Die element;
    const char *alias = NULL;
    if (!peel(shapes, type, true, &element, &alias) || !is_struct(&element) || shapes->nesting > MAX_NESTING)
        return NULL;
    splay_tree_node node = splay_tree_lookup(shapes->by_die, (splay_tree_key)element.addr);
    if (node == NULL) {
        node = splay_tree_insert(shapes->by_die, (splay_tree_key)element.addr, 0);
        shapes->nesting++;
        node->value = (splay_tree_value)read_shape(shapes, &element, alias);
        shapes->nesting--;
    }
    return (struct gh_shape *)node->value;
}

Dwarf_Die *gh_struct_named(struct gh_shapes *shapes, const char *name) {
    return look_up(shapes->declared, name);
}

/* ---- Offsets ---- */

const struct gh_field *gh_field_at(const struct gh_shape *shape, uint64_t offset) {
    for (size_t i = shape->field_count; i-- > 0;) {
        const struct gh_field *field = &shape->fields[i];
        if (offset >= field->offset && (field->is_tail || offset - field->offset < field->size_bytes))
            return field;
    }
    return NULL;
}

bool gh_is_standard_name(const char *name) {
    return strncmp(name, "std::", strlen("std::")) == 0 ||
           strncmp(name, "__cxxabiv1::", strlen("__cxxabiv1::")) == 0 ||
           strncmp(name, "__gnu_cxx::", strlen("__gnu_cxx::")) == 0;
}
