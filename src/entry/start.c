#include "entry/start.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/options.h"
#include "entry/freeze.h"
#include "heap/heap.h"
#include "profile/profile.h"

#include <errno.h>
#include <pthread.h>

__attribute__((weak, visibility("default"))) const char *__scudo_default_options(void);

bool gh_started;

static struct gh_lock start_lock;

static void in_forked_child(void) {
    gh_heap_adopt_after_fork();
    gh_thaw();
}

GH_COLD void gh_start_now(void) {
    int saved_errno = errno;
    /* Asked once and outside the lock: it is the host's code, and may allocate. */
    static bool asked;
    bool ask = __scudo_default_options && !__atomic_exchange_n(&asked, true, __ATOMIC_RELAXED);
    const char *scudo_defaults = ask ? __scudo_default_options() : NULL;

    gh_lock(&start_lock);
    bool first = !gh_started;
    if (first) {
        gh_now_ns();
        gh_options_load(scudo_defaults);
        gh_profile_start();
        gh_heap_start();
        GH_PUBLISH(gh_started, true);
    }
    gh_unlock(&start_lock);
    /* As early as can be: the handlers that are registered first take their locks last. */
    if (first)
        (void)pthread_atfork(gh_freeze, gh_thaw, in_forked_child);
    errno = saved_errno;
}

__attribute__((constructor(101))) static void start_at_load(void) {
    gh_start();
}
