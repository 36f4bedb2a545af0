/* Known numbers of accesses. A scenario's blocks are told apart by their sizes. At each `pause_with` the
 * program prints its id and a number, and waits for a byte of input. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
enum { MILLION = 1000000 };

struct pair {
    volatile long first, second;
    char rest[88];
};

static char **operands;
static struct pair *volatile shared;

static void pause_with(long number) {
    printf("%d %ld\n", (int)getpid(), number);
    char byte;
    if (fflush(stdout) != 0 || read(0, &byte, 1) != 1)
        _exit(0);
}

static APART void *allocate(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block)
        abort();
    return block;
}

static APART void set(volatile long *word) {
    *word = 1;
}

/* More accesses than are all looked at. */
static void warm_up(void) {
    volatile long *word = allocate(8);
    for (int i = 0; i < 10 * MILLION; i++)
        *word = i;
}

static APART void read_pair(const struct pair *pair, long times) {
    for (long i = 0; i < times; i++)
        (void)pair->second;
}

static void *read_shared(void *times) {
    read_pair(shared, (long)times);
    return NULL;
}

static void *allocate_often(void *times) {
    for (long i = 0; i < (long)times; i++) {
        long *block = allocate(200);
        set(block);
        free(block);
    }
    return NULL;
}

static void in_threads(int count, void *(*work)(void *), long times) {
    pthread_t threads[8];
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, (void *)times) != 0)
            abort();
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static long signals;
static void on_signal(int number) {
    (void)number;
    read_pair(shared, 1001);
    __atomic_fetch_add(&signals, 1, __ATOMIC_RELAXED);
}

static void threads(void) {
    shared = allocate(sizeof *shared);
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    in_threads(4, read_shared, 10 * MILLION + 1);
    signal(SIGALRM, SIG_IGN);
    for (int i = 0; i < 600; i++)
        in_threads(2, read_shared, 1003);
    pause_with(4L * (10 * MILLION + 1) + 1200L * 1003 + signals * 1001);
}

static void blocks(void) {
    in_threads(4, allocate_often, 20001);
    pause_with(0);
}

static void forks(void) {
    shared = allocate(sizeof *shared);
    read_pair(shared, 10 * MILLION);
    in_threads(1, allocate_often, 1000);
    if (fork() == 0) {
        read_pair(shared, 12345);
        in_threads(2, read_shared, 5 * MILLION);
        in_threads(1, allocate_often, 7);
        pause_with(0);
        _exit(0);
    }
    wait(NULL);
    pause_with(0);
}

/* One instruction for several fields. */
static void helpers(void) {
    struct pair *brief = allocate(112), *alternating = allocate(120), *rare = allocate(128);
    volatile long *walked = allocate(800);
    warm_up();
    for (int i = 0; i < 100000; i++)
        set(i < 70001 ? &brief->first : &brief->second);
    pause_with(0);
    for (int i = 0; i < 16 * MILLION; i++)
        *(i % 2 ? &alternating->first : &alternating->second) = 1;
    for (int i = 0; i < 16 * MILLION; i++)
        *(i % 64 < 8 ? &rare->first : &rare->second) = 1;
    for (int i = 0; i < MILLION; i++)
        walked[i < 100 ? i : 99] = 1;
    pause_with(0);
}

static volatile long global;
static __thread struct pair local;

static void *use_places(void *mapped) {
    struct pair on_stack;
    for (int i = 0; i < 101; i++)
        set(&on_stack.second);
    for (int i = 0; i < 102; i++)
        set(&local.second);
    for (int i = 0; i < 103; i++)
        set(&global);
    for (int i = 0; i < 104; i++)
        set(mapped);
    return NULL;
}

static void places(void) {
    char *mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    use_places(mapped + 24);
    in_threads(1, use_places, (long)(mapped + 24));
    char *block = NULL;
    for (volatile size_t bytes = 2000; bytes <= 20 * MILLION; bytes *= 10) {
        block = realloc(block, bytes);
        set((long *)(block + bytes - 8));
    }
    pause_with((long)(mapped + 24));
    free(block);
}

static void calls(void) {
    volatile size_t bytes = 100000;
    char *from = allocate(bytes), *to = allocate(1000), *rare = allocate(999);
    int null = open("/dev/null", O_WRONLY);
    warm_up();
    memset(from, 'x', bytes - 1);
    for (int i = 0; i < MILLION; i++)
        memcpy(to, from, bytes / 1000);
    long sum = (long)strlen(from) + (memcmp(to, from, bytes / 2000) > 0);
    FILE *file = fdopen(null, "w");
    for (int i = 0; i < MILLION; i++)
        fwrite(i == MILLION - 77 ? rare : to, 1, bytes / 10000, file);
    pause_with(sum + write(null, from, bytes));
}

static void plugins(void) {
    warm_up();
    long *word = allocate(136);
    for (int i = 0; i < 2; i++) {
        void *plugin = dlopen(operands[i], RTLD_NOW);
        void (*write_often)(volatile long *, long);
        *(void **)&write_often = dlsym(plugin, "write_often");
        write_often(word, (i + 1) * MILLION + 1);
        dlclose(plugin);
        pause_with((long)write_often);
    }
}

/* Four phases, each of which walks over its own quarter of a block. */
static void phases(void) {
    enum { QUARTER = 1 << 18 };
    volatile char *block = allocate(4 * (size_t)QUARTER);
    long rounds = strtol(operands[0], NULL, 10);
    for (long phase = 0; phase < 4; phase++) {
        for (long round = 0; round < rounds; round++)
            for (long i = 0; i < QUARTER; i++)
                block[phase * QUARTER + i] = 1;
        pause_with((long)block);
    }
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"threads", threads}, {"blocks", blocks}, {"forks", forks},     {"helpers", helpers},
                     {"places", places},   {"calls", calls},   {"plugins", plugins}, {"phases", phases}};
    operands = arguments + 2;
    for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(arguments[1], scenarios[i].name) == 0)
            scenarios[i].run();
    _exit(0);
}
