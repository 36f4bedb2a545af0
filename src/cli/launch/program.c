#include "cli/launch/program.h"

#include "base/program_kind.h"
#include "cli/common/deferred.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "inspect/root.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <libiberty/hashtab.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* ---- Finding it ---- */

/* 0 if it can be run, else why not. */
static int check_executable(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

/* The first file of that name that can be run, or else the first that cannot. */
static char *search_path(const char *name) {
    const char *folders = getenv("PATH");
    char *refused = NULL;
    for (const char *at = folders != NULL ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char *path = xasprintf("%.*s/%s", length != 0 ? length : 1, length != 0 ? at : ".", name);
        int error = check_executable(path);
        if (error == 0) {
            free(refused);
            return path;
        }
        if (refused == NULL && error == EACCES && access(path, F_OK) == 0)
            refused = path;
        else
            free(path);
        at += length;
        if (*at == '\0')
            return refused;
    }
}

int gh_explain_exec_failure(const char *path, int error) {
    if (error == ENOENT && access(path, F_OK) == 0)
        gh_say("cannot run %s: the interpreter or loader that it names is not found; check its #! line",
               path);
    else if (error == ENOENT)
        gh_say("cannot run %s: not found (%s); check the path", path, strerror(error));
    else if (error == EACCES)
        gh_say("cannot run %s: %s; check that it is executable (chmod +x)", path, strerror(error));
    else
        gh_say("cannot run %s: %s", path, strerror(error));
    return error == ENOENT ? GH_EXIT_NOT_FOUND : GH_EXIT_NOT_EXECUTABLE;
}

char *gh_find_program(const char *name, int *exit_status) {
    char *path = strchr(name, '/') != NULL ? xstrdup(name) : search_path(name);
    if (path == NULL) {
        if (check_executable(name) == 0)
            gh_say("%s: command not found in PATH; for the file in this directory, write ./%s", name, name);
        else if (strchr(name, '=') != NULL)
            gh_say("%s: command not found; to set a variable, put it before `glassheap`", name);
        else if (strchr(name, ' ') != NULL)
            gh_say("%s: command not found; give its words unquoted, or use sh -c '...'", name);
        else
            gh_say("%s: command not found; check its spelling and PATH", name);
        *exit_status = GH_EXIT_NOT_FOUND;
        return NULL;
    }
    int error = check_executable(path);
    if (error == 0)
        return path;
    *exit_status = gh_explain_exec_failure(path, error);
    free(path);
    return NULL;
}

/* ---- Whether a preload reaches it ---- */

static bool has_our_note(Elf *elf, const GElf_Phdr *segment) {
    Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz,
                                           segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name_at = 0, content_at = 0;
    for (size_t at = 0; notes != NULL && (at = gelf_getnote(notes, at, &note, &name_at, &content_at)) != 0;) {
        if (note.n_type == GH_NOTE_TYPE && note.n_namesz == sizeof GH_NOTE_NAME &&
            memcmp((char *)notes->d_buf + name_at, GH_NOTE_NAME, sizeof GH_NOTE_NAME) == 0)
            return true;
    }
    return false;
}

static bool is_for_musl(Elf *elf, const GElf_Phdr *interpreter) {
    const Elf_Data *path =
        elf_getdata_rawchunk(elf, (int64_t)interpreter->p_offset, interpreter->p_filesz, ELF_T_BYTE);
    return path != NULL && memmem(path->d_buf, path->d_size, "/ld-musl-", strlen("/ld-musl-")) != NULL;
}

/* NULL, or why the library cannot be preloaded into this file. */
static const char *linking_obstacle(Elf *elf) {
    size_t count = 0;
    if (elf_kind(elf) != ELF_K_ELF || elf_getphdrnum(elf, &count) != 0)
        return NULL;
    if (gelf_getclass(elf) != ELFCLASS64)
        return "is a 32-bit program, and glassheap is for 64-bit ones; build it for 64 bits";
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (gelf_getphdr(elf, (int)i, &segment) == NULL ||
            (segment.p_type == PT_NOTE && has_our_note(elf, &segment)))
            return NULL;
        if (segment.p_type == PT_INTERP)
            return is_for_musl(elf, &segment) ? "is built for musl, and this library for glibc; start it "
                                                "through env, with musl's build in LD_PRELOAD"
                                              : NULL;
    }
    return "is statically linked, so no library can be preloaded into it; link it dynamically, or with "
           "libglassheap.a";
}

static const char *privilege_obstacle(const char *path) {
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0))
        return NULL;
    if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid())
        return "is set-user-id (setuid), so the loader ignores LD_PRELOAD; run it as its owner, or run a "
               "copy "
               "without that bit";
    if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid())
        return "is set-group-id (setgid), so the loader ignores LD_PRELOAD; run it in its group, or run a "
               "copy "
               "without that bit";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities, so the loader ignores LD_PRELOAD; run it as root, or run a plain copy";
    return NULL;
}

bool gh_program_takes_library(const char *path) {
    /* Most programs need no closer look, and must not wait for libelf. */
    if ((gh_program_kind(path) == GH_PROGRAM_PLAIN && privilege_obstacle(path) == NULL) ||
        !gh_load_deferred())
        return true;
    const char *obstacle = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_script = false;
    if (descriptor >= 0) {
        elf_version(EV_CURRENT);
        Elf *elf = elf_begin(descriptor, ELF_C_READ, NULL);
        is_script = elf_kind(elf) != ELF_K_ELF;
        /* The loader has no interpreter either, but it does preload. */
        obstacle =
            strncmp(lbasename(path), "ld-linux", strlen("ld-linux")) != 0 ? linking_obstacle(elf) : NULL;
        elf_end(elf);
        close(descriptor);
    }
    if (obstacle == NULL && !is_script)
        obstacle = privilege_obstacle(path);
    if (obstacle != NULL)
        gh_say("%s %s. It runs on its own allocator, so at most the kernel's figures are recorded", path,
               obstacle);
    return obstacle == NULL;
}

/* ---- LD_PRELOAD ---- */

/* The loader splits LD_PRELOAD at the first two and expands the third, and nothing escapes them. */
static const char unusable_characters[] = " :$";

static bool is_our_own_folder(const char *folder) {
    struct stat status;
    if ((mkdir(folder, 0755) != 0 && errno != EEXIST) || lstat(folder, &status) != 0)
        return false;
    errno = EPERM;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* The path, or a link if it will not do. That stays behind, because a daemon may start programs long after
 * `run` has ended. */
static char *plain_name(const char *target) {
    if (strpbrk(target, unusable_characters) == NULL)
        return xstrdup(target);
    const char *temporary = getenv("TMPDIR");
    if (temporary == NULL || temporary[0] != '/' || strpbrk(temporary, unusable_characters) != NULL)
        temporary = "/tmp";
    char *folder = xasprintf("%s/glassheap-%u-%08x", temporary, geteuid(), htab_hash_string(target));
    char *link = concat(folder, "/", lbasename(target), NULL);
    bool is_made = is_our_own_folder(folder) && (symlink(target, link) == 0 || errno == EEXIST);
    char *found = is_made ? realpath(link, NULL) : NULL;
    if (found == NULL || strcmp(found, target) != 0) {
        gh_say(
            "LD_PRELOAD cannot hold the path %s, which has a space, a colon or a dollar sign, and %s cannot "
            "be made a link to it: %s; set TMPDIR, or install glassheap under a plainer path",
            target, link, strerror(errno));
        free(link);
        link = NULL;
    }
    free(found);
    free(folder);
    return link;
}

char *gh_preload_list(const char *library, const char *program) {
    const char *others = getenv("LD_PRELOAD");
    if (program != NULL && gh_program_kind(program) == GH_PROGRAM_32_BIT)
        return xstrdup(others != NULL ? others : "");
    char *list = plain_name(library);
    if (list == NULL || others == NULL || *others == '\0')
        return list;
    return reconcat(list, list, ":", others, NULL);
}
