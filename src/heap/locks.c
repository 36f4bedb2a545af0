/* Every lock of the heap at once, for fork and malloc_disable, in the order of base/lock.h. */
#include "heap/heap.h"

#include "heap/cache/quarantine.h"
#include "heap/cache/threads.h"
#include "heap/release.h"
#include "heap/spans/states.h"

static struct gh_lock *const inner_locks[] = {
    &gh_heap_books.large.lock, &gh_states_lock,  &gh_heap_books.blocks.lock,  &gh_heap_books.metadata.lock,
    &gh_page_map_lock,         &gh_release_lock, &gh_heap_books.guarded.lock,
};

void gh_heap_lock_all(void) GH_UNCHECKED_LOCKS {
    gh_threads_lock_all();
    gh_lock(&gh_quarantine_lock);
    for (size_t shard = 0; shard < GH_SHARDS; shard++)
        gh_lock(&gh_heap_books.shards[shard].lock);
    for (size_t i = 0; i < GH_COUNT_OF(inner_locks); i++)
        gh_lock(inner_locks[i]);
}

void gh_heap_unlock_all(void) GH_UNCHECKED_LOCKS {
    for (size_t i = GH_COUNT_OF(inner_locks); i-- > 0;)
        gh_unlock(inner_locks[i]);
    for (size_t shard = 0; shard < GH_SHARDS; shard++)
        gh_unlock(&gh_heap_books.shards[shard].lock);
    gh_unlock(&gh_quarantine_lock);
    gh_threads_unlock_all();
}
