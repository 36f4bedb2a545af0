/* The option allow_inspect. Yama keeps the permission for one process, so a forked child asks again. */
#include "base/options.h"
#include "base/sys.h"
#include "entry/start.h"

#include <pthread.h>
#include <sys/prctl.h>

/* A kernel without Yama refuses, and needs no permission. */
static void allow_any_reader(void) {
    GH_SYSCALL(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

__attribute__((constructor(101))) static void allow_inspect(void) {
    gh_start();
    if (!gh_options.allow_inspect)
        return;
    allow_any_reader();
    pthread_atfork(NULL, NULL, allow_any_reader);
}
