#include "instructions.h"

#include "support.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

void mark_start(void) {
    CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    raise(SIGUSR1);
}

void mark_end(void) {
    raise(SIGUSR2);
}

static int wait_for_stop(pid_t *thread) {
    int status;
    CHECK((*thread = waitpid(-1, &status, __WALL)) > 0 && WIFSTOPPED(status));
    return WSTOPSIG(status);
}

/* Each step is two context switches, which are cheapest on one processor. */
static void stay_on_this_processor(void) {
    cpu_set_t processors;
    CPU_ZERO(&processors);
    CPU_SET(sched_getcpu(), &processors);
    sched_setaffinity(0, sizeof processors, &processors);
}

void print_instructions(void (*program)(size_t size), size_t size) {
    const char *limit = getenv("MOST_STEPS");
    size_t most_steps = limit ? strtoul(limit, NULL, 10) : 1000000;
    stay_on_this_processor();
    pid_t child = fork(), thread;
    CHECK(child >= 0);
    if (child == 0) {
        program(size);
        _exit(1);
    }
    CHECK(wait_for_stop(&thread) == SIGUSR1);
    CHECK(ptrace(PTRACE_SETOPTIONS, thread, NULL, (void *)PTRACE_O_EXITKILL) == 0);
    size_t steps = 0;
    int stop = SIGTRAP;
    for (; stop == SIGTRAP && steps < most_steps; steps++) {
        CHECK(ptrace(PTRACE_SINGLESTEP, thread, NULL, NULL) == 0);
        stop = wait_for_stop(&thread);
    }
    kill(child, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0) {
    }
    CHECK(stop == SIGTRAP || stop == SIGUSR2);
    print_figure("instructions", steps);
    print_figure("finished", stop == SIGUSR2);
}
