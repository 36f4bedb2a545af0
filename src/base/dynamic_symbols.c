#include "base/dynamic_symbols.h"

void gh_note_symbol_table(struct gh_symbol_tables *tables, int64_t tag, void *table) {
    if (tag == DT_SYMTAB)
        tables->symbols = table;
    else if (tag == DT_STRTAB)
        tables->names = table;
    else if (tag == DT_GNU_HASH)
        tables->gnu_hash = table;
    else if (tag == DT_HASH)
        tables->hash = table;
    else if (tag == DT_VERSYM)
        tables->versions = table;
}

/* Not strcmp, which a sanitizer wraps with code that cannot run this early. */
bool gh_names_are_equal(const char *a, const char *b) {
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b;
}

/* A program that is not position-independent gives a value to the undefined functions whose address it takes.
 */
static bool defines(const struct gh_symbol_tables *tables, uint32_t index, const char *name, unsigned type) {
    const Elf64_Sym *symbol = &tables->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == type &&
           gh_names_are_equal(tables->names + symbol->st_name, name);
}

/* Gives whether the search is over. An old version counts only if there is no other. */
static bool choose(const struct gh_symbol_tables *tables, uint32_t index, Elf64_Sym **found) {
    enum { NOT_DEFAULT = 0x8000 };
    *found = &tables->symbols[index];
    return !tables->versions || !(tables->versions[index] & NOT_DEFAULT);
}

static Elf64_Sym *find_by_gnu_hash(const struct gh_symbol_tables *tables, const char *name, unsigned type) {
    uint32_t bucket_count = tables->gnu_hash[0], first_hashed = tables->gnu_hash[1], hash = 5381;
    const uint32_t *buckets = tables->gnu_hash + 4 + 2 * (size_t)tables->gnu_hash[2];
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    Elf64_Sym *found = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index != 0; index++) {
        uint32_t link = buckets[bucket_count + index - first_hashed];
        if ((link | 1) == (hash | 1) && defines(tables, index, name, type) && choose(tables, index, &found))
            break;
        if (link & 1)
            break;
    }
    return found;
}

static Elf64_Sym *find_by_hash(const struct gh_symbol_tables *tables, const char *name, unsigned type) {
    uint32_t bucket_count = tables->hash[0], hash = 0;
    const uint32_t *buckets = tables->hash + 2;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    Elf64_Sym *found = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index != 0;
         index = buckets[bucket_count + index])
        if (defines(tables, index, name, type) && choose(tables, index, &found))
            break;
    return found;
}

Elf64_Sym *gh_find_symbol(const struct gh_symbol_tables *tables, const char *name, unsigned type) {
    if (!tables->symbols || !tables->names)
        return NULL;
    if (tables->gnu_hash)
        return find_by_gnu_hash(tables, name, type);
    return tables->hash ? find_by_hash(tables, name, type) : NULL;
}
