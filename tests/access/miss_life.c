/* Sites of known misses, and what a process may do while it is measured: `miss_life SCENARIO`. */
#include <pthread.h>
#include <sanitizer/esan_interface.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB (KIB << 10)
#define APART __attribute__((noinline))

static APART void scan(char *memory, size_t bytes, int rounds) {
    if (memory == NULL)
        abort();
    for (int round = 0; round < rounds; round++)
        for (size_t at = 0; at < bytes; at += 64)
            *(volatile char *)(memory + at) = 1;
}

#define MAKER(name)                                         \
    static APART char *name(size_t bytes) {                 \
        char *block = aligned_alloc(64, bytes);             \
        __asm__ volatile("" : "+r"(block) : "i"(__LINE__)); \
        return block;                                       \
    }
MAKER(make_table)
MAKER(make_index)
MAKER(make_successor)
MAKER(make_node)

static char settings[128 * KIB];

static APART void use_stack(void) {
    char buffer[256 * KIB];
    scan(buffer, sizeof buffer, 40);
}

static APART char *make_small(size_t bytes) {
    char *block = malloc(bytes);
    __asm__ volatile("" : "+r"(block));
    return block;
}

/* The small blocks of two sites alternate within lines, and only one site's are touched. Their stacks are
 * equally deep, and differ only in the second frame. */
static APART void use_neighbours(void) {
    enum { PAIRS = 8192 };
    char **blocks =
        mmap(NULL, PAIRS * sizeof *blocks, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < PAIRS; i++) {
        blocks[i] = make_small(24);
        char *idle = make_small(24);
        __asm__ volatile("" ::"r"(idle));
    }
    for (int round = 0; round < 20; round++)
        for (size_t i = 0; i < PAIRS; i++)
            *(volatile char *)blocks[i] = 1;
}

static void use_sites(void) {
    scan(make_table(6 * MIB), 6 * MIB, 10);
    char *index = make_index(512 * KIB);
    scan(index, 512 * KIB, 100);
    free(index);
    scan(make_successor(512 * KIB), 512 * KIB, 30);
    scan(make_node(2 * KIB), 2 * KIB, 20000);
    scan(settings, sizeof settings, 100);
    scan(mmap(NULL, 3 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 3 * MIB, 5);
    use_stack();
    use_neighbours();
}

static void report(void) {
    if (__esan_report)
        __esan_report();
}

static int forks(void) {
    char *table = make_table(6 * MIB), *index = make_index(512 * KIB);
    scan(table, 6 * MIB, 4);
    scan(index, 512 * KIB, 1);
    if (fork() == 0) {
        scan(index, 512 * KIB, 10);
        exit(0);
    }
    int status = 1;
    wait(&status);
    return status;
}

static volatile sig_atomic_t signals_seen;

static void on_signal(int number) {
    (void)number;
    scan(settings, 8 * KIB, 1);
    if (__atomic_add_fetch(&signals_seen, 1, __ATOMIC_RELAXED) == 100)
        report();
}

/* The sum is exact, and lives in a vector register across the hooks. */
static void *scan_under_signals(void *memory) {
    double sum = 0;
    long rounds = 0;
    for (; rounds < 20 || signals_seen < 200; rounds++) {
        for (size_t at = 0; at < 3 * MIB; at += 64)
            sum += 0.5 + *((volatile char *)memory + at);
    }
    if (sum != (double)rounds * 3 * MIB / 128)
        abort();
    return NULL;
}

static int signals(void) {
    pthread_t other;
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_signal}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    if (pthread_create(&other, NULL, scan_under_signals, calloc(3, MIB)) != 0)
        return 1;
    scan_under_signals(calloc(3, MIB));
    return pthread_join(other, NULL);
}

static void map_and_scan(uintptr_t address) {
    void *wanted = (void *)((address + 8 * MIB) & -MIB);
    if (mmap(wanted, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
             0) != wanted)
        abort();
    scan(wanted, 2 * MIB, 1);
}

/* Mappings take the addresses that one block is freed from and another shrinks from. A third fails to grow.
 */
static int reuses(void) {
    char *freed = make_table(300 * MIB), *shrunk = make_table(600 * MIB), *kept = make_index(3 * MIB);
    volatile uintptr_t places[] = {(uintptr_t)freed, (uintptr_t)shrunk + 400 * MIB};
    if (realloc(shrunk, 300 * MIB) == NULL || realloc(kept, PTRDIFF_MAX / 2) != NULL)
        return 1;
    free(freed);
    map_and_scan(places[0]);
    map_and_scan(places[1]);
    scan(kept, 3 * MIB, 1);
    return 0;
}

static char *large_block;

static void run_coroutine(void) {
    scan(large_block, 512 * KIB, 10);
}

/* The block has a mapping of its own, between the coroutine's stack and the thread's variables. */
static int coroutine(void) {
    static ucontext_t outside, inside;
    getcontext(&inside);
    large_block = make_index(100 * MIB);
    void *stack = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 8 * MIB};
    inside.uc_link = &outside;
    makecontext(&inside, run_coroutine, 0);
    return swapcontext(&outside, &inside);
}

int main(int count, char **words) {
    const char *scenario = count > 1 ? words[1] : "sites";
    if (strcmp(scenario, "forks") == 0)
        return forks();
    if (strcmp(scenario, "reuses") == 0)
        return reuses();
    if (strcmp(scenario, "coroutine") == 0)
        return coroutine();
    if (strcmp(scenario, "signals") == 0)
        return signals();
    if (strcmp(scenario, "phases") == 0) {
        scan(make_index(24 * KIB), 24 * KIB, 2000);
        report();
        scan(make_table(3 * MIB / 2 - 4 * KIB), 3 * MIB / 2 - 4 * KIB, 150);
        return 0;
    }
    if (strcmp(scenario, "pauses") == 0) {
        char *index = make_index(MIB);
        for (int round = 0; round < 3; round++) {
            scan(index, MIB, 1);
            for (unsigned until = __esan_get_sample_count() + 2; __esan_get_sample_count() < until;)
                usleep(1000);
        }
        return 0;
    }
    use_sites();
    if (strcmp(scenario, "waits") == 0) {
        printf("%d\n", getpid());
        fflush(stdout);
        pause();
    }
    return 0;
}
