/* Finds and opens the files that describe a module: the module itself, its separate debug file, the file
 * of shared debug information that dwz makes, and split DWARF. Each is checked against an id or a checksum.
 * An open file is a mapping, and holds no descriptor. */
#ifndef GH_CLI_SYMBOLS_FILES_H
#define GH_CLI_SYMBOLS_FILES_H

#include "cli/symbols/loaded.h"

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
    struct gh_elf_file *split; /* .dwp and .dwo files, as they are needed */
    size_t split_count, split_capacity;
    struct gh_loaded_symbols loaded; /* only where there is no `code` */
    bool is_replaced;                /* there is no `code`, and another file has its name */
    pid_t pid;
    char *module_path;
};

void gh_module_files_open(struct gh_module_files *files, pid_t pid, const struct gh_symbol_module *module);
void gh_module_files_close(struct gh_module_files *files);
/* Asks debuginfod for what is missing, if this thread may. */
void gh_module_files_fetch(struct gh_module_files *files, const struct gh_symbol_module *module);

/* Offers the packages, and then the files that may be the .dwo `name`, until `take` gives true for one. That
 * one stays open. Either text may be NULL. */
void gh_module_find_split(struct gh_module_files *files, const char *build_folder, const char *name,
                          bool (*take)(void *context, Elf *elf), void *context);

/* True if one of them was overwritten in place, as cp does. Its mapping must not be read any more. */
bool gh_module_files_changed(const struct gh_module_files *files);

/* True if one of them no longer has its name, so that our mapping may be all that keeps it on the disk. */
bool gh_module_files_deleted(const struct gh_module_files *files);

/* NULL if the file has no such section, or only its header. */
Elf_Scn *gh_elf_section(Elf *elf, const char *name);
/* In memory only. The content is not compressed, and stays the caller's. */
bool gh_elf_replace_content(Elf_Scn *section, void *start, size_t bytes);
/* The one of `debug` and `code` that has DWARF, or NULL. */
const struct gh_elf_file *gh_module_dwarf_file(const struct gh_module_files *files);

/* To free. */
char *gh_hexadecimal(const uint8_t *bytes, size_t count);

#endif
