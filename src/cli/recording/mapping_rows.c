#include "cli/recording/mapping_rows.h"

#include "cli/common/memory.h"

static const struct gh_model_field key[] = {GH_FIELD("snapshot_id", FIGURE, gh_row_key, parent_id, ),
                                            GH_FIELD("position", FIGURE, gh_row_key, number, ),
                                            {0}};
const struct gh_table gh_mappings_table = {"mappings", key, gh_mapping_row_fields, "snapshot_id, position",
                                           "snapshots"};

void gh_load_mapping_rows(struct gh_database *database, uint64_t snapshot_id, struct gh_snapshot *snapshot) {
    size_t capacity = 0;
    struct gh_rows rows = gh_database_select(database, &gh_mappings_table,
                                             "WHERE snapshot_id = ?1 ORDER BY position", snapshot_id, 0);
    for (struct gh_mapping_row row; gh_database_next(&rows, NULL, &row);) {
        bool is_sound = snapshot->mapping_row_count < GH_MAX_MAPPING_ROWS &&
                        (gh_is_measured(row.resident_bytes) || !gh_is_measured(snapshot->rss.total_bytes));
        if (gh_database_check(database, is_sound ? SQLITE_OK : SQLITE_CORRUPT))
            *GH_APPEND(snapshot->mapping_rows, snapshot->mapping_row_count, capacity) = row;
    }
}
