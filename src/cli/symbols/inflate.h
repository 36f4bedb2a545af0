/* Compressed DWARF, as distributions ship it.
 *
 * libdw inflates every section with zlib when it opens a file, which for libc is most of what a short `run`
 * costs. Here libdeflate does it first, and only for the sections that name frames. */
#ifndef GH_CLI_SYMBOLS_INFLATE_H
#define GH_CLI_SYMBOLS_INFLATE_H

#include <gelf.h>

/* Starts zeroed. Must outlive the files that it was used on. */
struct gh_inflated {
    struct gh_inflated_section {
        void *start;
        size_t bytes;
    } *sections;
    size_t count, capacity;
};

/* Changes `elf`, which may be NULL, in memory: compressed sections that frames do not need become empty, so
 * variables can no longer be located. A section that cannot be inflated here is left to libdw. */
void gh_inflate_for_frames(struct gh_inflated *inflated, Elf *elf);
void gh_inflated_free(struct gh_inflated *inflated);

#endif
