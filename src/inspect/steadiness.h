/* Whether a reading of a running heap can be trusted. */
#ifndef GH_INSPECT_STEADINESS_H
#define GH_INSPECT_STEADINESS_H

#include "inspect/snapshot.h"

/* The large blocks are read one by one while the program runs on, and a list that changes under the reader
 * can end early. The counters tell how long it should have been, give or take the calls in progress and what
 * a growing heap adds from one attempt to the next. `earlier` is their count at the last attempt. */
bool gh_missed_large_blocks(const struct gh_snapshot *snapshot, uint64_t *earlier);
/* An unsteady snapshot loses the figures that those blocks are part of. */
void gh_mark_if_unsteady(struct gh_snapshot *snapshot, bool is_unsteady);

#endif
