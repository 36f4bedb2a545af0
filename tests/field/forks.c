/* Forks that meet other locks than the allocator's. A failure is a hang, so each scenario sets an alarm. */
#include "scenario.h"

#include <signal.h>
#include <sys/time.h>

enum { HANG_SECONDS = 120, SETTLE_US = 150000 };

void allocate_under_lock(void);

static void fork_and_wait(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child > 0 && child_succeeds(child));
}

static void *use_library(void *unused) {
    for (unsigned round = 1;; round++) {
        allocate_under_lock();
        if (round % 2000 == 0)
            usleep(1);
    }
    return unused;
}

SCENARIO(fork_while_a_library_allocates_under_its_lock) {
    alarm(HANG_SECONDS);
    start_thread(use_library, NULL);
    for (int i = 0; i < 100; i++) {
        usleep(500);
        fork_and_wait();
    }
    _exit(0);
}

static void *read_line(void *stream) {
    char *line = NULL;
    size_t capacity = 0;
    CHECK(getline(&line, &capacity, stream) > 0);
    free(line);
    return NULL;
}

static void *flush_all(void *unused) {
    fflush(NULL);
    return unused;
}

static void *write_long_line_later(void *descriptor) {
    static char line[300000];
    memset(line, 'x', sizeof line);
    line[sizeof line - 1] = '\n';
    usleep(4 * SETTLE_US);
    CHECK(write(*(int *)descriptor, line, sizeof line) == sizeof line);
    return NULL;
}

/* fork waits for the list of streams, whose holder waits for a stream, whose holder then allocates. */
SCENARIO(fork_while_stdio_allocates) {
    static int ends[2];
    alarm(HANG_SECONDS);
    CHECK(pipe(ends) == 0);
    pthread_t writer = start_thread(write_long_line_later, &ends[1]);
    pthread_t reader = start_thread(read_line, fdopen(ends[0], "r"));
    usleep(SETTLE_US);
    pthread_t flusher = start_thread(flush_all, NULL);
    usleep(SETTLE_US);
    fork_and_wait();
    join_thread(writer);
    join_thread(reader);
    join_thread(flusher);
}

static volatile sig_atomic_t forks;

static void fork_in_handler(int signal_number) {
    (void)signal_number;
    fork_and_wait();
    forks++;
}

SCENARIO(fork_in_a_signal_handler) {
    alarm(HANG_SECONDS);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = fork_in_handler}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (forks < 100)
        free(hide(malloc(100000)));
    signal(SIGVTALRM, SIG_IGN);
}

static void *idle(void *unused) {
    return unused;
}

static void *churn(void *unused) {
    for (int round = 0; round < 20000; round++) {
        char *blocks[50];
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = hide(malloc(40));
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            free(blocks[i]);
    }
    return unused;
}

static void *free_later(void *blocks) {
    usleep(SETTLE_US);
    for (char **block = blocks; *block; block++)
        free(*block);
    return NULL;
}

static pthread_t start_with_stack(void *(*work)(void *), void *argument, size_t stack_bytes,
                                  int detach_state) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setdetachstate(&attributes, detach_state);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, work, argument) == 0);
    return thread;
}

/* A detached thread frees `size` blocks, and then glibc frees more in it, after its destructors, to trim the
 * cache of stacks. A forked child reuses that thread's stack. */
SCENARIO(fork_after_a_threads_late_free) {
    char **blocks = pointer_array(size + 1);
    for (size_t i = 0; i < size; i++)
        blocks[i] = malloc(8);
    blocks[size] = NULL;
    start_with_stack(free_later, blocks, 16 * MIB, PTHREAD_CREATE_DETACHED);
    join_thread(start_with_stack(idle, NULL, 30 * MIB, PTHREAD_CREATE_JOINABLE));
    usleep(3 * SETTLE_US);
    pid_t child = fork();
    if (child == 0) {
        join_thread(start_with_stack(idle, NULL, 16 * MIB, PTHREAD_CREATE_JOINABLE));
        pthread_t threads[3];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            threads[i] = start_with_stack(churn, NULL, MIB, PTHREAD_CREATE_JOINABLE);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            join_thread(threads[i]);
        _exit(0);
    }
    CHECK(child > 0 && child_succeeds(child));
}
