/* Usage: retention idle-pool|spikes|silence|consumers
 * Frees all that it allocated, in one of four ways, and prints the bytes that the process still holds. */
#include "pool.h"
#include "readings.h"

#include <malloc.h>

enum { ENTRY_BYTES = 1000 };

static void build_and_free(struct block **entries, size_t count) {
    for (size_t i = 0; i < count; i++)
        entries[i] = block_new(ENTRY_BYTES);
    for (size_t i = 0; i < count; i++)
        block_free(entries[i]);
}

/* The whole RSS of 200 threads that used sizes of up to 64 KiB. */
static long idle_pool(void) {
    static struct pool pool = {.threads = 200, .steps = 5000, .doublings = 12};
    pool_run(&pool);
    return rollup_bytes("Rss:");
}

static void answer_heartbeat(void) {
    struct block *parts[5];
    for (size_t i = 0; i < 5; i++)
        parts[i] = block_new(40 + 56 * i);
    for (size_t i = 0; i < 5; i++)
        block_free(parts[i]);
}

/* The growth in RSS after two spikes of 400 MiB and then 15 s of a thousand small calls a second. The program
 * has made the same calls before, so a thread's cache can serve them all. */
static long spikes(void) {
    size_t count = 400 * MIB / ENTRY_BYTES;
    struct block **entries = pointer_array(count);
    for (int i = 0; i < 2000; i++)
        answer_heartbeat();
    long before = rollup_bytes("Rss:");
    build_and_free(entries, count);
    build_and_free(entries, count);
    for (uint64_t end = wall_ns() + 15 * SECOND_NS; wall_ns() < end; usleep(10000))
        answer_heartbeat();
    return rollup_bytes("Rss:") - before;
}

/* The growth that the kernel cannot take back, a second after three cycles of 500 MiB. */
static long silence(void) {
    size_t count = 500 * MIB / ENTRY_BYTES;
    struct block **entries = pointer_array(count);
    long before = rollup_bytes("Rss:");
    for (int cycle = 0; cycle < 3; cycle++)
        build_and_free(entries, count);
    sleep(1);
    return rollup_bytes("Rss:") - rollup_bytes("LazyFree:") - before;
}

enum { CONSUMERS = 100, MESSAGES = 4096, MESSAGE_BYTES = 4000 };
static sem_t consumed;

static void *consume(void *messages) {
    blocks_free(messages, MESSAGES);
    sem_post(&consumed);
    for (;;)
        pause();
}

/* The growth in RSS after 100 threads have each freed 16 MiB, and malloc_trim, which spares a quarantine. */
static long consumers(void) {
    long before = rollup_bytes("Rss:");
    sem_init(&consumed, 0, 0);
    for (size_t i = 0; i < CONSUMERS; i++) {
        struct block **messages = checked(calloc(MESSAGES, sizeof(struct block *)));
        for (size_t j = 0; j < MESSAGES; j++)
            messages[j] = block_new(MESSAGE_BYTES);
        thread_start(consume, messages);
        sem_wait(&consumed);
    }
    malloc_trim(0);
    return rollup_bytes("Rss:") - before;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        long (*held_bytes)(void);
    } ways[] = {{"idle-pool", idle_pool}, {"spikes", spikes}, {"silence", silence}, {"consumers", consumers}};
    for (size_t i = 0; argc > 1 && i < sizeof ways / sizeof *ways; i++) {
        if (strcmp(argv[1], ways[i].name) == 0) {
            printf("%ld\n", ways[i].held_bytes());
            return 0;
        }
    }
    fputs("usage: retention idle-pool|spikes|silence|consumers\n", stderr);
    return 2;
}
