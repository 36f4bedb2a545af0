#include "base/program_kind.h"

#include "base/sys.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SCRIPTS = 4 };

/* Linkers put the segments' headers first, and the loader's name right after them or their notes. */
struct head {
    union {
        char text[1024 + 1];
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    };
    size_t bytes;
};

bool gh_is_executable(const char *path) {
#ifdef SYS_access
    return GH_SYSCALL(SYS_access, path, X_OK) == 0;
#else
    return GH_SYSCALL(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
#endif
}

bool gh_has_32_bit_loader(void) {
#ifdef __x86_64__
    return gh_is_executable("/lib/ld-linux.so.2");
#else
    return gh_is_executable("/lib/ld-linux-armhf.so.3");
#endif
}

static void end_head(struct head *head, long result) {
    head->bytes = result > 0 ? (size_t)result : 0;
    head->text[head->bytes] = '\0';
}

/* `path` may lie in `head`. False if exec would refuse the file. */
static bool read_head(const char *path, struct head *head) {
    if (!gh_is_executable(path))
        return false;
    long file = GH_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    long result = file >= 0 ? GH_SYSCALL(SYS_read, file, head->text, sizeof head->text - 1) : 0;
    if (file >= 0)
        GH_SYSCALL(SYS_close, file);
    end_head(head, result);
    return result != -EISDIR;
}

static bool copy_out(const struct head *head, uint64_t offset, void *into, size_t bytes) {
    if (offset > head->bytes || bytes > head->bytes - offset)
        return false;
    memcpy(into, head->text + offset, bytes);
    return true;
}

static enum gh_program_kind kind_of_narrow(const struct head *head) {
    Elf32_Phdr segment;
    for (size_t i = 0; i < head->narrow.e_phnum &&
                       copy_out(head, head->narrow.e_phoff + i * sizeof segment, &segment, sizeof segment);
         i++)
        if (segment.p_type == PT_INTERP)
            return GH_PROGRAM_32_BIT;
    return GH_PROGRAM_OTHER;
}

static enum gh_program_kind kind_of_wide(const struct head *head) {
    Elf64_Phdr segment;
    for (size_t i = 0; i < head->wide.e_phnum &&
                       copy_out(head, head->wide.e_phoff + i * sizeof segment, &segment, sizeof segment);
         i++)
        if (segment.p_type == PT_INTERP && segment.p_offset < head->bytes &&
            segment.p_filesz <= head->bytes - segment.p_offset)
            return strstr(head->text + segment.p_offset, "/ld-musl-") ? GH_PROGRAM_OTHER : GH_PROGRAM_PLAIN;
    return GH_PROGRAM_OTHER;
}

static enum gh_program_kind kind_of(struct head *head) {
    for (int scripts = 0; head->text[0] == '#' && head->text[1] == '!' && scripts < MOST_SCRIPTS; scripts++) {
        char *name = head->text + 2;
        name += strspn(name, " \t");
        name[strcspn(name, " \t\n")] = '\0';
        if (!read_head(name, head))
            return GH_PROGRAM_MISSING;
    }
    if (head->bytes < sizeof head->wide || memcmp(head->text, ELFMAG, SELFMAG) != 0)
        return GH_PROGRAM_OTHER;
    return head->text[EI_CLASS] == ELFCLASS32 ? kind_of_narrow(head) : kind_of_wide(head);
}

enum gh_program_kind gh_program_kind(const char *path) {
    struct head head;
    return read_head(path, &head) ? kind_of(&head) : GH_PROGRAM_MISSING;
}

enum gh_program_kind gh_program_kind_of_file(int file) {
    struct head head;
    end_head(&head, GH_SYSCALL(SYS_pread64, file, head.text, sizeof head.text - 1, 0));
    return kind_of(&head);
}
