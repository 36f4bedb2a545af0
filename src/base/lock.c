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
