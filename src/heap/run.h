/* Runs: one block of up to 4 MiB at the start of adjacent units. The block's owner has the descriptor to
 * itself, so there is no lock. */
#ifndef GH_HEAP_RUN_H
#define GH_HEAP_RUN_H

#include "heap/heap.h"

bool gh_run_serves(const struct gh_request *request);

/* These leave the state, the canary and its key to the caller. */
struct gh_unit *gh_run_allocate(struct gh_thread_heap *heap, const struct gh_request *request);
bool gh_run_resize(struct gh_unit *run, size_t size_bytes);
/* The units may become a spare of `heap`, which is the calling thread's. */
void gh_run_free(struct gh_thread_heap *heap, struct gh_unit *run);
/* They go to the pool. `clean` says that none of their pages is resident. */
void gh_run_free_to_pool(struct gh_unit *run, bool clean);

#endif
