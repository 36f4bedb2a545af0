/* How much of each watched block was touched in the last few windows, and the estimates that follow.
 *
 * The kernel says how many of a block's pages were touched, not which. Over several windows the counts are
 * added, so a block that is only partly in use can look warmer than it is, but never colder. */
#ifndef GH_CLI_PROBES_COLD_HISTORY_H
#define GH_CLI_PROBES_COLD_HISTORY_H

#include "cli/probes/cold/meter.h"
#include "inspect/snapshot.h"

/* So many windows must always cover the idle time. */
enum { GH_COLD_WINDOWS = 8 };

struct gh_block_history {
    uint64_t serial;
    uint64_t touched_bytes[GH_COLD_WINDOWS]; /* the latest window first */
};

/* All zeroes is an empty one. */
struct gh_cold_history {
    uint64_t window_ms[GH_COLD_WINDOWS];
    struct gh_block_history *blocks; /* by rising serial */
    size_t block_count;
    double heap_bytes;           /* what the watched blocks stood for at the end of the latest window */
    double partly_touched_bytes; /* of those, in blocks that it touched only in part */
};

/* Adds the window that `reading` ends, and reorders the reading. A block that is new counts as touched. */
void gh_history_add(struct gh_cold_history *history, const struct gh_profile_snapshot *profile,
                    struct gh_wss_reading *reading);
void gh_history_clear(struct gh_cold_history *history);
/* The number of latest windows that together last `idle_ms`, or 0 if all of them are too short. */
size_t gh_history_windows(const struct gh_cold_history *history, uint64_t idle_ms);
uint64_t gh_history_cold_bytes(const struct gh_cold_history *history, const struct gh_watched_block *block,
                               size_t windows);

/* The live bytes that the watched blocks stand for. */
double gh_watched_bytes(const struct gh_profile_snapshot *profile);
/* Gives each site the cold share of its watched blocks. `cold_bytes` has a figure for each of those. A site
 * with live blocks, none of them watched, stays unmeasured. */
void gh_estimate_cold_sites(struct gh_profile_snapshot *profile, const uint64_t *cold_bytes);

#endif
