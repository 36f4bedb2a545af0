/* The library's one kind of lock: a futex word that spins briefly. All zeroes is unlocked.
 *
 * Lock order, outermost first. Except around fork, a thread holds one thread cache's lock at most, and waits
 * for no shard while it has another.
 *
 *   the profiler's locks, the table of thread caches, a thread cache, the common quarantine, a shard of
 * spans, large blocks, state arrays, a page pool, the page map, the release policy, guarded blocks
 */
#ifndef GH_BASE_LOCK_H
#define GH_BASE_LOCK_H

#include "base/libc.h"

#ifdef __clang__
#define GH_LOCK_NOTE(...) __attribute__((__VA_ARGS__))
#else
#define GH_LOCK_NOTE(...)
#endif
#define GH_GUARDED_BY(lock) GH_LOCK_NOTE(guarded_by(lock))
#define GH_REQUIRES(...) GH_LOCK_NOTE(requires_capability(__VA_ARGS__))
#define GH_ACQUIRES(...) GH_LOCK_NOTE(acquire_capability(__VA_ARGS__))
#define GH_RELEASES(...) GH_LOCK_NOTE(release_capability(__VA_ARGS__))
/* For a function whose locks the analysis cannot follow: a lock picked at run time, or all locks at once. */
#define GH_UNCHECKED_LOCKS GH_LOCK_NOTE(no_thread_safety_analysis)

struct GH_LOCK_NOTE(capability("mutex")) gh_lock {
    uint32_t word;
    uint32_t waits; /* times that a thread had to sleep for it */
};

/* Around fork and under malloc_disable every lock of the library is held at once, and the thread that took
 * them can still allocate. Any thread may end a malloc_disable, so the holder uses the locks only in a
 * *turn*, which one thread has at a time. Turns nest, and within one, locking does nothing.
 *
 * The flag is set during a turn and in the holder. After another thread has dropped the locks, the holder
 * finds that out at its next lock. */
extern GH_HIDDEN _Thread_local bool gh_holds_all_locks;

void gh_begin_turn(void);
void gh_end_turn(void);
/* Begins one only if this thread is the holder, or is in one. */
bool gh_begin_turn_as_holder(void);
/* In a turn: makes this thread the holder, or nobody. */
void gh_set_holder(bool is_this_thread);

enum { GH_UNLOCKED, GH_LOCKED, GH_LOCKED_WITH_WAITERS };

void gh_lock_wait(struct gh_lock *lock);
void gh_lock_wake(struct gh_lock *lock);

GH_INLINE bool gh_try_lock(struct gh_lock *lock)
    GH_LOCK_NOTE(try_acquire_capability(true, lock)) GH_UNCHECKED_LOCKS {
    uint32_t expected = GH_UNLOCKED;
    if (GH_UNLIKELY(gh_holds_all_locks) && gh_begin_turn_as_holder())
        return true;
    /* A lone thread needs no atomic operation. The word is still set, for a reader in another process. */
    if (gh_libc_never_had_threads() && GH_LOAD(lock->word) == GH_UNLOCKED) {
        GH_STORE(lock->word, GH_LOCKED);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        return true;
    }
    return __atomic_compare_exchange_n(&lock->word, &expected, GH_LOCKED, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

GH_INLINE void gh_lock(struct gh_lock *lock) GH_ACQUIRES(lock) GH_UNCHECKED_LOCKS {
    if (!gh_try_lock(lock))
        gh_lock_wait(lock);
}

GH_INLINE void gh_unlock(struct gh_lock *lock) GH_RELEASES(lock) GH_UNCHECKED_LOCKS {
    if (GH_UNLIKELY(gh_holds_all_locks))
        gh_end_turn();
    else if (gh_libc_never_had_threads())
        GH_PUBLISH(lock->word, GH_UNLOCKED);
    else if (__atomic_exchange_n(&lock->word, GH_UNLOCKED, __ATOMIC_RELEASE) == GH_LOCKED_WITH_WAITERS)
        gh_lock_wake(lock);
}

#endif
