#include "heap/cache/threads.h"

#include "heap/cache/history.h"
#include "heap/cache/quarantine.h"
#include "heap/pages/pages.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>

#define THREADS (gh_heap_books.threads)

enum {
    SHARED_CACHES = 16, /* the first entries of the table */
    FIRST_CAPACITY = 256,
    /* While the heap is small and locked, only this many threads get a cache, and the rest share one. */
    COARSE_CACHES = 3,
};

enum life { NEW, ATTACHED, ENDING, ENDED };

struct gh_thread_cache gh_no_cache;
_Thread_local struct gh_thread_cache *gh_this_cache = &gh_no_cache;
bool gh_cache_is_in_use[GH_MAX_THREAD_CACHES];

static _Thread_local struct {
    uint8_t life;
    uint8_t rounds;       /* of key destructors so far */
    uint8_t shared_cache; /* 1 + its index, or 0 */
    uint32_t activity;    /* at the last of those rounds */
} this_thread;

/* The table starts small, since even untouched addresses count against limits. */
static struct gh_thread_cache *first_caches[FIRST_CAPACITY], **caches = first_caches;
/* An address in each cache's thread's static TLS, which glibc keeps at the top of its stack, with the lowest
 * bit set while the thread counts as live. */
static uintptr_t first_homes[FIRST_CAPACITY], *homes = first_homes;
static struct gh_random seeds;
static uint32_t generation;
static uint32_t locked_shared; /* bit n: gh_threads_lock_all has locked shared cache n */
static pthread_key_t exit_key;
static bool has_exit_key;
static void (*after_exit)(void);

/* ---- The table ---- */

static bool grow_table(void) GH_REQUIRES(THREADS.lock) {
    enum { COLUMN_BYTES = GH_MAX_THREAD_CACHES * sizeof(uintptr_t) };
    char *table = gh_metadata_take(2 * COLUMN_BYTES / GH_UNIT_BYTES, false);
    if (!table)
        return false;
    gh_pages_clear((uintptr_t)table, (uintptr_t)table + 2 * (size_t)COLUMN_BYTES);
    homes = memcpy(table + COLUMN_BYTES, first_homes, sizeof first_homes);
    GH_PUBLISH(caches, (struct gh_thread_cache **)memcpy(table, (void *)first_caches, sizeof first_caches));
    GH_PUBLISH(THREADS.caches, caches);
    return true;
}

static struct gh_thread_cache *create(uint32_t index) GH_REQUIRES(THREADS.lock) {
    if (index >= FIRST_CAPACITY && caches == first_caches && !grow_table())
        return NULL;
    struct gh_thread_cache *cache = gh_metadata_take(GH_CACHE_UNITS, false);
    if (!cache)
        return NULL;
    gh_cache_init(cache, index, index < SHARED_CACHES, &seeds);
    cache->generation = generation;
    GH_PUBLISH(caches[index], cache);
    GH_STORE(THREADS.cache_count, GH_MAX(THREADS.cache_count, index + 1));
    return cache;
}

bool gh_cache_is_orphan(const struct gh_thread_cache *cache) {
    return !cache->shared && cache->generation != generation;
}

#ifdef GH_CHECKED
bool gh_threads_were_orphaned(void) {
    return generation > 0;
}
#endif

static void stop_counting(const struct gh_thread_cache *cache) GH_REQUIRES(THREADS.lock) {
    if ((homes[cache->index] & 1) && !gh_cache_is_orphan(cache))
        GH_STORE(THREADS.live, THREADS.live - 1);
    homes[cache->index] &= ~(uintptr_t)1;
}

static void empty(struct gh_thread_cache *cache) {
    gh_quarantine_hand_over(cache);
    gh_cache_take_all(cache);
}

/* An orphan whose thread was under its lock may be half updated, so what it holds is lost to the child. */
void gh_cache_retire(struct gh_thread_cache *cache) GH_UNCHECKED_LOCKS {
    GH_ASSERT(!cache->shared && cache != gh_this_cache);
    if (gh_cache_is_orphan(cache) && cache->lock.word != GH_UNLOCKED) {
        gh_quarantine_abandon(cache);
        gh_cache_abandon_slots(cache);
    }
    empty(cache);
    gh_history_close(cache);
    stop_counting(cache);
    GH_PUBLISH(THREADS.retirements, THREADS.retirements + 1);
    GH_ADD(THREADS.retired_live_bytes, cache->live_bytes);
    THREADS.retired_lock_waits += cache->lock.waits;
    for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++)
        THREADS.retired_popped[size_class] += cache->bins[size_class].popped;
    homes[cache->index] = 0;
    GH_STORE(gh_cache_is_in_use[cache->index], false);
    GH_STORE(caches[cache->index], NULL);
    GH_PUBLISH(THREADS.retirements, THREADS.retirements + 1);
    while (THREADS.cache_count > 0 && !caches[THREADS.cache_count - 1])
        GH_STORE(THREADS.cache_count, THREADS.cache_count - 1);
    cache->self = NULL;
    gh_metadata_give(cache, GH_CACHE_UNITS);
}

uint64_t gh_threads_live_bytes(void) {
    gh_lock(&THREADS.lock);
    int64_t bytes = GH_LOAD(THREADS.retired_live_bytes);
    for (uint32_t index = 0; index < THREADS.cache_count; index++)
        bytes += caches[index] ? GH_LOAD(caches[index]->live_bytes) : 0;
    gh_unlock(&THREADS.lock);
    /* Threads that run meanwhile may be seen to free a block and not to have allocated it. */
    return (uint64_t)GH_MAX(bytes, 0);
}

/* ---- A thread's life ---- */

static uintptr_t home(void) {
    return (uintptr_t)&gh_this_cache;
}

/* The host's destructors run in the same rounds as this one, so it asks for another round while they use the
 * heap. */
static void on_thread_exit(void *unused) {
    struct gh_thread_cache *cache = gh_this_cache;
    /* A value that was set after a thread's last destructor stays behind in the stack that glibc reuses. */
    if (cache == &gh_no_cache)
        return;
    uint32_t activity = (uint32_t)(gh_cache_activity(cache) * UINT64_C(0x100000001) >> 32);
    bool is_quiet = this_thread.life == ENDING && activity == this_thread.activity;
    this_thread.activity = activity;
    if (!is_quiet && ++this_thread.rounds < PTHREAD_DESTRUCTOR_ITERATIONS &&
        pthread_setspecific(exit_key, unused) == 0) {
        this_thread.life = ENDING;
        gh_lock(&THREADS.lock);
        stop_counting(cache);
        gh_unlock(&THREADS.lock);
        return;
    }
    this_thread.life = ENDED;
    gh_this_cache = &gh_no_cache;
    /* Most of the work, outside the table's lock. */
    gh_cache_enter(cache);
    empty(cache);
    gh_cache_leave(cache);
    gh_lock(&THREADS.lock);
    gh_cache_retire(cache);
    gh_unlock(&THREADS.lock);
    after_exit();
}

void gh_threads_start(struct gh_random *random, void (*exit_hook)(void)) {
    THREADS.caches = caches;
    after_exit = exit_hook;
    gh_random_split(random, &seeds);
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

/* A thread that first allocates in its last destructors ends with its cache attached. glibc reuses stacks, so
 * a later thread finds that cache under its own address. */
static uint32_t vacant_index(void) GH_REQUIRES(THREADS.lock) {
    uint32_t vacant = GH_MAX(THREADS.cache_count, (uint32_t)SHARED_CACHES);
    for (uint32_t index = vacant; index-- > SHARED_CACHES;) {
        if ((homes[index] & ~(uintptr_t)1) == home())
            gh_cache_retire(caches[index]);
        vacant = homes[index] ? vacant : index;
    }
    return vacant;
}

/* This and shared_index are asked again under the lock, where threads that start together wait in line. */
static bool must_share(void) {
    return GH_LOAD(gh_mode.coarse) && GH_LOAD(THREADS.live) >= COARSE_CACHES;
}

static uint32_t shared_index(void) {
    return GH_LOAD(gh_mode.coarse) ? 0 : this_thread.shared_cache - 1U;
}

static struct gh_thread_cache *attach(void) {
    gh_lock(&THREADS.lock);
    uint32_t index = vacant_index();
    struct gh_thread_cache *cache = index < GH_MAX_THREAD_CACHES && !must_share() ? create(index) : NULL;
    if (cache) {
        homes[index] = home() | 1;
        GH_STORE(THREADS.live, THREADS.live + 1);
        GH_STORE(THREADS.seen, THREADS.seen + 1);
    }
    gh_unlock(&THREADS.lock);
    if (!cache) {
        this_thread.life = index < GH_MAX_THREAD_CACHES ? NEW : ENDED;
        return NULL;
    }
    /* First, because pthread_setspecific may allocate. */
    this_thread.life = ATTACHED;
    gh_this_cache = cache;
    if (has_exit_key)
        (void)pthread_setspecific(exit_key, &exit_key);
    return cache;
}

struct gh_thread_cache *gh_thread_find_cache(bool may_attach) {
    static uint32_t next_shared;
    GH_ASSERT(this_thread.life == NEW || this_thread.life == ENDED);
    may_attach &= this_thread.life == NEW && !must_share();
    struct gh_thread_cache *cache = may_attach ? attach() : NULL;
    if (cache)
        return cache;
    if (!this_thread.shared_cache)
        this_thread.shared_cache = (uint8_t)(1 + GH_ADD(next_shared, 1) % SHARED_CACHES);
    cache = GH_ACQUIRE(GH_ACQUIRE(caches)[shared_index()]);
    if (GH_UNLIKELY(!cache)) {
        gh_lock(&THREADS.lock);
        uint32_t index = shared_index();
        cache = caches[index] ? caches[index] : create(index);
        gh_unlock(&THREADS.lock);
    }
    return cache;
}

/* ---- Fork ---- */

/* A thread's own cache needs no lock here: a child never uses another's again. */
void gh_threads_lock_all(void) GH_UNCHECKED_LOCKS {
    gh_lock(&THREADS.lock);
    locked_shared = 0;
    for (uint32_t index = 0; index < SHARED_CACHES; index++)
        if (caches[index]) {
            gh_lock(&caches[index]->lock);
            locked_shared |= 1U << index;
        }
}

void gh_threads_unlock_all(void) GH_UNCHECKED_LOCKS {
    for (uint32_t left = locked_shared; left; left &= left - 1)
        gh_unlock(&caches[gh_lowest_bit(left)]->lock);
    gh_unlock(&THREADS.lock);
}

void gh_threads_restart_in_child(bool had_threads) {
    gh_random_seed(&seeds);
    generation += had_threads;
    for (uint32_t index = 0; index < SHARED_CACHES; index++)
        if (caches[index])
            gh_random_split(&seeds, &caches[index]->random);
    bool has_cache = gh_this_cache != &gh_no_cache;
    if (has_cache) {
        gh_this_cache->generation = generation;
        gh_random_split(&seeds, &gh_this_cache->random);
    }
    THREADS.seen = has_cache;
    THREADS.live = has_cache && (homes[gh_this_cache->index] & 1);
}
