/* Who has a span, and what happens to it as it empties.
 *
 *   CURRENT  its thread allocates from it. Nobody else moves it.
 *   CROWDED  too full to be worth a scan, and on no list. A span that has just filled belongs to nobody: the
 *            first thread to free into it may adopt it, and then frees there without an atomic operation.
 *   PARTIAL  on its owner's list, to become current again. Its free pages can be released.
 *   SPARSE   the same, and largely free, but the allowance lets it keep its pages.
 *
 * A free that brings the count down to `review_at` has the span reviewed, by whichever thread made it. The
 * review locks the owner and acts only on what it then sees, so one that is late or needless does no harm. It
 * lists a crowded span, releases pages of a sparse one and destroys an empty one, also while the owner
 * sleeps.
 *
 * `owner` changes only under the old owner's lock, or from nobody by compare-and-swap. A span that still
 * holds a block is never taken from a running thread, which is why that thread can count in `taken` without a
 * lock. tests/model/spans.pml checks this protocol. */
#ifndef GH_HEAP_OWNER_H
#define GH_HEAP_OWNER_H

#include "heap/span.h"

extern GH_HIDDEN struct gh_owner gh_nobody;

/* A span is scanned again only when this share of its slots is free. */
enum { GH_WORTH_A_SCAN = 8 };

/* Call the rest with no lock held. */
void gh_span_review(struct gh_unit *span);
/* Gives up the bin's current span, if it has one. */
void gh_span_give_up(struct gh_thread_heap *heap, struct gh_bin *bin);
/* Makes a partial span current: the thread's own, or else a shared one. NULL if there is none. */
struct gh_unit *gh_span_reuse(struct gh_thread_heap *heap, unsigned size_class);

/* A parked owner's partial spans are shared at once, and its crowded ones when they are reviewed. */
void gh_owner_set_parked(struct gh_owner *owner, bool parked);
size_t gh_sparse_bytes(void);

/* Whose free pages to release, of the listed spans of all owners. */
enum gh_page_release {
    GH_EVERY_SPAN,
    GH_SPARSE_SPANS,
    GH_SPARSE_SPANS_OF_IDLE_CLASSES, /* that have reused no span since the last such call */
};
void gh_owners_release_pages(enum gh_page_release which);

GH_INLINE void gh_span_review_if_due(struct gh_unit *span) {
    if (GH_UNLIKELY(gh_span_used(span) <= __atomic_load_n(&span->review_at, __ATOMIC_SEQ_CST)))
        gh_span_review(span);
}

#endif
