#include "cli/symbols/image.h"

#include "cli/common/memory.h"
#include "cli/symbols/names.h"
#include "cli/symbols/split.h"
#include "cli/symbols/tables.h"

#include <dwarf.h>

enum { MAX_NESTING = 256 };

struct unit {
    Dwarf_Die die; /* has the line table; with split DWARF the functions are in another file */
    bool indexed, lacks_split;
    struct gh_split_unit *split;              /* only if the image has `files` */
    struct gh_address_ranges function_ranges; /* to indices of `functions` */
    Dwarf_Die *functions;
    size_t function_count, function_capacity;
};

struct gh_image {
    struct gh_symbol_tables symbols;
    struct gh_module_files *files; /* in which to look for split units; may be NULL */
    Dwarf *dwarf, *shared_dwarf;
    struct gh_inflated *put_off;          /* while the units are found one by one */
    struct gh_address_ranges unit_ranges; /* to indices of `units` */
    struct unit *units;
    size_t unit_count, unit_capacity;
};

/* ---- Indexes of the DWARF ---- */

/* Goes through the addresses of an entry. Starts with `die`, and `split` if the entry lies in one. */
struct range_walk {
    Dwarf_Die *die;
    const struct gh_split_unit *split;
    ptrdiff_t at;
    Dwarf_Addr base, start, end;
};

static bool next_range(struct range_walk *walk) {
    walk->at = dwarf_ranges(walk->die, walk->at, &walk->base, &walk->start, &walk->end);
    if (walk->split && walk->base == 0 && dwarf_hasattr(walk->die, DW_AT_ranges)) {
        walk->start += walk->split->base;
        walk->end += walk->split->base;
    }
    return walk->at > 0;
}

static bool add_ranges_of(struct range_walk walk, struct gh_address_ranges *ranges, uint64_t value) {
    size_t before = ranges->count;
    while (next_range(&walk))
        gh_address_ranges_add(ranges, walk.start, walk.end, value);
    return ranges->count > before;
}

static bool covers(struct range_walk walk, uint64_t address) {
    while (next_range(&walk))
        if (address >= walk.start && address < walk.end)
            return true;
    return false;
}

static void add_unit(struct gh_image *image, Dwarf_Die die) {
    if (add_ranges_of((struct range_walk){.die = &die}, &image->unit_ranges, image->unit_count))
        GH_APPEND(image->units, image->unit_count, image->unit_capacity)->die = die;
}

/* libdw's own search needs .debug_aranges, which clang does not write. */
static void index_units(struct gh_image *image) {
    Dwarf_Die die;
    for (Dwarf_CU *at = NULL; dwarf_get_units(image->dwarf, at, &at, NULL, NULL, &die, NULL) == 0;)
        add_unit(image, die);
    gh_address_ranges_sort(&image->unit_ranges);
}

static void index_unit_at(struct gh_image *image, uint64_t address) {
    Dwarf_Die die;
    if (gh_inflate_unit_at(image->put_off, image->dwarf, address, &die)) {
        add_unit(image, die);
        gh_address_ranges_sort(&image->unit_ranges);
    } else {
        image->put_off = NULL;
        index_units(image);
    }
}

static bool may_hold_functions(int tag) {
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void index_functions(struct unit *unit, Dwarf_Die *scope, int nesting) {
    Dwarf_Die die;
    if (nesting > MAX_NESTING || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram && add_ranges_of((struct range_walk){.die = &die, .split = unit->split},
                                                      &unit->function_ranges, unit->function_count))
            *GH_APPEND(unit->functions, unit->function_count, unit->function_capacity) = die;
        if (may_hold_functions(tag))
            index_functions(unit, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static struct unit *unit_at(struct gh_image *image, uint64_t address) {
    if (image->put_off && !gh_address_ranges_find(&image->unit_ranges, address))
        index_unit_at(image, address);
    const struct gh_address_range *range = gh_address_ranges_find(&image->unit_ranges, address);
    if (!range)
        return NULL;
    struct unit *unit = &image->units[range->value];
    if (!unit->indexed) {
        uint8_t type = 0;
        Dwarf_Die split = {0};
        /* libdw's own search would wait on a pipe, and not notice that a file is overwritten. */
        dwarf_cu_info(unit->die.cu, NULL, &type, NULL, image->files ? NULL : &split, NULL, NULL, NULL);
        if (type == DW_UT_skeleton && image->files)
            unit->split = gh_split_unit_open(image->files, &unit->die);
        split = unit->split ? unit->split->die : split;
        unit->lacks_split = type == DW_UT_skeleton && !split.addr;
        index_functions(unit, type == DW_UT_skeleton && split.addr ? &split : &unit->die, 0);
        gh_address_ranges_sort(&unit->function_ranges);
        unit->indexed = true;
    }
    return unit;
}

struct gh_image *gh_image_open_symbols(const struct gh_module_files *files) {
    struct gh_image *image = xcalloc(1, sizeof *image);
    gh_symbol_tables_open(&image->symbols, files);
    return image;
}

static struct gh_image *open_image(const struct gh_module_files *files, struct gh_inflated *inflated) {
    struct gh_image *image = gh_image_open_symbols(files);
    const struct gh_elf_file *file = gh_module_dwarf_file(files);
    if (file)
        image->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (!image->dwarf)
        return image;
    if (files->shared_debug.elf)
        image->shared_dwarf = dwarf_begin_elf(files->shared_debug.elf, DWARF_C_READ, NULL);
    if (image->shared_dwarf)
        dwarf_setalt(image->dwarf, image->shared_dwarf);
    if (inflated && inflated->info.start)
        image->put_off = inflated;
    else
        index_units(image);
    return image;
}

struct gh_image *gh_image_open(const struct gh_module_files *files) {
    return open_image(files, NULL);
}

struct gh_image *gh_image_open_inflated(struct gh_module_files *files, struct gh_inflated *inflated) {
    struct gh_image *image = open_image(files, inflated);
    image->files = files;
    return image;
}

void gh_image_close(struct gh_image *image) {
    if (!image)
        return;
    for (size_t i = 0; i < image->unit_count; i++) {
        free(image->units[i].function_ranges.items);
        free(image->units[i].functions);
        gh_split_unit_close(image->units[i].split);
    }
    free(image->units);
    free(image->unit_ranges.items);
    gh_symbol_tables_close(&image->symbols);
    dwarf_end(image->dwarf);
    dwarf_end(image->shared_dwarf);
    free(image);
}

/* ---- Look-ups ---- */

static bool enter_child_at(const struct unit *unit, Dwarf_Die *scope, uint64_t address) {
    Dwarf_Die die;
    if (dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool is_code = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
                       tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if (is_code && covers((struct range_walk){.die = &die, .split = unit->split}, address)) {
            *scope = die;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* The function at the address, then the calls that were inlined there, outermost first. */
static size_t calls_at(const struct unit *unit, uint64_t address, Dwarf_Die calls[GH_MAX_INLINE_DEPTH]) {
    const struct gh_address_range *range = gh_address_ranges_find(&unit->function_ranges, address);
    if (!range)
        return 0;
    size_t count = 0;
    Dwarf_Die scope = calls[count++] = unit->functions[range->value];
    while (count < GH_MAX_INLINE_DEPTH && enter_child_at(unit, &scope, address))
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            calls[count++] = scope;
    return count;
}

Dwarf *gh_image_dwarf(const struct gh_image *image) {
    return image->dwarf;
}

const char *gh_image_symbol_at(const struct gh_image *image, uint64_t address) {
    return gh_symbol_at(&image->symbols, address);
}

bool gh_image_function_at(struct gh_image *image, uint64_t address, Dwarf_Die *function) {
    const struct unit *unit = unit_at(image, address);
    const struct gh_address_range *range =
        unit ? gh_address_ranges_find(&unit->function_ranges, address) : NULL;
    if (range)
        *function = unit->functions[range->value];
    return range != NULL;
}

static char *full_path(struct unit *unit, const char *file) {
    if (!file)
        return NULL;
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    return file[0] != '/' && folder && folder[0] == '/' ? xasprintf("%s/%s", folder, file) : xstrdup(file);
}

static void place_instruction(struct unit *unit, uint64_t address, struct gh_source_place *place) {
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line = 0;
    if (!row || dwarf_lineno(row, &line) != 0)
        return;
    place->file = full_path(unit, dwarf_linesrc(row, NULL, NULL));
    place->line = line > 0 ? (uint32_t)line : 0;
}

static void place_call(struct unit *unit, Dwarf_Die *call, struct gh_source_place *place) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        place->line = (uint32_t)number;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        place->file = full_path(unit, dwarf_filesrc(files, number, NULL, NULL));
}

static bool is_source_file(const char *file) {
    static const char *const extensions[] = {".c", ".cc", ".cpp", ".cxx", ".C"};
    const char *extension = strrchr(file, '.');
    for (size_t i = 0; extension && i < GH_COUNT_OF(extensions); i++)
        if (strcmp(extension, extensions[i]) == 0)
            return true;
    return false;
}

size_t gh_image_look_up(struct gh_image *image, uint64_t address,
                        struct gh_source_place places[GH_MAX_INLINE_DEPTH]) {
    const char *symbol = gh_symbol_at(&image->symbols, address);
    struct unit *unit = unit_at(image, address);
    Dwarf_Die calls[GH_MAX_INLINE_DEPTH];
    size_t count = unit ? calls_at(unit, address, calls) : 0;

    places[0] = (struct gh_source_place){0};
    if (unit)
        place_instruction(unit, address, &places[0]);
    if (count == 0) {
        /* A line of a header is likely that of an inlined call, and would not belong to this function. */
        if (unit && unit->lacks_split && places[0].file && !is_source_file(places[0].file)) {
            free(places[0].file);
            places[0] = (struct gh_source_place){0};
        }
        places[0].function = symbol ? gh_name_of_symbol(symbol) : NULL;
        return 1;
    }
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *call = &calls[count - 1 - i];
        bool outermost = i + 1 == count;
        places[i].function = gh_name_of_function(call, outermost ? symbol : NULL);
        if (!outermost) {
            places[i + 1] = (struct gh_source_place){0};
            place_call(unit, call, &places[i + 1]);
        }
    }
    return count;
}
