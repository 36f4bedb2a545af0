#include "cli/probes/fields/relatives.h"

#include "cli/common/memory.h"

#include <dwarf.h>
#include <gelf.h>
#include <libiberty/splay-tree.h>

enum { MAX_NESTING = 64 };

struct dies {
    Dwarf_Die *items;
    size_t count, capacity;
};

struct gh_relatives {
    struct gh_shapes *shapes;
    struct dies structs, unions, declared_functions;
    splay_tree described; /* "FILE:LINE:COLUMN NAME" of each type, which many units repeat */
    splay_tree defined;   /* the symbols of the functions that have debug information */
    splay_tree imported;  /* those that a module takes from another */
    splay_tree mentioned; /* the names of the structs that some declaration has for its type, or points to */
    splay_tree reached;   /* a shape to the name of an outside function that can reach it */
};

static const char *symbol_of(Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return name != NULL ? name : dwarf_diename(function);
}

static bool has(splay_tree tree, const void *key) {
    return splay_tree_lookup(tree, (splay_tree_key)key) != NULL;
}

static void note_type(struct gh_relatives *relatives, Dwarf_Die *type) {
    const char *file = dwarf_decl_file(type), *name = dwarf_diename(type);
    char *key = xasprintf(
        "%s:%lu:%lu %d %s", file != NULL ? file : "", gh_attribute_number(type, DW_AT_decl_line, 0),
        gh_attribute_number(type, DW_AT_decl_column, 0), dwarf_bytesize(type), name != NULL ? name : "");
    /* One macro may declare several unnamed types. */
    if (name != NULL && has(relatives->described, key)) {
        free(key);
        return;
    }
    splay_tree_insert(relatives->described, (splay_tree_key)key, 0);
    struct dies *list = dwarf_tag(type) == DW_TAG_union_type ? &relatives->unions : &relatives->structs;
    *GH_APPEND(list->items, list->count, list->capacity) = *type;
}

/* A class declares all its functions, used or not. A unit declares only the others that it calls. */
static void note_function(struct gh_relatives *relatives, Dwarf_Die *function, bool is_member) {
    const char *symbol = symbol_of(function);
    struct dies *list = &relatives->declared_functions;
    if (symbol != NULL && !dwarf_hasattr(function, DW_AT_declaration))
        splay_tree_insert(relatives->defined, (splay_tree_key)symbol, 0);
    else if (symbol != NULL && (!is_member || has(relatives->imported, symbol)))
        *GH_APPEND(list->items, list->count, list->capacity) = *function;
}

static void note_mention(struct gh_relatives *relatives, Dwarf_Die *declaration, Dwarf_Die *parent) {
    Dwarf_Die type = *declaration;
    for (int step = 0; step < MAX_NESTING && gh_type_of(&type, &type) && gh_bare_type(&type, true, &type);
         step++) {
        if (!gh_is_aggregate(&type))
            continue;
        if (type.addr != parent->addr && dwarf_diename(&type) != NULL)
            splay_tree_insert(relatives->mentioned, (splay_tree_key)dwarf_diename(&type), 0);
        return;
    }
}

static void walk(struct gh_relatives *relatives, Dwarf_Die *parent, int nesting) {
    Dwarf_Die die;
    GH_FOR_CHILDREN(die, parent) {
        int tag = dwarf_tag(&die);
        const char *name = tag == DW_TAG_namespace ? dwarf_diename(&die) : NULL;
        if (name != NULL && (strcmp(name, "std") == 0 || strcmp(name, "__gnu_cxx") == 0))
            continue;
        if (gh_is_aggregate(&die) && !dwarf_hasattr(&die, DW_AT_declaration))
            note_type(relatives, &die);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter || tag == DW_TAG_member ||
            tag == DW_TAG_inheritance)
            note_mention(relatives, &die, parent);
        if (tag == DW_TAG_subprogram)
            note_function(relatives, &die, gh_is_aggregate(parent));
        if (nesting < MAX_NESTING && (gh_is_aggregate(&die) || tag == DW_TAG_namespace ||
                                      tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block))
            walk(relatives, &die, nesting + 1);
    }
}

static void note_imports(struct gh_relatives *relatives, Elf *elf) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (gelf_getshdr(section, &header) == NULL || header.sh_type != SHT_DYNSYM)
            continue;
        for (int i = 1; gelf_getsym(elf_getdata(section, NULL), i, &symbol) != NULL; i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name != NULL && symbol.st_shndx == SHN_UNDEF)
                splay_tree_insert(relatives->imported, (splay_tree_key)name, 0);
        }
    }
}

/* ---- Outside functions ---- */

/* Through pointers, members and the parameters of callbacks. */
static void reach(struct gh_relatives *relatives, Dwarf_Die *owner, const char *function, int nesting) {
    Dwarf_Die type, bare, child;
    if (nesting > MAX_NESTING || !gh_type_of(owner, &type) || !gh_bare_type(&type, true, &bare))
        return;
    const struct gh_shape *shape = gh_shape_of(relatives->shapes, &type);
    const void *key = shape != NULL ? (const void *)shape : bare.addr;
    if (has(relatives->reached, key))
        return;
    splay_tree_insert(relatives->reached, (splay_tree_key)key, (splay_tree_value)function);
    if (shape != NULL)
        bare = shape->die;
    reach(relatives, &bare, function, nesting + 1);
    GH_FOR_CHILDREN(child, &bare) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_member || tag == DW_TAG_inheritance || tag == DW_TAG_formal_parameter)
            reach(relatives, &child, function, nesting + 1);
    }
}

static void follow_outside_functions(struct gh_relatives *relatives) {
    for (size_t i = 0; i < relatives->declared_functions.count; i++) {
        Dwarf_Die *function = &relatives->declared_functions.items[i], parameter;
        const char *name = dwarf_diename(function);
        if (name == NULL || has(relatives->defined, symbol_of(function)))
            continue;
        reach(relatives, function, name, 0);
        GH_FOR_CHILDREN(parameter, function) {
            if (dwarf_tag(&parameter) == DW_TAG_formal_parameter)
                reach(relatives, &parameter, name, 0);
        }
    }
}

struct gh_relatives *gh_relatives_open(const struct gh_program *program) {
    struct gh_relatives *relatives = xcalloc(1, sizeof *relatives);
    relatives->shapes = program->shapes;
    relatives->described = splay_tree_new(splay_tree_compare_strings, splay_tree_delete_pointers, NULL);
    relatives->defined = splay_tree_new(splay_tree_compare_strings, NULL, NULL);
    relatives->imported = splay_tree_new(splay_tree_compare_strings, NULL, NULL);
    relatives->mentioned = splay_tree_new(splay_tree_compare_strings, NULL, NULL);
    relatives->reached = splay_tree_new(splay_tree_compare_pointers, NULL, NULL);
    for (size_t i = 0; i < program->count; i++) {
        Dwarf *dwarf = gh_program_dwarf(program, i);
        if (dwarf == NULL)
            continue;
        note_imports(relatives, dwarf_getelf(dwarf));
        Dwarf_Die unit, split;
        uint8_t type;
        for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, &split) == 0;)
            walk(relatives, type == DW_UT_skeleton && split.addr != NULL ? &split : &unit, 0);
    }
    follow_outside_functions(relatives);
    return relatives;
}

void gh_relatives_close(struct gh_relatives *relatives) {
    if (relatives == NULL)
        return;
    free(relatives->structs.items);
    free(relatives->unions.items);
    free(relatives->declared_functions.items);
    splay_tree_delete(relatives->described);
    splay_tree_delete(relatives->defined);
    splay_tree_delete(relatives->imported);
    splay_tree_delete(relatives->mentioned);
    splay_tree_delete(relatives->reached);
    free(relatives);
}

/* ---- Common initial sequences ---- */

static bool correspond(const struct gh_member *a, const struct gh_member *b) {
    return a->first_bit == b->first_bit && a->bits == b->bits &&
           ((a->name != NULL && gh_are_same_names(a->name, b->name)) || gh_are_same_types(a->type, b->type));
}

/* One struct may hold in a member what the other spells out, so their innermost fields are compared too. */
static const struct gh_field *innermost_at(const struct gh_shape *shape, uint64_t offset) {
    const struct gh_field *field = gh_field_at(shape, offset);
    if (field != NULL && field->inner != NULL)
        return innermost_at(field->inner, (offset - field->offset) % field->element_bytes);
    return field != NULL && field->offset == offset ? field : NULL;
}

static uint64_t common_bytes(struct gh_relatives *relatives, const struct gh_members *own,
                             const struct gh_shape *other) {
    Dwarf_Die type = other->die;
    struct gh_members theirs = gh_read_members(relatives->shapes, &type);
    uint64_t bytes = 0;
    for (size_t i = 0; i < own->count; i++) {
        const struct gh_member *member = &own->items[i];
        const struct gh_field *field = innermost_at(other, gh_member_start(member));
        bool matches = field != NULL && field->size_bytes * 8 == member->bits &&
                       gh_are_same_names(field->name, member->name);
        for (size_t k = 0; k < theirs.count && !matches; k++)
            matches = correspond(member, &theirs.items[k]);
        if (!matches)
            break;
        bytes = gh_member_end(member);
    }
    free(theirs.items);
    return bytes;
}

/* A struct that no declaration mentions is in the debug information for a cast. Its arrays may be filler. */
static bool is_view_of(struct gh_relatives *relatives, Dwarf_Die *type, const struct gh_shape *view,
                       const struct gh_shape *shape) {
    const char *name = dwarf_diename(type);
    if (name == NULL || has(relatives->mentioned, name) || gh_is_from_system_header(type))
        return false;
    bool fits = false;
    for (size_t i = 0; i < view->field_count; i++) {
        const struct gh_field *theirs = &view->fields[i], *own = innermost_at(shape, theirs->offset);
        if (theirs->is_opaque || theirs->inner != NULL || theirs->size_bytes != theirs->element_bytes)
            continue;
        fits = own != NULL && own->element_bytes == theirs->size_bytes;
        if (!fits)
            break;
    }
    return fits;
}

static bool derives_from(struct gh_relatives *relatives, const struct gh_shape *derived,
                         const struct gh_shape *base, int nesting) {
    Dwarf_Die type = derived->die, child, parent;
    GH_FOR_CHILDREN(child, &type) {
        const struct gh_shape *shape = dwarf_tag(&child) == DW_TAG_inheritance && gh_type_of(&child, &parent)
                                           ? gh_shape_of(relatives->shapes, &parent)
                                           : NULL;
        if (shape == base ||
            (shape != NULL && nesting < MAX_NESTING && derives_from(relatives, shape, base, nesting + 1)))
            return true;
    }
    return false;
}

/* The instances of a template, and the copies of one header, all change with one edit. */
static bool are_one_declaration(Dwarf_Die a, Dwarf_Die b) {
    const char *file = dwarf_decl_file(&a), *other_file = dwarf_decl_file(&b);
    const char *name = dwarf_diename(&a), *other_name = dwarf_diename(&b);
    return file != NULL && other_file != NULL && strcmp(lbasename(file), lbasename(other_file)) == 0 &&
           gh_attribute_number(&a, DW_AT_decl_line, 0) == gh_attribute_number(&b, DW_AT_decl_line, 1) &&
           name != NULL && other_name != NULL && strncmp(name, other_name, strcspn(name, "<") + 1) == 0;
}

static void heed_struct(struct gh_relatives *relatives, Dwarf_Die *type, const struct gh_shape *shape,
                        struct gh_freedom *freedom) {
    const struct gh_shape *other = gh_shape_of(relatives->shapes, type);
    if (other == NULL || other == shape || are_one_declaration(*type, shape->die))
        return;
    uint64_t offset = gh_first_offset_of(other, shape);
    bool is_base = derives_from(relatives, other, shape, 0);
    if (offset != UINT64_MAX || is_base)
        freedom->can_split = false;
    if (offset == UINT64_MAX && !is_base && is_view_of(relatives, type, other, shape))
        gh_keep_before(freedom, other->size_bytes, "it may be cast to %s", other->name);
    if (offset != 0 && !is_base)
        gh_keep_before(freedom, common_bytes(relatives, &freedom->members, other), "%s starts the same way",
                       other->name);
}

/* ---- Unions ---- */

static void heed_union(struct gh_relatives *relatives, Dwarf_Die *type, const struct gh_shape *shape,
                       struct gh_freedom *freedom) {
    if (dwarf_bytesize(type) < (int64_t)shape->size_bytes)
        return;
    struct gh_members members = gh_read_members(relatives->shapes, type);
    for (size_t i = 0; i < members.count; i++) {
        const struct gh_shape *held = gh_shape_of(relatives->shapes, &members.items[i].type);
        uint64_t offset = gh_first_offset_of(held, shape);
        if (offset == UINT64_MAX && held != NULL && derives_from(relatives, held, shape, 0))
            offset = 0;
        for (size_t other = 0; offset != UINT64_MAX && other < members.count; other++) {
            uint64_t end = gh_member_end(&members.items[other]);
            const char *name = members.items[other].name;
            freedom->can_split = false;
            if (other != i && end > offset)
                gh_keep_before(freedom, end - offset, "a union overlays it with %s",
                               name != NULL ? name : "another struct");
        }
    }
    free(members.items);
}

void gh_heed_relatives(struct gh_relatives *relatives, const struct gh_shape *shape,
                       struct gh_freedom *freedom) {
    splay_tree_node reached = splay_tree_lookup(relatives->reached, (splay_tree_key)shape);
    if (reached != NULL)
        gh_keep_before(freedom, GH_WHOLE_STRUCT, "%s(), which is not instrumented, can reach it",
                       (const char *)reached->value);
    for (size_t i = 0; i < relatives->structs.count && gh_can_reorder(freedom); i++)
        heed_struct(relatives, &relatives->structs.items[i], shape, freedom);
    for (size_t i = 0; i < relatives->unions.count && gh_can_reorder(freedom); i++)
        heed_union(relatives, &relatives->unions.items[i], shape, freedom);
}
