#include "cli/symbols/go_table.h"

#include "cli/common/memory.h"

#define MAGIC_OF_1_18 0xfffffff0U
#define MAGIC_OF_1_20 0xfffffff1U

/* These three follow pcHeader, functab and moduledata in Go's runtime/symtab.go. */
struct header {
    uint32_t magic;
    uint8_t unused[3], pointer_bytes;
    uint64_t function_count, also_unused[2];
    uint64_t names_at, units_at, files_at, values_at, functions_at; /* from the header */
};

/* One more follows the last function's. */
struct entry {
    uint32_t code_at;    /* from the start of Go's code */
    uint32_t details_at; /* from the first entry; they start with `code_at` again and the name's offset */
};

struct module {
    uint64_t header, names, unused[18];
    uint64_t first_code, end_of_code;
};

struct section {
    const char *start;
    size_t bytes;
    uint64_t address;
};

static struct section section_of(Elf *elf, const char *name) {
    Elf_Scn *section = gh_elf_section(elf, name);
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || !data->d_buf || !gelf_getshdr(section, &header))
        return (struct section){0};
    return (struct section){data->d_buf, data->d_size, header.sh_addr};
}

static bool copy_from(struct section section, uint64_t offset, void *copy, size_t bytes) {
    bool fits = offset < section.bytes && bytes <= section.bytes - offset;
    if (fits)
        memcpy(copy, section.start + offset, bytes);
    return fits;
}

/* C's code may lie before Go's, and only the runtime's record of the module says where that starts. */
static bool find_module(Elf *elf, uint64_t header, uint64_t names, struct module *module) {
    static const char *const places[] = {".go.module", ".noptrdata"};
    for (size_t i = 0; i < GH_COUNT_OF(places); i++) {
        struct section data = section_of(elf, places[i]);
        for (size_t at = 0; copy_from(data, at, module, sizeof *module); at += sizeof(uint64_t))
            if (module->header == header && module->names == names)
                return true;
    }
    return false;
}

static const char *read_table(Elf *elf, struct section table, const struct header *header,
                              struct gh_address_ranges *functions) {
    struct module module;
    struct entry entry, last;
    uint64_t count = header->function_count, list = header->functions_at;
    if (header->names_at >= header->units_at || header->units_at > table.bytes || count > table.bytes ||
        !copy_from(table, list, &entry, sizeof entry) ||
        !copy_from(table, list + count * sizeof entry, &last, sizeof last.code_at) ||
        !find_module(elf, table.address, table.address + header->names_at, &module) ||
        module.end_of_code - module.first_code != last.code_at - entry.code_at)
        return NULL;
    const char *names = table.start + header->names_at,
               *end_of_names = memrchr(names, '\0', header->units_at - header->names_at);
    uint64_t code = module.first_code - entry.code_at;
    for (uint64_t i = 0; end_of_names && i < count; i++) {
        uint32_t details[2], end = 0;
        if (copy_from(table, list + i * sizeof entry, &entry, sizeof entry) &&
            copy_from(table, list + (i + 1) * sizeof entry, &end, sizeof end) &&
            copy_from(table, list + entry.details_at, details, sizeof details) &&
            details[0] == entry.code_at && details[1] < end_of_names - names)
            gh_address_ranges_add(functions, code + entry.code_at, code + end, details[1]);
    }
    gh_address_ranges_sort(functions);
    return names;
}

const char *gh_go_functions(Elf *elf, struct gh_address_ranges *functions) {
    /* In a position-independent file, the C linker may have merged it into the last. */
    static const char *const places[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    if (!gh_elf_section(elf, ".go.buildinfo"))
        return NULL;
    for (size_t i = 0; i < GH_COUNT_OF(places); i++) {
        struct section section = section_of(elf, places[i]);
        struct header header;
        for (size_t at = 0; copy_from(section, at, &header, sizeof header); at += sizeof(uint64_t))
            if ((header.magic == MAGIC_OF_1_18 || header.magic == MAGIC_OF_1_20) &&
                header.pointer_bytes == sizeof(uint64_t) && header.names_at > 0 && header.names_at < 256)
                return read_table(
                    elf, (struct section){section.start + at, section.bytes - at, section.address + at},
                    &header, functions);
    }
    return NULL;
}
