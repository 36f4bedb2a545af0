/* The code and the globals of one file: what each call of a hook is given a pointer into.
 *
 * Addresses are those in the file. Only functions that are asked about are read, and the last is kept, so
 * questions should come by rising address. */
#ifndef GH_CLI_PROBES_FIELDS_CODE_H
#define GH_CLI_PROBES_FIELDS_CODE_H

#include "cli/probes/fields/claims.h"
#include "cli/symbols/image.h"

struct gh_global {
    uint64_t address, size_bytes;
    struct gh_type *type;
    char *name;
};

/* Declares the file's structs in `shapes`. All four must outlive the result, and the image must have DWARF.
 */
struct gh_code *gh_code_open(Elf *elf, struct gh_image *image, struct gh_shapes *shapes,
                             struct gh_type_table *table);
void gh_code_close(struct gh_code *code);

/* One operand of a hook, or of a wrapped function such as memcpy. */
struct gh_operand {
    uint64_t return_address;
    uint64_t width_bytes; /* the least that it was seen with */
    bool is_write;
    bool is_later_read; /* the call has read another operand before */
};
struct gh_type_claim gh_claim_at(struct gh_code *code, struct gh_operand operand);

/* Sets `has_unhooked_instance` for the locals of functions that no hook has shown to run, but that may have.
 * Reads only those with a struct that `matters`. */
typedef bool gh_shape_test(const void *context, const struct gh_shape *shape);
void gh_code_find_unhooked(struct gh_code *code, gh_shape_test *matters, const void *context);

/* NULL if no variable holds the address, or that offset among the file's thread-local ones. */
const struct gh_global *gh_global_of(const struct gh_code *code, uint64_t address, bool is_thread_local);

#endif
