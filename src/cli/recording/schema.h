/* The tables of a recording, as docs/recordings.md describes them.
 *
 * Any change to them is a new format: raise GH_RECORDING_FORMAT, and add the step that leads to it.
 * New tables and columns need no SQL there. */
#ifndef GH_CLI_RECORDING_SCHEMA_H
#define GH_CLI_RECORDING_SCHEMA_H

#include "cli/recording/database.h"
#include "cli/recording/recording.h"

/* SQLite's application_id ("GLHP") and user_version. */
enum { GH_RECORDING_APPLICATION_ID = 0x474c4850, GH_RECORDING_FORMAT = 4 };

/* The head of a row that belongs to a process or a snapshot. */
struct gh_row_key {
    uint64_t parent_id, number, subnumber;
};

struct gh_stack_row {
    const char *frame_ids; /* a JSON array, innermost first */
};

/* Each with the types of its head and its body. */
extern const struct gh_table gh_recording_table;     /* gh_row_key, gh_recording_info */
extern const struct gh_table gh_processes_table;     /* none, gh_recorded_process */
extern const struct gh_table gh_ticks_table;         /* gh_row_key, gh_tick */
extern const struct gh_table gh_snapshots_table;     /* gh_recorded_moment, gh_snapshot */
extern const struct gh_table gh_moments_table;       /* the same rows, for less: gh_recorded_moment twice */
extern const struct gh_table gh_service_ticks_table; /* none, gh_service_tick */
extern const struct gh_table gh_classes_table;       /* gh_row_key, gh_class_snapshot */
extern const struct gh_table gh_large_cache_table;   /* gh_row_key, gh_cached_mapping */
extern const struct gh_table gh_site_totals_table;   /* gh_row_key, gh_site */
extern const struct gh_table gh_access_table;        /* gh_row_key, gh_recorded_access */
extern const struct gh_table gh_sites_table;         /* gh_row_key, gh_stack_row */
extern const struct gh_table gh_crashes_table;       /* gh_row_key, gh_crash */
extern const struct gh_table gh_frames_table;        /* gh_row_key, gh_frame */

/* Makes the tables in an empty database. */
void gh_schema_create(struct gh_database *database);
/* From now on, on this connection, deleting a row deletes what belongs to it. */
void gh_schema_cascade(struct gh_database *database);
/* Brings a copy in an older format up to the present one. */
void gh_schema_upgrade(struct gh_database *database, uint64_t format);

#endif
