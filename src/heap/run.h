/* Runs: one block of up to 4 MiB at the start of adjacent units. The block's owner has the descriptor to
 * itself, so there is no lock. */
#ifndef GH_HEAP_RUN_H
#define GH_HEAP_RUN_H

#include "heap/heap.h"

bool gh_run_serves(const struct gh_request *request);

/* These leave the state, the canary and its key to the caller. */
struct gh_unit *gh_run_allocate(const struct gh_request *request);
bool gh_run_resize(struct gh_unit *run, size_t size_bytes);
/* `clean` says that none of its pages is resident. */
void gh_run_free(struct gh_unit *run, bool clean);

#endif
