#include "heap/release.h"

#include "base/clock.h"
#include "heap/cache/idle.h"
#include "heap/cache/threads.h"
#include "heap/common/counters.h"
#include "heap/common/policy.h"
#include "heap/pages/pages.h"
#include "heap/spans/shard.h"

#define BLOCKS (&gh_heap_books.blocks)
#define METADATA (&gh_heap_books.metadata)
#define RELEASE (gh_heap_books.release)

enum {
    /* One call stops at whichever of these comes first. */
    MOST_BYTES = 8 << 20,
    MOST_NS = 200 * 1000,

    /* Calls between two ticks. A thread that has paused starts again from one, and doubles it. */
    MOST_CALLS = 256,
    MOST_CALLS_WITH_MUCH_FREE = 64,
    PAUSE_MS = 16,
    AGEING_MS = 1000,
};

struct gh_lock gh_release_lock;

static struct gh_policy policy GH_GUARDED_BY(gh_release_lock);

/* While the heap stays within these, the policy has nothing to learn and nothing to ask. */
static struct {
    _Alignas(64) uint64_t least_bytes;
    uint64_t most_bytes, firm_bytes, faulted_bytes, until_ms;
} calm;

static bool any_stirred_due;

static struct gh_usage usage(void) {
    uint64_t unused_bytes = GH_LOAD(RELEASE.sparse_bytes) + GH_LOAD(RELEASE.thinned_bytes);
    uint64_t used_bytes =
        gh_units_to_bytes(GH_LOAD(BLOCKS->used_units)) + GH_LOAD(gh_heap_books.large.own_mapping_bytes);
    return (struct gh_usage){used_bytes - GH_MIN(used_bytes, unused_bytes), gh_retained_bytes(),
                             GH_LOAD(RELEASE.sparse_bytes), GH_LOAD(RELEASE.faulted_bytes),
                             GH_LOAD(RELEASE.released_bytes)};
}

static uint64_t firm_bytes(void) {
    return gh_units_to_bytes(GH_LOAD(BLOCKS->firm_units) + GH_LOAD(METADATA->firm_units)) +
           GH_LOAD(RELEASE.sparse_bytes);
}

static struct gh_targets ask_policy(void) {
    gh_lock(&gh_release_lock);
    struct gh_targets targets = gh_policy_step(&policy, usage(), gh_coarse_ms());
    uint64_t kept_bytes = GH_LOAD(gh_mode.kept_bytes);
    targets =
        (struct gh_targets){GH_MAX(targets.allowance_bytes, kept_bytes),
                            GH_MAX(targets.free_bytes, kept_bytes), GH_MAX(targets.firm_bytes, kept_bytes)};
    GH_STORE(gh_heap_books.allowance_bytes, targets.allowance_bytes);
    GH_STORE(calm.least_bytes, policy.least_free_bytes);
    GH_STORE(calm.most_bytes, targets.free_bytes);
    GH_STORE(calm.firm_bytes, targets.firm_bytes);
    GH_STORE(calm.faulted_bytes, policy.last.faulted_bytes);
    GH_STORE(calm.until_ms, policy.period_end_ms);
    gh_unlock(&gh_release_lock);
    return targets;
}

/* One piece. Gives its bytes, or 0 if there is nothing to do. */
static size_t release_piece(struct gh_targets targets) {
    uint64_t free_bytes = gh_retained_bytes();
    bool releasing = free_bytes > targets.free_bytes;
    if (!releasing && firm_bytes() <= targets.firm_bytes) {
        size_t bytes = GH_LOAD(any_stirred_due) ? gh_spans_sweep_stirred() : 0;
        if (bytes == 0 && GH_LOAD(any_stirred_due))
            GH_STORE(any_stirred_due, false);
        return bytes;
    }
    uint64_t block_units = releasing ? GH_LOAD(BLOCKS->dirty_units) : GH_LOAD(BLOCKS->firm_units);
    uint64_t metadata_units = releasing ? GH_LOAD(METADATA->dirty_units) : GH_LOAD(METADATA->firm_units);
    struct gh_pool *pool = metadata_units > block_units ? METADATA : BLOCKS;
    uint64_t pool_bytes = gh_units_to_bytes(GH_MAX(metadata_units, block_units));
    /* Whole units cost fewer system calls, but the last few are the rest of a huge page, or about to be used.
     */
    if (GH_LOAD(RELEASE.sparse_bytes) > 0 && pool_bytes <= GH_HUGE_BYTES)
        return gh_spans_sweep();
    return releasing ? gh_pages_release(pool, free_bytes - targets.free_bytes) : gh_pages_offer(pool);
}

GH_NOINLINE static bool work(size_t block_bytes) {
    struct gh_targets targets = ask_policy();
    size_t done_bytes = release_piece(targets);
    if (done_bytes == 0)
        return false;
    uint64_t end_ns = gh_now_ns() + MOST_NS;
    size_t bytes = done_bytes;
    while (bytes && (done_bytes < block_bytes || (done_bytes < MOST_BYTES && gh_now_ns() < end_ns))) {
        bytes = release_piece(targets);
        done_bytes += bytes;
    }
    ask_policy();
    return bytes != 0;
}

bool gh_release_step(size_t block_bytes) {
    uint64_t free_bytes = gh_retained_bytes();
    if (GH_LIKELY(free_bytes >= GH_LOAD(calm.least_bytes) && free_bytes <= GH_LOAD(calm.most_bytes) &&
                  GH_LOAD(RELEASE.faulted_bytes) == GH_LOAD(calm.faulted_bytes) &&
                  (free_bytes <= GH_POLICY_FIRM_BYTES || firm_bytes() <= GH_LOAD(calm.firm_bytes))))
        return false;
    return work(block_bytes);
}

void gh_release_tick(struct gh_thread_cache *cache) {
    uint64_t now_ms = gh_coarse_ms();
    /* Only the lock makes a shared cache the caller's. */
    bool locked = cache->shared || cache->hand_place || now_ms >= cache->aged_ms + AGEING_MS;
    if (locked)
        gh_cache_enter(cache);
    if (now_ms >= cache->aged_ms + AGEING_MS && (cache->aged_ms == 0 || gh_cache_age(cache)))
        cache->aged_ms = now_ms;
    uint32_t most_calls =
        gh_retained_bytes() > 2 * (uint64_t)GH_POLICY_BASE_BYTES ? MOST_CALLS_WITH_MUCH_FREE : MOST_CALLS;
    cache->tick_calls =
        now_ms >= cache->ticked_ms + PAUSE_MS ? 0 : GH_MIN(2 * cache->tick_calls + 1, most_calls);
    cache->ticked_ms = now_ms;
    GH_STORE(cache->ticks, cache->ticks + 1);
    GH_STORE(cache->calls_left, (int32_t)cache->tick_calls);
    if (locked)
        gh_cache_leave(cache);

    bool is_unfinished = gh_idle_step(now_ms);
    bool period_is_over = now_ms >= GH_LOAD(calm.until_ms);
    if (period_is_over && !gh_pages_are_kept() && gh_spans_mark_stirred())
        GH_STORE(any_stirred_due, true);
    is_unfinished |= period_is_over || GH_LOAD(any_stirred_due) ? work(0) : gh_release_step(0);
    gh_release_urge(cache, is_unfinished);
}

static void restart_policy(int64_t interval_ms) {
    gh_lock(&gh_release_lock);
    GH_STORE(gh_heap_books.release_interval_ms, interval_ms);
    gh_policy_restart(&policy, usage(), interval_ms);
    gh_unlock(&gh_release_lock);
    ask_policy();
}

/* No more than there is now, whatever other threads free meanwhile. */
static void release_pool(struct gh_pool *pool) {
    size_t left_bytes = gh_units_to_bytes(GH_LOAD(pool->dirty_units));
    for (size_t bytes; left_bytes > 0 && (bytes = gh_pages_release(pool, left_bytes));)
        left_bytes -= GH_MIN(left_bytes, bytes);
}

bool gh_release_now(enum gh_purge purge) {
    uint64_t releases = GH_LOAD(RELEASE.releases);
    if (purge >= GH_PURGE_CACHES) {
        struct gh_thread_cache *cache = gh_this_cache;
        if (cache != &gh_no_cache) {
            gh_cache_enter(cache);
            gh_cache_empty(cache);
            gh_cache_leave(cache);
        }
        gh_idle_take_all();
    }
    if (purge == GH_PURGE_SPANS) {
        gh_spans_sweep_all();
        gh_pages_retry_refused();
    }
    release_pool(BLOCKS);
    release_pool(METADATA);
    restart_policy(GH_LOAD(gh_heap_books.release_interval_ms));
    return GH_LOAD(RELEASE.releases) != releases;
}

void gh_release_keep(uint64_t bytes) {
    GH_STORE(gh_mode.kept_bytes, bytes);
    ask_policy();
}

void gh_release_set_interval(int64_t interval_ms) {
    restart_policy(interval_ms);
    gh_release_step(gh_retained_bytes());
}
