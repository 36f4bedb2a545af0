/* Finds and opens the files that describe a module: the module itself, its separate debug file, and the file
 * of shared debug information that dwz makes. Each is checked against a build id or a checksum. An open file
 * is a mapping, and holds no descriptor. */
#ifndef GH_CLI_SYMBOLS_FILES_H
#define GH_CLI_SYMBOLS_FILES_H

#include "cli/symbols/symbols.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

struct gh_elf_file {
    Elf *elf; /* NULL if none was found */
    char *path;
    struct stat status; /* when it was opened */
};

struct gh_module_files {
    struct gh_elf_file code, debug, shared_debug;
};

void gh_module_files_open(struct gh_module_files *files, pid_t pid, const struct gh_symbol_module *module);
void gh_module_files_close(struct gh_module_files *files);

/* True if one of them was overwritten in place, as cp does. Its mapping must not be read any more. */
bool gh_module_files_changed(const struct gh_module_files *files);

/* True if one of them no longer has its name, so that our mapping may be all that keeps it on the disk. */
bool gh_module_files_deleted(const struct gh_module_files *files);

/* NULL if the file has no such section, or only its header. */
Elf_Scn *gh_elf_section(Elf *elf, const char *name);
/* The one of `debug` and `code` that has DWARF, or NULL. */
const struct gh_elf_file *gh_module_dwarf_file(const struct gh_module_files *files);

/* To free. */
char *gh_hexadecimal(const uint8_t *bytes, size_t count);

#endif
