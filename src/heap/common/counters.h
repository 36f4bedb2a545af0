/* The counters that say what became of each attempt to release pages. They take no lock. */
#ifndef GH_HEAP_COMMON_COUNTERS_H
#define GH_HEAP_COMMON_COUNTERS_H

#include "heap/layout.h"

GH_INLINE bool gh_release_is_disabled(void) {
    return GH_LOAD(gh_heap_books.release_interval_ms) < 0;
}

/* What the allowance is for: free units that may be resident, and spans that may have such pages. */
GH_INLINE uint64_t gh_retained_bytes(void) {
    return (GH_LOAD(gh_heap_books.blocks.dirty_units) + GH_LOAD(gh_heap_books.metadata.dirty_units)) *
               GH_UNIT_BYTES +
           GH_LOAD(gh_heap_books.release.sparse_bytes);
}

/* Whether a span that holds blocks has lately lost pages. */
bool gh_spans_are_thinning(void);

void gh_count_release(unsigned size_class, size_t bytes);
void gh_count_skip(unsigned size_class, enum gh_skip_reason reason);
/* Pages of a class have become free. Counts a skipped release if they can stay. */
void gh_count_freed(unsigned size_class, size_t bytes);

#endif
