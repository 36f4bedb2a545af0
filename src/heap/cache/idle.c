#include "heap/cache/idle.h"

#include "base/clock.h"
#include "base/sys.h"
#include "heap/cache/quarantine.h"
#include "heap/cache/threads.h"
#include "heap/pages/pages.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#define THREADS (gh_heap_books.threads)

enum {
    NS_PER_MS = 1000 * 1000,
    LONGEST_PATIENCE_NS = 1024 * NS_PER_MS,
    UNPRESSED_BYTES = 4 << 20,
    HALVING_BYTES = 1 << 20,
    /* The bounds of one step. */
    MOST_VISITS = 64,
    MOST_NS = 200 * 1000,
};

static uint32_t hand GH_GUARDED_BY(THREADS.lock);

static uint64_t patience_ns(void) {
    if (gh_quarantine_is_crowded())
        return GH_GRACE_NS;
    uint64_t bytes = GH_LOAD(gh_granted_bytes);
    uint64_t halvings = (bytes - GH_MIN(bytes, (uint64_t)UNPRESSED_BYTES)) / HALVING_BYTES;
    return GH_MAX((uint64_t)LONGEST_PATIENCE_NS >> GH_MIN(halvings, UINT64_C(32)), (uint64_t)GH_GRACE_NS);
}

/* The rest of these need the cache's lock. */

static void close_cache(struct gh_thread_cache *cache) {
    __atomic_store_n(&cache->state, GH_CACHE_CLOSED, __ATOMIC_SEQ_CST);
    cache->closed_ns = gh_now_ns();
}

/* False if it must wait for the grace period. */
static bool take(struct gh_thread_cache *cache) {
    if (cache->state == GH_CACHE_OPEN)
        return false;
    /* A shared cache is never used without the lock. */
    if (cache->state == GH_CACHE_CLOSED && !cache->shared && gh_now_ns() < cache->closed_ns + GH_GRACE_NS)
        return false;
    if (cache->state == GH_CACHE_CLOSED) {
        gh_cache_take_all(cache);
        if (!gh_pages_are_kept())
            gh_cache_drop_stacks(cache);
    }
    if (gh_quarantine_is_crowded())
        gh_quarantine_hand_over(cache);
    GH_STORE(gh_cache_is_in_use[cache->index], cache->quarantine != NULL);
    return true;
}

/* True if the cache is left closed. */
static bool visit(struct gh_thread_cache *cache, uint64_t now_ns) GH_REQUIRES(THREADS.lock) {
    if (gh_cache_is_orphan(cache)) {
        gh_cache_retire(cache);
        return false;
    }
    uint64_t activity = gh_cache_activity(cache);
    if (activity != cache->seen_activity || cache->seen_ns == 0) {
        cache->seen_activity = activity;
        cache->seen_ns = now_ns;
        return false;
    }
    if ((GH_LOAD(cache->state) == GH_CACHE_OPEN && now_ns < cache->seen_ns + patience_ns()) ||
        !gh_try_lock(&cache->lock))
        return false;
    if (cache->state == GH_CACHE_OPEN)
        close_cache(cache);
    bool taken = take(cache);
    gh_unlock(&cache->lock);
    return !taken;
}

bool gh_idle_step(uint64_t now_ms) {
    /* The coarse clock will do unless patience is short. */
    enum { COARSE_NS = 20 * NS_PER_MS };
    static uint64_t round_ns;
    static bool any_closed;
    uint64_t pause_ns = GH_LOAD(any_closed) ? GH_GRACE_NS : patience_ns() / 2;
    uint64_t due_ns = GH_LOAD(round_ns) + pause_ns;
    if (now_ms * NS_PER_MS + (pause_ns < COARSE_NS ? COARSE_NS : 0) < due_ns || gh_holds_all_locks)
        return false;
    uint64_t start_ns = gh_now_ns(), now_ns = start_ns;
    if (now_ns < due_ns || !gh_try_lock(&THREADS.lock))
        return false;
    if (hand == 0)
        GH_STORE(any_closed, false);
    for (unsigned visits = 0;
         hand < THREADS.cache_count && visits < MOST_VISITS && now_ns < start_ns + MOST_NS; hand++) {
        if (!GH_LOAD(gh_cache_is_in_use[hand]) || THREADS.caches[hand] == gh_this_cache)
            continue;
        if (visit(THREADS.caches[hand], now_ns))
            GH_STORE(any_closed, true);
        visits++;
        now_ns = gh_now_ns();
    }
    bool is_done = hand >= THREADS.cache_count;
    hand = is_done ? 0 : hand;
    GH_STORE(round_ns, is_done ? now_ns : 0);
    gh_unlock(&THREADS.lock);
    return !is_done;
}

/* True if any cache is left closed. */
static bool close_or_take_each(bool closing) GH_UNCHECKED_LOCKS {
    bool any_closed = false;
    gh_lock(&THREADS.lock);
    for (uint32_t index = 0; index < THREADS.cache_count; index++) {
        struct gh_thread_cache *cache = THREADS.caches[index];
        if (!cache || cache == gh_this_cache)
            continue;
        if (gh_cache_is_orphan(cache)) {
            gh_cache_retire(cache);
        } else if (GH_LOAD(gh_cache_is_in_use[index])) {
            gh_lock(&cache->lock);
            if (closing && cache->state == GH_CACHE_OPEN)
                close_cache(cache);
            any_closed |= !take(cache);
            gh_unlock(&cache->lock);
        }
    }
    gh_unlock(&THREADS.lock);
    return any_closed;
}

void gh_idle_take_all(void) {
    /* Another thread may then be stopped with its cache's lock. */
    if (gh_holds_all_locks || !close_or_take_each(true))
        return;
    uint64_t end_ns = gh_now_ns() + GH_GRACE_NS;
    uint32_t never_woken = 0;
    while (GH_SYSCALL(SYS_futex, &never_woken, FUTEX_WAIT_PRIVATE, 0,
                      &(struct timespec){.tv_nsec = GH_GRACE_NS}) == -EINTR &&
           gh_now_ns() < end_ns) {
    }
    close_or_take_each(false);
}
