/* The tables of what a scan for lost blocks found. */
#ifndef GH_CLI_RECORDING_SCANS_H
#define GH_CLI_RECORDING_SCANS_H

#include "cli/recording/schema.h"

extern const struct gh_table gh_scans_table, gh_lost_groups_table, gh_holders_table, gh_scanned_sites_table;

void gh_store_leaks(struct gh_database *database, uint64_t snapshot_id, const struct gh_leaks *leaks);
/* NULL if the snapshot was not scanned. Its texts are the database's. */
struct gh_leaks *gh_load_leaks(struct gh_database *database, uint64_t snapshot_id);
void gh_free_loaded_leaks(const struct gh_leaks *leaks);

#endif
