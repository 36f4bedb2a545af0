#include "cli/symbols/loaded.h"

#include "cli/common/memory.h"
#include "inspect/source.h"

enum { MOST_BYTES = 32 << 20, MOST_CHAIN_STEPS = 4096 };

struct target {
    struct gh_source source;
    const struct gh_symbol_module *module;
};

static bool read_into(const struct target *target, uint64_t address, void *copy, uint64_t bytes) {
    const struct gh_symbol_module *module = target->module;
    return address >= module->start && address < module->end && bytes <= module->end - address &&
           gh_source_read(&target->source, address, copy, bytes);
}

/* To free, with a zero byte after it; or NULL. */
static void *copy_of(const struct target *target, uint64_t address, uint64_t bytes) {
    void *copy = bytes > 0 && bytes <= MOST_BYTES ? xcalloc(bytes + 1, 1) : NULL;
    if (copy && read_into(target, address, copy, bytes))
        return copy;
    free(copy);
    return NULL;
}

static bool holds_build_id(const struct target *target, const Elf64_Phdr *notes) {
    const struct gh_symbol_module *module = target->module;
    void *content = copy_of(target, module->bias + notes->p_vaddr, notes->p_filesz);
    bool holds = content && memmem(content, notes->p_filesz, module->build_id, module->build_id_bytes);
    free(content);
    return holds;
}

/* Empty unless the module is the one that is wanted. */
static Elf64_Phdr dynamic_segment(const struct target *target) {
    Elf64_Ehdr header;
    Elf64_Phdr dynamic = {0};
    if (!read_into(target, target->module->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return dynamic;
    Elf64_Phdr *segments =
        copy_of(target, target->module->start + header.e_phoff, header.e_phnum * sizeof *segments);
    bool is_wanted = target->module->build_id_bytes == 0;
    for (size_t i = 0; segments && i < header.e_phnum; i++) {
        if (segments[i].p_type == PT_DYNAMIC)
            dynamic = segments[i];
        if (segments[i].p_type == PT_NOTE && !is_wanted)
            is_wanted = holds_build_id(target, &segments[i]);
    }
    free(segments);
    return is_wanted ? dynamic : (Elf64_Phdr){0};
}

/* The table does not say how many symbols there are, but the chain of its highest bucket ends at the last. */
static size_t count_by_gnu_hash(const struct target *target, uint64_t table) {
    struct {
        uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    } header;
    if (!read_into(target, table, &header, sizeof header))
        return 0;
    uint64_t buckets_at = table + sizeof header + header.filter_words * sizeof(uint64_t);
    uint64_t chains_at = buckets_at + header.bucket_count * sizeof(uint32_t);
    uint32_t *buckets = copy_of(target, buckets_at, chains_at - buckets_at), link = 0;
    size_t count = 0;
    for (size_t i = 0; buckets && i < header.bucket_count; i++)
        count = GH_MAX(count, (size_t)buckets[i]);
    free(buckets);
    for (int step = 0; step < MOST_CHAIN_STEPS && count >= header.first_hashed && link % 2 == 0; step++)
        if (!read_into(target, chains_at + (count++ - header.first_hashed) * sizeof link, &link, sizeof link))
            return 0;
    return count;
}

static size_t count_by_hash(const struct target *target, uint64_t table) {
    uint32_t counts[2]; /* of buckets and of symbols */
    return read_into(target, table, counts, sizeof counts) ? counts[1] : 0;
}

struct gh_loaded_symbols gh_loaded_symbols_read(pid_t pid, const struct gh_symbol_module *module) {
    struct target target = {.module = module};
    gh_source_of_process(&target.source, pid);
    Elf64_Phdr segment = dynamic_segment(&target);
    Elf64_Dyn *entries = copy_of(&target, module->bias + segment.p_vaddr, segment.p_filesz);
    struct gh_loaded_symbols loaded = {0};
    uint64_t symbols_at = 0, names_at = 0;
    for (size_t i = 0; entries && i < segment.p_filesz / sizeof *entries && entries[i].d_tag != DT_NULL;
         i++) {
        /* glibc turns these into addresses in memory, and musl does not. */
        uint64_t value = entries[i].d_un.d_val,
                 address = value < module->start ? value + module->bias : value;
        if (entries[i].d_tag == DT_SYMTAB)
            symbols_at = address;
        else if (entries[i].d_tag == DT_STRTAB)
            names_at = address;
        else if (entries[i].d_tag == DT_STRSZ)
            loaded.name_bytes = value;
        else if (entries[i].d_tag == DT_HASH && loaded.count == 0)
            loaded.count = count_by_hash(&target, address);
        else if (entries[i].d_tag == DT_GNU_HASH && loaded.count == 0)
            loaded.count = count_by_gnu_hash(&target, address);
    }
    free(entries);
    loaded.symbols = copy_of(&target, symbols_at, loaded.count * sizeof *loaded.symbols);
    loaded.names = copy_of(&target, names_at, loaded.name_bytes);
    if (!loaded.symbols || !loaded.names)
        gh_loaded_symbols_free(&loaded);
    return loaded;
}

void gh_loaded_symbols_free(struct gh_loaded_symbols *loaded) {
    free(loaded->symbols);
    free(loaded->names);
    *loaded = (struct gh_loaded_symbols){0};
}
