/* Large blocks: each in a mapping of its own, placed to end at the guard page. The lock in their books guards
 * the list of them and the counters. */
#ifndef GH_HEAP_LARGE_H
#define GH_HEAP_LARGE_H

#include "heap/heap.h"

/* These leave the state, the canary and its key to the caller. */
struct gh_unit *gh_large_allocate(const struct gh_request *request);
/* Gives the block's descriptor, which is another if it moved, or NULL. */
struct gh_unit *gh_large_resize(struct gh_unit *large, size_t size_bytes);
/* `released` says that gh_large_release has succeeded on it. */
void gh_large_free(struct gh_unit *large, bool released);

/* Drops a freed block's pages and makes it inaccessible, while it keeps its addresses. */
bool gh_large_release(struct gh_unit *large);

#endif
