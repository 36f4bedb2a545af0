#include "cli/symbols/split.h"

#include "cli/common/memory.h"

#include <dwarf.h>

enum part { INFO, ABBREV, STR_OFFSETS, RNGLISTS, STR, ADDR, RANGES, PART_COUNT };

static const char *const section_names[PART_COUNT] = {
    ".debug_info", ".debug_abbrev", ".debug_str_offsets", ".debug_rnglists",
    ".debug_str",  ".debug_addr",   ".debug_ranges"};

struct span {
    uint8_t *start;
    size_t bytes;
};

static struct span content_of(Elf *elf, const char *name, const char *suffix) {
    char *whole = concat(name, suffix, NULL);
    Elf_Scn *section = gh_elf_section(elf, whole);
    free(whole);
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header) ||
        ((header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0))
        return (struct span){0};
    const Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf ? (struct span){data->d_buf, data->d_size} : (struct span){0};
}

static struct span part_of(struct span whole, uint64_t offset, uint64_t bytes) {
    if (offset >= whole.bytes)
        return (struct span){0};
    return (struct span){whole.start + offset, GH_MIN(bytes, whole.bytes - offset)};
}

/* 0 past the end. */
static uint64_t number_at(struct span span, uint64_t offset, size_t bytes) {
    uint64_t number = 0;
    if (part_of(span, offset, bytes).bytes == bytes)
        memcpy(&number, span.start + offset, bytes);
    return number;
}

/* A column of the index's two tables. */
struct column {
    struct span index;
    uint64_t first_at, row_bytes, rows;
};

/* Rows count from 1. Those of the sizes follow those of the offsets. */
static uint64_t cell_of(struct column column, uint64_t row) {
    return number_at(column.index, column.first_at + row * column.row_bytes, 4);
}

/* The units' shares lie end to end. One that does not was damaged, and would give other strings as names. */
static bool meets_its_neighbours(struct column column, uint64_t start, uint64_t end, size_t section_bytes) {
    bool starts_well = start == 0, ends_well = end == section_bytes;
    for (uint64_t row = 1; row <= column.rows; row++) {
        starts_well |= cell_of(column, row) + cell_of(column, column.rows + row) == start;
        ends_well |= cell_of(column, row) == end;
    }
    return starts_well && ends_well;
}

/* Narrows the sections of a package to one unit's parts. The index is that of section 7.3.5.3 of DWARF 5: a
 * header, the units' ids, their rows, and tables of offsets and sizes with a column for each section. */
static bool narrow(struct span parts[PART_COUNT], struct span index, uint64_t id) {
    enum { HEADER_BYTES = 16, MOST_COLUMNS = 16 };
    static const uint64_t section_ids[] = {[INFO] = 1, [ABBREV] = 3, [STR_OFFSETS] = 6, [RNGLISTS] = 8};
    uint64_t columns = number_at(index, 4, 4), rows = number_at(index, 8, 4), slots = number_at(index, 12, 4);
    uint64_t rows_at = HEADER_BYTES + 8 * slots, columns_at = rows_at + 4 * slots, row = 0;
    if (columns == 0 || columns > MOST_COLUMNS || columns_at + 4 * columns * (2 * rows + 1) > index.bytes)
        return false;
    for (uint64_t slot = 0; slot < slots && row == 0; slot++)
        if (number_at(index, HEADER_BYTES + 8 * slot, 8) == id)
            row = number_at(index, rows_at + 4 * slot, 4);
    if (row == 0 || row > rows)
        return false;
    for (size_t part = 0; part < GH_COUNT_OF(section_ids); part++) {
        struct span whole = parts[part];
        parts[part] = (struct span){0};
        for (uint64_t at = columns_at; whole.start && at < columns_at + 4 * columns; at += 4) {
            struct column column = {index, at, 4 * columns, rows};
            uint64_t start = cell_of(column, row), bytes = cell_of(column, rows + row);
            if (cell_of(column, 0) != section_ids[part] || bytes == 0)
                continue;
            /* Units of types lie between those of INFO, where the unit's id is the check. */
            if (part != INFO && !meets_its_neighbours(column, start, start + bytes, whole.bytes))
                return false;
            parts[part] = part_of(whole, start, bytes);
        }
        if (part != RNGLISTS && !parts[part].start)
            return false;
    }
    return true;
}

/* A file whose sections each have one byte, until they are given their content. */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[PART_COUNT + 2];
    char names[PART_COUNT * sizeof ".debug_str_offsets"];
};

static struct headers *make_headers(void) {
    struct headers *headers = xcalloc(1, sizeof *headers);
    headers->file =
        (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                     .e_type = ET_DYN,
                     .e_version = EV_CURRENT,
                     .e_shoff = offsetof(struct headers, sections),
                     .e_ehsize = sizeof headers->file,
                     .e_shentsize = sizeof *headers->sections,
                     .e_shnum = GH_COUNT_OF(headers->sections),
                     .e_shstrndx = PART_COUNT + 1};
    char *name = headers->names + 1;
    for (size_t part = 0; part < PART_COUNT; part++) {
        headers->sections[part + 1] = (Elf64_Shdr){
            .sh_name = (Elf64_Word)(name - headers->names), .sh_type = SHT_PROGBITS, .sh_size = 1};
        name = stpcpy(name, section_names[part]) + 1;
    }
    headers->sections[PART_COUNT + 1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                     .sh_offset = offsetof(struct headers, names),
                                                     .sh_size = sizeof headers->names};
    return headers;
}

static struct gh_split_unit *open_parts(const struct span parts[PART_COUNT], uint64_t id) {
    struct gh_split_unit *unit = xcalloc(1, sizeof *unit);
    unit->headers = make_headers();
    unit->elf = elf_memory(unit->headers, sizeof(struct headers));
    bool is_whole = unit->elf != NULL;
    for (size_t part = 0; is_whole && part < PART_COUNT; part++)
        is_whole =
            gh_elf_replace_content(elf_getscn(unit->elf, part + 1), parts[part].start, parts[part].bytes);
    unit->dwarf = is_whole ? dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL) : NULL;
    uint8_t type = 0;
    for (Dwarf_CU *at = NULL;
         unit->dwarf && dwarf_get_units(unit->dwarf, at, &at, NULL, &type, &unit->die, NULL) == 0;) {
        uint64_t its_id = 0;
        dwarf_cu_info(at, NULL, NULL, NULL, NULL, &its_id, NULL, NULL);
        if (type == DW_UT_split_compile && its_id == id)
            return unit;
    }
    gh_split_unit_close(unit);
    return NULL;
}

/* From where the skeleton's share of a section starts. */
static struct span share_of(Dwarf_Die *skeleton, enum part part, unsigned name, unsigned other_name) {
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_attr(skeleton, name, &attribute) || dwarf_attr(skeleton, other_name, &attribute))
        dwarf_formudata(&attribute, &offset);
    Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu));
    return part_of(content_of(elf, section_names[part], ""), offset, SIZE_MAX);
}

struct search {
    Dwarf_Die *skeleton;
    struct gh_split_unit *found;
};

static bool holds_unit(void *argument, Elf *elf) {
    struct search *search = argument;
    uint64_t id = 0;
    dwarf_cu_info(search->skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    struct span parts[PART_COUNT], index = content_of(elf, ".debug_cu_index", "");
    for (size_t part = 0; part <= STR; part++)
        parts[part] = content_of(elf, section_names[part], ".dwo");
    parts[ADDR] = share_of(search->skeleton, ADDR, DW_AT_addr_base, DW_AT_GNU_addr_base);
    parts[RANGES] = share_of(search->skeleton, RANGES, DW_AT_GNU_ranges_base, DW_AT_GNU_ranges_base);
    if (!index.start || narrow(parts, index, id))
        search->found = open_parts(parts, id);
    return search->found != NULL;
}

static const char *text_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

struct gh_split_unit *gh_split_unit_open(struct gh_module_files *files, Dwarf_Die *skeleton) {
    struct search search = {.skeleton = skeleton};
    const char *name = text_of(skeleton, DW_AT_dwo_name);
    gh_module_find_split(files, text_of(skeleton, DW_AT_comp_dir),
                         name ? name : text_of(skeleton, DW_AT_GNU_dwo_name), holds_unit, &search);
    if (search.found && dwarf_lowpc(skeleton, &search.found->base) != 0)
        search.found->base = 0;
    return search.found;
}

void gh_split_unit_close(struct gh_split_unit *unit) {
    if (!unit)
        return;
    dwarf_end(unit->dwarf);
    elf_end(unit->elf);
    free(unit->headers);
    free(unit);
}
