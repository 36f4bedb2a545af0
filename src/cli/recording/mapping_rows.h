/* The table `mappings`: the rows beneath the parts of each snapshot. */
#ifndef GH_CLI_RECORDING_MAPPING_ROWS_H
#define GH_CLI_RECORDING_MAPPING_ROWS_H

#include "cli/recording/schema.h"

extern const struct gh_table gh_mappings_table; /* gh_row_key, gh_mapping_row */

/* The snapshot's rows are then the caller's to free. */
void gh_load_mapping_rows(struct gh_database *database, uint64_t snapshot_id, struct gh_snapshot *snapshot);

#endif
