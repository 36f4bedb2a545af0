/* Thread heaps: which thread has which. A thread gets one when it first allocates and parks it when it ends;
 * the next thread takes it over. The lists are under gh_threads_lock. */
#ifndef GH_HEAP_THREAD_H
#define GH_HEAP_THREAD_H

#include "heap/layout.h"

/* Stands in for a thread's heap when it has none. Its bins are empty and it owns no span, so the fast paths
 * need no test for it. Never written. */
extern GH_HIDDEN struct gh_thread_heap gh_no_heap;
extern GH_HIDDEN _Thread_local struct gh_thread_heap *gh_this_heap;
extern GH_HIDDEN struct gh_lock gh_threads_lock;

void gh_threads_start(struct gh_random *random);

struct gh_thread_heap *gh_thread_attach(void);
/* The same for a free, which may come too late in a thread's life for a heap of its own. */
struct gh_thread_heap *gh_thread_borrow(void);
void gh_thread_park(struct gh_thread_heap *heap);

/* The calling thread's heap, or NULL if there is no memory for one. A thread whose own has been parked, and
 * that still allocates in its last destructors, borrows one until gh_thread_leave. */
GH_INLINE struct gh_thread_heap *gh_thread_enter(void) {
    return GH_LIKELY(gh_this_heap != &gh_no_heap) ? gh_this_heap : gh_thread_attach();
}

GH_INLINE void gh_thread_leave(struct gh_thread_heap *heap) {
    if (GH_UNLIKELY(heap != gh_this_heap))
        gh_thread_park(heap);
}

/* A free by a thread without a heap. One that keeps doing so gets a heap, to batch its frees in. */
void gh_thread_note_free(void);
/* Empties the thread's stashes and spares, counts its pending frees and gives up its current spans: all of
 * them, or only the empty ones. */
void gh_thread_flush(struct gh_thread_heap *heap, bool all);

#endif
