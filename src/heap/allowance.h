/* The allowance: how many bytes of free pages the heap keeps for reuse, and the counters that say what became
 * of each attempt to release some.
 *
 * It starts small. It grows by what had to be faulted in again soon after a release, and shrinks by what then
 * lay idle for a whole release interval. So a single spike goes back at once, and a program that cycles
 * faults its heap in only twice. These are estimates, kept without a lock. */
#ifndef GH_HEAP_ALLOWANCE_H
#define GH_HEAP_ALLOWANCE_H

#include "heap/layout.h"

/* 0 keeps nothing, and a negative interval keeps everything. */
void gh_allowance_set_interval(int64_t interval_ms);
/* Forgets what it has learnt: after a purge, pages that are faulted in again were the program's choice. */
void gh_allowance_reset(void);

GH_INLINE bool gh_release_is_disabled(void) {
    return GH_LOAD(gh_heap_books.release_interval_ms) < 0;
}

GH_INLINE size_t gh_allowance_bytes(void) {
    return GH_LOAD(gh_heap_books.allowance_bytes);
}

/* Free units and cached mappings that may be resident. */
GH_INLINE size_t gh_retained_bytes(void) {
    return GH_LOAD(gh_heap_books.blocks.dirty_units) * GH_UNIT_BYTES +
           GH_LOAD(gh_heap_books.large.cache_dirty_bytes);
}

/* What may stay retained although it could not serve a request: the part of the allowance that was earned,
 * as far as that lifts the heap no more than a quarter, or 32 MiB, above the most that it lately used. */
size_t gh_allowance_beside_growth(void);

void gh_allowance_note_released(size_t bytes); /* of units */
/* A span that still holds blocks has lost pages. */
void gh_allowance_note_thinned(void);
/* Whether that happened lately. Such a heap would soon split a huge page. */
bool gh_allowance_is_thinning(void);
/* Pages that are not resident are about to be used. */
void gh_allowance_note_growth(size_t bytes);
/* What such pages are: units, a span's released pages, or a released cache entry. A release is regretted only
 * by a need that its pages could have met, so a table that doubles earns nothing. */
void gh_allowance_note_fresh_units(size_t bytes);
void gh_allowance_note_refilled(size_t bytes);
void gh_allowance_note_revived(size_t bytes, uint64_t freed_ms);
/* The kernel would not take these back, and asking again at every free would not help. */
void gh_allowance_note_refused(size_t bytes);
/* Free pages were taken or given. */
void gh_allowance_note_use(void);

/* How many bytes of sparse spans may keep their free pages. */
size_t gh_allowance_sparse_bytes(void);
/* True once for each few MiB that have been faulted in. */
bool gh_allowance_has_grown(void);

/* True once in each interval. Then the allowance has decayed, and `idle_bytes` of the retained memory should
 * go. */
bool gh_allowance_decay(uint64_t now_ms, size_t *idle_bytes);

void gh_count_release(unsigned size_class, size_t bytes);
void gh_count_skip(unsigned size_class, enum gh_skip_reason reason);
/* Free pages of a class were kept, for whichever of the two reasons holds. */
void gh_count_kept(unsigned size_class, size_t bytes);

#endif
