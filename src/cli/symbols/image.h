/* Looks addresses up in the symbol table and the DWARF of one module.
 *
 * Opening reads the symbol table and the address ranges of the compilation units. A unit is indexed when an
 * address first falls into it, so the time follows the code that allocates, not the size of the program. */
#ifndef GH_CLI_SYMBOLS_IMAGE_H
#define GH_CLI_SYMBOLS_IMAGE_H

#include "cli/symbols/files.h"
#include "cli/symbols/inflate.h"

enum { GH_MAX_INLINE_DEPTH = 64 };

/* The texts are the caller's to free. Either may be NULL. */
struct gh_source_place {
    char *function, *file;
    uint32_t line;
};

struct gh_image;

/* `files` must outlive the image. */
struct gh_image *gh_image_open(const struct gh_module_files *files);
/* The same without the DWARF. */
struct gh_image *gh_image_open_symbols(const struct gh_module_files *files);
/* For gh_image_look_up alone. `inflated` is of the file with the DWARF, and must outlive the image too. */
struct gh_image *gh_image_open_inflated(struct gh_module_files *files, struct gh_inflated *inflated);
void gh_image_close(struct gh_image *image);

/* NULL if the module has no debug information. */
Dwarf *gh_image_dwarf(const struct gh_image *image);
/* The name, as it is stored, of the symbol that covers the address; or NULL. */
const char *gh_image_symbol_at(const struct gh_image *image, uint64_t address);
/* The function whose code, or whose inlined calls, hold the address. */
bool gh_image_function_at(struct gh_image *image, uint64_t address, Dwarf_Die *function);

/* Innermost first: the inlined calls, then the function that holds them. Gives their number, at least 1. */
size_t gh_image_look_up(struct gh_image *image, uint64_t address,
                        struct gh_source_place places[GH_MAX_INLINE_DEPTH]);

#endif
