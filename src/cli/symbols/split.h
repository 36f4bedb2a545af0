/* Split DWARF that libdw does not find: a unit in a .dwp package, which it reads only from version 0.191 on,
 * or in a .dwo file that has moved.
 *
 * The unit's parts of each section, and the skeleton's addresses, are shown to libdw as a file of their own.
 * Nothing is copied. */
#ifndef GH_CLI_SYMBOLS_SPLIT_H
#define GH_CLI_SYMBOLS_SPLIT_H

#include "cli/symbols/files.h"

struct gh_split_unit {
    Dwarf_Die die;
    Dwarf_Addr base; /* what its lists of ranges count from, which libdw takes to be 0 */
    Dwarf *dwarf;
    Elf *elf;
    void *headers;
};

/* NULL if it is nowhere. `files` gets the files that are opened, and must outlive the unit. */
struct gh_split_unit *gh_split_unit_open(struct gh_module_files *files, Dwarf_Die *skeleton);
void gh_split_unit_close(struct gh_split_unit *unit);

#endif
