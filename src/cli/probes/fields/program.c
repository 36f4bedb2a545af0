#include "cli/probes/fields/program.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

enum { SITE_PLACES = 2 };

struct gh_program_file {
    char *key; /* its build id and path */
    char *path;
    char *problem;
    struct gh_module_files files;
    struct gh_image *image;
    struct gh_code *code; /* NULL without debug information */
};

struct gh_types {
    struct gh_shapes *shapes;
    struct gh_type_table *table;
    struct gh_program_file **files;
    size_t file_count, file_capacity;
    bool was_used;
};

static void open_tables(struct gh_types *types) {
    types->shapes = gh_shapes_open();
    types->table = gh_type_table_open(types->shapes);
}

struct gh_types *gh_types_open(void) {
    struct gh_types *types = xcalloc(1, sizeof *types);
    open_tables(types);
    return types;
}

static void close_file(struct gh_program_file *file) {
    gh_code_close(file->code);
    gh_image_close(file->image);
    gh_module_files_close(&file->files);
    free(file->key);
    free(file->path);
    free(file->problem);
    free(file);
}

static void close_files(struct gh_types *types) {
    gh_type_table_close(types->table);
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

/* ---- Files ---- */

static void read_file(struct gh_program_file *file, struct gh_types *types) {
    char *name = gh_safe_text(file->path);
    file->image = gh_image_open(&file->files);
    if (gh_image_dwarf(file->image) != NULL)
        file->code = gh_code_open(file->files.code.elf, file->image, types->shapes, types->table);
    else if (file->files.code.elf != NULL)
        file->problem = xasprintf("%s has no debug information; build it with -g and do not strip it.", name);
    else
        file->problem = xasprintf("%s was removed or rebuilt since it started; run it again.", name);
    if (file->code != NULL && !gh_load_disassembler())
        file->problem =
            xstrdup("The disassembler could not be loaded; install libcapstone and run it again.");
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
    read_file(file, types);
    *GH_APPEND(types->files, types->file_count, types->file_capacity) = file;
    return file;
}

void gh_program_load(struct gh_program *program, struct gh_types *types, const struct gh_field_counts *counts,
                     int pid) {
    /* Shapes point into the files, so one that was overwritten in place takes them all along. */
    for (size_t i = 0; i < types->file_count; i++) {
        if (gh_module_files_changed(&types->files[i]->files)) {
            close_files(types);
            open_tables(types);
        }
    }
    program->shapes = types->shapes;
    program->table = types->table;
    program->count = GH_MIN(counts->module_count, GH_COUNT_OF(program->loaded));
    for (size_t i = 0; i < program->count; i++) {
        program->loaded[i].module = &counts->modules[i];
        program->loaded[i].file = open_file(types, &counts->modules[i], pid);
    }
}

/* Turns `address` into one in the file. */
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

Dwarf *gh_program_dwarf(const struct gh_program *program, size_t index) {
    return gh_image_dwarf(program->loaded[index].file->image);
}

struct gh_type_claim gh_program_claim(const struct gh_program *program, struct gh_operand operand) {
    const struct gh_program_file *file = file_at(program, &operand.return_address);
    return file != NULL && file->code != NULL ? gh_claim_at(file->code, operand) : (struct gh_type_claim){0};
}

void gh_program_find_unhooked(const struct gh_program *program, gh_shape_test *matters, const void *context) {
    for (size_t i = 0; i < program->count; i++)
        if (program->loaded[i].file->code != NULL)
            gh_code_find_unhooked(program->loaded[i].file->code, matters, context);
}

const struct gh_global *gh_global_in(const struct gh_program *program, const struct gh_group *group,
                                     uint64_t group_offset, uint64_t *offset) {
    bool is_thread_local = group->memory == GH_MEMORY_THREAD_LOCAL;
    if (!is_thread_local && group->memory != GH_MEMORY_GLOBAL)
        return NULL;
    uint64_t address = group->global_start + (is_thread_local ? 0 : group_offset);
    const struct gh_program_file *file = file_at(program, &address);
    if (is_thread_local)
        address = group_offset;
    const struct gh_global *global =
        file != NULL && file->code != NULL ? gh_global_of(file->code, address, is_thread_local) : NULL;
    if (global != NULL)
        *offset = address - global->address;
    return global;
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
    static const char *const others[] = {[GH_MEMORY_GLOBAL] = "static memory",
                                         [GH_MEMORY_THREAD_LOCAL] = "thread-local storage",
                                         [GH_MEMORY_STACK] = "the stack",
                                         [GH_MEMORY_OTHER] = "memory that is not from malloc"};
    if (group->memory != GH_MEMORY_HEAP)
        return xstrdup(others[GH_MIN(group->memory, (uint64_t)GH_MEMORY_OTHER)]);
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
