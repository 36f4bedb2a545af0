#include "profile/modules.h"

#include "base/sys.h"
#include "profile/profile.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

/* Only the first page is sure to be readable in whichever file is loaded at an address. */
#define FIRST_PAGE_BYTES (4 * GH_KIB)
enum { HINT_BITS = 9, PRINTED_PATH_BYTES = 512 };

/* The number last found for a start address, which spares most searches of the log. */
static uint16_t hints[1 << HINT_BITS];

struct segments {
    const Elf64_Phdr *headers;
    size_t count;
};

static bool is_main_program(const struct link_map *map) {
    return !map->l_name || map->l_name[0] == '\0';
}

static struct segments segments_of(const struct dl_find_object *object) {
    /* The main program can have gaps, and then the loader gives only the segment that was asked for. */
    if (is_main_program(object->dlfo_link_map))
        return (struct segments){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM)};
    const Elf64_Ehdr *file = object->dlfo_map_start;
    size_t mapped_bytes = (size_t)((char *)object->dlfo_map_end - (char *)object->dlfo_map_start);
    if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_phoff > FIRST_PAGE_BYTES ||
        file->e_phoff + file->e_phnum * sizeof(Elf64_Phdr) > GH_MIN(mapped_bytes, FIRST_PAGE_BYTES))
        return (struct segments){0};
    return (struct segments){(const Elf64_Phdr *)((const char *)file + file->e_phoff), file->e_phnum};
}

/* The readable segment that holds `address`; an empty one if there is none. */
static struct gh_cursor segment_at(struct segments segments, uintptr_t bias, uintptr_t address) {
    for (size_t i = 0; i < segments.count; i++) {
        const Elf64_Phdr *segment = &segments.headers[i];
        const uint8_t *begin = (const uint8_t *)(bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) &&
            address - (uintptr_t)begin < segment->p_filesz)
            return (struct gh_cursor){begin, begin + segment->p_filesz, false};
    }
    return (struct gh_cursor){(const uint8_t *)address, (const uint8_t *)address, false};
}

static void find_build_id(struct segments segments, const Elf64_Phdr *header,
                          struct gh_loaded_module *module) {
    uintptr_t address = module->bias + header->p_vaddr;
    struct gh_cursor segment = segment_at(segments, module->bias, address);
    gh_cursor_take(&segment, address - (uintptr_t)segment.next);
    struct gh_cursor notes = gh_cursor_take(&segment, header->p_filesz);
    uintptr_t alignment = header->p_align == 8 ? 8 : 4;
    while (gh_cursor_left(&notes) > 0) {
        uint64_t name_bytes = gh_cursor_fixed(&notes, 4);
        uint64_t content_bytes = gh_cursor_fixed(&notes, 4);
        uint64_t type = gh_cursor_fixed(&notes, 4);
        const uint8_t *name = gh_cursor_take(&notes, name_bytes).next;
        gh_cursor_take(&notes, -(uintptr_t)notes.next % alignment);
        const uint8_t *content = gh_cursor_take(&notes, content_bytes).next;
        if (!notes.failed && type == NT_GNU_BUILD_ID && name_bytes == sizeof ELF_NOTE_GNU &&
            memcmp(name, ELF_NOTE_GNU, name_bytes) == 0 && content_bytes <= GH_MAX_BUILD_ID_BYTES) {
            module->build_id = content;
            module->build_id_bytes = (uint32_t)content_bytes;
        }
        gh_cursor_take(&notes, -(uintptr_t)notes.next % alignment);
    }
}

static void read_segments(struct segments segments, struct gh_loaded_module *module) {
    for (size_t i = 0; i < segments.count; i++) {
        const Elf64_Phdr *header = &segments.headers[i];
        uintptr_t start = module->bias + header->p_vaddr;
        if (header->p_type == PT_NOTE) {
            find_build_id(segments, header, module);
        } else if (header->p_type == PT_GNU_EH_FRAME) {
            struct gh_cursor segment = segment_at(segments, module->bias, start);
            module->tables = (struct gh_unwind_tables){segment.next, segment.end, start};
        } else if (header->p_type == PT_LOAD) {
            module->start = GH_MIN(module->start, gh_align_down(start, gh_page_bytes()));
            module->end = GH_MAX(module->end, start + header->p_memsz);
        }
    }
}

static bool holds(const struct gh_loaded_module *module, uintptr_t address) {
    return address >= module->start && address < module->end;
}

/* The linker's name for the ELF header of the file that this code is in. */
extern GH_HIDDEN const Elf64_Ehdr own_header __asm__("__ehdr_start");

/* A static program calls malloc while it sets _dl_find_object up, and that crashes if it is asked then. */
static bool find_static_program(struct gh_loaded_module *module) {
    uintptr_t start = (uintptr_t)&own_header;
    struct segments segments = {(const Elf64_Phdr *)(start + own_header.e_phoff), own_header.e_phnum};
    if (getauxval(AT_PHDR) != (uintptr_t)segments.headers)
        return false;
    *module = (struct gh_loaded_module){.start = start, .end = start, .path = ""};
    for (size_t i = 0; i < segments.count; i++) {
        if (segments.headers[i].p_type == PT_INTERP)
            return false;
        if (segments.headers[i].p_type == PT_LOAD && segments.headers[i].p_offset == 0)
            module->bias = start - segments.headers[i].p_vaddr;
    }
    read_segments(segments, module);
    return true;
}

bool gh_module_at(uintptr_t address, struct gh_loaded_module *module) {
    if (find_static_program(module))
        return holds(module, address);
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0 || !object.dlfo_link_map)
        return false;
    const struct link_map *map = object.dlfo_link_map;
    *module = (struct gh_loaded_module){.start = (uintptr_t)object.dlfo_map_start,
                                        .end = (uintptr_t)object.dlfo_map_end,
                                        .bias = map->l_addr,
                                        .path = is_main_program(map) ? "" : map->l_name};
    read_segments(segments_of(&object), module);
    return true;
}

static const char *path_of(const struct gh_profile_module *logged) {
    return gh_log_entry(&gh_profile_books.paths, logged->path_at, 1);
}

static bool is_same(const struct gh_profile_module *logged, const struct gh_loaded_module *module) {
    return logged->start == module->start && logged->end == module->end &&
           logged->build_id_bytes == module->build_id_bytes &&
           (!module->build_id || memcmp(logged->build_id, module->build_id, module->build_id_bytes) == 0) &&
           strcmp(path_of(logged), module->path) == 0;
}

static uint32_t search_log(const struct gh_loaded_module *module) {
    uint32_t number = (uint32_t)GH_ACQUIRE(gh_profile_books.modules.count);
    while (number > 0 && !is_same(gh_logged_module(number), module))
        number--;
    return number;
}

/* The main program, this library and the libc that it needs. */
static bool is_permanent(const struct gh_loaded_module *module) {
    return module->path[0] == '\0' || holds(module, (uintptr_t)&gh_profile_books) ||
           holds(module, (uintptr_t)&getauxval);
}

static uint32_t append(const struct gh_loaded_module *module) GH_REQUIRES(gh_profile_log_lock) {
    size_t path_bytes = strlen(module->path) + 1;
    uint64_t path_at = 0;
    uint64_t older_modules = 0;
    if (gh_profile_books.modules.count >= GH_MAX_MODULES || path_bytes > GH_LOG_FIRST_CHUNK)
        return 0;
    char *path = gh_log_reserve(&gh_profile_books.paths, path_bytes, 1, &path_at);
    struct gh_profile_module *entry =
        gh_log_reserve(&gh_profile_books.modules, 1, sizeof *entry, &older_modules);
    if (!path || !entry)
        return 0;
    memcpy(path, module->path, path_bytes);
    *entry = (struct gh_profile_module){.start = module->start,
                                        .end = module->end,
                                        .bias = module->bias,
                                        .path_at = (uint32_t)path_at,
                                        .build_id_bytes = module->build_id_bytes,
                                        .build_id_address = (uintptr_t)module->build_id,
                                        .permanent = is_permanent(module)};
    if (module->build_id)
        memcpy(entry->build_id, module->build_id, module->build_id_bytes);
    GH_PUBLISH(gh_profile_books.paths.count, path_at + path_bytes);
    GH_PUBLISH(gh_profile_books.modules.count, older_modules + 1);
    return (uint32_t)older_modules + 1;
}

uint32_t gh_module_number(const struct gh_loaded_module *module) {
    uint16_t *hint = &hints[gh_spread(module->start) >> (64 - HINT_BITS)];
    uint32_t number = GH_ACQUIRE(*hint);
    if (number != 0 && is_same(gh_logged_module(number), module))
        return number;
    number = search_log(module);
    if (number == 0) {
        gh_lock(&gh_profile_log_lock);
        number = search_log(module);
        if (number == 0)
            number = append(module);
        gh_unlock(&gh_profile_log_lock);
    }
    GH_PUBLISH(*hint, (uint16_t)number);
    return number;
}

bool gh_module_still_holds(const struct gh_profile_module *logged, uintptr_t address) {
    if (logged->permanent)
        return true;
    if (logged->build_id_address + logged->build_id_bytes - logged->start > FIRST_PAGE_BYTES) {
        struct gh_loaded_module module;
        return gh_module_at(address, &module) && is_same(logged, &module);
    }
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 &&
           (uintptr_t)object.dlfo_map_start == logged->start &&
           memcmp((const void *)logged->build_id_address, logged->build_id, logged->build_id_bytes) == 0 &&
           strcmp(object.dlfo_link_map->l_name, path_of(logged)) == 0;
}

static void print_main_program(struct gh_printer *printer) {
    char path[PRINTED_PATH_BYTES];
    long length = GH_SYSCALL(SYS_readlinkat, 0, "/proc/self/exe", path, sizeof path);
    const char *as_started = (const char *)getauxval(AT_EXECFN);
    if (length > 0 && (size_t)length < sizeof path)
        gh_print_text(printer, path, (size_t)length);
    else if (as_started)
        gh_print_text(printer, as_started, strlen(as_started));
}

void gh_profile_print_frame(struct gh_printer *printer, uintptr_t address) {
    /* One byte back is inside the call, so addr2line names its line and not the next. */
    uintptr_t call = address - 1;
    struct gh_loaded_module module;
    if (!gh_module_at(call, &module)) {
        gh_print(printer, "0x%lx", call);
        return;
    }
    if (module.path[0] == '\0')
        print_main_program(printer);
    else
        gh_print_text(printer, module.path, strlen(module.path));
    gh_print(printer, "+0x%lx", call - module.bias);
}
