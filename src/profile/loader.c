#include "profile/loader.h"

#include "base/libc.h"
#include "profile/books.h"
#include "profile/readable.h"

#include <string.h>
#include <sys/auxv.h>

enum { KNOWN_BITS = 9, MAX_LIST_ENTRIES = 1 << 14 };

static struct gh_segments segments_of_program(void) {
    return (struct gh_segments){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM)};
}

static struct gh_segments segments_after_header(uintptr_t start) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff > GH_FIRST_PAGE_BYTES ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > GH_FIRST_PAGE_BYTES)
        return (struct gh_segments){0};
    return (struct gh_segments){(const Elf64_Phdr *)(start + header->e_phoff), header->e_phnum};
}

/* The linker's name for the ELF header of the file that this code is in. */
extern GH_HIDDEN const Elf64_Ehdr own_header __asm__("__ehdr_start");

/* A static program calls malloc while it sets the index up, and that crashes if it is asked then. */
static bool find_static_program(struct gh_loaded_file *file) {
    static bool is_in_library; /* getauxval is a search */
    if (GH_LOAD(is_in_library))
        return false;
    uintptr_t start = (uintptr_t)&own_header;
    struct gh_segments segments = {(const Elf64_Phdr *)(start + own_header.e_phoff), own_header.e_phnum};
    uintptr_t program_headers = getauxval(AT_PHDR);
    if (program_headers != (uintptr_t)segments.headers) {
        GH_STORE(is_in_library, program_headers != 0);
        return false;
    }
    *file = (struct gh_loaded_file){.start = start, .end = start, .path = "", .segments = segments};
    for (size_t i = 0; i < segments.count; i++) {
        if (segments.headers[i].p_type == PT_INTERP)
            return false;
        if (segments.headers[i].p_type == PT_LOAD && segments.headers[i].p_offset == 0)
            file->bias = start - segments.headers[i].p_vaddr;
    }
    return true;
}

static bool has_segment_at(const struct gh_loaded_file *file, uint32_t type, uintptr_t address) {
    for (size_t i = 0; i < file->segments.count; i++) {
        const Elf64_Phdr *segment = &file->segments.headers[i];
        if (segment->p_type == type && address - (file->bias + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

/* ---- The index ---- */

static bool find_in_index(uintptr_t address, struct gh_loaded_file *file) {
    struct gh_libc_object object;
    if (!gh_libc_find_object(address, &object))
        return false;
    const char *path = object.map->l_name ? object.map->l_name : "";
    /* The main program can have gaps, and then the loader gives only the segment that was asked for. */
    *file = (struct gh_loaded_file){object.start, object.end, object.map->l_addr, path,
                                    path[0] ? segments_after_header(object.start) : segments_of_program()};
    return true;
}

/* ---- The list ---- */

/* Entries that were found readable while nothing was being loaded or unloaded, two in each set. They spare a
 * system call for each entry of each walk. */
static uintptr_t known_entries[1 << KNOWN_BITS][2];

static bool can_follow(const struct r_debug *list, uintptr_t entry) {
    uintptr_t *known = known_entries[gh_spread(entry) >> (64 - KNOWN_BITS)];
    bool is_steady = GH_ACQUIRE(list->r_state) == RT_CONSISTENT;
    if (is_steady && (GH_LOAD(known[0]) == entry || GH_LOAD(known[1]) == entry))
        return true;
    if (entry % sizeof(uintptr_t) != 0 || !gh_is_readable(entry) ||
        !gh_is_readable(entry + sizeof(struct link_map) - 1))
        return false;
    if (is_steady) {
        GH_STORE(known[1], GH_LOAD(known[0]));
        GH_STORE(known[0], entry);
    }
    return true;
}

static bool take_if_it_holds(uintptr_t address, uintptr_t dynamic, struct gh_loaded_file *file) {
    file->start = file->end = address;
    return has_segment_at(file, PT_DYNAMIC, dynamic) && has_segment_at(file, PT_LOAD, address);
}

/* A shared object starts at its bias, and linkers put its code before its dynamic section. So those two tell
 * whether it can hold an address, without a look at it. The vDSO has the other order, and never goes. */
static bool try_entry(const struct link_map *entry, bool is_program, uintptr_t vdso, uintptr_t address,
                      struct gh_loaded_file *file) {
    uintptr_t bias = GH_LOAD(entry->l_addr);
    uintptr_t dynamic = (uintptr_t)GH_LOAD(entry->l_ld);
    if (is_program) {
        *file = (struct gh_loaded_file){.bias = bias, .path = "", .segments = segments_of_program()};
        if (take_if_it_holds(address, dynamic, file))
            return true;
    }
    if (bias == 0 || bias % GH_FIRST_PAGE_BYTES != 0 || address < bias ||
        (bias != vdso && (address >= dynamic || !gh_is_readable(bias))))
        return false;
    const char *path = is_program ? "" : bias == vdso ? "linux-vdso.so.1" : GH_LOAD(entry->l_name);
    *file = (struct gh_loaded_file){.bias = bias, .path = path, .segments = segments_after_header(bias)};
    return take_if_it_holds(address, dynamic, file) && path;
}

static bool find_in_list(uintptr_t address, struct gh_loaded_file *file) {
    const struct r_debug *list = gh_libc_loader_list();
    const struct link_map *entry = list ? GH_ACQUIRE(list->r_map) : NULL;
    uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
    for (size_t i = 0; entry && i < MAX_LIST_ENTRIES && can_follow(list, (uintptr_t)entry); i++) {
        if (try_entry(entry, i == 0, vdso, address, file))
            return true;
        entry = GH_ACQUIRE(entry->l_next);
    }
    return false;
}

bool gh_loaded_file_at(uintptr_t address, struct gh_loaded_file *file) {
    if (find_static_program(file))
        return has_segment_at(file, PT_LOAD, address);
    return gh_libc_has_index() ? find_in_index(address, file) : find_in_list(address, file);
}

/* dlopen appends to the list, and the loader has its own entry among those of the start. So all before that
 * one stay. */
bool gh_file_came_at_start(const Elf64_Dyn *dynamic) {
    const struct r_debug *list = gh_libc_loader_list();
    uintptr_t loader = getauxval(AT_BASE);
    const struct link_map *entry = list && loader && dynamic ? GH_ACQUIRE(list->r_map) : NULL;
    bool is_listed = false;
    for (size_t i = 0; entry && i < MAX_LIST_ENTRIES; i++, entry = GH_ACQUIRE(entry->l_next)) {
        is_listed |= (uintptr_t)entry->l_ld == (uintptr_t)dynamic;
        if (entry->l_addr == loader)
            return is_listed;
    }
    return false;
}

bool gh_file_may_remain(uintptr_t start, const char *path, uintptr_t address) {
    if (!gh_libc_has_index())
        return gh_is_readable(start);
    struct gh_libc_object object;
    return gh_libc_find_object(address, &object) && object.start == start &&
           strcmp(object.map->l_name, path) == 0;
}
