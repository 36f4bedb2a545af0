#include "entry/helper_thread.h"

#include "base/sys.h"
#include "inspect/root.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static bool starter_has_ended;

static void note_end_of_starter(void *value) {
    (void)value;
    GH_STORE(starter_has_ended, true);
}

/* Helpers start in a constructor or in a forked child, so never two at once. */
static void watch_starter(void) {
    static pthread_key_t key;
    static bool has_key;
    has_key = has_key || pthread_key_create(&key, note_end_of_starter) == 0;
    GH_STORE(starter_has_ended, !has_key || pthread_setspecific(key, &key) != 0);
}

/* The link `exe` goes with the main thread, and `task` has two links more than there are threads, that one
 * too. */
bool gh_helper_should_end(void) {
    char target;
    struct stat tasks;
    long link = GH_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &target, 1);
    if (link > 0)
        return false;
    if (link != -ENOENT || GH_SYSCALL(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) != 0)
        return GH_LOAD(starter_has_ended);
    uint64_t helpers = 0;
    for (size_t i = 0; i < GH_HELPER_THREADS; i++)
        helpers += GH_LOAD(gh_root.helper_threads[i]) != 0;
    return tasks.st_nlink <= 2 + 1 + helpers;
}

static void *run_once_listed(void *argument) {
    struct gh_helper_thread *helper = argument;
    GH_SYSCALL(SYS_prctl, PR_SET_NAME, helper->name);
    while (sem_wait(&helper->listed) != 0)
        continue;
    helper->run();
    uint32_t id = (uint32_t)GH_SYSCALL(SYS_gettid);
    for (size_t i = 0; i < GH_HELPER_THREADS; i++)
        if (GH_LOAD(gh_root.helper_threads[i]) == id)
            GH_STORE(gh_root.helper_threads[i], 0);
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
    watch_starter();
    sem_init(&helper->listed, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&helper->thread, NULL, run_once_listed, helper);
    if (error == 0) {
        gh_root_add_helper_thread(id_of(helper->thread));
        if (!helper->is_joinable)
            pthread_detach(helper->thread);
        sem_post(&helper->listed);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved_errno;
    return error;
}
