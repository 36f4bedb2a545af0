#include "cli/recording/scans.h"

#include "cli/common/memory.h"

static const struct gh_model_field by_snapshot[] = {GH_FIELD("snapshot_id", FIGURE, gh_row_key, parent_id, ),
                                                    {0}};
static const struct gh_model_field by_position[] = {GH_FIELD("snapshot_id", FIGURE, gh_row_key, parent_id, ),
                                                    GH_FIELD("position", FIGURE, gh_row_key, number, ),
                                                    {0}};
const struct gh_table gh_scans_table = {"scans", by_snapshot, gh_leaks_fields, "snapshot_id", "snapshots"};
const struct gh_table gh_lost_groups_table = {"lost_groups", by_position, gh_lost_group_fields,
                                              "snapshot_id, position", "snapshots"};
const struct gh_table gh_holders_table = {"holders", by_position, gh_holder_fields, "snapshot_id, position",
                                          "snapshots"};
const struct gh_table gh_scanned_sites_table = {"scanned_sites", by_snapshot, gh_scanned_site_fields,
                                                "snapshot_id, site_id", "snapshots"};

void gh_store_leaks(struct gh_database *database, uint64_t snapshot_id, const struct gh_leaks *leaks) {
    struct gh_row_key key = {.parent_id = snapshot_id};
    gh_database_put(database, &gh_scans_table, &key, leaks);
    for (key.number = 0; key.number < leaks->group_count; key.number++)
        gh_database_put(database, &gh_lost_groups_table, &key, &leaks->groups[key.number]);
    for (key.number = 0; key.number < leaks->holder_count; key.number++)
        gh_database_put(database, &gh_holders_table, &key, &leaks->holders[key.number]);
    for (size_t i = 0; i < leaks->site_count; i++)
        gh_database_put(database, &gh_scanned_sites_table, &key, &leaks->sites[i]);
}

static bool expect(struct gh_database *database, bool condition) {
    return gh_database_check(database, condition ? SQLITE_OK : SQLITE_CORRUPT);
}

static void load_holders(struct gh_database *database, uint64_t snapshot_id, struct gh_leaks *leaks) {
    size_t capacity = 0;
    uint32_t deepest = 0;
    struct gh_rows rows = gh_database_select(database, &gh_holders_table,
                                             "WHERE snapshot_id = ?1 ORDER BY position", snapshot_id, 0);
    for (struct gh_holder row; gh_database_next(&rows, NULL, &row);) {
        if (expect(database, row.name != NULL && row.depth <= deepest && gh_is_measured(row.bytes)))
            *GH_APPEND(leaks->holders, leaks->holder_count, capacity) = row;
        deepest = GH_MIN(row.depth + 1, (uint32_t)GH_MAX_HOLDER_DEPTH - 1);
    }
}

struct gh_leaks *gh_load_leaks(struct gh_database *database, uint64_t snapshot_id) {
    struct gh_leaks leaks = {0};
    if (!gh_database_get(
            gh_database_select(database, &gh_scans_table, "WHERE snapshot_id = ?1", snapshot_id, 0), NULL,
            &leaks))
        return NULL;
    size_t capacity = 0;
    struct gh_rows rows = gh_database_select(database, &gh_lost_groups_table,
                                             "WHERE snapshot_id = ?1 ORDER BY position", snapshot_id, 0);
    for (struct gh_lost_group row; gh_database_next(&rows, NULL, &row);) {
        if (expect(database, gh_is_measured(row.bytes)))
            *GH_APPEND(leaks.groups, leaks.group_count, capacity) = row;
    }
    load_holders(database, snapshot_id, &leaks);
    capacity = 0;
    rows = gh_database_select(database, &gh_scanned_sites_table, "WHERE snapshot_id = ?1 ORDER BY site_id",
                              snapshot_id, 0);
    for (struct gh_scanned_site row; gh_database_next(&rows, NULL, &row);) {
        if (expect(database, !gh_is_measured(row.holder) || row.holder < leaks.holder_count))
            *GH_APPEND(leaks.sites, leaks.site_count, capacity) = row;
    }
    return xmemdup(&leaks, sizeof leaks, sizeof leaks);
}

void gh_free_loaded_leaks(const struct gh_leaks *leaks) {
    if (leaks == NULL)
        return;
    free(leaks->groups);
    free(leaks->holders);
    free(leaks->sites);
    free((void *)leaks);
}
