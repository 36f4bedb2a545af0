/* Usage: rare_calls fork|destructor|mallinfo2
 * Prints the CPU time of a call that programs make seldom or in an odd place, in nanoseconds. */
#include "pool.h"
#include "readings.h"

#include <malloc.h>
#include <sys/wait.h>

/* A fork beside 2,000 idle threads: the parent's time in the call, and the child's until it returns. */
static uint64_t fork_ns(void) {
    enum { FORKS = 10 };
    static struct pool pool = {.threads = 2000, .steps = 2000, .doublings = 8};
    pool_run(&pool);
    uint64_t *child_ns =
        mmap(NULL, sizeof *child_ns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    checked(child_ns == MAP_FAILED ? NULL : child_ns);
    uint64_t total = 0;
    for (int i = 0; i < FORKS; i++) {
        uint64_t began = thread_cpu_ns();
        pid_t child = fork();
        if (child == 0) {
            *child_ns = thread_cpu_ns();
            _exit(0);
        }
        total += thread_cpu_ns() - began;
        int status;
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0) {
            fputs("cannot fork\n", stderr);
            exit(1);
        }
        total += *child_ns;
    }
    return total / FORKS;
}

enum { DESTRUCTOR_PAIRS = 1000000 };
static pthread_key_t late_key;

static void allocate_late(void *result) {
    uint64_t began = thread_cpu_ns();
    for (size_t i = 0; i < DESTRUCTOR_PAIRS; i++)
        record_free(record_new(64));
    *(uint64_t *)result = (thread_cpu_ns() - began) / DESTRUCTOR_PAIRS;
}

static void *end_with_destructor(void *result) {
    record_free(record_new(64));
    pthread_setspecific(late_key, result);
    return NULL;
}

/* A malloc and a free in a thread's destructor that runs after the allocator's, whose key is older. */
static uint64_t destructor_ns(void) {
    uint64_t result = 0;
    record_free(record_new(64));
    pthread_key_create(&late_key, allocate_late);
    pthread_join(thread_start(end_with_destructor, &result), NULL);
    return result;
}

/* mallinfo2 on a heap of 20 million blocks. */
static uint64_t mallinfo2_ns(void) {
    enum { BLOCKS = 20000000, CALLS = 20 };
    struct block **blocks = pointer_array(BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = record_new(24);
    uint64_t began = thread_cpu_ns();
    for (int i = 0; i < CALLS; i++) {
        if (mallinfo2().uordblks < (size_t)BLOCKS * 24) {
            fputs("mallinfo2 does not describe this allocator's heap\n", stderr);
            exit(1);
        }
    }
    return (thread_cpu_ns() - began) / CALLS;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        uint64_t (*time_ns)(void);
    } calls[] = {{"fork", fork_ns}, {"destructor", destructor_ns}, {"mallinfo2", mallinfo2_ns}};
    for (size_t i = 0; argc > 1 && i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(argv[1], calls[i].name) == 0) {
            printf("%llu\n", (unsigned long long)calls[i].time_ns());
            return 0;
        }
    }
    fputs("usage: rare_calls fork|destructor|mallinfo2\n", stderr);
    return 2;
}
