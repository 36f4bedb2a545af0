/* The fork handlers. A child must not inherit a lock of ours from a thread that it does not have, so the
 * parent takes them all. Threads allocate while they hold other locks, so ours must be the last that fork
 * takes. */
#include "base/libc.h"
#include "entry/freeze.h"
#include "entry/start.h"
#include "heap/cache/threads.h"

#include <dlfcn.h>
#include <pthread.h>

#pragma weak dlsym

static _Thread_local bool took_locks;

static void before_fork(void) {
    /* A lone thread may fork in a signal handler that has interrupted it under a lock of ours. */
    took_locks = !gh_libc_is_only_thread();
    if (took_locks) {
        gh_libc_lock_streams();
        gh_freeze();
    }
}

static void in_parent(void) {
    if (took_locks) {
        gh_thaw();
        gh_libc_unlock_streams();
    }
}

static void in_child(void) {
    gh_threads_restart_in_child(took_locks);
    if (took_locks) {
        gh_thaw();
        gh_libc_reset_streams_in_child();
    }
}

__attribute__((constructor(101))) static void register_handlers(void) {
    static bool registered;
    /* Our first call to libc may start a sanitizer, which then registers handlers of its own. */
    if (!gh_is_starting())
        gh_start();
    if (!__atomic_exchange_n(&registered, true, __ATOMIC_RELAXED))
        (void)pthread_atfork(before_fork, in_parent, in_child);
}

typedef int registrar(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *module);

/* What glibc's pthread_atfork calls. The handlers that are registered first prepare last, and the host's
 * libraries may register theirs before our constructor has run. A static program that can fork gets libc's
 * definition.
 */
GH_EXPORT __attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
                                                      void (*child)(void), void *module) {
    static registrar *known_next;
    register_handlers();
    registrar *next = GH_LOAD(known_next);
    if (!next && dlsym) {
        next = (registrar *)dlsym(RTLD_NEXT, "__register_atfork");
        GH_STORE(known_next, next);
    }
    return next ? next(prepare, parent, child, module) : 0;
}
