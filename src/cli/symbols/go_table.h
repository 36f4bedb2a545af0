/* The table of functions that Go's runtime reads for its tracebacks, and that stripping therefore leaves.
 * It has had this form since Go 1.18. */
#ifndef GH_CLI_SYMBOLS_GO_TABLE_H
#define GH_CLI_SYMBOLS_GO_TABLE_H

#include "cli/symbols/files.h"
#include "cli/symbols/ranges.h"

/* Adds each function with the offset of its name, and gives the names, which last as long as `elf`. NULL if
 * there is no such table. */
const char *gh_go_functions(Elf *elf, struct gh_address_ranges *functions);

#endif
