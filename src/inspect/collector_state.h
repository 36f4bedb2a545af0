/* What the files of the collector share. */
#ifndef GH_INSPECT_COLLECTOR_STATE_H
#define GH_INSPECT_COLLECTOR_STATE_H

#include "inspect/access_snapshot.h"
#include "inspect/census.h"
#include "inspect/crash_reader.h"
#include "inspect/facts.h"
#include "inspect/inspect.h"
#include "inspect/profile_reader.h"
#include "inspect/region_reader.h"
#include "inspect/threads.h"

struct gh_collector {
    struct gh_buffer memory; /* that it is in */
    struct gh_source source;
    struct gh_process process;
    uintptr_t root_address;
    uint64_t searched_code; /* the fingerprint at the last search that found no root */
    struct gh_root root;
    bool has_root, is_in_exec;
    uint64_t sites_ms, deep_ms, deep_cost_ms; /* 0 before the first such reading */

    struct gh_snapshot snapshot;
    struct gh_cgroup_place cgroup;
    struct gh_lines cgroup_lines;
    bool has_read_cgroup; /* in this reading, or another thread is at it */
    struct gh_threads threads;
    struct gh_mappings mappings;
    struct gh_mappings exact; /* as smaps last gave them, without paths */
    bool may_recount;
    struct gh_buffer claims;
    struct gh_pins pins;
    struct gh_heap_reader heap;
    struct gh_profile_reader profile;
    struct gh_region_reader regions;
    struct gh_access_reader access;
    struct gh_lines lines;
    struct gh_residency residency;
    struct gh_census census;
    enum gh_inspect_error census_error;
    struct gh_partner *partner;
    struct gh_crash_reader crash;
};

GH_INLINE enum gh_inspect_error gh_collector_explain(struct gh_collector *collector, long error) {
    return error ? collector->source.facts->explain(&collector->source, &collector->lines, error)
                 : GH_INSPECT_OK;
}

/* ---- image.c: the program that the process runs now ---- */

void gh_forget_books(struct gh_collector *collector);
void gh_begin_image(struct gh_collector *collector);
/* Notices its end, and an exec. */
enum gh_inspect_error gh_follow_process(struct gh_collector *collector);
enum gh_inspect_error gh_find_root(struct gh_collector *collector);

/* ---- reading.c ---- */

void gh_collector_find_cgroup(struct gh_collector *collector);
/* One attempt. It lowers `*depth` to what the kernel allows. */
enum gh_inspect_error gh_take_reading(struct gh_collector *collector, enum gh_depth *depth);

#endif
