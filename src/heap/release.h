/* What drives release: the heap's own calls, in place of a thread. It tells the policy of common/policy.h how
 * the heap stands, and does a bounded part of what that asks for. No lock may be held. */
#ifndef GH_HEAP_RELEASE_H
#define GH_HEAP_RELEASE_H

#include "heap/layout.h"

extern GH_HIDDEN struct gh_lock gh_release_lock;

/* After pages may have been taken or given. A call on a run or a large block may do that much more work.
 * True if work is left. */
bool gh_release_step(size_t block_bytes);

/* What a call does whose gh_cache_count_call said so: it looks at the clock, for the policy, for its own
 * cache and for idle ones. */
void gh_release_tick(struct gh_thread_cache *cache);

/* Whether the cache's next call must tick, whatever it is. */
GH_INLINE void gh_release_urge(struct gh_thread_cache *cache, bool is_unfinished) {
    GH_STORE(cache->is_urged, is_unfinished);
    if (is_unfinished)
        GH_STORE(cache->calls_left, 0);
}

/* Each does what those before it do. */
enum gh_purge {
    GH_PURGE_UNITS,  /* returns all free units */
    GH_PURGE_CACHES, /* first empties every thread's cache */
    GH_PURGE_SPANS,  /* returns the free pages of spans too */
};

/* True if any memory went back. */
bool gh_release_now(enum gh_purge purge);

/* What M_TRIM_THRESHOLD sets. */
void gh_release_keep(uint64_t bytes);
/* What M_DECAY_TIME sets. */
void gh_release_set_interval(int64_t interval_ms);

#endif
