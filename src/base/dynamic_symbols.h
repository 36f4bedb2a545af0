/* Looks a name up in the dynamic symbols of a loaded file, without the loader. No state. */
#ifndef GH_BASE_DYNAMIC_SYMBOLS_H
#define GH_BASE_DYNAMIC_SYMBOLS_H

#include "base/compiler.h"

#include <elf.h>

/* A table that the file lacks is NULL. */
struct gh_symbol_tables {
    Elf64_Sym *symbols;
    const char *names;
    const uint32_t *gnu_hash, *hash;
    const uint16_t *versions;
};

/* If an entry of the dynamic section with that tag leads to one of the tables, keeps `table` as that one. */
void gh_note_symbol_table(struct gh_symbol_tables *tables, int64_t tag, void *table);
/* The file's own definition, of type STT_FUNC or STT_OBJECT; or NULL. */
Elf64_Sym *gh_find_symbol(const struct gh_symbol_tables *tables, const char *name, unsigned type);

bool gh_names_are_equal(const char *a, const char *b);

#endif
