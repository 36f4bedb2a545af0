#include "cli/probes/graph/modules.h"

#include "base/search.h"
#include "cli/common/memory.h"
#include "cli/probes/graph/stacks.h"
#include "cli/symbols/missing.h"
#include "cli/symbols/names.h"

#include <ctype.h>
#include <libiberty/demangle.h>

enum { MOST_SEGMENTS = 64, NOTE_BYTES = 512, MAPPINGS_BEFORE_CODE = 8, NAME_BYTES = 1024 };
enum { LOCAL_SHIFT = 2 }; /* of a thread-local offset, since a range at 0 or 1 counts as discarded */

static void read_build_id(struct gh_loaded_module *module, const struct gh_source *source,
                          const Elf64_Phdr *segment) {
    char notes[NOTE_BYTES];
    size_t bytes = GH_MIN(segment->p_filesz, sizeof notes), alignment = segment->p_align == 8 ? 8 : 4;
    if (!gh_source_read(source, module->bias + segment->p_vaddr, notes, bytes))
        return;
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= bytes;) {
        memcpy(&note, notes + at, sizeof note);
        size_t content = at + gh_align_up(sizeof note + note.n_namesz, alignment);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            note.n_descsz <= sizeof module->build_id && content + note.n_descsz <= bytes &&
            memcmp(notes + at + sizeof note, "GNU", 4) == 0) {
            module->build_id_bytes = note.n_descsz;
            memcpy(module->build_id, notes + content, note.n_descsz);
        }
        at = content + gh_align_up(note.n_descsz, alignment);
    }
}

static bool read_headers(struct gh_loaded_module *module, const struct gh_source *source) {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!gh_source_read(source, module->range.start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MOST_SEGMENTS ||
        !gh_source_read(source, module->range.start + header.e_phoff, segments,
                        header.e_phnum * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_LOAD && module->range.end == 0)
            module->bias = module->range.start - (segment->p_vaddr - segment->p_offset);
        if (segment->p_type == PT_LOAD)
            module->range.end = module->bias + segment->p_vaddr + segment->p_memsz;
        if (segment->p_type == PT_NOTE)
            read_build_id(module, source, segment);
        if (segment->p_type == PT_TLS && gh_is_power_of_two(segment->p_align) &&
            segment->p_memsz <= UINT32_MAX) {
            module->storage_bytes = gh_align_up(segment->p_memsz, segment->p_align);
            module->storage_alignment = segment->p_align;
        }
        module->is_program |=
            (segment->p_type == PT_INTERP && !strstr(module->path, ".so")) || header.e_type == ET_EXEC;
    }
    module->entry = header.e_entry ? module->bias + header.e_entry : 0;
    return module->range.end > module->range.start;
}

void gh_modules_list(struct gh_modules *modules, const struct gh_source *source,
                     const struct gh_mappings *mappings) {
    *modules = (struct gh_modules){.source = source, .mappings = mappings};
    const struct gh_mapping *list = mappings->list.data;
    size_t count = gh_mappings_count(mappings);
    for (size_t i = 0; i < count; i++) {
        struct gh_loaded_module module = {.path = gh_mapping_path(mappings, &list[i]), .pid = source->pid};
        module.range.start = list[i].start;
        if (*module.path != '/' || list[i].offset != 0 || list[i].shared ||
            (modules->count > 0 && list[i].start < modules->items[modules->count - 1].range.end))
            continue;
        /* A read of a data file or a device could block. */
        bool has_code = false;
        for (size_t j = i; j < GH_MIN(count, i + MAPPINGS_BEFORE_CODE); j++)
            has_code |= list[j].executable && strcmp(gh_mapping_path(mappings, &list[j]), module.path) == 0;
        if (has_code && read_headers(&module, source)) {
            module.is_doubted =
                source->is_core && !module.build_id_bytes && !gh_core_vouches_for(source, list[i].start);
            *GH_APPEND(modules->items, modules->count, modules->capacity) = module;
            modules->storage_bytes += module.storage_bytes;
        }
    }
}

static bool read_symbols(struct gh_loaded_module *module, Elf *elf, const char *section_name) {
    Elf_Scn *section = gh_elf_section(elf, section_name);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!data || !gelf_getshdr(section, &header))
        return false;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        const char *name =
            (type == STT_OBJECT || type == STT_TLS) && symbol.st_shndx != SHN_UNDEF && symbol.st_size
                ? elf_strptr(elf, header.sh_link, symbol.st_name)
                : NULL;
        uint64_t start = symbol.st_value + (type == STT_TLS ? LOCAL_SHIFT : 0);
        if (name && *name)
            gh_address_ranges_add(type == STT_TLS ? &module->locals : &module->data, start,
                                  start + symbol.st_size, (uintptr_t)name);
    }
    gh_address_ranges_sort(&module->data);
    gh_address_ranges_sort(&module->locals);
    return true;
}

static void open_files(struct gh_loaded_module *module) {
    if (module->is_open)
        return;
    module->is_open = true;
    gh_module_files_open(&module->files, module->pid,
                         &(struct gh_symbol_module){.path = module->path,
                                                    .start = module->range.start,
                                                    .end = module->range.end,
                                                    .bias = module->bias,
                                                    .is_doubted = module->is_doubted,
                                                    .build_id = module->build_id,
                                                    .build_id_bytes = module->build_id_bytes});
    if (!read_symbols(module, module->files.debug.elf, ".symtab") &&
        !read_symbols(module, module->files.code.elf, ".symtab"))
        read_symbols(module, module->files.code.elf, ".dynsym");
}

struct gh_loaded_module *gh_modules_at(struct gh_modules *modules, uint64_t address) {
    size_t rank = GH_RANK(modules->items, modules->count, range.end, address);
    return rank < modules->count && modules->items[rank].range.start <= address ? &modules->items[rank]
                                                                                : NULL;
}

/* The DWARF of libc and its like would be the dearest to read, and names nothing of the program's. */
struct gh_image *gh_module_image(struct gh_loaded_module *module) {
    open_files(module);
    if (!module->image)
        module->image = gh_is_runtime_module(module->path) ? gh_image_open_symbols(&module->files)
                                                           : gh_image_open(&module->files);
    return module->image;
}

Dwarf_CFI *gh_module_frames(struct gh_loaded_module *module) {
    open_files(module);
    if (!module->frames && module->files.code.elf)
        module->frames = dwarf_getcfi_elf(module->files.code.elf);
    return module->frames;
}

static struct gh_data_symbol symbol_in(const struct gh_address_ranges *ranges, uint64_t base,
                                       uint64_t address) {
    const struct gh_address_range *found = gh_address_ranges_find(ranges, address - base);
    if (found)
        return (struct gh_data_symbol){(const char *)(uintptr_t)found->value,
                                       {base + found->start, base + found->end}};
    size_t rank = GH_RANK(ranges->items, ranges->count, start, address - base);
    return (struct gh_data_symbol){
        NULL, {address, rank < ranges->count ? base + ranges->items[rank].start : UINT64_MAX}};
}

struct gh_data_symbol gh_module_data_at(struct gh_loaded_module *module, uint64_t address) {
    open_files(module);
    return symbol_in(&module->data, module->bias, address);
}

struct gh_range gh_modules_storage(const struct gh_modules *modules, uint64_t thread_pointer) {
    if (thread_pointer == 0)
        return (struct gh_range){0};
#if defined(__x86_64__)
    return (struct gh_range){thread_pointer - modules->storage_bytes, thread_pointer + GH_THREAD_BLOCK_BYTES};
#else
    return (struct gh_range){thread_pointer - GH_THREAD_BLOCK_BYTES,
                             thread_pointer + 16 + modules->storage_bytes};
#endif
}

struct gh_data_symbol gh_modules_local_at(struct gh_modules *modules, uint64_t thread_pointer,
                                          uint64_t address) {
    for (size_t i = 0; i < modules->count; i++) {
        struct gh_loaded_module *module = &modules->items[i];
#if defined(__x86_64__)
        uint64_t base = thread_pointer - module->storage_bytes;
#else
        uint64_t base = thread_pointer + GH_MAX(module->storage_alignment, UINT64_C(16));
#endif
        if (module->is_program && address - base < module->storage_bytes) {
            open_files(module);
            return symbol_in(&module->locals, base - LOCAL_SHIFT, address);
        }
    }
    return (struct gh_data_symbol){0};
}

/* Only from what a file has fixed, so that no text of the process's own can pass for a name. */
static bool read_constant(struct gh_modules *modules, uint64_t address, void *copy, size_t *bytes) {
    const struct gh_mapping *mapping = gh_mapping_at(modules->mappings, address);
    if (!mapping || mapping->writable || mapping->kind != GH_MAPPING_FILE || !gh_modules_at(modules, address))
        return false;
    *bytes = GH_MIN(*bytes, mapping->end - address);
    return gh_source_read(modules->source, address, copy, *bytes);
}

/* For a stripped file. A type_info is a pointer to its own vtable, and one to the mangled name. */
static char *class_by_type_info(struct gh_modules *modules, uint64_t vtable) {
    uint64_t info = 0, fields[2] = {0};
    char name[NAME_BYTES + 1] = "";
    size_t bytes[] = {sizeof info, sizeof fields, NAME_BYTES};
    if (!read_constant(modules, vtable - sizeof info, &info, &bytes[0]) ||
        !read_constant(modules, info, fields, &bytes[1]) || !gh_modules_at(modules, fields[0]) ||
        !read_constant(modules, fields[1], name, &bytes[2]))
        return NULL;
    const char *mangled = name + (*name == '*');
    return isdigit((unsigned char)*mangled) || *mangled == 'N' || *mangled == 'S' || *mangled == 'Z'
               ? cplus_demangle_v3(mangled, DMGL_TYPES | DMGL_PARAMS)
               : NULL;
}

char *gh_modules_class(struct gh_modules *modules, uint64_t vtable) {
    static const char prefix[] = "vtable for ";
    struct gh_loaded_module *module = gh_modules_at(modules, vtable);
    const char *symbol = module ? gh_module_data_at(module, vtable).name : NULL;
    if (!symbol)
        return class_by_type_info(modules, vtable);
    char *whole = gh_name_of_symbol(symbol);
    char *name = strncmp(whole, prefix, sizeof prefix - 1) == 0 ? xstrdup(whole + sizeof prefix - 1) : NULL;
    free(whole);
    return name;
}

void gh_modules_free(struct gh_modules *modules) {
    for (size_t i = 0; i < modules->count; i++) {
        struct gh_loaded_module *module = &modules->items[i];
        if (module->frames)
            dwarf_cfi_end(module->frames);
        gh_image_close(module->image);
        if (module->is_open)
            gh_module_files_close(&module->files);
        free(module->data.items);
        free(module->locals.items);
        free(module->globals.entries);
        free(module->global_types);
    }
    free(modules->items);
}
