/* Cold memory: for each site, the live bytes that nothing has read or written lately.
 *
 * The target runs with the option `cold=1`. Its time is cut into windows; at the end of each, the kernel says
 * how much of every watched block was touched. A snapshot gets the figures of the last completed window.
 *
 * One gh_cold goes with one collector, and follows its process through exec. */
#ifndef GH_CLI_PROBES_COLD_COLD_H
#define GH_CLI_PROBES_COLD_COLD_H

#include "inspect/inspect.h"

enum { GH_COLD_DEFAULT_IDLE_MS = 2000, GH_COLD_MIN_IDLE_MS = 100 };

struct gh_cold;

/* Memory is cold once it has gone untouched for `idle_ms`. */
struct gh_cold *gh_cold_open(uint64_t idle_ms);
void gh_cold_close(struct gh_cold *cold);

/* Whether a window is ready to end. If so, the next gh_collect should be at least GH_DEPTH_SITES. */
bool gh_cold_is_due(const struct gh_cold *cold);

/* Call it after each gh_collect. It fills `cold_idle_ms` and the sites' `cold_bytes`, which stay unmeasured
 * until `idle_ms` has been observed. If the kernel refuses, it says why, once. */
void gh_cold_update(struct gh_cold *cold, struct gh_snapshot *snapshot);

#endif
