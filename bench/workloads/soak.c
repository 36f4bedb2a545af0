/* Usage: soak SECONDS
 *
 * Works in epochs. In each, new threads replace the blocks of one shared table, at every size and through
 * every way to allocate, while the main thread forks. Then, with the threads gone, it has the checked library
 * validate the heap and prints "SECONDS RSS_BYTES". Any damage ends it with a message. */
#include "workload.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TABLE_BLOCKS = 60000, MAX_THREADS = 12, STEPS = 30000, CHILD_STEPS = 3000, FORKS = 2 };

static struct block *table[TABLE_BLOCKS];

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "soak: %s\n", what);
    _exit(1);
}

/* The index bounds the size, so the live bytes have a steady level. */
static size_t random_bytes_at(size_t index, uint64_t *random) {
    if (index < 4)
        return (1 << 20) + random_below(random, 12 << 20);
    if (index < 600)
        return 1024 + random_below(random, 256 << 10);
    return random_small_bytes(random);
}

static void check_intact(const struct block *block) {
    size_t last = block->bytes - sizeof *block - 1;
    unsigned char fill = (unsigned char)block->bytes;
    if (block->data[0] != fill || block->data[last / 2] != fill || block->data[last] != fill)
        fail("a live block changed");
}

static struct block *replacement(struct block *old, size_t bytes, uint64_t *random) {
    size_t way = random_below(random, 8);
    if (way > 2) {
        free(old);
        return block_new(bytes);
    }
    struct block *block = checked(way == 0   ? realloc(old, bytes)
                                  : way == 1 ? calloc(1, bytes)
                                             : aligned_alloc((size_t)32 << random_below(random, 4), bytes));
    if (way != 0)
        free(old);
    if (way == 1 && (block->bytes != 0 || block->data[bytes - sizeof *block - 1] != 0))
        fail("calloc gave a block that was not zero");
    block->bytes = bytes;
    memset(block->data, (int)bytes, bytes - sizeof *block);
    return block;
}

static void replace_blocks(uint64_t random, size_t steps) {
    for (size_t step = 0; step < steps; step++) {
        size_t index = random_below(&random, TABLE_BLOCKS);
        struct block *old = __atomic_exchange_n(&table[index], NULL, __ATOMIC_ACQ_REL);
        if (old)
            check_intact(old);
        struct block *block = replacement(old, random_bytes_at(index, &random), &random);
        free(__atomic_exchange_n(&table[index], block, __ATOMIC_ACQ_REL));
    }
}

static void *work(void *seed) {
    replace_blocks((uintptr_t)seed, STEPS);
    return NULL;
}

static void fork_and_work(uint64_t seed) {
    pid_t child = fork();
    if (child == 0) {
        replace_blocks(seed, CHILD_STEPS);
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        fail("a forked child failed");
}

static void run_epoch(uint64_t *random) {
    pthread_t threads[MAX_THREADS];
    size_t count = 1 + random_below(random, MAX_THREADS);
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start(work, (void *)(uintptr_t)next_random(random));
    for (size_t i = 0; i < FORKS; i++)
        fork_and_work(next_random(random));
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static long resident_bytes(void) {
    char text[128], *rest;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || !fgets(text, sizeof text, statm))
        fail("cannot read /proc/self/statm");
    fclose(statm);
    strtol(text, &rest, 10);
    return strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE);
}

int main(int argc, char **argv) {
    const char *(*validate)(void) = (const char *(*)(void))dlsym(RTLD_DEFAULT, "gh_heap_validate");
    if (!validate)
        fail("this needs the checked library, which has gh_heap_validate");
    time_t start = time(NULL), seconds = (time_t)argument_or(argc, argv, 1, 10);
    uint64_t random = (uint64_t)start;
    do {
        run_epoch(&random);
        const char *fault = validate();
        if (fault)
            fail(fault);
        printf("%ld %ld\n", (long)(time(NULL) - start), resident_bytes());
        fflush(stdout);
    } while (time(NULL) - start < seconds);
    return 0;
}
