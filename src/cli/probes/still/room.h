/* Whether a scan, and a copy of the process for it, would do harm. */
#ifndef GH_CLI_PROBES_STILL_ROOM_H
#define GH_CLI_PROBES_STILL_ROOM_H

#include "inspect/inspect.h"

/* Each gives NULL, or a phrase to free. */
char *gh_why_no_scan(struct gh_collector *collector, const struct gh_snapshot *snapshot);
/* `mappings` are those of the stopped process, with their sizes. */
char *gh_why_no_copy(struct gh_collector *collector, const struct gh_snapshot *snapshot,
                     const struct gh_mappings *mappings);

struct gh_mapping;
/* Whether it may hold pointers that the process wrote. */
bool gh_may_hold_pointers(const struct gh_mappings *mappings, const struct gh_mapping *mapping);
/* Whether it may, and a forked copy does not keep them as they were. */
bool gh_escapes_copy(const struct gh_mappings *mappings, const struct gh_mapping *mapping);

#endif
