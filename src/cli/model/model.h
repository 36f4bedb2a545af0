/* The figures of a moment, and the tables that describe them. To add a figure, add its member, the code that
 * measures it, and one row in model.c. */
#ifndef GH_CLI_MODEL_MODEL_H
#define GH_CLI_MODEL_MODEL_H

#include "cli/model/field.h"
#include "inspect/snapshot.h"

/* What is kept of every reading of a process. Only a deep one has the first GH_HEAP_PART_COUNT parts. */
struct gh_tick {
    uint64_t time_ms;
    struct gh_rss rss;
    uint64_t swap_bytes, pss_bytes, private_bytes, cgroup_bytes;
    uint64_t threads_live, threads_seen;
};

struct gh_tick gh_tick_of(const struct gh_snapshot *snapshot, uint64_t time_ms);

/* A whole tree of processes at one time. */
struct gh_service_tick {
    uint64_t time_ms;
    uint64_t processes;
    uint64_t unread_processes; /* of those, the ones that the sums lack */
    uint64_t pss_bytes;        /* each page counted once */
    uint64_t rss_bytes;        /* each page counted for every process that maps it */
    struct gh_cgroup cgroup;
};

/* Of a tree that is this one process. */
struct gh_service_tick gh_service_tick_of(const struct gh_snapshot *snapshot, uint64_t time_ms);

/* Each describes the struct that it is named after. */
extern const struct gh_model_field gh_snapshot_fields[], gh_class_fields[], gh_cached_mapping_fields[],
    gh_site_fields[], gh_mapping_row_fields[], gh_tick_fields[], gh_service_tick_fields[], gh_leaks_fields[],
    gh_lost_group_fields[], gh_holder_fields[], gh_scanned_site_fields[], gh_damage_fields[],
    gh_damaged_block_fields[], gh_crash_fields[];

extern const char *const gh_crash_stack_names[GH_CRASH_STACK_COUNT];

const char *gh_problem_name(unsigned problem);

#endif
