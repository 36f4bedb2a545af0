/* What the files of the writer share. */
#ifndef GH_CLI_RECORDING_WRITER_STATE_H
#define GH_CLI_RECORDING_WRITER_STATE_H

#include "cli/common/memory.h"
#include "cli/recording/schema.h"
#include "cli/recording/writer.h"

#include <inttypes.h>
#include <libiberty/hashtab.h>
#include <sys/queue.h>

/* A snapshot that is replaced again and again. Only the classes, sites and rows that changed are written. */
struct gh_stored_snapshot {
    uint64_t id; /* 0 if there is none */
    bool has_class[GH_CLASS_COUNT];
    struct gh_class_snapshot *classes;
    size_t cache_count;
    struct gh_site *sites;
    size_t site_count, site_capacity;
    struct gh_mapping_row *rows;
    size_t row_count, row_capacity;
};

struct gh_writer_process {
    LIST_ENTRY(gh_writer_process) link;
    struct gh_writer *writer;
    struct gh_recorded_process row;
    char name[GH_NAME_TEXT], command[GH_COMMAND_TEXT];
    struct gh_stored_snapshot peak, latest;
    struct gh_rss last_deep;           /* `total_bytes` is 0 before the first */
    struct gh_recorded_moment highest; /* of the deep readings; only its sizes */
    uint64_t tick_count, periodic_count;
    uint64_t periodic_gap_ms, periodic_age_ms; /* the second is the process's age at the last one */
};

/* The write-ahead log. */
struct gh_writer_log {
    int pages;          /* in it after the last commit */
    uint64_t folded_ms; /* when it was last folded into the file */
    bool is_synced, is_held, hold_said;
    struct gh_database prober; /* a second connection, while commits are held back */
};

struct gh_writer {
    struct gh_database database;
    struct gh_writer_log log;
    char *path;
    struct gh_recording_info info;
    bool failure_said, cascades;
    LIST_HEAD(, gh_writer_process) processes; /* those that have not ended */
    htab_t frame_ids;
    uint64_t last_process_id, last_snapshot_id;
    uint64_t budget_bytes, thin_at_bytes;
    uint64_t max_ticks, max_periodic; /* for each process */
    uint64_t service_tick_count;
};

/* Frees it, and leaves it in the file. */
void gh_forget_snapshot(struct gh_stored_snapshot *stored);

/* Begins the first transaction. */
void gh_writer_start_log(struct gh_writer *writer);
/* Ends the transaction and begins the next, unless a reader keeps a full log from being used again. */
void gh_writer_commit_log(struct gh_writer *writer, uint64_t time_ms);

enum { GH_MOST_SERVICE_TICKS = 8192 };
void gh_thin_service(struct gh_writer *writer);

/* Keeps one process within `max_ticks` and `max_periodic`. */
void gh_thin_process(struct gh_writer_process *process);
/* Keeps the file within its budget. */
void gh_thin_recording(struct gh_writer *writer);

#endif
