/* The library as a guest: what it leaves alone, and the system calls that it makes. */
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>

enum { LIVE_BLOCKS = 3000 };

static char *live[LIVE_BLOCKS];

/* Grows the heap, churns it at every size, and empties it. */
static void exercise(uint64_t random) {
    for (size_t step = 0; step < 20000; step++) {
        size_t bytes = random_size(&random, step % 200 == 0 ? 80 * MIB : 128 * KIB);
        char **place = &live[next_random(&random) % LIVE_BLOCKS];
        char *block = realloc(__atomic_exchange_n(place, NULL, __ATOMIC_ACQ_REL), bytes);
        CHECK(block);
        free(__atomic_exchange_n(place, block, __ATOMIC_ACQ_REL));
        if (step % 8 == 0) {
            free(hide(calloc(1, bytes)));
            free(hide(memalign(4096, bytes)));
        }
    }
    for (size_t i = 0; i < LIVE_BLOCKS; i++)
        free(__atomic_exchange_n(&live[i], NULL, __ATOMIC_ACQ_REL));
    malloc_trim(0);
}

/* Prints all that a guest must not change. The test compares it with the same on glibc. */
SCENARIO(print_process_state) {
    exercise(1);
    printf("threads %zu\ndescriptors", status_number("Threads:"));
    for (int descriptor = 0; descriptor < 4096; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf(" %d", descriptor);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        printf("\nsignal %d: %d %d", number, action.sa_handler == SIG_DFL, sigismember(&blocked, number));
    }
}

static pthread_barrier_t together;

static void *exercise_between_barriers(void *seed) {
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    exercise((uintptr_t)seed);
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    return NULL;
}

/* Between its two calls of getppid, the program itself makes no system call but futex. */
SCENARIO(work_between_markers) {
    pthread_barrier_init(&together, NULL, 2);
    pthread_t thread = start_thread(exercise_between_barriers, (void *)2);
    pthread_barrier_wait(&together);
    getppid();
    pthread_barrier_wait(&together);
    exercise(1);
    pthread_barrier_wait(&together);
    getppid();
    pthread_barrier_wait(&together);
    join_thread(thread);
}
