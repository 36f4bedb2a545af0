/* The names of functions, as a programmer would write them: with scopes, and without parameters. */
#ifndef GH_CLI_SYMBOLS_NAMES_H
#define GH_CLI_SYMBOLS_NAMES_H

#include <elfutils/libdw.h>

/* To free. Demangles C++ and Rust, and drops a version and the suffix of a compiler's clone. */
char *gh_name_of_symbol(const char *symbol);

/* To free, or NULL. `symbol` is the symbol table's name for the same code, or NULL. */
char *gh_name_of_function(Dwarf_Die *function, const char *symbol);

#endif
