/* The exported symbols of a module, copied from the memory of a process that has it loaded. They are all that
 * is left of a file that was deleted. Every size and address there is checked against the module's bounds. */
#ifndef GH_CLI_SYMBOLS_LOADED_H
#define GH_CLI_SYMBOLS_LOADED_H

#include "cli/symbols/symbols.h"

#include <elf.h>

/* Empty if they could not be read. */
struct gh_loaded_symbols {
    Elf64_Sym *symbols;
    size_t count;
    char *names; /* followed by a zero byte */
    size_t name_bytes;
};

/* A module with a build id is read only if that is still there; of another, the caller must know that. */
struct gh_loaded_symbols gh_loaded_symbols_read(pid_t pid, const struct gh_symbol_module *module);
void gh_loaded_symbols_free(struct gh_loaded_symbols *loaded);

#endif
