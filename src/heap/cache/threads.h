/* Whose cache is whose. The table of caches is under the lock in their books.
 *
 *   NEW ──first allocation──► ATTACHED ──first key destructor──► ENDING ──a quiet round, or the last──► ENDED
 *
 * A thread has a cache of its own in the two middle states. Otherwise it uses one of a few shared caches,
 * under that cache's lock. A free never attaches: it may come after the last destructor that could undo that.
 */
#ifndef GH_HEAP_CACHE_THREADS_H
#define GH_HEAP_CACHE_THREADS_H

#include "heap/cache/cache.h"

/* Stands in for a thread's cache when it has none. Its bins are both empty and full, so the fast paths need
 * no test for it. Never written. */
extern GH_HIDDEN struct gh_thread_cache gh_no_cache;
extern GH_HIDDEN _Thread_local struct gh_thread_cache *gh_this_cache;

/* For each entry of the table: whether that cache may hold anything. A reader of it touches no cache. */
extern GH_HIDDEN bool gh_cache_is_in_use[GH_MAX_THREAD_CACHES];

/* `exit_hook` is called by each thread that has given up its cache, with no lock held. */
void gh_threads_start(struct gh_random *random, void (*exit_hook)(void));

struct gh_thread_cache *gh_thread_find_cache(bool may_attach);

/* The cache that the calling thread uses, or NULL if there is no memory for one. */
GH_INLINE struct gh_thread_cache *gh_thread_cache(bool may_attach) {
    return GH_LIKELY(gh_this_cache != &gh_no_cache) ? gh_this_cache : gh_thread_find_cache(may_attach);
}

/* Locks and opens it. */
GH_INLINE void gh_cache_enter(struct gh_thread_cache *cache) GH_UNCHECKED_LOCKS {
    gh_lock(&cache->lock);
    if (GH_UNLIKELY(cache->state != GH_CACHE_OPEN || cache->hand_place)) {
        gh_cache_open(cache);
        GH_STORE(gh_cache_is_in_use[cache->index], true);
    }
}

GH_INLINE void gh_cache_leave(struct gh_thread_cache *cache) GH_UNCHECKED_LOCKS {
    gh_unlock(&cache->lock);
}

/* These two need the table's lock. An orphan is a cache whose thread a fork left behind. */
bool gh_cache_is_orphan(const struct gh_thread_cache *cache);
/* For a cache that no thread will use again. */
void gh_cache_retire(struct gh_thread_cache *cache);

#ifdef GH_CHECKED
/* Whether this process is a child that was forked among threads. */
bool gh_threads_were_orphaned(void);
#endif

/* The requested bytes of all live blocks. Its time grows with the number of threads only. */
uint64_t gh_threads_live_bytes(void);

/* The table's lock, and those of the shared caches. */
void gh_threads_lock_all(void);
void gh_threads_unlock_all(void);
/* Draws new secrets. With `had_threads`, the other threads' caches become orphans; none of them is touched.
 */
void gh_threads_restart_in_child(bool had_threads);

#endif
