/* The working set and field counts of an instrumented build: its part of a snapshot, and its plain text.
 *
 * As the rest of the collector, this takes no lock and calls no malloc. cli/probes/fields/fields.h makes the
 * JSON.
 */
#ifndef GH_INSPECT_ACCESS_SNAPSHOT_H
#define GH_INSPECT_ACCESS_SNAPSHOT_H

#include "access/layout.h"
#include "base/print.h"
#include "inspect/buffer.h"
#include "inspect/field_counts.h"
#include "inspect/snapshot.h"
#include "inspect/source.h"

struct gh_series {
    uint64_t period_ms;
    uint64_t samples; /* ever taken; more than `count` once the ring has wrapped */
    size_t count;
    uint64_t lines[GH_SERIES_SAMPLES]; /* the oldest first */
};

struct gh_working_set {
    uint64_t line_bytes;
    uint64_t total_lines; /* a deep snapshot counts them; the others have the sampler's last figure */
    uint64_t missed_periods;
    size_t series_count; /* 0 without a sampler */
    struct gh_series series[GH_SERIES_COUNT];
};

struct gh_access_snapshot {
    struct gh_working_set working_set;
    bool has_fields; /* built with --fields, and a deep snapshot has read them; later ones carry them over */
    struct gh_field_counts fields;
    struct gh_miss_curve miss_curve;    /* without --misses it has no accesses */
    const struct gh_miss_books *misses; /* as of the last deep snapshot, or NULL */
    uint64_t sampled_ms;
    const struct gh_watched_use *watched; /* GH_MAX_WATCHED entries, or NULL; from GH_DEPTH_SITES on */
};

/* All zeroes is a new one. Close it when the process runs another program. */
struct gh_access_reader {
    struct gh_buffer snapshot, scratch, watched, misses;
    struct gh_field_reader fields;
};

/* `books` is gh_root.access. The result is the reader's, and each call overwrites it. NULL on failure. */
const struct gh_access_snapshot *gh_access_read(struct gh_access_reader *reader,
                                                const struct gh_source *source, uintptr_t books,
                                                enum gh_depth depth);
void gh_access_reader_close(struct gh_access_reader *reader);

/* The memory that counts as `shadow`: at most GH_ACCESS_RANGES ranges, each of whole mappings. They are
 * terabytes long, so take their resident bytes from smaps and never walk their pages. */
size_t gh_access_ranges(const struct gh_source *source, uintptr_t books, struct gh_profile_range *ranges,
                        size_t capacity);

/* For how long nothing had touched the watched block with that serial, at the last sample. GH_UNMEASURED if
 * the sampler has not seen the block, or `access` is NULL. */
uint64_t gh_access_idle_ms(const struct gh_access_snapshot *access, uint64_t serial);

/* EfficiencySanitizer's report. */
void gh_print_samples(struct gh_printer *printer, int pid, const struct gh_working_set *working_set);
void gh_print_working_set(struct gh_printer *printer, int pid, const struct gh_working_set *working_set);
/* What can be said of fields without debug information: the counts by offset of the busiest groups. */
void gh_print_field_offsets(struct gh_printer *printer, int pid, const struct gh_field_counts *counts);

#endif
