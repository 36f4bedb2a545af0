/* An instrumented program over time: periods, threads, forks and signals. The first argument picks one. */
#include <errno.h>
#include <pthread.h>
#include <sanitizer/esan_interface.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, THREADS = 4 };

static char *touch_fresh(size_t bytes) {
    char *area = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        abort();
    for (size_t at = 0; at < bytes; at += 64)
        ((volatile char *)area)[at] = 1;
    return area;
}

static void wait_for_sample(unsigned count) {
    while (__esan_get_sample_count && __esan_get_sample_count() < count)
        usleep(200);
}

static void wait_for_more_samples(unsigned count) {
    wait_for_sample(__esan_get_sample_count ? __esan_get_sample_count() + count : 0);
}

static void report(void) {
    if (__esan_report)
        __esan_report(); // NOLINT(bugprone-signal-handler, cert-msc54-cpp, cert-sig30-c): it is safe
}

/* Touches 1 MiB once and 2 MiB twice, with reports in between, then waits for the given sample. */
static int periods(unsigned last_sample) {
    touch_fresh(MIB);
    report();
    char *again = touch_fresh(2 * MIB);
    wait_for_more_samples(2);
    if (glassheap_report)
        glassheap_report();
    memset(again, 2, 2 * MIB);
    wait_for_more_samples(2);
    wait_for_sample(last_sample);
    return 0;
}

/* In three periods, touches 2 MiB only through words that lie in two lines. */
static int straddles(unsigned unused) {
    char *area = aligned_alloc(128, 2 * MIB);
    for (int round = 0; area && round < 3; round++) {
        for (size_t at = 60; at < 2 * MIB; at += 128)
            *(volatile long *)(area + at) = 1;
        wait_for_more_samples(2);
    }
    free(area);
    return (int)unused;
}

static void *touch_and_report(void *unused) {
    for (int i = 0; i < 4; i++) {
        touch_fresh(MIB);
        report();
    }
    return unused;
}

static int threads(unsigned unused) {
    pthread_t started[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&started[i], NULL, touch_and_report, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(started[i], NULL);
    wait_for_more_samples(2);
    return (int)unused;
}

static int forks(unsigned unused) {
    int status = -1;
    touch_fresh(4 * MIB);
    wait_for_more_samples(2);
    if (fork() == 0) {
        touch_fresh(MIB);
        wait_for_more_samples(2);
        return 0;
    }
    wait(&status);
    return status + (int)unused;
}

static volatile sig_atomic_t children_ended;

static void on_signal(int number) {
    if (number == SIGCHLD)
        children_ended++;
    else
        report();
}

/* A signal that the program blocks must wait for it, and a report must leave no child, signal or descriptor.
 */
static int signals(unsigned unused) {
    sigset_t blocked;
    int number = 0, lowest_free = dup(STDIN_FILENO);
    close(lowest_free);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    kill(getpid(), SIGUSR1);
    wait_for_more_samples(2);
    sigwait(&blocked, &number);
    signal(SIGCHLD, on_signal);
    signal(SIGUSR2, on_signal);
    errno = EDOM;
    raise(SIGUSR2);
    int kept_errno = errno == EDOM;
    int has_no_child = waitpid(-1, NULL, __WALL | WNOHANG) < 0;
    return !(number == SIGUSR1 && kept_errno && has_no_child && !children_ended &&
             dup(STDIN_FILENO) == lowest_free) +
           (int)unused;
}

static void *outlive_main(void *unused) {
    wait_for_more_samples(15);
    touch_fresh(MIB);
    puts("last thread");
    return unused;
}

static int leaves(unsigned unused) {
    pthread_t thread;
    (void)unused;
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}

static __attribute__((noinline)) char *make_hot(void) {
    char *block = malloc(4000);
    return block ? memset(block, 1, 4000) : NULL;
}

static __attribute__((noinline)) char *make_cold(void) {
    char *block = malloc(4000);
    return block ? memset(block, 2, 4000) : NULL;
}

/* Keeps using every other block until it is killed. */
static int serves(unsigned unused) {
    static char *volatile blocks[2][2048];
    touch_fresh(8 * MIB);
    for (size_t i = 0; i < 2048; i++) {
        blocks[0][i] = make_hot();
        blocks[1][i] = make_cold();
    }
    wait_for_more_samples(2);
    printf("%d\n", getpid());
    fflush(stdout);
    while (usleep(2000) == 0)
        for (size_t i = 0; i < 2048; i++)
            blocks[0][i][3000]++;
    return (int)unused;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int (*run)(unsigned);
    } scenarios[] = {{"periods", periods},    {"threads", threads}, {"forks", forks},
                     {"signals", signals},    {"leaves", leaves},   {"serves", serves},
                     {"straddles", straddles}};
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            return scenarios[i].run(argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 0);
    return 2;
}
