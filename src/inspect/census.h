/* The deep reading: counts every block from its state, and puts each resident byte of the heap in one part.
 *
 * It goes an arena at a time, with one read for its descriptors, one for its residency and a few for its
 * states. So the time grows with the heap, and the memory that it needs does not. */
#ifndef GH_INSPECT_CENSUS_H
#define GH_INSPECT_CENSUS_H

#include "inspect/heap_reader.h"
#include "inspect/pinned.h"
#include "inspect/residency.h"

enum { GH_CENSUS_BATCH_SPANS = 32, GH_CENSUS_BATCH_STATES = 4 * GH_SPAN_MAX_SLOTS };

struct gh_census {
    struct gh_heap_reader *reader;  /* with its lists read */
    struct gh_residency *residency; /* if NULL, blocks are only counted */
    struct gh_pins *pins;           /* may be NULL */
    struct gh_heap_snapshot *heap;

    /* The result, beside the deep figures of `heap`: its four parts, and padding that is the profiler's. */
    uint64_t parts[GH_PART_COUNT];

    unsigned page_shift;
    uint64_t arena_base;   /* where `resident` begins */
    uint64_t guarded_base; /* the stretch of the last guarded block */
    uint64_t spare_bytes;  /* resident among the holes, and in no live block */
    size_t batch_spans, batch_states, unread_spans;
    struct gh_piece pieces[GH_CENSUS_BATCH_SPANS];
    uint16_t batch[GH_CENSUS_BATCH_SPANS]; /* indexes in `units` */
    bool resident[GH_ARENA_BYTES / GH_SMALLEST_PAGE_BYTES];
    struct gh_unit units[GH_ARENA_UNITS];
    uint16_t states[GH_CENSUS_BATCH_STATES];
};

enum gh_inspect_error gh_census_take(struct gh_census *census);

#endif
