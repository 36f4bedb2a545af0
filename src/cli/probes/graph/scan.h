/* Finds who holds each live block of a process or a core, and which blocks nothing points to.
 *
 * A running process is stopped for a moment and goes on as before. No byte of a block reaches the result. */
#ifndef GH_CLI_PROBES_GRAPH_SCAN_H
#define GH_CLI_PROBES_GRAPH_SCAN_H

#include "inspect/inspect.h"

struct gh_scan;

/* `snapshot` is the collector's latest, at least as deep as the sites. This fills its leaks, its holders and
 * what its sites have lost; they point into the result, so free that after the snapshot's last use. Any
 * thread may call it, also one that waits for the process as its parent. On failure it gives NULL, leaves the
 * snapshot as it was, and sets `*problem` to a phrase that can follow "process 12: ", to free. */
struct gh_scan *gh_scan_leaks(struct gh_collector *collector, struct gh_snapshot *snapshot, char **problem);
/* Takes NULL too. */
void gh_scan_free(struct gh_scan *scan);

#endif
