/* Runs: up to 4 MiB of units that hold one block. Whoever has the block has its descriptor. */
#ifndef GH_HEAP_PAGES_RUN_H
#define GH_HEAP_PAGES_RUN_H

#include "heap/common/types.h"
#include "heap/pages/pool.h"

/* How many units the request needs, or 0 if no run will do. */
unsigned gh_run_units(const struct gh_request *request);
/* Makes a run of the extent. It leaves the state, the canary and its key to the caller. */
struct gh_unit *gh_run_make(const struct gh_extent *extent, const struct gh_request *request);
bool gh_run_resize(struct gh_unit *run, size_t size_bytes);
/* Takes away the guard after it, if it has one. False if that stays. */
bool gh_run_unguard(struct gh_unit *run);
/* Ends the run, and leaves its units to the caller. False if they must never be used again. */
bool gh_run_retire(struct gh_unit *run);

#endif
