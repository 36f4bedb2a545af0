/* One span by itself: its making and unmaking, its count, and its free pages. heap/owner.h says who has it.
 */
#ifndef GH_HEAP_SPAN_H
#define GH_HEAP_SPAN_H

#include "heap/layout.h"

/* A new span, current for the thread. `earlier` counts those that it made for the class before. */
struct gh_unit *gh_span_create(struct gh_thread_heap *heap, unsigned size_class, unsigned earlier);
/* For a span with released pages that has become current again. No lock may be held. */
void gh_span_regain_pages(struct gh_unit *span, unsigned earlier);
/* For an empty span that no longer has an owner. No lock may be held. */
void gh_span_destroy(struct gh_unit *span);

/* The count of slots that are not free (see struct gh_unit). Only a double free makes it too low. */
GH_INLINE int gh_span_used(const struct gh_unit *span) {
    return (int16_t)(GH_ACQUIRE(span->taken) - __atomic_load_n(&span->remote_freed, __ATOMIC_SEQ_CST));
}

/* Gives the number of slots in use by their states, and raises the count to that if it was lower. */
int gh_span_recount(struct gh_unit *span);

/* Returns the pages that no slot in use touches, unless they are few and `all` is false, and counts the
 * attempt. The caller holds the owner's lock, and the span is not current. */
void gh_span_release_pages(struct gh_unit *span, bool all);

#endif
