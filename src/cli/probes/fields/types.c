#include "cli/probes/fields/types.h"

#include "cli/common/memory.h"

#include <dwarf.h>
#include <libiberty/splay-tree.h>

enum { MAX_NESTING = 48, MAX_STEPS = 1 << 14, POINTER_BYTES = 8 };
/* So that sums of offsets and sizes cannot wrap. */
static const uint64_t MAX_TYPE_BYTES = 1ULL << 46;

struct gh_type_table {
    struct gh_shapes *shapes;
    splay_tree by_die;
    struct gh_type **all;
    size_t count, capacity;
    int nesting;
};

struct gh_type_table *gh_type_table_open(struct gh_shapes *shapes) {
    struct gh_type_table *table = xcalloc(1, sizeof *table);
    table->shapes = shapes;
    table->by_die = splay_tree_new(splay_tree_compare_pointers, NULL, NULL);
    return table;
}

void gh_type_table_close(struct gh_type_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        free(table->all[i]->members);
        free(table->all[i]);
    }
    free(table->all);
    splay_tree_delete(table->by_die);
    free(table);
}

/* ---- Reading ---- */

static struct gh_type *new_type(struct gh_type_table *table, enum gh_type_kind kind, uint64_t size_bytes) {
    struct gh_type *type = xcalloc(1, sizeof *type);
    *type = (struct gh_type){.kind = kind, .size_bytes = size_bytes, .table = table};
    return *GH_APPEND(table->all, table->count, table->capacity) = type;
}

static enum gh_type_kind kind_of(Dwarf_Die *die) {
    switch (dwarf_tag(die)) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return GH_POINTER;
    case DW_TAG_array_type:
        return GH_ARRAY;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        return GH_STRUCT;
    case DW_TAG_union_type:
        return GH_UNION;
    default:
        return GH_SCALAR;
    }
}

static struct gh_type *read_type(struct gh_type_table *table, Dwarf_Die *die, Dwarf_Die *as_written) {
    enum gh_type_kind kind = kind_of(die);
    Dwarf_Word bytes = POINTER_BYTES;
    if (kind != GH_POINTER && (dwarf_aggregate_size(die, &bytes) != 0 || bytes > MAX_TYPE_BYTES))
        bytes = 0;
    struct gh_type *element = kind == GH_ARRAY ? gh_declared_type(table, die) : NULL;
    if (kind == GH_ARRAY ? element == NULL || element->size_bytes == 0 : bytes == 0)
        return NULL;
    struct gh_type *type = new_type(table, kind, bytes);
    type->element = element;
    type->die = *die;
    type->as_written = *as_written;
    return type;
}

struct gh_type *gh_type_from(struct gh_type_table *table, Dwarf_Die *type) {
    Dwarf_Die die;
    if (table->nesting > MAX_NESTING || !gh_find_definition(table->shapes, type, &die))
        return NULL;
    splay_tree_node node = splay_tree_lookup(table->by_die, (splay_tree_key)die.addr);
    if (node == NULL) {
        node = splay_tree_insert(table->by_die, (splay_tree_key)die.addr, 0);
        table->nesting++;
        node->value = (splay_tree_value)read_type(table, &die, type);
        table->nesting--;
    }
    return (struct gh_type *)node->value;
}

struct gh_type *gh_declared_type(struct gh_type_table *table, Dwarf_Die *die) {
    Dwarf_Die type;
    return gh_type_of(die, &type) ? gh_type_from(table, &type) : NULL;
}

struct gh_type *gh_pointer_to(struct gh_type *type) {
    if (type->pointer == NULL) {
        type->pointer = new_type(type->table, GH_POINTER, POINTER_BYTES);
        type->pointer->pointee = type;
        type->pointer->is_read = true;
    }
    return type->pointer;
}

static struct gh_type *pointee_of(struct gh_type *pointer) {
    if (!pointer->is_read)
        pointer->pointee = gh_declared_type(pointer->table, &pointer->die);
    pointer->is_read = true;
    return pointer->pointee;
}

static void add_member(struct gh_type *type, struct gh_type_member member) {
    *GH_APPEND(type->members, type->member_count, type->member_capacity) = member;
}

/* ---- What the C++ library does not declare ---- */

/* The first argument of the template, if `type` is an instance of one of those named. */
static struct gh_type *argument_of(struct gh_type *type, const char *const *templates) {
    const char *name = dwarf_diename(&type->die);
    while (name != NULL && *templates != NULL && strncmp(name, *templates, strlen(*templates)) != 0)
        templates++;
    if (name == NULL || *templates == NULL)
        return NULL;
    Dwarf_Die child;
    for (int end = dwarf_child(&type->die, &child); end == 0; end = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter)
            return gh_declared_type(type->table, &child);
    return NULL;
}

static struct gh_type *new_node(struct gh_type *links, struct gh_type *element) {
    struct gh_shape *shape = gh_shape_of_type(element);
    uint64_t alignment = shape != NULL ? shape->alignment : 1;
    uint64_t offset = (links->size_bytes + alignment - 1) & -alignment;
    if (offset > MAX_TYPE_BYTES || links->kind != GH_STRUCT || element->kind == GH_ARRAY)
        return links;
    struct gh_type *node = new_type(links->table, GH_STRUCT, offset + element->size_bytes);
    node->is_node = node->is_read = node->knows_shape = true;
    add_member(node,
               (struct gh_type_member){.type = links, .size_bytes = links->size_bytes, .is_base = true});
    add_member(node,
               (struct gh_type_member){.type = element, .offset = offset, .size_bytes = element->size_bytes});
    return node;
}

static void complete_library_type(struct gh_type *type) {
    static const char *const buffers[] = {"__aligned_membuf<", "__aligned_buffer<", NULL};
    static const char *const iterators[] = {
        "_List_iterator<",          "_List_const_iterator<",  "_Rb_tree_iterator<",
        "_Rb_tree_const_iterator<", "_Fwd_list_iterator<",    "_Fwd_list_const_iterator<",
        "__list_iterator<",         "__list_const_iterator<", NULL};
    struct gh_type *element = argument_of(type, buffers), *links;
    if (element != NULL && element->size_bytes == type->size_bytes) {
        type->member_count = 0;
        add_member(type, (struct gh_type_member){.type = element, .size_bytes = element->size_bytes});
    } else if ((element = argument_of(type, iterators)) != NULL && type->member_count == 1 &&
               type->members->type->kind == GH_POINTER && (links = pointee_of(type->members->type)) != NULL) {
        type->members->type = gh_pointer_to(new_node(links, element));
    }
}

/* ---- Members ---- */

static bool is_empty(struct gh_type *type) {
    size_t count;
    return type->kind == GH_STRUCT && type->size_bytes == 1 && (gh_members_of(type, &count), count == 0);
}

static void mark_virtual_base(void *context, struct gh_shape *shape) {
    (void)context;
    shape->is_virtual_base = !gh_is_standard_name(shape->name);
}

static void read_members(struct gh_type *type) {
    Dwarf_Die die;
    for (int end = dwarf_child(&type->die, &die); end == 0; end = dwarf_siblingof(&die, &die)) {
        struct gh_type_member member = {.is_base = dwarf_tag(&die) == DW_TAG_inheritance};
        struct gh_type *base =
            member.is_base && !gh_has_fixed_place(&die) ? gh_declared_type(type->table, &die) : NULL;
        if (base != NULL)
            gh_visit_structs(base, 0, base->size_bytes, mark_virtual_base, NULL);
        if (!gh_has_fixed_place(&die) || (member.type = gh_declared_type(type->table, &die)) == NULL ||
            is_empty(member.type))
            continue;
        member.size_bytes = member.type->size_bytes;
        member.is_bit_field = gh_place_member(&die, &member.offset, &member.size_bytes);
        member.is_unnamed = !member.is_base && dwarf_diename(&die) == NULL;
        if (member.offset <= type->size_bytes && member.size_bytes <= type->size_bytes)
            add_member(type, member);
    }
    complete_library_type(type);
    for (size_t i = type->kind == GH_UNION ? 0 : type->member_count - 1; i < type->member_count; i++)
        type->has_tail |= gh_has_tail(type->members[i].type);
}

const struct gh_type_member *gh_members_of(struct gh_type *type, size_t *count) {
    if (!type->is_read && (type->kind == GH_STRUCT || type->kind == GH_UNION) &&
        type->table->nesting <= MAX_NESTING) {
        type->is_read = true;
        type->table->nesting++;
        read_members(type);
        type->table->nesting--;
    }
    *count = type->member_count;
    return type->members;
}

struct gh_shape *gh_shape_of_type(struct gh_type *type) {
    if (!type->knows_shape && type->kind == GH_STRUCT)
        type->shape = gh_shape_of(type->table->shapes, &type->as_written);
    type->knows_shape = true;
    return type->shape;
}

bool gh_same_type(struct gh_type *a, struct gh_type *b) {
    for (int nesting = 0; a != b && nesting < MAX_NESTING; nesting++) {
        if (a == NULL || b == NULL || a->kind != b->kind || a->size_bytes != b->size_bytes ||
            a->is_node != b->is_node)
            return false;
        if (a->kind == GH_ARRAY || a->is_node) {
            a = a->is_node ? a->members[1].type : a->element;
            b = b->is_node ? b->members[1].type : b->element;
        } else if (a->kind == GH_STRUCT) {
            return gh_shape_of_type(a) != NULL && gh_shape_of_type(a) == gh_shape_of_type(b);
        } else if (a->kind == GH_UNION) {
            const char *a_name = dwarf_diename(&a->die), *b_name = dwarf_diename(&b->die);
            return strcmp(a_name != NULL ? a_name : "", b_name != NULL ? b_name : "") == 0;
        } else {
            return true;
        }
    }
    return a == b;
}

bool gh_has_members(const struct gh_type *type) {
    while (type != NULL && type->kind == GH_ARRAY)
        type = type->element;
    return type != NULL && (type->kind == GH_STRUCT || type->kind == GH_UNION);
}

bool gh_has_tail(struct gh_type *type) {
    size_t count;
    if (type->kind == GH_ARRAY)
        return type->size_bytes <= type->element->size_bytes;
    gh_members_of(type, &count);
    return type->has_tail;
}

bool gh_member_covers(struct gh_type *type, const struct gh_type_member *member, uint64_t offset) {
    if (offset < member->offset)
        return false;
    bool is_last = type->kind == GH_UNION || member == &type->members[type->member_count - 1];
    return offset - member->offset < member->size_bytes || (is_last && gh_has_tail(member->type));
}

/* ---- Questions about an offset ---- */

/* Calls `visit` for `type` and for each part of it that has the byte at an offset, from the outside in. */
struct descent {
    void (*visit)(struct descent *descent, struct gh_type *type, uint64_t offset, bool is_bytes);
    int steps, rivals;
    uint64_t bytes;
    struct gh_type *type;
    int answer;
    bool is_mixed;
};

static void descend(struct descent *descent, struct gh_type *type, uint64_t offset, int nesting) {
    if (nesting > MAX_NESTING || ++descent->steps > MAX_STEPS ||
        (offset >= type->size_bytes && !gh_has_tail(type)) || offset > MAX_TYPE_BYTES)
        return;
    bool is_bytes =
        type->kind == GH_ARRAY && type->element->kind == GH_SCALAR && type->element->size_bytes == 1;
    descent->visit(descent, type, offset, is_bytes);
    if (type->kind == GH_ARRAY && !is_bytes)
        descend(descent, type->element, offset % type->element->size_bytes, nesting + 1);
    size_t count;
    const struct gh_type_member *members = gh_members_of(type, &count);
    for (size_t i = 0; i < count; i++) {
        if (!gh_member_covers(type, &members[i], offset))
            continue;
        if (members[i].is_bit_field)
            descent->visit(descent, members[i].type, 0, true);
        else
            descend(descent, members[i].type, offset - members[i].offset, nesting + 1);
    }
}

static void visit_for_pointee(struct descent *descent, struct gh_type *type, uint64_t offset, bool is_bytes) {
    (void)is_bytes;
    if (type->kind != GH_POINTER || offset != 0)
        return;
    struct gh_type *pointee = pointee_of(type);
    if (descent->answer++ > 0 && !gh_same_type(pointee, descent->type)) {
        descent->is_mixed = true;
        descent->rivals += gh_has_members(pointee) && gh_has_members(descent->type);
    }
    if (!gh_has_members(descent->type) && pointee != NULL)
        descent->type = pointee;
}

struct gh_type *gh_pointee_at(struct gh_type *type, uint64_t offset, bool *is_sure) {
    struct descent descent = {.visit = visit_for_pointee};
    descend(&descent, type, offset, 0);
    *is_sure &= !descent.is_mixed;
    if (type->is_node && gh_same_type(descent.type, type->members[0].type))
        return type;
    return descent.rivals == 0 ? descent.type : NULL;
}

static void visit_for_fit(struct descent *descent, struct gh_type *type, uint64_t offset, bool is_bytes) {
    if (is_bytes)
        descent->answer = GH_MAX(descent->answer, (int)GH_FITS_BYTES);
    else if (type->kind == GH_SCALAR || type->kind == GH_POINTER)
        descent->answer =
            GH_MAX(descent->answer, offset == 0 && descent->bytes == type->size_bytes ? (int)GH_FITS_EXACTLY
                                                                                      : (int)GH_FITS_LOOSELY);
}

enum gh_fit gh_fit_of(struct gh_type *type, uint64_t offset, uint64_t width_bytes) {
    struct descent descent = {.visit = visit_for_fit, .bytes = width_bytes};
    descend(&descent, type, offset, 0);
    return (enum gh_fit)descent.answer;
}

static void visit_for_array(struct descent *descent, struct gh_type *type, uint64_t offset, bool is_bytes) {
    (void)offset, (void)is_bytes;
    if (type->kind == GH_ARRAY)
        descent->answer |= !gh_has_members(type) || descent->bytes % type->element->size_bytes == 0;
}

bool gh_is_in_array(struct gh_type *type, uint64_t offset, uint64_t stride_bytes) {
    struct descent descent = {.visit = visit_for_array, .bytes = stride_bytes};
    descend(&descent, type, offset, 0);
    return descent.answer != 0;
}

static void visit_for_holding(struct descent *descent, struct gh_type *type, uint64_t offset, bool is_bytes) {
    if (offset == 0 && gh_same_type(type, descent->type))
        descent->answer = GH_HOLDS_AS_PART;
    else if (is_bytes && type->kind == GH_ARRAY &&
             (gh_has_tail(type) || offset + descent->type->size_bytes <= type->size_bytes))
        descent->answer = GH_MAX(descent->answer, (int)GH_HOLDS_IN_BYTES);
}

enum gh_holding gh_holding_of(struct gh_type *outer, uint64_t offset, struct gh_type *inner) {
    struct descent descent = {.visit = visit_for_holding, .type = inner};
    descend(&descent, outer, offset, 0);
    return (enum gh_holding)descent.answer;
}

static void visit_for_part(struct descent *descent, struct gh_type *type, uint64_t offset, bool is_bytes) {
    if (descent->answer == 0 && !is_bytes && gh_same_type(type, descent->type)) {
        descent->answer = 1;
        descent->bytes = offset;
    }
}

bool gh_offset_in_part(struct gh_type *outer, uint64_t *offset, struct gh_type *inner) {
    struct descent descent = {.visit = visit_for_part, .type = inner, .bytes = *offset};
    descend(&descent, outer, *offset, 0);
    *offset = descent.bytes;
    return descent.answer != 0;
}

/* ---- All the structs in a range ---- */

struct survey {
    void (*visit)(void *context, struct gh_shape *shape);
    void *context;
    int steps;
};

static void survey_range(struct survey *survey, struct gh_type *type, uint64_t start, uint64_t end,
                         int nesting) {
    if (!gh_has_members(type) || nesting > MAX_NESTING || ++survey->steps > MAX_STEPS)
        return;
    if (type->kind == GH_ARRAY) {
        uint64_t size_bytes = type->element->size_bytes, first = start % size_bytes;
        bool is_in_one = end - start <= size_bytes - first;
        survey_range(survey, type->element, is_in_one ? first : 0,
                     is_in_one ? first + (end - start) : size_bytes, nesting + 1);
        return;
    }
    struct gh_shape *shape = gh_shape_of_type(type);
    size_t count;
    const struct gh_type_member *members = gh_members_of(type, &count);
    if (shape != NULL)
        survey->visit(survey->context, shape);
    for (const struct gh_type_member *member = members; member < members + count; member++) {
        uint64_t first = GH_MAX(start, member->offset);
        if (first < end && gh_member_covers(type, member, first))
            survey_range(survey, member->type, first - member->offset, end - member->offset, nesting + 1);
    }
}

void gh_visit_structs(struct gh_type *type, uint64_t offset, uint64_t bytes,
                      void (*visit)(void *context, struct gh_shape *shape), void *context) {
    survey_range(&(struct survey){visit, context, 0}, type, offset, offset + bytes, 0);
}
