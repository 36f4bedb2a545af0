/* A library whose indirect function probes the machine while the loader is still relocating. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

int early(void);

static volatile sig_atomic_t signals;

static void count(int number) {
    signals += number == SIGUSR1;
}

static int good(void) {
    return raise(SIGUSR1) != 0 || signals != 1;
}

static int bad(void) {
    return 2;
}

static int (*choose(void))(void) {
    struct sigaction action = {.sa_handler = count, .sa_flags = SA_NODEFER}, old;
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool works = signal(SIGUSR1, SIG_IGN) == SIG_DFL && sigset(SIGUSR1, SIG_HOLD) == SIG_IGN &&
                 sigset(SIGUSR1, SIG_DFL) == SIG_HOLD && sigaction(SIGUSR1, &action, NULL) == 0 &&
                 sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == count &&
                 old.sa_flags & SA_NODEFER && sigaction(SIGKILL, &action, NULL) == -1 &&
                 prctl(PR_GET_DUMPABLE) >= 0 && prctl(-1) == -1 && madvise(page, 1, MADV_DONTDUMP) == 0 &&
                 madvise(page, 1, -1) == -1;
    return works ? good : bad;
}

static int chosen(void) __attribute__((ifunc("choose")));

int early(void) {
    return chosen();
}
