/* Under strict hardening, who made a thread's last few thousand calls: a write after free is found only
 * later, and the block has no stacks unless it was guarded. A ring belongs to its thread's cache, and no
 * other thread uses it. */
#ifndef GH_HEAP_CACHE_HISTORY_H
#define GH_HEAP_CACHE_HISTORY_H

#include "heap/cache/threads.h"

/* `block` has its lowest bit set for a free. */
struct gh_past_call {
    uintptr_t block, caller;
};

enum { GH_HISTORY_CALLS = GH_UNIT_BYTES / sizeof(struct gh_past_call) };

bool gh_history_open(struct gh_thread_cache *cache);
void gh_history_close(struct gh_thread_cache *cache);

GH_INLINE void gh_history_note(uintptr_t block, bool is_free, const void *caller) {
    struct gh_thread_cache *cache = gh_this_cache;
    if (GH_LIKELY(cache->history) || gh_history_open(cache))
        cache->history[cache->history_calls++ % GH_HISTORY_CALLS] =
            (struct gh_past_call){block | is_free, (uintptr_t)caller};
}

/* What this thread remembers of a block. A caller is 0 if it is not known. */
void gh_history_find(uintptr_t block, bool is_live, struct gh_past_call *allocated,
                     struct gh_past_call *freed);

#endif
