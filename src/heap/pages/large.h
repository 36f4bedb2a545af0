/* Large blocks, each placed to end at its guard page. The lock in their books guards the list of them and the
 * counters. */
#ifndef GH_HEAP_PAGES_LARGE_H
#define GH_HEAP_PAGES_LARGE_H

#include "heap/common/types.h"

/* These leave the state, the canary and its key to the caller. */
struct gh_unit *gh_large_allocate(const struct gh_request *request);
/* Gives the block's descriptor, which is another if it moved, or NULL. */
struct gh_unit *gh_large_resize(struct gh_unit *large, size_t size_bytes);
void gh_large_free(struct gh_unit *large);

/* Under strict hardening: drops a freed block's pages and makes it inaccessible, while it keeps its
 * addresses.
 */
bool gh_large_seal(struct gh_unit *large);

#endif
