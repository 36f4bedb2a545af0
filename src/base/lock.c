#include "base/lock.h"

#include "base/sys.h"

#include <linux/futex.h>

_Thread_local bool gh_holds_all_locks;

/* Most locks are held for well under a microsecond, which is less than going to sleep costs. */
enum { SPINS = 100 };

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

void gh_lock_wait(struct gh_lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        uint32_t expected = GH_UNLOCKED;
        if (GH_LOAD(lock->word) == GH_UNLOCKED &&
            __atomic_compare_exchange_n(&lock->word, &expected, GH_LOCKED, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return;
        relax();
    }
    GH_ADD(lock->waits, 1);
    while (__atomic_exchange_n(&lock->word, GH_LOCKED_WITH_WAITERS, __ATOMIC_ACQUIRE) != GH_UNLOCKED)
        GH_SYSCALL(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, GH_LOCKED_WITH_WAITERS, NULL);
}

void gh_lock_wake(struct gh_lock *lock) {
    GH_SYSCALL(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}

/* A thread is known by the address of its flag. */
static struct {
    struct gh_lock lock;
    const bool *user, *holder;
    unsigned depth;
} turn;

GH_COLD void gh_begin_turn(void) {
    if (GH_LOAD(turn.user) != &gh_holds_all_locks) {
        gh_lock_wait(&turn.lock);
        GH_STORE(turn.user, &gh_holds_all_locks);
    }
    turn.depth++;
    gh_holds_all_locks = true;
}

GH_COLD void gh_end_turn(void) {
    if (--turn.depth > 0)
        return;
    gh_holds_all_locks = turn.holder == &gh_holds_all_locks;
    GH_STORE(turn.user, NULL);
    if (__atomic_exchange_n(&turn.lock.word, GH_UNLOCKED, __ATOMIC_RELEASE) == GH_LOCKED_WITH_WAITERS)
        gh_lock_wake(&turn.lock);
}

GH_COLD bool gh_begin_turn_as_holder(void) {
    gh_begin_turn();
    if (turn.depth > 1 || turn.holder == &gh_holds_all_locks)
        return true;
    gh_end_turn();
    return false;
}

void gh_set_holder(bool is_this_thread) {
    turn.holder = is_this_thread ? &gh_holds_all_locks : NULL;
}
