#include "entry/loaded_files.h"

#include "base/sys.h"

#include <link.h>

static const Elf64_Phdr *segment_at(const struct gh_loaded_file *file, uint32_t type, uintptr_t address) {
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count;
         segment++)
        if (segment->p_type == type && address - (file->bias + segment->p_vaddr) < segment->p_memsz)
            return segment;
    return NULL;
}

bool gh_file_holds(const struct gh_loaded_file *file, uintptr_t address) {
    return segment_at(file, PT_LOAD, address) != NULL;
}

/* glibc adds the bias to these entries where it can write to them, and musl never does. */
static void *table_at(const struct gh_loaded_file *file, uintptr_t entry) {
    if (gh_file_holds(file, entry))
        return (void *)entry;
    return gh_file_holds(file, file->bias + entry) ? (void *)(file->bias + entry) : NULL;
}

static void read_tables(struct gh_loaded_file *file, const Elf64_Dyn *entry) {
    for (; entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_ptr;
        gh_note_symbol_table(&file->tables, entry->d_tag, table_at(file, value));
        if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
            file->relocations[entry->d_tag == DT_JMPREL].entries = table_at(file, value);
        else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            file->relocations[entry->d_tag == DT_PLTRELSZ].bytes = value;
    }
}

struct walk {
    bool (*visit)(const struct gh_loaded_file *file, void *context);
    void *context;
};

static int visit_file(struct dl_phdr_info *info, size_t info_bytes, void *context) {
    (void)info_bytes;
    const struct walk *walk = context;
    struct gh_loaded_file file = {.path = info->dlpi_name ? info->dlpi_name : "",
                                  .bias = info->dlpi_addr,
                                  .segments = info->dlpi_phdr,
                                  .segment_count = info->dlpi_phnum};
    for (size_t i = 0; i < file.segment_count; i++)
        if (file.segments[i].p_type == PT_DYNAMIC)
            read_tables(&file, (const Elf64_Dyn *)(file.bias + file.segments[i].p_vaddr));
    return file.tables.symbols && file.tables.names && !walk->visit(&file, walk->context);
}

void gh_each_loaded_file(bool (*visit)(const struct gh_loaded_file *file, void *context), void *context) {
    dl_iterate_phdr(visit_file, &(struct walk){visit, context});
}

/* ---- Symbols ---- */

uintptr_t gh_file_function(const struct gh_loaded_file *file, const char *name) {
    const Elf64_Sym *symbol = gh_find_symbol(&file->tables, name, STT_FUNC);
    return symbol ? file->bias + symbol->st_value : 0;
}

/* Preloads that wrap main define the first too. */
bool gh_file_is_libc(const struct gh_loaded_file *file) {
    return gh_file_function(file, "__libc_start_main") && gh_file_function(file, "__libc_current_sigrtmin");
}

void gh_each_reference(const struct gh_loaded_file *file,
                       void (*visit)(const struct gh_loaded_file *file, struct gh_reference reference,
                                     void *context),
                       void *context) {
    for (size_t table = 0; table < GH_COUNT_OF(file->relocations); table++) {
        const Elf64_Rela *entries = file->relocations[table].entries;
        for (size_t i = 0; entries && i < file->relocations[table].bytes / sizeof *entries; i++) {
            size_t index = ELF64_R_SYM(entries[i].r_info);
            uintptr_t word = file->bias + entries[i].r_offset;
            if (index != 0 && word % sizeof word == 0)
                visit(file,
                      (struct gh_reference){file->tables.names + file->tables.symbols[index].st_name,
                                            (uintptr_t *)word},
                      context);
        }
    }
}

/* ---- Changes ---- */

/* Pages that must be made writable for a change, and read-only after it. Empty if they are writable. */
struct window {
    uintptr_t start, end;
};

static bool set_access(struct window window, int protection) {
    return window.start == window.end ||
           gh_protect((void *)window.start, window.end - window.start, protection);
}

/* A segment is taken whole, so that it stays one mapping. */
static struct window window_on_data(const struct gh_loaded_file *file, const Elf64_Phdr *segment,
                                    uintptr_t address) {
    size_t page_bytes = gh_page_bytes();
    const Elf64_Phdr *sealed = segment->p_flags & PF_W ? segment_at(file, PT_GNU_RELRO, address) : segment;
    if (!sealed)
        return (struct window){0};
    uintptr_t start = file->bias + sealed->p_vaddr, end = start + sealed->p_memsz;
    end = sealed == segment ? gh_align_up(end, page_bytes) : gh_align_down(end, page_bytes);
    return address < end ? (struct window){gh_align_down(start, page_bytes), end} : (struct window){0};
}

void gh_rebind(const struct gh_loaded_file *file, struct gh_reference reference, uintptr_t function) {
    const Elf64_Phdr *segment = segment_at(file, PT_LOAD, (uintptr_t)reference.word);
    if (!segment || segment->p_flags & PF_X)
        return;
    struct window window = window_on_data(file, segment, (uintptr_t)reference.word);
    if (set_access(window, PROT_READ | PROT_WRITE)) {
        GH_STORE(*reference.word, function);
        set_access(window, PROT_READ);
    }
}

/* Some linkers begin the segment of code with the tables: symbols, names, relocations. */
static bool has_only_tables_below(const struct gh_loaded_file *file, const Elf64_Phdr *segment,
                                  uintptr_t end) {
    for (size_t table = 0; table < GH_COUNT_OF(file->relocations); table++) {
        uintptr_t entries = (uintptr_t)file->relocations[table].entries;
        if (segment->p_offset == 0 && segment_at(file, PT_LOAD, entries) == segment &&
            end <= entries + file->relocations[table].bytes)
            return true;
    }
    return false;
}

void gh_redefine(const struct gh_loaded_file *file, const struct gh_definition *definitions, size_t count) {
    uintptr_t symbols = (uintptr_t)file->tables.symbols, names = (uintptr_t)file->tables.names;
    const Elf64_Phdr *segment = segment_at(file, PT_LOAD, symbols);
    struct window window = window_on_data(file, segment, symbols);
    int protection = PROT_READ;
    /* A sandbox may not let a changed page be executable, so that is asked for only where it may hold code.
     */
    if (segment->p_flags & PF_X && window.start != window.end) {
        uintptr_t symbols_end = gh_align_up(names, gh_page_bytes());
        if (symbols < names && has_only_tables_below(file, segment, symbols_end))
            window.end = symbols_end;
        else
            protection |= PROT_EXEC;
    }
    if (!set_access(window, protection | PROT_WRITE))
        return;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol =
            definitions[i].function ? gh_find_symbol(&file->tables, definitions[i].name, STT_FUNC) : NULL;
        if (symbol)
            GH_STORE(symbol->st_value, definitions[i].function - file->bias);
    }
    set_access(window, protection);
}
