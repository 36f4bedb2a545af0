/* Which of the heap's candidates get guarded, and the stacks in their records. No lock.
 *
 * Sites that have seldom been guarded come first. The more blocks are alive, the less likely is one from a
 * site that has not been seen to free them, so long-lived blocks cannot fill the pool. */
#ifndef GH_ENTRY_GUARDING_H
#define GH_ENTRY_GUARDING_H

#include "heap/heap.h"

/* After the heap has started. */
void gh_guarding_start(void);

/* Sets `guard` and `site`, if the block is to be guarded. */
void gh_guarding_choose(struct gh_request *request, bool is_candidate, const void *caller);
/* For a request that it set them in. The heap may have found no room. */
void gh_guarding_after_allocation(const struct gh_block *block, const void *caller);
void gh_guarding_before_free(const struct gh_block *block, const void *caller);

#endif
