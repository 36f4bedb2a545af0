/* What a descriptor of the page map says of its blocks. */
#ifndef GH_CLI_PROBES_BLOCKS_GROUP_H
#define GH_CLI_PROBES_BLOCKS_GROUP_H

#include "cli/probes/blocks/blocks.h"

/* For the unit at `start`, whose descriptor was read at that address. False unless a group starts there and
 * keeps within its bounds. `first_slot` is left 0. */
bool gh_group_describe(struct gh_block_group *group, const struct gh_heap_books *books,
                       const struct gh_unit *unit, uint64_t start, uint64_t descriptor);
bool gh_group_describe_guarded(struct gh_block_group *group, const struct gh_guarded *record,
                               uint64_t descriptor);

#endif
