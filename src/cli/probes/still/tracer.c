#include "cli/probes/still/tracer.h"

#include "base/clock.h"
#include "base/sys.h"
#include "cli/common/memory.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10, LOOK_NS = 100 * 1000 * 1000 };
enum { IDLE, BUSY };

struct gh_tracer {
    struct gh_traced *traced;
    gh_tracer_step *step; /* NULL ends it */
    long result;
    uint32_t turn;
    bool is_thread, is_gone;
    pid_t owner, process;
    pthread_t thread;
    _Alignas(16) char stack[STACK_BYTES];
};

static void pass_turn(struct gh_tracer *tracer, uint32_t turn) {
    GH_PUBLISH(tracer->turn, turn);
    GH_SYSCALL(SYS_futex, &tracer->turn, FUTEX_WAKE_PRIVATE, 1);
}

/* False if the owner has died already. */
static bool die_with_owner(const struct gh_tracer *tracer, int signal) {
    return tracer->is_thread ||
           (GH_SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, signal) == 0 && GH_SYSCALL(SYS_getppid) == tracer->owner);
}

static int serve(void *argument) {
    struct gh_tracer *tracer = argument;
    if (!tracer->is_thread)
        GH_SYSCALL(SYS_setpgid, 0, 0);
    GH_SYSCALL(SYS_prctl, PR_SET_NAME, "gh-tracer");
    GH_SYSCALL(SYS_prctl, PR_SET_TIMERSLACK, 1000);
    while (die_with_owner(tracer, SIGKILL)) {
        while (GH_ACQUIRE(tracer->turn) == IDLE)
            GH_SYSCALL(SYS_futex, &tracer->turn, FUTEX_WAIT_PRIVATE, IDLE);
        if (!tracer->step || !die_with_owner(tracer, 0))
            break;
        tracer->result = tracer->step(tracer->traced);
        pass_turn(tracer, IDLE);
    }
    return 0;
}

static void *serve_as_thread(void *tracer) {
    serve(tracer);
    return NULL;
}

struct gh_tracer *gh_tracer_start(struct gh_traced *traced, bool is_thread) {
    struct gh_tracer *tracer = xcalloc(1, sizeof *tracer);
    tracer->traced = traced;
    tracer->is_thread = is_thread;
    tracer->owner = getpid();
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = 0;
    if (is_thread) {
        error = pthread_create(&tracer->thread, NULL, serve_as_thread, tracer);
    } else {
        /* Its end sends no signal, and a wait for any child does not see it. */
        tracer->process = clone(serve, tracer->stack + STACK_BYTES, CLONE_VM | CLONE_FILES, tracer);
        error = tracer->process < 0 ? errno : 0;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!error)
        return tracer;
    free(tracer);
    errno = error;
    return NULL;
}

static void end_process(struct gh_tracer *tracer) {
    if (!tracer->is_gone) {
        kill(tracer->process, SIGKILL);
        (void)TEMP_FAILURE_RETRY(waitpid(tracer->process, NULL, (int)__WCLONE));
    }
    tracer->is_gone = true;
}

long gh_tracer_run(struct gh_tracer *tracer, gh_tracer_step *step, uint64_t limit_ms) {
    tracer->step = step;
    pass_turn(tracer, BUSY);
    /* Counted, and not read from a clock, so that it does not run out while we are suspended. */
    for (uint64_t looks = limit_ms * 1000000 / LOOK_NS;
         !tracer->is_gone && GH_ACQUIRE(tracer->turn) == BUSY;) {
        long woken = GH_SYSCALL(SYS_futex, &tracer->turn, FUTEX_WAIT_PRIVATE, BUSY,
                                &(struct timespec){.tv_nsec = LOOK_NS});
        if (woken != -ETIMEDOUT || tracer->is_thread)
            continue;
        tracer->is_gone = GH_SYSCALL(SYS_wait4, tracer->process, NULL, __WCLONE | WNOHANG) != 0;
        /* Attaching waits for an exec, which in turn waits for the threads that we trace. */
        if (looks-- == 0)
            end_process(tracer);
    }
    return tracer->is_gone ? -ETIME : tracer->result;
}

void gh_tracer_end(struct gh_tracer *tracer) {
    if (!tracer)
        return;
    tracer->step = NULL;
    pass_turn(tracer, BUSY);
    if (tracer->is_thread)
        pthread_join(tracer->thread, NULL);
    else if (!tracer->is_gone)
        (void)TEMP_FAILURE_RETRY(waitpid(tracer->process, NULL, (int)__WCLONE));
    free(tracer);
}
