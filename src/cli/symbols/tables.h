/* The symbol tables of one module: its whole one, or else the exported symbols together with those that
 * .gnu_debugdata or Go's own table adds, or else what was copied from memory. */
#ifndef GH_CLI_SYMBOLS_TABLES_H
#define GH_CLI_SYMBOLS_TABLES_H

#include "cli/symbols/files.h"
#include "cli/symbols/ranges.h"

struct gh_symbol_table {
    Elf *elf; /* NULL if the names are at `names` */
    size_t names_section;
    const char *names;
    struct gh_address_ranges functions; /* to whether it is local, and below that the offset of its name */
};

struct gh_symbol_tables {
    struct gh_symbol_table first, added;
    Elf *unpacked;
    char *unpacked_bytes;
};

/* `files` must outlive the tables. */
void gh_symbol_tables_open(struct gh_symbol_tables *tables, const struct gh_module_files *files);
void gh_symbol_tables_close(struct gh_symbol_tables *tables);
/* The name, as it is stored, of the function that covers the address; or NULL. */
const char *gh_symbol_at(const struct gh_symbol_tables *tables, uint64_t address);

#endif
