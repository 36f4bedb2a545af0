/* Verifies every canary of a process or a core, and under strict hardening every freed block.
 *
 * A running process is neither stopped nor written to. No byte of a block reaches the result. */
#ifndef GH_CLI_PROBES_CHECK_CHECK_H
#define GH_CLI_PROBES_CHECK_CHECK_H

#include "inspect/inspect.h"

/* After this many the check ends, and says so. */
enum { GH_MAX_DAMAGED_BLOCKS = 10000 };

/* `snapshot` is the collector's latest, and has the books. On failure it gives NULL and sets `*error`. */
struct gh_damage *gh_check_blocks(struct gh_collector *collector, const struct gh_snapshot *snapshot,
                                  enum gh_inspect_error *error);
/* Takes NULL too. */
void gh_damage_free(struct gh_damage *damage);

#endif
