#include "entry/helper_thread.h"

#include "base/sys.h"
#include "inspect/root.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

static void *run_once_listed(void *argument) {
    struct gh_helper_thread *helper = argument;
    GH_SYSCALL(SYS_prctl, PR_SET_NAME, helper->name);
    while (sem_wait(&helper->listed) != 0)
        continue;
    helper->run();
    return NULL;
}

/* On a busy machine a new thread may wait long for its first turn, so its creator lists it. The kernel names
 * a thread's CPU clock by the complement of its id, above three bits of flags. */
static uint32_t id_of(pthread_t thread) {
    clockid_t clock = 0;
    pthread_getcpuclockid(thread, &clock);
    return ~(uint32_t)clock >> 3;
}

int gh_start_helper_thread(struct gh_helper_thread *helper) {
    int saved_errno = errno;
    sigset_t all, before;
    pthread_t thread;
    sem_init(&helper->listed, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run_once_listed, helper);
    if (error == 0) {
        gh_root_add_helper_thread(id_of(thread));
        pthread_detach(thread);
        sem_post(&helper->listed);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved_errno;
    return error;
}
