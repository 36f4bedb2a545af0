/* What each instruction of a --fields program accessed, and the bursts for a cache model. */
#ifndef GH_CLI_PROBES_FIELDS_INSTRUCTIONS_H
#define GH_CLI_PROBES_FIELDS_INSTRUCTIONS_H

#include "inspect/access_snapshot.h"

/* One instruction's accesses, of one width, to one group. The counters of an instruction have the same
 * `counter->instruction`, and their totals add up to its exact count.
 *
 * The counts of the points add up to `total`. They are exact unless `counter->is_sampled`, or `spread` has a
 * `rest`. Even then, if all points of all the instruction's counters lie in one field, so does its count. */
struct gh_instruction {
    const struct gh_counter *counter;
    const struct gh_spread *spread; /* NULL if it has one offset */
    uint64_t total;
    size_t point_count;
    struct gh_point {
        uint64_t offset, count;
    } points[1 + GH_SPREAD_OFFSETS + GH_SPREAD_SAMPLES]; /* the first is `counter->offset` */
};
void gh_read_instruction(const struct gh_field_counts *counts, const struct gh_counter *counter,
                         struct gh_instruction *instruction);

/* The group of a counter, or NULL if the counter is to be skipped: it has no counts, or the copy is too old
 * to hold its group. */
const struct gh_group *gh_counter_group(const struct gh_field_counts *counts,
                                        const struct gh_counter *counter);

/* The bursts that have accesses, each thread's in the order of time. */
struct gh_bursts {
    size_t count;
    struct gh_burst_view {
        const struct gh_burst_access *accesses; /* whoever uses a `counter` checks it */
        size_t count;
        bool is_first;  /* of its thread, so that a cache is truly cold at its start */
        bool continues; /* the one before without a gap, so that a cache stays warm */
    } items[GH_MAX_BURSTS];
    uint64_t accesses;     /* in these bursts */
    uint64_t run_accesses; /* in the whole run; the same if the run was short */
};
void gh_read_bursts(const struct gh_field_counts *counts, struct gh_bursts *bursts);

#endif
