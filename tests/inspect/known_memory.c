/* A program whose memory is known by construction. It takes one command a line on standard input, with up to
 * two numbers, and answers each with a line. Between commands it is idle, and it allocates only when told to.
 */
#include <errno.h>
#include <fcntl.h>
#include <glassheap.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))
__attribute__((weak)) void __scudo_print_stats(void);

enum { MAX_BLOCKS = 1 << 20, MAX_THREADS = 64, MIB = 1 << 20, NOBODY = 65534 };

static char *blocks[MAX_BLOCKS];
static size_t block_count;
static pthread_t threads[MAX_THREADS];
static size_t thread_count;
static sem_t started, may_end;
static char answer[512];
static char **arguments;
static volatile char sink;

static void require(bool holds) {
    if (!holds)
        abort();
}

static char *keep(char *block) {
    require(block && block_count < MAX_BLOCKS);
    return blocks[block_count++] = block;
}

static void read_pages(const volatile char *memory, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 4096)
        sink = memory[at];
}

/* ---- The heap ---- */

SITE static void written(long bytes, long count) {
    for (long i = 0; i < count; i++)
        memset(keep(malloc((size_t)bytes)), 1, (size_t)bytes);
}

SITE static void dense(long bytes, long count) {
    for (long i = 0; i < count; i++)
        memset(keep(malloc((size_t)bytes)), 2, (size_t)bytes);
}

static void untouched(long bytes, long count) {
    for (long i = 0; i < count; i++)
        keep(malloc((size_t)bytes));
}

static void only_read(long bytes, long count) {
    for (long i = 0; i < count; i++)
        read_pages(keep(calloc(1, (size_t)bytes)), (size_t)bytes);
}

/* One byte written in each 2 MiB, with huge pages asked for. */
static void huge(long bytes, long unused) {
    (void)unused;
    char *block = keep(aligned_alloc(2 * MIB, (size_t)bytes));
    madvise(block, (size_t)bytes, MADV_HUGEPAGE);
    for (long at = 0; at < bytes; at += 2 * MIB)
        block[at] = 1;
}

/* Frees all blocks but every nth; with 0, all. */
static void thin(long every, long unused) {
    (void)unused;
    size_t count = block_count;
    block_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (every > 0 && i % (size_t)every == 0)
            keep(blocks[i]);
        else
            free(blocks[i]);
    }
}

static void tune(long code, long value) {
    require(mallopt((int)code, (int)value) == 1);
}

/* ---- Memory beside the heap ---- */

static char *map(long bytes, int flags, int descriptor) {
    char *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    require(memory != MAP_FAILED);
    return memory;
}

static void map_anonymous(long bytes, long is_shared) {
    memset(map(bytes, MAP_ANONYMOUS | (is_shared ? MAP_SHARED : MAP_PRIVATE), -1), 1, (size_t)bytes);
}

static void map_memfd(long bytes, long unused) {
    (void)unused;
    int descriptor = memfd_create("known", 0);
    require(ftruncate(descriptor, bytes) == 0);
    memset(map(bytes, MAP_SHARED, descriptor), 1, (size_t)bytes);
}

static void map_system_v(long bytes, long unused) {
    (void)unused;
    int id = shmget(IPC_PRIVATE, (size_t)bytes, 0600);
    void *memory = shmat(id, NULL, 0);
    require(shmctl(id, IPC_RMID, NULL) == 0);
    memset(memory, 1, (size_t)bytes);
}

/* Reads all of a private mapping of the file "data", and writes the start of it. */
static void map_file(long bytes, long written_bytes) {
    char *memory = map(bytes, MAP_PRIVATE, open("data", O_RDONLY));
    read_pages(memory, (size_t)bytes);
    memset(memory, 1, (size_t)written_bytes);
}

/* ---- Threads ---- */

static void *use_stack(void *bytes) {
    volatile char frame[(size_t)bytes + 1];
    for (size_t at = 0; at <= (size_t)bytes; at += 1024)
        frame[at] = 1;
    sem_post(&started);
    while (sem_wait(&may_end) != 0)
        sink = frame[0];
    return NULL;
}

static void *allocate_once(void *unused) {
    free(malloc(100));
    return unused;
}

/* Blocks of every kind come and go, and add up to about 100 MiB. */
static void *churn_for_ever(void *unused) {
    static const size_t largest[] = {64, 64, 1000, 1000, 30000, 300000};
    char *own[2000] = {0};
    for (unsigned seed = (unsigned)gettid();;) {
        size_t i = (size_t)rand_r(&seed) % 2000;
        size_t bytes = 1 + (size_t)rand_r(&seed) % (i < 4 ? 20 * MIB : largest[i % 6]);
        if (rand_r(&seed) % 2) {
            free(own[i]);
            own[i] = NULL;
        }
        char *block = realloc(own[i], bytes);
        require(block);
        own[i] = memset(block, 1, bytes);
    }
    return unused;
}

static void start_thread(void *(*run)(void *), long argument) {
    require(thread_count < MAX_THREADS &&
            pthread_create(&threads[thread_count++], NULL, run, (void *)argument) == 0);
}

static void stacks(long bytes, long count) {
    for (long i = 0; i < count; i++) {
        start_thread(use_stack, bytes);
        sem_wait(&started);
    }
}

/* Stacks as glibc 2.42 makes them: a marker for a guard, and all in one mapping with other memory, of which
 * 4 MiB at each end is resident. Where the kernel has no markers, no thread starts. */
static void marked_stacks(long bytes, long count) {
    enum { GUARD_INSTALL = 102, STACK_BYTES = 8 * MIB, OTHER_BYTES = 4 * MIB };
    char *other = map(count * STACK_BYTES + 2L * OTHER_BYTES, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
    char *stack = (char *)memset(other, 1, OTHER_BYTES) + OTHER_BYTES;
    memset(stack + count * STACK_BYTES, 1, OTHER_BYTES);
    for (long i = 0; i < count && madvise(stack, 1, GUARD_INSTALL) == 0; i++, stack += STACK_BYTES) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack, STACK_BYTES);
        require(pthread_create(&threads[thread_count++], &attributes, use_stack, (void *)bytes) == 0);
        sem_wait(&started);
    }
}

static void passing_threads(long count, long unused) {
    for (long i = 0; i < count; i++) {
        start_thread(allocate_once, unused);
        pthread_join(threads[--thread_count], NULL);
    }
}

static void churn(long count, long unused) {
    for (long i = 0; i < count; i++)
        start_thread(churn_for_ever, unused);
}

/* ---- The process ---- */

static void *serve(void *unused);

static void fork_and_wait(void) {
    pid_t child = fork();
    if (child > 0)
        _exit(waitpid(child, NULL, 0) != child);
}

static void *fork_and_serve(void *unused) {
    volatile char frame[MIB];
    for (size_t at = 0; at < sizeof frame; at += 1024)
        frame[at] = 1;
    fork_and_wait();
    serve(unused);
    exit(frame[0] - 1);
}

static void fork_from_thread(void) {
    start_thread(fork_and_serve, 0);
    pthread_join(threads[thread_count - 1], NULL);
}

static void end_main_thread(void) {
    start_thread(serve, 0);
    pthread_exit(NULL);
}

static void buffer_text(void) {
    require(fputs("buffered", stdout) >= 0);
}

static void run_again(void) {
    execv(arguments[0], arguments);
    abort();
}

static void become_nobody(void) {
    require(setuid(NOBODY) == 0);
}

static void lose_proc(void) {
    require(chroot(".") == 0);
}

static void forbid_dumps(void) {
    prctl(PR_SET_DUMPABLE, 0);
}

static void close_descriptors(void) {
    closefrom(STDERR_FILENO);
    require(chdir("/") == 0);
}

/* ---- Reports ---- */

static void report(void) {
    errno = EDOM;
    glassheap_report();
    require(errno == EDOM);
}

static void *report_here(void *unused) {
    report();
    return unused;
}

static void report_on_small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN);
    require(pthread_create(&thread, &attributes, report_here, NULL) == 0);
    pthread_join(thread, NULL);
}

static void scudo_statistics(void) {
    __scudo_print_stats();
}

static void print_sizes(void) {
    require(malloc_info(1, stderr) == -1 && errno == EINVAL && malloc_info(0, stderr) == 0);
}

static void answer_mallinfo(void) {
    struct mallinfo2 info = mallinfo2();
    snprintf(answer, sizeof answer, "%zu %zu %zu %zu %zu", info.arena, info.uordblks, info.fordblks,
             info.hblks, info.hblkhd);
}

static void answer_stats(void) {
    struct {
        struct glassheap_stats known;
        uint64_t of_a_later_version;
    } stats = {.of_a_later_version = 1};
    require(glassheap_get_stats(&stats.known, sizeof stats) == sizeof stats.known &&
            stats.of_a_later_version == 0);
    struct glassheap_stats older = {.live_blocks = 7};
    require(glassheap_get_stats(&older, sizeof(uint64_t)) == sizeof(uint64_t) && older.live_blocks == 7);
    const struct glassheap_stats *known = &stats.known;
    snprintf(answer, sizeof answer, "%lu %lu %lu %lu %lu %lu", known->live_bytes, known->live_blocks,
             known->allocations, known->frees, known->large_unmaps, known->stack_depot_stacks);
}

#define COMMAND(name) {#name, name, NULL}
#define PLAIN(name) {#name, NULL, name}
static const struct command {
    const char *name;
    void (*with_numbers)(long, long);
    void (*plain)(void);
} commands[] = {
    COMMAND(written),        COMMAND(dense),
    COMMAND(untouched),      COMMAND(only_read),
    COMMAND(huge),           COMMAND(thin),
    COMMAND(tune),           COMMAND(map_anonymous),
    COMMAND(map_memfd),      COMMAND(map_system_v),
    COMMAND(map_file),       COMMAND(stacks),
    COMMAND(marked_stacks),  COMMAND(passing_threads),
    COMMAND(churn),          PLAIN(fork_and_wait),
    PLAIN(fork_from_thread), PLAIN(end_main_thread),
    PLAIN(buffer_text),      PLAIN(run_again),
    PLAIN(become_nobody),    PLAIN(lose_proc),
    PLAIN(forbid_dumps),     PLAIN(close_descriptors),
    PLAIN(report),           PLAIN(report_on_small_stack),
    PLAIN(scudo_statistics), PLAIN(malloc_stats),
    PLAIN(print_sizes),      PLAIN(answer_mallinfo),
    PLAIN(answer_stats),
};

static void obey(char *line) {
    const char *name = strsep(&line, " ");
    long first = strtol(line, &line, 10);
    long second = strtol(line, &line, 10);
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(commands[i].name, name) != 0)
            continue;
        if (commands[i].plain)
            commands[i].plain();
        else
            commands[i].with_numbers(first, second);
        return;
    }
    abort();
}

/* Each answer starts with the PID. */
static void *serve(void *unused) {
    for (;;) {
        char line[sizeof answer + 16];
        int length = snprintf(line, sizeof line, "%d %s\n", getpid(), answer);
        require(write(STDOUT_FILENO, line, (size_t)length) == length);
        answer[0] = '\0';
        ssize_t bytes = read(STDIN_FILENO, line, sizeof line - 1);
        if (bytes <= 0)
            return unused;
        line[bytes] = '\0';
        obey(line);
    }
}

int main(int count, char **given) {
    (void)count;
    arguments = given;
    memset(blocks, 0, sizeof blocks);
    sem_init(&started, 0, 0);
    sem_init(&may_end, 0, 0);
    serve(NULL);
    return 0;
}
