#include "cli/symbols/image.h"

#include "cli/common/memory.h"
#include "cli/symbols/names.h"
#include "cli/symbols/ranges.h"

#include <dwarf.h>

enum { MAX_NESTING = 256, LOCAL_SHIFT = 32 };

struct unit {
    Dwarf_Die die; /* has the line table; with split DWARF the functions are in another file */
    bool indexed;
    struct gh_address_ranges function_ranges; /* to indices of `functions` */
    Dwarf_Die *functions;
    size_t function_count, function_capacity;
};

struct gh_image {
    Elf *symbol_file;
    size_t symbol_names;              /* the section */
    struct gh_address_ranges symbols; /* to whether it is local, and below that the offset of its name */
    Dwarf *dwarf, *shared_dwarf;
    struct gh_inflated *put_off;          /* while the units are found one by one */
    struct gh_address_ranges unit_ranges; /* to indices of `units` */
    struct unit *units;
    size_t unit_count, unit_capacity;
};

/* ---- The symbol table ---- */

static bool read_symbols(struct gh_image *image, Elf *elf, const char *section_name) {
    Elf_Scn *section = gh_elf_section(elf, section_name);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || !gelf_getshdr(section, &header))
        return false;
    image->symbol_file = elf;
    image->symbol_names = header.sh_link;
    image->symbols.capacity = data->d_size / sizeof(GElf_Sym);
    image->symbols.items = xmalloc(image->symbols.capacity * sizeof *image->symbols.items);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        uint64_t is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF && symbol.st_name != 0)
            gh_address_ranges_add(&image->symbols, symbol.st_value, symbol.st_value + symbol.st_size,
                                  is_local << LOCAL_SHIFT | symbol.st_name);
    }
    gh_address_ranges_sort(&image->symbols);
    return true;
}

/* Only a symbol that covers the address counts: in a stripped file the nearest one is another function. Of
 * several names for one function, it gives the public one. */
static const char *symbol_at(const struct gh_image *image, uint64_t address) {
    const struct gh_address_range *found = gh_address_ranges_find(&image->symbols, address);
    const char *best = NULL;
    size_t fewest_underscores = SIZE_MAX;
    for (ptrdiff_t i = found ? found - image->symbols.items : -1; i >= 0; i--) {
        const struct gh_address_range *range = &image->symbols.items[i];
        if (range->start != found->start)
            break;
        const char *name = elf_strptr(image->symbol_file, image->symbol_names, (uint32_t)range->value);
        if (range->end <= address || !name || !name[0])
            continue;
        size_t underscores = GH_MIN(strspn(name, "_"), 4U);
        if (underscores < fewest_underscores) {
            best = name;
            fewest_underscores = underscores;
        }
    }
    return best;
}

/* ---- Indexes of the DWARF ---- */

static bool add_ranges_of(Dwarf_Die *die, struct gh_address_ranges *ranges, uint64_t value) {
    size_t before = ranges->count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        gh_address_ranges_add(ranges, start, end, value);
    return ranges->count > before;
}

static void add_unit(struct gh_image *image, Dwarf_Die die) {
    if (add_ranges_of(&die, &image->unit_ranges, image->unit_count))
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
        if (tag == DW_TAG_subprogram && add_ranges_of(&die, &unit->function_ranges, unit->function_count))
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
        dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
        index_functions(unit, type == DW_UT_skeleton && split.addr ? &split : &unit->die, 0);
        gh_address_ranges_sort(&unit->function_ranges);
        unit->indexed = true;
    }
    return unit;
}

struct gh_image *gh_image_open_inflated(const struct gh_module_files *files, struct gh_inflated *inflated) {
    struct gh_image *image = xcalloc(1, sizeof *image);
    if (!read_symbols(image, files->debug.elf, ".symtab") && !read_symbols(image, files->code.elf, ".symtab"))
        read_symbols(image, files->code.elf, ".dynsym");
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
    return gh_image_open_inflated(files, NULL);
}

void gh_image_close(struct gh_image *image) {
    if (!image)
        return;
    for (size_t i = 0; i < image->unit_count; i++) {
        free(image->units[i].function_ranges.items);
        free(image->units[i].functions);
    }
    free(image->units);
    free(image->unit_ranges.items);
    free(image->symbols.items);
    dwarf_end(image->dwarf);
    dwarf_end(image->shared_dwarf);
    free(image);
}

/* ---- Look-ups ---- */

static bool enter_child_at(Dwarf_Die *scope, uint64_t address) {
    Dwarf_Die die;
    if (dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool is_code = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
                       tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if (is_code && dwarf_haspc(&die, address) > 0) {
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
    while (count < GH_MAX_INLINE_DEPTH && enter_child_at(&scope, address))
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            calls[count++] = scope;
    return count;
}

Dwarf *gh_image_dwarf(const struct gh_image *image) {
    return image->dwarf;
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

size_t gh_image_look_up(struct gh_image *image, uint64_t address,
                        struct gh_source_place places[GH_MAX_INLINE_DEPTH]) {
    const char *symbol = symbol_at(image, address);
    struct unit *unit = unit_at(image, address);
    Dwarf_Die calls[GH_MAX_INLINE_DEPTH];
    size_t count = unit ? calls_at(unit, address, calls) : 0;

    places[0] = (struct gh_source_place){0};
    if (unit)
        place_instruction(unit, address, &places[0]);
    if (count == 0) {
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
