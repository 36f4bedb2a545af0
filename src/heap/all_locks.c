/* Every lock of the heap at once, for fork and malloc_disable, in the order of base/lock.h. */
#include "heap/heap.h"

#include "heap/page_map.h"
#include "heap/states.h"
#include "heap/thread.h"

static struct gh_lock *const inner_locks[] = {
    &gh_heap_books.shared.lock, &gh_heap_books.large.lock,    &gh_states_lock,
    &gh_heap_books.blocks.lock, &gh_heap_books.metadata.lock, &gh_page_map_lock,
};

/* Heaps that are made while the locks are held come before this one on the list, and were never locked. */
static struct gh_thread_heap *first_locked;

void gh_heap_lock_all(void) GH_UNCHECKED_LOCKS {
    gh_lock(&gh_threads_lock);
    first_locked = gh_heap_books.thread_heaps;
    for (struct gh_thread_heap *heap = first_locked; heap; heap = heap->next)
        gh_lock(&heap->owner.lock);
    for (size_t i = 0; i < GH_COUNT_OF(inner_locks); i++)
        gh_lock(inner_locks[i]);
}

void gh_heap_unlock_all(void) GH_UNCHECKED_LOCKS {
    for (size_t i = GH_COUNT_OF(inner_locks); i-- > 0;)
        gh_unlock(inner_locks[i]);
    for (struct gh_thread_heap *heap = first_locked; heap; heap = heap->next)
        gh_unlock(&heap->owner.lock);
    gh_unlock(&gh_threads_lock);
}
