#include "support.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>

void print_figure(const char *name, size_t value) {
    printf("%s %zu\n", name, value);
}

bool is_asked(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t thread_page_faults(void) {
    struct rusage used;
    CHECK(getrusage(RUSAGE_THREAD, &used) == 0);
    return (size_t)(used.ru_minflt + used.ru_majflt);
}

static size_t rollup_bytes(const char *label) {
    char text[4096] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    const char *line = strstr(text, label);
    CHECK(line);
    return strtoul(line + strlen(label), NULL, 10) * KIB;
}

size_t rss_bytes(void) {
    return rollup_bytes("\nRss:");
}

size_t pinned_bytes(void) {
    return growth(rollup_bytes("\nLazyFree:"), rss_bytes());
}

size_t growth(size_t before, size_t now) {
    return now > before ? now - before : 0;
}

void forbid_huge_pages(void) {
    CHECK(prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL) == 0);
}

void install_filter(struct sock_filter *instructions, size_t count) {
    struct sock_fprog program = {(unsigned short)count, instructions};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0);
    CHECK(prctl(PR_SET_SECCOMP, (unsigned long)SECCOMP_MODE_FILTER, &program) == 0);
}

pthread_t start_small_thread(void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, 256 * KIB) == 0);
    CHECK(pthread_create(&thread, &attributes, work, argument) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static struct {
    void (*work)(size_t number);
    sem_t worked, dismissed;
    size_t count;
    pthread_t threads[4096];
} pool;

static void *work_and_wait(void *number) {
    pool.work((uintptr_t)number);
    sem_post(&pool.worked);
    CHECK(sem_wait(&pool.dismissed) == 0);
    return NULL;
}

void start_idle_pool(size_t threads, void (*work)(size_t number)) {
    CHECK(threads <= COUNT_OF(pool.threads));
    pool.work = work;
    pool.count = threads;
    sem_init(&pool.worked, 0, 0);
    sem_init(&pool.dismissed, 0, 0);
    for (size_t i = 0; i < threads; i++) {
        pool.threads[i] = start_small_thread(work_and_wait, (void *)i);
        CHECK(sem_wait(&pool.worked) == 0);
    }
}

void end_pool(void) {
    for (size_t i = 0; i < pool.count; i++)
        sem_post(&pool.dismissed);
    for (size_t i = 0; i < pool.count; i++)
        join_thread(pool.threads[i]);
}

void use_many_sizes(uint64_t random, size_t steps, size_t most_bytes) {
    char *live[32] = {0};
    unsigned doublings = (unsigned)__builtin_ctzll(most_bytes / 16);
    for (size_t step = 0; step < steps; step++) {
        char **place = &live[next_random(&random) % COUNT_OF(live)];
        size_t low = (size_t)16 << next_random(&random) % doublings;
        free(*place);
        *place = filled(low + next_random(&random) % low, 1);
    }
    free_blocks(live, COUNT_OF(live));
}

void fill_blocks(char **blocks, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        blocks[i] = filled(size, 1);
}

void free_blocks(char **blocks, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
}

size_t count_mappings(void) {
    char text[4096];
    size_t lines = 0;
    int maps = open("/proc/self/maps", O_RDONLY);
    for (ssize_t length; (length = read(maps, text, sizeof text)) > 0;)
        while (length > 0)
            lines += text[--length] == '\n';
    close(maps);
    return lines;
}
