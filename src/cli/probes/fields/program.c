#include "cli/probes/fields/program.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/fields/scope.h"
#include "cli/symbols/image.h"
#include "cli/symbols/ranges.h"

#include <dwarf.h>
#include <libiberty/splay-tree.h>

enum { MAX_NESTING = 64, SITE_PLACES = 2 };

struct gh_program_file {
    char *key; /* its build id and path */
    char *path;
    char *problem;
    struct gh_module_files files;
    struct gh_image *image;
    Dwarf_CFI *frames;
    splay_tree scopes; /* an address in the file to its struct gh_scope */
    struct gh_global *globals;
    size_t global_count, global_capacity;
    struct gh_address_ranges global_ranges; /* to indices of `globals` */
    struct gh_shape_list global_pointees;
};

struct gh_types {
    struct gh_shapes *shapes;
    struct gh_program_file **files;
    size_t file_count, file_capacity;
    bool was_used;
};

struct gh_types *gh_types_open(void) {
    struct gh_types *types = xcalloc(1, sizeof *types);
    types->shapes = gh_shapes_open();
    return types;
}

static void free_scope(splay_tree_value value) {
    struct gh_scope *scope = (struct gh_scope *)value;
    free(scope->variables);
    free(scope->pointees.items);
    free(scope);
}

static void close_file(struct gh_program_file *file) {
    for (size_t i = 0; i < file->global_count; i++)
        free(file->globals[i].name);
    free(file->globals);
    free(file->global_ranges.items);
    free(file->global_pointees.items);
    splay_tree_delete(file->scopes);
    dwarf_cfi_end(file->frames);
    gh_image_close(file->image);
    gh_module_files_close(&file->files);
    free(file->key);
    free(file->path);
    free(file->problem);
    free(file);
}

static void close_files(struct gh_types *types) {
    gh_shapes_close(types->shapes);
    while (types->file_count > 0)
        close_file(types->files[--types->file_count]);
}

void gh_types_close(struct gh_types *types) {
    if (types == NULL)
        return;
    close_files(types);
    free(types->files);
    free(types);
}

bool gh_types_first_use(struct gh_types *types) {
    bool is_first = !types->was_used;
    types->was_used = true;
    return is_first;
}

/* ---- The walk over a file's types and globals ---- */

struct walk {
    struct gh_shapes *shapes;
    struct variable_found {
        Dwarf_Die die;
        uint64_t address;
    } *variables;
    size_t count, capacity;
};

/* 0 for a variable without a fixed address. */
static uint64_t address_of(Dwarf_Die *variable) {
    Dwarf_Attribute location, indexed;
    Dwarf_Op *ops;
    size_t length;
    Dwarf_Addr address = 0;
    if (dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &location), &ops, &length) != 0 || length != 1)
        return 0;
    if (ops->atom == DW_OP_addr)
        return ops->number;
    if ((ops->atom == DW_OP_addrx || ops->atom == DW_OP_GNU_addr_index) &&
        dwarf_getlocation_attr(&location, ops, &indexed) == 0 && dwarf_formaddr(&indexed, &address) == 0)
        return address;
    return 0;
}

static void walk_children(struct walk *walk, Dwarf_Die *parent, const char *scope, int nesting) {
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); end == 0 && nesting < MAX_NESTING;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_struct = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
        uint64_t address = tag == DW_TAG_variable ? address_of(&die) : 0;
        /* A global that the optimiser keeps in a register still tells what the code can reach. */
        if (address != 0 ||
            (tag == DW_TAG_variable && nesting == 0 && !dwarf_hasattr(&die, DW_AT_declaration)))
            *GH_APPEND(walk->variables, walk->count, walk->capacity) = (struct variable_found){die, address};
        if (is_struct || tag == DW_TAG_typedef)
            gh_shapes_declare(walk->shapes, &die, scope);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) {
            walk_children(walk, &die, "", nesting + 1);
        } else if (is_struct || tag == DW_TAG_namespace) {
            const char *name = dwarf_diename(&die);
            char *inner_scope = name != NULL ? concat(scope, name, "::", NULL) : xstrdup(scope);
            walk_children(walk, &die, inner_scope, nesting + 1);
            free(inner_scope);
        }
    }
}

static void add_global(struct gh_program_file *file, struct gh_shapes *shapes, struct variable_found *found) {
    Dwarf_Die type;
    Dwarf_Word bytes;
    if (!gh_type_of(&found->die, &type))
        return;
    gh_add_pointees(shapes, &type, &file->global_pointees);
    struct gh_shape *shape = gh_shape_of(shapes, &type);
    const char *name = dwarf_diename(&found->die);
    if (shape == NULL || name == NULL || found->address == 0 || dwarf_aggregate_size(&type, &bytes) != 0)
        return;
    gh_address_ranges_add(&file->global_ranges, found->address, found->address + bytes, file->global_count);
    *GH_APPEND(file->globals, file->global_count, file->global_capacity) =
        (struct gh_global){found->address, bytes, shape, gh_safe_text(name)};
}

/* Shapes are made after the walk, when every name has its scopes and every declaration its definition. */
static void read_types_and_globals(struct gh_program_file *file, struct gh_shapes *shapes, Dwarf *dwarf) {
    struct walk walk = {.shapes = shapes};
    Dwarf_Die unit, split;
    uint8_t type;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, &split) == 0;)
        walk_children(&walk, type == DW_UT_skeleton && split.addr != NULL ? &split : &unit, "", 0);
    for (size_t i = 0; i < walk.count; i++)
        add_global(file, shapes, &walk.variables[i]);
    gh_address_ranges_sort(&file->global_ranges);
    free(walk.variables);
}

/* ---- Files ---- */

static void read_file(struct gh_program_file *file, struct gh_shapes *shapes) {
    char *name = gh_safe_text(file->path);
    file->image = gh_image_open(&file->files);
    file->scopes = splay_tree_new(splay_tree_compare_pointers, NULL, free_scope);
    if (file->files.code.elf != NULL)
        file->frames = dwarf_getcfi_elf(file->files.code.elf);
    if (gh_image_dwarf(file->image) != NULL)
        read_types_and_globals(file, shapes, gh_image_dwarf(file->image));
    else if (file->files.code.elf != NULL)
        file->problem = xasprintf("%s has no debug information; build it with -g and do not strip it.", name);
    else
        file->problem = xasprintf("%s was removed or rebuilt since it started; run it again.", name);
    free(name);
}

static struct gh_program_file *open_file(struct gh_types *types, const struct gh_access_module *module,
                                         int pid) {
    char *path = xstrndup(module->path, sizeof module->path);
    struct gh_symbol_module wanted = {
        path,         module->start,    module->end,
        module->bias, module->build_id, GH_MIN(module->build_id_bytes, sizeof module->build_id),
        false};
    char *key = gh_hexadecimal(wanted.build_id, wanted.build_id_bytes);
    key = reconcat(key, key, path, NULL);
    for (size_t i = 0; i < types->file_count; i++) {
        if (strcmp(types->files[i]->key, key) == 0) {
            free(key);
            free(path);
            return types->files[i];
        }
    }
    struct gh_program_file *file = xcalloc(1, sizeof *file);
    file->key = key;
    file->path = path;
    gh_module_files_open(&file->files, pid, &wanted);
    read_file(file, types->shapes);
    *GH_APPEND(types->files, types->file_count, types->file_capacity) = file;
    return file;
}

void gh_program_load(struct gh_program *program, struct gh_types *types, const struct gh_field_counts *counts,
                     int pid) {
    /* Shapes point into the files, so one that was overwritten in place takes them all along. */
    for (size_t i = 0; i < types->file_count; i++) {
        if (gh_module_files_changed(&types->files[i]->files)) {
            close_files(types);
            types->shapes = gh_shapes_open();
        }
    }
    program->shapes = types->shapes;
    program->count = GH_MIN(counts->module_count, GH_COUNT_OF(program->loaded));
    for (size_t i = 0; i < program->count; i++) {
        program->loaded[i].module = &counts->modules[i];
        program->loaded[i].file = open_file(types, &counts->modules[i], pid);
    }
}

/* Turns `address` into one in the file. Of modules that were loaded at the same place, the latest counts. */
static struct gh_program_file *file_at(const struct gh_program *program, uint64_t *address) {
    for (size_t i = program->count; i-- > 0;) {
        const struct gh_access_module *module = program->loaded[i].module;
        if (*address >= module->start && *address < module->end) {
            *address -= module->bias;
            return program->loaded[i].file;
        }
    }
    return NULL;
}

/* ---- Look-ups ---- */

const struct gh_scope *gh_scope_at(const struct gh_program *program, uintptr_t pc) {
    static const struct gh_scope empty;
    uint64_t address = pc - 1;
    struct gh_program_file *file = file_at(program, &address);
    if (file == NULL)
        return &empty;
    splay_tree_node known = splay_tree_lookup(file->scopes, address);
    if (known != NULL)
        return (const struct gh_scope *)known->value;
    struct gh_scope *scope = xcalloc(1, sizeof *scope);
    Dwarf_Die function;
    if (gh_image_function_at(file->image, address, &function))
        gh_read_scope(program->shapes, &function, file->frames, address, scope);
    splay_tree_insert(file->scopes, address, (splay_tree_value)scope);
    return scope;
}

const struct gh_shape_list *gh_global_pointees(const struct gh_program *program, uintptr_t pc) {
    const struct gh_program_file *file = file_at(program, &pc);
    return file != NULL ? &file->global_pointees : NULL;
}

const struct gh_global *gh_global_at(const struct gh_program *program, uintptr_t address, uint64_t *offset) {
    const struct gh_program_file *file = file_at(program, &address);
    const struct gh_address_range *range =
        file != NULL ? gh_address_ranges_find(&file->global_ranges, address) : NULL;
    if (range == NULL)
        return NULL;
    *offset = address - range->start;
    return &file->globals[range->value];
}

const char *gh_why_untyped(const struct gh_program *program, uintptr_t pc) {
    struct gh_program_file *file = file_at(program, &pc);
    Dwarf_Die function;
    if (file == NULL)
        return "Its code was linked without --fields.";
    if (file->problem == NULL && !gh_image_function_at(file->image, pc - 1, &function))
        return "Its code has no debug information; build it with -g.";
    return file->problem;
}

struct places {
    struct gh_source_place items[GH_GROUP_FRAMES * GH_MAX_INLINE_DEPTH];
    size_t count;
};

static void find_places(const struct gh_program *program, const struct gh_group *group,
                        struct places *places) {
    places->count = 0;
    for (size_t i = 0; i < GH_GROUP_FRAMES; i++) {
        uint64_t address = group->frames[i] - 1;
        struct gh_program_file *file = file_at(program, &address);
        if (file == NULL)
            continue;
        struct gh_source_place *place = &places->items[places->count];
        places->count += gh_image_look_up(file->image, address, place);
        if (place->function == NULL)
            place->function = xasprintf("%s+%#lx", lbasename(file->path), address);
    }
}

static void free_places(struct places *places) {
    for (size_t i = 0; i < places->count; i++) {
        free(places->items[i].function);
        free(places->items[i].file);
    }
}

char *gh_group_site(const struct gh_program *program, const struct gh_group *group) {
    struct places places;
    find_places(program, group, &places);
    char *text = NULL;
    for (size_t i = 0, shown = 0; i < places.count && shown < SITE_PLACES; i++) {
        const struct gh_source_place *place = &places.items[i];
        if (place->function == NULL || strcmp(place->function, "_start") == 0 ||
            (gh_is_standard_name(place->function) && (text != NULL || i + 1 < places.count)))
            continue;
        char *line =
            place->file != NULL ? xasprintf(" (%s:%u)", lbasename(place->file), place->line) : xstrdup("");
        text = reconcat(text, text != NULL ? text : "", shown++ > 0 ? " from " : "", place->function, line,
                        NULL);
        free(line);
    }
    char *safe = gh_safe_text(text != NULL ? text : "code that is not instrumented");
    free(text);
    free_places(&places);
    return safe;
}

bool gh_group_passes(const struct gh_program *program, const struct gh_group *group, const char *where) {
    struct places places;
    find_places(program, group, &places);
    bool passes = false;
    for (size_t i = 0; i < places.count && !passes; i++) {
        const struct gh_source_place *place = &places.items[i];
        char *line = xasprintf("%s:%u", place->file != NULL ? lbasename(place->file) : "", place->line);
        passes = strcmp(line, lbasename(where)) == 0 ||
                 (place->function != NULL && strcmp(place->function, where) == 0);
        free(line);
    }
    free_places(&places);
    return passes;
}
