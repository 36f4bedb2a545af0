/* The dynamic symbols and relocations of the files that the loader has mapped. Nothing here allocates or
 * needs libdl. A walk holds the loader's lock, so it must not begin under a lock of the library's. */
#ifndef GH_ENTRY_LOADED_FILES_H
#define GH_ENTRY_LOADED_FILES_H

#include "base/dynamic_symbols.h"

/* A table that the file lacks is NULL. */
struct gh_loaded_file {
    const char *path; /* empty for the program */
    uintptr_t bias;
    const Elf64_Phdr *segments;
    size_t segment_count;
    struct gh_symbol_tables tables;
    struct {
        const Elf64_Rela *entries;
        size_t bytes;
    } relocations[2]; /* of data, and of calls */
};

/* In the order in which the loader searches them, while `visit` gives true. */
void gh_each_loaded_file(bool (*visit)(const struct gh_loaded_file *file, void *context), void *context);

bool gh_file_holds(const struct gh_loaded_file *file, uintptr_t address);
/* The address of a function that the file defines, or 0. */
uintptr_t gh_file_function(const struct gh_loaded_file *file, const char *name);
bool gh_file_is_libc(const struct gh_loaded_file *file);

/* A word that the loader fills with a function's address. Until a lazy call is made, it points into the file.
 */
struct gh_reference {
    const char *name;
    uintptr_t *word;
};
void gh_each_reference(const struct gh_loaded_file *file,
                       void (*visit)(const struct gh_loaded_file *file, struct gh_reference reference,
                                     void *context),
                       void *context);

/* These two write to this process's copy of the file, and leave it as it is if the kernel refuses. No other
 * thread may be changing the same pages. */
void gh_rebind(const struct gh_loaded_file *file, struct gh_reference reference, uintptr_t function);

struct gh_definition {
    const char *name;
    uintptr_t function; /* 0 leaves it */
};
/* Whoever looks one of these names up in the file from now on gets that function in place of the file's. */
void gh_redefine(const struct gh_loaded_file *file, const struct gh_definition *definitions, size_t count);

#endif
