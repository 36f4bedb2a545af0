/* What a run showed that relies on a struct's layout: casts, raw bytes, short blocks, partial copies, I/O. */
#ifndef GH_CLI_PROBES_FIELDS_USES_H
#define GH_CLI_PROBES_FIELDS_USES_H

#include "cli/probes/fields/freedom.h"
#include "cli/probes/fields/heat.h"

void gh_heed_uses(const struct gh_field_counts *counts, const struct gh_heat_map *map,
                  const struct gh_heat *heat, struct gh_freedom *freedom);

#endif
