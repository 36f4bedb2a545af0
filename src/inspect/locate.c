#include "inspect/locate.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

enum { MAX_SEGMENTS = 64, MAX_NOTES = 64, MAX_MAPPINGS_BEFORE_CODE = 8 };

uint64_t gh_code_fingerprint(const struct gh_mappings *mappings) {
    const struct gh_mapping *list = mappings->list.data;
    uint64_t fingerprint = 1;
    for (size_t i = 0; i < gh_mappings_count(mappings); i++)
        if (list[i].executable && list[i].kind == GH_MAPPING_FILE)
            fingerprint = GH_STAMP_OF(fingerprint, list[i].start, list[i].end, list[i].inode);
    return fingerprint;
}

/* Only a file that is loaded as code is read: a read of a data file or a device could block or change RSS. */
static bool starts_loaded_file(const struct gh_mapping *mapping, size_t count) {
    if (mapping->kind != GH_MAPPING_FILE || mapping->offset != 0 || !mapping->readable || mapping->shared ||
        mapping->inode == 0)
        return false;
    for (size_t i = 0; i < GH_MIN(count, (size_t)MAX_MAPPINGS_BEFORE_CODE); i++)
        if (mapping[i].executable && mapping[i].inode == mapping->inode &&
            mapping[i].device == mapping->device)
            return true;
    return false;
}

/* A loaded file. Its first bytes mostly hold all that is looked at, so they are read in one piece. */
struct file {
    const struct gh_source *source;
    uintptr_t start;
    char head[1024];
};

static bool read_file(const struct file *file, uintptr_t address, void *copy, size_t bytes) {
    if (address - file->start > sizeof file->head - bytes)
        return gh_source_read(file->source, address, copy, bytes);
    memcpy(copy, file->head + (address - file->start), bytes);
    return true;
}

static uintptr_t search_notes(const struct file *file, uintptr_t address, const Elf64_Phdr *segment) {
    uintptr_t alignment = segment->p_align == 8 ? 8 : 4;
    uintptr_t end = address + segment->p_memsz;
    for (int i = 0; i < MAX_NOTES && address < end; i++) {
        struct {
            Elf64_Nhdr header;
            char name[(sizeof GH_NOTE_NAME + 3) / 4 * 4];
            int64_t distance;
        } note;
        if (end - address < sizeof note || !read_file(file, address, &note, sizeof note))
            return 0;
        if (note.header.n_type == GH_NOTE_TYPE && note.header.n_namesz == sizeof GH_NOTE_NAME &&
            memcmp(note.name, GH_NOTE_NAME, sizeof GH_NOTE_NAME) == 0)
            return address + sizeof note - sizeof note.distance + (uintptr_t)note.distance;
        address += gh_align_up(sizeof note.header + note.header.n_namesz, alignment) +
                   gh_align_up(note.header.n_descsz, alignment);
    }
    return 0;
}

static long search_file(const struct gh_source *source, uintptr_t start) {
    struct file file = {.source = source, .start = start};
    struct gh_piece piece = {start, file.head, sizeof file.head};
    long result = source->read(source, &piece, 1);
    if (result != 1)
        return result == -EFAULT ? 0 : result;
    Elf64_Ehdr header;
    memcpy(&header, file.head, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return 0;
    /* The first loaded segment, which holds the header, comes before any note. */
    uintptr_t bias = start;
    bool has_bias = false;
    size_t count = GH_MIN(header.e_phnum, (size_t)MAX_SEGMENTS);
    for (size_t i = 0; i < count; i++) {
        Elf64_Phdr segment;
        if (!read_file(&file, start + header.e_phoff + i * sizeof segment, &segment, sizeof segment))
            return 0;
        if (segment.p_type == PT_LOAD && !has_bias) {
            bias = start - (segment.p_vaddr - segment.p_offset);
            has_bias = true;
        }
        uintptr_t root =
            segment.p_type == PT_NOTE ? search_notes(&file, bias + segment.p_vaddr, &segment) : 0;
        if ((long)root > 0)
            return (long)root;
    }
    return 0;
}

static bool has_allocated(const struct gh_source *source, uintptr_t address) {
    struct gh_root root;
    uint64_t threads = 0;
    return gh_source_read(source, address, &root, sizeof root) && root.layout == GH_LAYOUT_STAMP &&
           gh_source_read(source, (uintptr_t)root.heap + offsetof(struct gh_heap_books, threads.seen),
                          &threads, sizeof threads) &&
           threads > 0;
}

/* A program that is linked with the library and has it preloaded too holds two copies, and one serves malloc.
 * Files with our name are tried first, which spares the search of all others. */
long gh_locate_root(const struct gh_source *source, const struct gh_mappings *mappings) {
    const struct gh_mapping *list = mappings->list.data;
    size_t count = gh_mappings_count(mappings);
    long first = 0;
    for (size_t turn = 0; turn < 2 * count; turn++) {
        size_t i = turn % count;
        bool is_last_pass = turn >= count;
        if (!starts_loaded_file(&list[i], count - i) ||
            (!is_last_pass && !strstr(gh_mapping_path(mappings, &list[i]), "libglassheap.so")))
            continue;
        long root = search_file(source, list[i].start);
        if (root < 0 || (root > 0 && has_allocated(source, (uintptr_t)root)))
            return root;
        if (first == 0 && is_last_pass)
            first = root;
    }
    return first;
}

bool gh_is_being_loaded(const struct gh_mappings *mappings) {
    const struct gh_mapping *list = mappings->list.data;
    bool has_loader = false, has_libc = false;
    for (size_t i = 0; i < gh_mappings_count(mappings); i++) {
        const char *name = strrchr(gh_mapping_path(mappings, &list[i]), '/');
        has_loader |= name && (strncmp(name, "/ld-linux", strlen("/ld-linux")) == 0 ||
                               strncmp(name, "/ld-2.", strlen("/ld-2.")) == 0);
        has_libc |= name && (strncmp(name, "/libc.so", strlen("/libc.so")) == 0 ||
                             strncmp(name, "/libc-2.", strlen("/libc-2.")) == 0);
    }
    return has_loader && !has_libc;
}
