#include "heap/thread.h"

#include "heap/heap.h"
#include "heap/owner.h"
#include "heap/pool.h"
#include "heap/slot.h"
#include "heap/spare.h"
#include "heap/stash.h"

#include <pthread.h>

/* glibc frees a little on a thread's way out, after the last destructor that could park a heap. */
enum { FREES_BEFORE_A_HEAP = 64 };
enum { TLS_BUCKETS = 251 };

struct gh_thread_heap gh_no_heap;
_Thread_local struct gh_thread_heap *gh_this_heap = &gh_no_heap;
struct gh_lock gh_threads_lock;

static _Thread_local bool has_ended;
static _Thread_local uint8_t frees_without_heap;

static struct gh_thread_heap *parked_heaps GH_GUARDED_BY(gh_threads_lock);
static struct gh_random seeds; /* under the lock, once there can be threads */
static struct gh_thread_heap *by_tls[TLS_BUCKETS] GH_GUARDED_BY(gh_threads_lock);
static pthread_key_t exit_key;
static bool has_exit_key;

static void on_thread_exit(void *heap) {
    has_ended = true;
    /* A value that was set after a thread's last destructor stays behind in the stack that glibc reuses. */
    if (heap != gh_this_heap)
        return;
    gh_this_heap = &gh_no_heap;
    gh_thread_park(heap);
}

void gh_threads_start(struct gh_random *random) {
    gh_random_split(random, &seeds);
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static struct gh_thread_heap *create_heap(void) GH_REQUIRES(gh_threads_lock) {
    struct gh_extent extent;
    if (!gh_pool_take(&gh_heap_books.metadata, 1, &extent))
        return NULL;
    struct gh_thread_heap *heap = (struct gh_thread_heap *)extent.base;
    heap->next = gh_heap_books.thread_heaps;
    GH_PUBLISH(gh_heap_books.thread_heaps, heap);
    return heap;
}

static struct gh_thread_heap **tls_bucket(void) GH_REQUIRES(gh_threads_lock) {
    return &by_tls[(uintptr_t)&gh_this_heap % TLS_BUCKETS];
}

static struct gh_thread_heap *unpark(bool for_good) {
    gh_lock(&gh_threads_lock);
    struct gh_thread_heap *heap = parked_heaps ? parked_heaps : create_heap();
    if (heap) {
        parked_heaps = heap->next_parked;
        gh_random_split(&seeds, &heap->random);
        gh_owner_set_parked(&heap->owner, false);
        heap->tls_address = (uintptr_t)&gh_this_heap;
        if (for_good) {
            *tls_bucket() = heap;
            gh_heap_books.threads_seen++;
        }
    }
    gh_unlock(&gh_threads_lock);
    return heap;
}

/* A thread that first allocates in its very last destructor ends without parking its heap. glibc reuses
 * stacks, so a later thread finds that heap under the address of its own TLS. */
static void park_predecessor(void) {
    gh_lock(&gh_threads_lock);
    struct gh_thread_heap *heap = *tls_bucket();
    bool abandoned = heap && heap->tls_address == (uintptr_t)&gh_this_heap;
    gh_unlock(&gh_threads_lock);
    if (abandoned)
        gh_thread_park(heap);
}

struct gh_thread_heap *gh_thread_attach(void) {
    if (!has_ended)
        park_predecessor();
    struct gh_thread_heap *heap = unpark(!has_ended);
    if (heap && !has_ended) {
        /* First, because pthread_setspecific may allocate. */
        gh_this_heap = heap;
        if (has_exit_key)
            (void)pthread_setspecific(exit_key, heap);
    }
    return heap;
}

void gh_thread_note_free(void) {
    if (!has_ended && ++frees_without_heap == FREES_BEFORE_A_HEAP)
        gh_thread_attach();
}

struct gh_thread_heap *gh_thread_borrow(void) {
    if (GH_UNLIKELY(gh_this_heap == &gh_no_heap))
        gh_thread_note_free();
    return GH_LIKELY(gh_this_heap != &gh_no_heap) ? gh_this_heap : unpark(false);
}

void gh_thread_flush(struct gh_thread_heap *heap, bool all) {
    gh_spare_flush(heap);
    for (struct gh_bin *bin = heap->bins; bin < heap->bins + GH_CLASS_COUNT; bin++) {
        gh_stash_flush(heap, bin);
        if (bin->pending_frees)
            gh_bin_count_pending(bin);
        if (bin->span && (all || gh_span_used(bin->span) <= (int)gh_count_bits(bin->free_mask)))
            gh_span_give_up(heap, bin);
    }
}

void gh_thread_park(struct gh_thread_heap *heap) {
    gh_thread_flush(heap, true);
    /* The next thread may use little. A bin that was never used is left alone, so its page stays untouched.
     */
    for (struct gh_bin *bin = heap->bins; bin < heap->bins + GH_CLASS_COUNT; bin++)
        if (bin->spans_made)
            bin->spans_made = 0;
    gh_lock(&gh_threads_lock);
    gh_owner_set_parked(&heap->owner, true);
    heap->tls_address = 0;
    heap->next_parked = parked_heaps;
    parked_heaps = heap;
    gh_unlock(&gh_threads_lock);
}

/* A thread that is gone may have been anywhere outside a lock. At worst one of its spans is then counted as
 * fuller than it is, or is on no list, and the child cannot reuse all of that span. Its quarantine may be
 * half updated, so those blocks stay in it for good. */
void gh_heap_restart_in_child(bool had_threads) {
    gh_random_seed(&seeds);
    for (struct gh_thread_heap *heap = gh_heap_books.thread_heaps; heap; heap = heap->next) {
        if (heap == gh_this_heap) {
            gh_random_split(&seeds, &heap->random);
        } else if (had_threads && !heap->owner.parked) {
            heap->quarantine = NULL;
            gh_thread_park(heap);
        }
    }
    gh_heap_books.threads_seen = gh_this_heap != &gh_no_heap;
}
