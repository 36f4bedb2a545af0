/* The addresses that are the library's own, for blocks.c. */
#ifndef GH_CLI_PROBES_BLOCKS_OWN_H
#define GH_CLI_PROBES_BLOCKS_OWN_H

#include "cli/probes/blocks/blocks.h"
#include "inspect/heap_reader.h"

/* Fills the list's `own`. The heap's lists have been read, and `mappings` may be NULL. False if there is no
 * memory. */
bool gh_list_own_ranges(struct gh_block_list *list, const struct gh_heap_reader *heap, uintptr_t root_address,
                        const struct gh_root *root, const struct gh_profile_books *profile,
                        const struct gh_mappings *mappings);

#endif
