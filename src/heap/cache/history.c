#include "heap/cache/history.h"

#include "heap/pages/pages.h"

bool gh_history_open(struct gh_thread_cache *cache) {
    if (cache == &gh_no_cache)
        return false;
    cache->history_calls = 0;
    cache->history = gh_metadata_take(1, false);
    return cache->history != NULL;
}

void gh_history_close(struct gh_thread_cache *cache) {
    if (cache->history)
        gh_metadata_give(cache->history, 1);
    cache->history = NULL;
}

void gh_history_find(uintptr_t block, bool is_live, struct gh_past_call *allocated,
                     struct gh_past_call *freed) {
    const struct gh_thread_cache *cache = gh_this_cache;
    *allocated = *freed = (struct gh_past_call){0};
    uint64_t known = cache->history ? GH_MIN(cache->history_calls, (uint64_t)GH_HISTORY_CALLS) : 0;
    for (uint64_t back = 1; back <= known; back++) {
        struct gh_past_call call = cache->history[(cache->history_calls - back) % GH_HISTORY_CALLS];
        if ((call.block | 1) != (block | 1))
            continue;
        bool is_free = call.block & 1;
        /* A call that does not fit the block's state shows that another thread made a later one. */
        if (is_free != (!is_live && !freed->caller))
            return;
        *(is_free ? freed : allocated) = call;
        if (!is_free)
            return;
    }
}
