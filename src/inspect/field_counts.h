/* A copy of what a program built with --fields has counted, from this process or another. */
#ifndef GH_INSPECT_FIELD_COUNTS_H
#define GH_INSPECT_FIELD_COUNTS_H

#include "access/layout.h"
#include "inspect/buffer.h"
#include "inspect/source.h"

/* Copies of the tables, as they came: whoever uses an index or a text of theirs checks it. What the threads
 * had counted in their slots is added, as each counter's `unseen` and to each group's `blocks`. */
struct gh_field_counts {
    uint64_t report_threshold, dropped_accesses;
    uint64_t accesses; /* of the whole run, with the dropped ones */
    size_t module_count, group_count, counter_count, spread_count, burst_count;
    const struct gh_access_module *modules;
    const struct gh_group *groups;
    const struct gh_counter *counters;
    const struct gh_spread *spreads;
    const struct gh_burst *bursts;
};

/* NULL if the counter has none, or the copy is too old to hold it. */
static inline const struct gh_spread *gh_spread_of(const struct gh_field_counts *counts,
                                                   const struct gh_counter *counter) {
    return counter->spread - 1 < counts->spread_count ? &counts->spreads[counter->spread - 1] : NULL;
}

/* How a program that runs alone hands them to the command: this, then the five tables in that order. */
struct gh_counts_header {
    uint64_t stamp; /* GH_COUNTS_STAMP */
    struct gh_field_counts counts;
    uint64_t follows_misses; /* a miss curve has been printed */
};
#define GH_COUNTS_STAMP                                                       \
    ((sizeof(struct gh_access_module) << 48 | sizeof(struct gh_group) << 32 | \
      sizeof(struct gh_counter) << 16 | sizeof(struct gh_spread)) +           \
     sizeof(struct gh_burst))

/* All zeroes is a new one. It keeps the bursts from one call to the next, and copies only what has changed.
 */
struct gh_field_reader {
    struct gh_buffer modules, groups, instructions, counters, spreads, bursts, sums, scratch;
};

/* `books` is a copy. The tables are the reader's, except that a process reads its own bursts in place. */
bool gh_read_field_counts(struct gh_field_reader *reader, const struct gh_source *source,
                          const struct gh_field_books *books, struct gh_field_counts *counts);
void gh_field_reader_close(struct gh_field_reader *reader);

#endif
