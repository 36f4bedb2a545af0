#include "cli/symbols/tables.h"

#include "cli/common/memory.h"
#include "cli/symbols/go_table.h"

#include <lzma.h>

enum { LOCAL_SHIFT = 32, MOST_UNPACKED_BYTES = 256 << 20 };

static void add_symbol(struct gh_symbol_table *table, const GElf_Sym *symbol) {
    uint64_t is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF && symbol->st_name != 0)
        gh_address_ranges_add(&table->functions, symbol->st_value, symbol->st_value + symbol->st_size,
                              is_local << LOCAL_SHIFT | symbol->st_name);
}

static bool read_section(struct gh_symbol_table *table, Elf *elf, const char *section_name) {
    Elf_Scn *section = gh_elf_section(elf, section_name);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || !gelf_getshdr(section, &header))
        return false;
    table->elf = elf;
    table->names_section = header.sh_link;
    table->functions.capacity = data->d_size / sizeof(GElf_Sym);
    table->functions.items = xmalloc(table->functions.capacity * sizeof *table->functions.items);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++)
        add_symbol(table, &symbol);
    gh_address_ranges_sort(&table->functions);
    return true;
}

static void read_loaded(struct gh_symbol_table *table, const struct gh_loaded_symbols *loaded) {
    table->names = loaded->names;
    for (size_t i = 0; i < loaded->count; i++)
        if (loaded->symbols[i].st_name < loaded->name_bytes)
            add_symbol(table, &loaded->symbols[i]);
    gh_address_ranges_sort(&table->functions);
}

/* The section is a whole ELF file, packed by xz. */
static void unpack(struct gh_symbol_tables *tables, Elf *elf) {
    Elf_Scn *section = gh_elf_section(elf, ".gnu_debugdata");
    const Elf_Data *packed = section ? elf_rawdata(section, NULL) : NULL;
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!packed || !packed->d_buf || lzma_stream_decoder(&stream, MOST_UNPACKED_BYTES, 0) != LZMA_OK)
        return;
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    lzma_ret result = LZMA_OK;
    for (size_t room = 1 << 16; result == LZMA_OK && stream.avail_out == 0 && room <= MOST_UNPACKED_BYTES;
         room *= 2) {
        tables->unpacked_bytes = xrealloc(tables->unpacked_bytes, room);
        stream.next_out = (uint8_t *)tables->unpacked_bytes + stream.total_out;
        stream.avail_out = room - stream.total_out;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    if (result == LZMA_STREAM_END) {
        tables->unpacked = elf_memory(tables->unpacked_bytes, stream.total_out);
    } else {
        free(tables->unpacked_bytes);
        tables->unpacked_bytes = NULL;
    }
    lzma_end(&stream);
}

void gh_symbol_tables_open(struct gh_symbol_tables *tables, const struct gh_module_files *files) {
    *tables = (struct gh_symbol_tables){0};
    if (read_section(&tables->first, files->debug.elf, ".symtab") ||
        read_section(&tables->first, files->code.elf, ".symtab"))
        return;
    if (!read_section(&tables->first, files->code.elf, ".dynsym"))
        read_loaded(&tables->first, &files->loaded);
    unpack(tables, files->code.elf);
    if (!read_section(&tables->added, tables->unpacked, ".symtab"))
        tables->added.names = gh_go_functions(files->code.elf, &tables->added.functions);
}

void gh_symbol_tables_close(struct gh_symbol_tables *tables) {
    free(tables->first.functions.items);
    free(tables->added.functions.items);
    elf_end(tables->unpacked);
    free(tables->unpacked_bytes);
}

/* Only a symbol that covers the address counts: in a stripped file the nearest one is another function. Of
 * several names for one function, it gives the public one. */
static const char *symbol_in(const struct gh_symbol_table *table, uint64_t address) {
    const struct gh_address_range *found = gh_address_ranges_find(&table->functions, address);
    const char *best = NULL;
    size_t fewest_underscores = SIZE_MAX;
    for (ptrdiff_t i = found ? found - table->functions.items : -1; i >= 0; i--) {
        const struct gh_address_range *range = &table->functions.items[i];
        if (range->start != found->start)
            break;
        uint32_t offset = (uint32_t)range->value;
        const char *name =
            table->elf ? elf_strptr(table->elf, table->names_section, offset) : table->names + offset;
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

const char *gh_symbol_at(const struct gh_symbol_tables *tables, uint64_t address) {
    const char *name = symbol_in(&tables->first, address);
    return name ? name : symbol_in(&tables->added, address);
}
