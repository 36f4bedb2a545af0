#include "cli/probes/graph/variables.h"

#include "cli/common/memory.h"
#include "cli/symbols/names.h"

#include <dwarf.h>

enum { MOST_NESTING = 32, FRAME_POINTER = 6, STACK_POINTER = 7 };

static bool type_of(Dwarf_Die *die, Dwarf_Die *type) {
    Dwarf_Attribute attribute;
    Dwarf_Die named;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &named) &&
           dwarf_peel_type(&named, type) == 0;
}

static uint64_t size_of(Dwarf_Die *type) {
    Dwarf_Word bytes = 0;
    return dwarf_aggregate_size(type, &bytes) == 0 ? bytes : 0;
}

static bool is_record(Dwarf_Die *type) {
    return dwarf_tag(type) == DW_TAG_structure_type || dwarf_tag(type) == DW_TAG_class_type;
}

/* ---- Fields ---- */

/* The standard libraries give their members reserved names, which would tell a user nothing. */
static bool is_reserved(const char *name) {
    return name && name[0] == '_' && (name[1] == '_' || (name[1] >= 'A' && name[1] <= 'Z'));
}

struct field {
    char *path;
    Dwarf_Die type;
    struct gh_range range;
    uint64_t next; /* where the next member starts, if the address is in none */
};

/* Moves to the member that has the address. */
static bool enter_member(struct field *field, uint64_t address, const char **name) {
    Dwarf_Die member, type;
    if (!is_record(&field->type) || dwarf_child(&field->type, &member) != 0)
        return false;
    do {
        Dwarf_Attribute attribute;
        Dwarf_Word offset = 0;
        int tag = dwarf_tag(&member);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &offset) != 0 ||
            !type_of(&member, &type))
            continue;
        uint64_t start = field->range.start + offset, bytes = size_of(&type);
        if (start > address)
            field->next = GH_MIN(field->next, start);
        if (address - start < bytes && bytes >= sizeof address) {
            *name = dwarf_diename(&member);
            *field = (struct field){field->path, type, {start, start + bytes}, UINT64_MAX};
            return true;
        }
    } while (dwarf_siblingof(&member, &member) == 0);
    return false;
}

/* Without its template arguments. */
static char *with_type(char *text, Dwarf_Die *type, bool is_standard) {
    const char *name = is_record(type) ? dwarf_diename(type) : NULL;
    if (!name)
        return text;
    name = strncmp(name, "basic_string<char,", 18) == 0 ? "string" : name;
    char *whole = xasprintf("%s (%s%.*s)", text, is_standard ? "std::" : "", (int)strcspn(name, "<"), name);
    free(text);
    return whole;
}

/* The innermost field that has a name of the program's own. `function` may be NULL. */
static char *name_field(struct field named, const char *function, uint64_t address, uint64_t *end) {
    struct field inner = named;
    bool is_standard = false;
    const char *name = NULL;
    for (int depth = 0; depth < MOST_NESTING && !is_standard && enter_member(&inner, address, &name);
         depth++) {
        is_standard = is_reserved(name);
        if (name && !is_standard) {
            inner.path = reconcat(inner.path, inner.path, ".", name, NULL);
            named = inner;
        }
    }
    *end = GH_MIN(*end, is_standard ? named.range.end : GH_MIN(inner.range.end, inner.next));
    char *text = function ? reconcat(named.path, named.path, " in ", function, NULL) : named.path;
    return with_type(text, &named.type, is_standard);
}

/* ---- Globals ---- */

static void index_global(struct gh_loaded_module *module, Dwarf_Die *variable) {
    Dwarf_Attribute attribute, indexed;
    Dwarf_Op *operations;
    Dwarf_Die type;
    size_t count;
    if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
        dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1)
        return;
    Dwarf_Addr address = operations->atom == DW_OP_addr ? operations->number : 0;
    if (operations->atom == DW_OP_addrx && dwarf_getlocation_attr(&attribute, operations, &indexed) == 0)
        dwarf_formaddr(&indexed, &address);
    if (address == 0 || !type_of(variable, &type) || !is_record(&type))
        return;
    *GH_APPEND(module->global_types, module->global_count, module->global_capacity) = type;
    *gh_number_at(&module->globals, address) = module->global_count;
}

static void index_scope(struct gh_loaded_module *module, Dwarf_Die *scope, int nesting) {
    Dwarf_Die die;
    if (nesting > MOST_NESTING || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable)
            index_global(module, &die);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_subprogram)
            index_scope(module, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

char *gh_global_field(struct gh_loaded_module *module, const char *name, uint64_t start, uint64_t address,
                      uint64_t *end) {
    Dwarf *dwarf = module->has_globals ? NULL : gh_image_dwarf(gh_module_image(module));
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; dwarf && dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
        index_scope(module, &unit, 0);
    module->has_globals = true;
    uint64_t known = start == module->bias ? 0 : gh_number_of(&module->globals, start - module->bias);
    if (!known)
        return NULL;
    struct field whole = {xstrdup(name), module->global_types[known - 1], {start, *end}, UINT64_MAX};
    return name_field(whole, NULL, address, end);
}

/* ---- Stacks ---- */

/* Gives 0 unless it is one plain place in the frame. */
static uint64_t place_of(Dwarf_Die *die, unsigned attribute_name, uint64_t pc, struct gh_frame_bases bases,
                         uint64_t frame_base) {
    Dwarf_Attribute attribute;
    Dwarf_Op *operation;
    size_t count;
    if (!dwarf_attr(die, attribute_name, &attribute) ||
        dwarf_getlocation_addr(&attribute, pc, &operation, &count, 1) != 1 || count != 1)
        return 0;
    bool is_base = attribute_name == DW_AT_frame_base;
    switch (operation->atom) {
    case DW_OP_call_frame_cfa:
        return bases.canonical;
    case DW_OP_fbreg:
        return frame_base ? frame_base + operation->number : 0;
    case DW_OP_reg0 + FRAME_POINTER:
        return is_base ? bases.frame_pointer : 0;
    case DW_OP_reg0 + STACK_POINTER:
        return is_base ? bases.stack_pointer : 0;
    case DW_OP_breg0 + FRAME_POINTER:
        return bases.frame_pointer + operation->number;
    case DW_OP_breg0 + STACK_POINTER:
        return bases.stack_pointer + operation->number;
    default:
        return 0;
    }
}

struct frame {
    struct gh_variables *variables;
    uint64_t pc, base;
    struct gh_frame_bases bases;
    const char *function;
};

static void add_scope(const struct frame *frame, Dwarf_Die *scope, int nesting) {
    Dwarf_Die die, type;
    if (nesting > MOST_NESTING || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            dwarf_haspc(&die, frame->pc) == 1)
            add_scope(frame, &die, nesting + 1);
        const char *name =
            tag == DW_TAG_variable || tag == DW_TAG_formal_parameter ? dwarf_diename(&die) : NULL;
        uint64_t start = name && !is_reserved(name)
                             ? place_of(&die, DW_AT_location, frame->pc, frame->bases, frame->base)
                             : 0;
        struct gh_variables *list = frame->variables;
        if (start && type_of(&die, &type))
            *GH_APPEND(list->items, list->count, list->capacity) = (struct gh_stack_variable){
                {start, start + size_of(&type)}, name, xstrdup(frame->function), type};
    } while (dwarf_siblingof(&die, &die) == 0);
}

void gh_variables_add_frame(struct gh_variables *variables, struct gh_image *image, uint64_t pc,
                            struct gh_frame_bases bases) {
    struct gh_source_place places[GH_MAX_INLINE_DEPTH];
    size_t count = gh_image_look_up(image, pc, places);
    const char *name = places[count - 1].function;
    Dwarf_Die function;
    if (name && gh_image_function_at(image, pc, &function))
        add_scope(
            &(struct frame){variables, pc, place_of(&function, DW_AT_frame_base, pc, bases, 0), bases, name},
            &function, 0);
    if (name)
        *GH_APPEND(variables->items, variables->count, variables->capacity) = (struct gh_stack_variable){
            .range = {bases.stack_pointer, bases.canonical}, .function = xstrdup(name)};
    for (size_t i = 0; i < count; i++) {
        free(places[i].function);
        free(places[i].file);
    }
}

char *gh_variables_name(const struct gh_variables *variables, uint64_t address, uint64_t *end,
                        bool *is_variable) {
    const struct gh_stack_variable *found = NULL;
    uint64_t next = UINT64_MAX;
    for (size_t i = 0; i < variables->count; i++) {
        const struct gh_stack_variable *item = &variables->items[i];
        if (item->range.start > address)
            next = GH_MIN(next, item->range.start);
        else if (address < item->range.end && (!found || (!found->name && item->name)))
            found = item;
    }
    *is_variable = found && found->name;
    if (found && found->name)
        return name_field((struct field){xstrdup(found->name), found->type, found->range, UINT64_MAX},
                          found->function, address, end);
    *end = GH_MIN(*end, found ? GH_MIN(next, found->range.end) : next);
    return found ? xasprintf("a frame of %s", found->function) : NULL;
}

void gh_variables_free(struct gh_variables *variables) {
    for (size_t i = 0; i < variables->count; i++)
        free(variables->items[i].function);
    free(variables->items);
    *variables = (struct gh_variables){0};
}
