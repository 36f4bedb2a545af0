#include "entry/start.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/options.h"
#include "entry/guarding.h"
#include "entry/neighbours.h"
#include "heap/heap.h"
#include "profile/profile.h"

#include <errno.h>

__attribute__((weak, visibility("default"))) const char *__scudo_default_options(void);

bool gh_started;

static struct gh_lock start_lock;

bool gh_is_starting(void) {
    return GH_LOAD(start_lock.word) != GH_UNLOCKED;
}

GH_COLD void gh_start_now(void) {
    int saved_errno = errno;
    /* Asked once and outside the lock: it is the host's code, and may allocate. */
    static bool asked;
    bool ask = __scudo_default_options && !__atomic_exchange_n(&asked, true, __ATOMIC_RELAXED);
    const char *scudo_defaults = ask ? __scudo_default_options() : NULL;

    gh_lock(&start_lock);
    bool is_first = !gh_started;
    if (is_first) {
        gh_now_ns();
        gh_options_load(scudo_defaults);
        gh_profile_start();
        gh_heap_start();
        gh_guarding_start();
        GH_PUBLISH(gh_started, true);
    }
    gh_unlock(&start_lock);
    if (is_first)
        gh_meet_neighbours();
    errno = saved_errno;
}
