#include "profile/modules.h"

#include "base/libc.h"
#include "base/sys.h"
#include "profile/loader.h"
#include "profile/places.h"
#include "profile/profile.h"
#include "profile/python_runtime.h"

#include <string.h>
#include <sys/auxv.h>

enum { HINT_BITS = 9, PRINTED_PATH_BYTES = 512 };

/* The number last found for a start address, which spares most searches of the log. */
static uint16_t hints[1 << HINT_BITS];

/* The readable segment that holds `address`; an empty one if there is none. */
static struct gh_cursor segment_at(struct gh_segments segments, uintptr_t bias, uintptr_t address) {
    for (size_t i = 0; i < segments.count; i++) {
        const Elf64_Phdr *segment = &segments.headers[i];
        const uint8_t *begin = (const uint8_t *)(bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) &&
            address - (uintptr_t)begin < segment->p_filesz)
            return (struct gh_cursor){begin, begin + segment->p_filesz, false};
    }
    return (struct gh_cursor){(const uint8_t *)address, (const uint8_t *)address, false};
}

static void find_build_id(struct gh_segments segments, const Elf64_Phdr *header,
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

static void read_segments(struct gh_segments segments, struct gh_loaded_module *module) {
    for (size_t i = 0; i < segments.count; i++) {
        const Elf64_Phdr *header = &segments.headers[i];
        uintptr_t start = module->bias + header->p_vaddr;
        if (header->p_type == PT_NOTE) {
            find_build_id(segments, header, module);
        } else if (header->p_type == PT_GNU_EH_FRAME) {
            struct gh_cursor segment = segment_at(segments, module->bias, start);
            module->tables = (struct gh_unwind_tables){segment.next, segment.end, start};
        } else if (header->p_type == PT_DYNAMIC) {
            module->dynamic = (const Elf64_Dyn *)start;
        } else if (header->p_type == PT_LOAD) {
            module->start = GH_MIN(module->start, gh_align_down(start, gh_page_bytes()));
            module->end = GH_MAX(module->end, start + header->p_memsz);
        }
    }
}

static bool holds(const struct gh_loaded_module *module, uintptr_t address) {
    return address >= module->start && address < module->end;
}

bool gh_module_at(uintptr_t address, struct gh_loaded_module *module) {
    struct gh_loaded_file file;
    if (!gh_loaded_file_at(address, &file))
        return false;
    *module =
        (struct gh_loaded_module){.start = file.start, .end = file.end, .bias = file.bias, .path = file.path};
    read_segments(file.segments, module);
    return true;
}

static const char *path_of(const struct gh_profile_module *logged) {
    return gh_log_entry(&gh_profile_books.paths, logged->path_at, 1);
}

static bool is_same(const struct gh_profile_module *logged, const struct gh_loaded_module *module) {
    return logged->start == module->start && logged->end == module->end &&
           logged->tables_end == (uintptr_t)module->tables.end &&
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

static bool is_libc(const struct gh_loaded_module *module) {
    return holds(module, (uintptr_t)&getauxval);
}

bool gh_module_lacks_frame_pointers(const struct gh_loaded_module *module) {
    return !GH_LIBC_CAN_BE_UNWOUND && is_libc(module);
}

/* The main program with its libraries, this one and the libc that it needs; on musl, every module. */
static bool is_permanent(const struct gh_loaded_module *module) {
    return !GH_LIBC_UNLOADS || module->path[0] == '\0' || holds(module, (uintptr_t)&gh_profile_books) ||
           is_libc(module) || gh_file_came_at_start(module->dynamic);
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
                                        .tables_end = (uintptr_t)module->tables.end,
                                        .permanent = is_permanent(module)};
    if (module->build_id)
        memcpy(entry->build_id, module->build_id, module->build_id_bytes);
    entry->python = gh_python_meet(module, (uint32_t)older_modules + 1, entry->permanent);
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
    if (number == 0 && gh_profile_lock_log()) {
        number = search_log(module);
        if (number == 0)
            number = append(module);
        gh_unlock(&gh_profile_log_lock);
    }
    GH_PUBLISH(*hint, (uint16_t)number);
    return number;
}

bool gh_module_is_recognisable(const struct gh_profile_module *logged) {
    return logged->permanent || logged->build_id_bytes != 0 || gh_python_is_present();
}

bool gh_module_still_holds(const struct gh_profile_module *logged, uintptr_t address) {
    if (logged->permanent)
        return true;
    if (logged->build_id_address + logged->build_id_bytes - logged->start > GH_FIRST_PAGE_BYTES) {
        struct gh_loaded_module module;
        return gh_module_at(address, &module) && is_same(logged, &module);
    }
    return gh_file_may_remain(logged->start, path_of(logged), address) &&
           memcmp((const void *)logged->build_id_address, logged->build_id, logged->build_id_bytes) == 0;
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

static void print_path(struct gh_printer *printer, const struct gh_loaded_module *module) {
    if (module->path[0] == '\0')
        print_main_program(printer);
    else
        gh_print_text(printer, module->path, strlen(module->path));
}

bool gh_profile_print_build_id(struct gh_printer *printer, const char *prefix, uintptr_t address) {
    struct gh_loaded_module module;
    if (!gh_module_at(address - 1, &module) || module.build_id_bytes == 0)
        return false;
    gh_print(printer, "%s", prefix);
    print_path(printer, &module);
    gh_print(printer, " ");
    for (size_t i = 0; i < module.build_id_bytes; i++)
        gh_print(printer, "%02x", module.build_id[i]);
    return true;
}

void gh_profile_print_frame(struct gh_printer *printer, uintptr_t address) {
    if (gh_frame_is_python(address)) {
        gh_place_print(printer, (uint32_t)address);
        return;
    }
    /* One byte back is inside the call, so addr2line names its line and not the next. */
    uintptr_t call = address - 1;
    struct gh_loaded_module module;
    if (!gh_module_at(call, &module)) {
        gh_print(printer, "0x%lx", call);
        return;
    }
    print_path(printer, &module);
    gh_print(printer, "+0x%lx", call - module.bias);
}
