#include "profile/brief_lock.h"

#include "base/sys.h"

#include <linux/futex.h>
#include <time.h>

enum { SPINS = 200, NAPS = 50, NAP_NS = 150000, STUCK_LOCKS = 4 };

/* Those for which a wait has run out. */
static const struct gh_lock *stuck[STUCK_LOCKS];

static const struct gh_lock **place_of(const struct gh_lock *lock) {
    for (size_t i = 0; i < STUCK_LOCKS; i++)
        if (GH_LOAD(stuck[i]) == lock)
            return &stuck[i];
    return NULL;
}

/* It naps and does not queue: a waiter that gave up could swallow the wake-up of one that will not. */
GH_COLD static bool wait_briefly(struct gh_lock *lock) GH_UNCHECKED_LOCKS {
    if (place_of(lock))
        return false;
    uint32_t asleep = 0;
    for (int attempt = 0; attempt < SPINS + NAPS; attempt++) {
        if (attempt >= SPINS)
            GH_SYSCALL(SYS_futex, &asleep, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_nsec = NAP_NS});
        if (GH_LOAD(lock->word) == GH_UNLOCKED && gh_try_lock(lock))
            return true;
    }
    const struct gh_lock **place = place_of(lock) ? NULL : place_of(NULL);
    if (place)
        GH_STORE(*place, lock);
    return false;
}

bool gh_lock_briefly(struct gh_lock *lock) GH_UNCHECKED_LOCKS {
    if (!gh_try_lock(lock))
        return wait_briefly(lock);
    const struct gh_lock **place = place_of(lock);
    if (GH_UNLIKELY(place))
        GH_STORE(*place, NULL);
    return true;
}
