/* The files that a process has loaded, and the symbols of their data. A file is opened when it is first asked
 * about. */
#ifndef GH_CLI_PROBES_GRAPH_MODULES_H
#define GH_CLI_PROBES_GRAPH_MODULES_H

#include "cli/probes/blocks/blocks.h"
#include "cli/probes/graph/tables.h"
#include "cli/symbols/image.h"
#include "cli/symbols/ranges.h"

struct gh_loaded_module {
    const char *path;
    struct gh_range range;
    uint64_t bias, entry;
    uint64_t storage_bytes, storage_alignment; /* of its thread-local variables */
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    size_t build_id_bytes;
    int pid;
    bool is_open, is_program, is_doubted;
    struct gh_module_files files;
    struct gh_address_ranges data, locals; /* to the addresses of their names */
    struct gh_image *image;
    Dwarf_CFI *frames;
    bool has_globals;
    struct gh_number_map globals; /* an address in the file, to 1 + an index of `global_types` */
    Dwarf_Die *global_types;
    size_t global_count, global_capacity;
};

struct gh_modules {
    const struct gh_source *source;
    const struct gh_mappings *mappings;
    struct gh_loaded_module *items; /* by rising address */
    size_t count, capacity;
    uint64_t storage_bytes; /* of all */
};

/* Without a name, the range is that up to the next symbol. */
struct gh_data_symbol {
    const char *name; /* as it is stored */
    struct gh_range range;
};

/* The source and the mappings must outlive them. */
void gh_modules_list(struct gh_modules *modules, const struct gh_source *source,
                     const struct gh_mappings *mappings);
void gh_modules_free(struct gh_modules *modules);

/* Each may give NULL. */
struct gh_loaded_module *gh_modules_at(struct gh_modules *modules, uint64_t address);
struct gh_image *gh_module_image(struct gh_loaded_module *module);
Dwarf_CFI *gh_module_frames(struct gh_loaded_module *module);
/* To free: the class that has this vtable. */
char *gh_modules_class(struct gh_modules *modules, uint64_t vtable);

struct gh_data_symbol gh_module_data_at(struct gh_loaded_module *module, uint64_t address);
/* About where a thread's own variables and libc's record of it are. */
struct gh_range gh_modules_storage(const struct gh_modules *modules, uint64_t thread_pointer);
/* A thread-local variable of the program itself. */
struct gh_data_symbol gh_modules_local_at(struct gh_modules *modules, uint64_t thread_pointer,
                                          uint64_t address);

#endif
