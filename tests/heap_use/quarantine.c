/* Correct programs with many threads, for hardening=strict. */
#include "support.h"

#include <time.h>

enum { HANDED_BLOCKS = 100 };
static time_t deadline;

static void *free_handed_blocks(void *blocks) {
    free_blocks(blocks, HANDED_BLOCKS);
    return NULL;
}

static time_t seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void *hand_blocks_to_new_threads(void *unused) {
    char *blocks[HANDED_BLOCKS];
    do {
        fill_blocks(blocks, HANDED_BLOCKS, 2000);
        join_thread(start_thread(free_handed_blocks, (void *)blocks));
    } while (seconds_now() < deadline);
    return unused;
}

/* For `size` seconds. The threads never allocate, and each takes over the stack and TLS of an earlier one. */
SCENARIO(threads_that_only_free) {
    pthread_t threads[8];
    deadline = seconds_now() + (time_t)size;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(hand_blocks_to_new_threads, NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
}

enum { BATCH_BLOCKS = 4096, BATCH_BLOCK_BYTES = 4000 };

static void build_and_free_a_batch(size_t number) {
    (void)number;
    char *blocks[BATCH_BLOCKS];
    fill_blocks(blocks, BATCH_BLOCKS, BATCH_BLOCK_BYTES);
    free_blocks(blocks, BATCH_BLOCKS);
}

/* malloc_trim spares the quarantine, so that is what it leaves. The threads' stacks are taken off. */
SCENARIO(threads_free_16_mib_each) {
    size_t before = rss_bytes();
    start_idle_pool(size, build_and_free_a_batch);
    malloc_trim(0);
    print_figure("idle", growth(before + size * BATCH_BLOCKS * sizeof(char *), rss_bytes()));
    end_pool();
    malloc_trim(0);
    print_figure("ended", growth(before, rss_bytes()));
}

enum { CONSUMERS = 100, MESSAGES = 200000, QUEUE_MESSAGES = 1024, MOST_MESSAGE_BYTES = 20000 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_message;
    size_t sent, received, freed;
    char *messages[QUEUE_MESSAGES];
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .has_room = PTHREAD_COND_INITIALIZER,
           .has_message = PTHREAD_COND_INITIALIZER};

static void *consume(void *unused) {
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (queue.received == queue.sent)
            pthread_cond_wait(&queue.has_message, &queue.lock);
        char *message = queue.messages[queue.received++ % QUEUE_MESSAGES];
        pthread_mutex_unlock(&queue.lock);
        CHECK(*message == 1);
        free(message);
        pthread_mutex_lock(&queue.lock);
        queue.freed++;
        pthread_cond_signal(&queue.has_room);
    }
    return unused;
}

/* Returns with the lock. */
static void wait_for_at_most(size_t messages) {
    pthread_mutex_lock(&queue.lock);
    while (queue.sent - queue.freed > messages)
        pthread_cond_wait(&queue.has_room, &queue.lock);
}

SCENARIO(one_producer_and_many_consumers) {
    uint64_t random = 1;
    size_t before = rss_bytes();
    for (size_t i = 0; i < CONSUMERS; i++)
        start_small_thread(consume, NULL);
    for (size_t i = 0; i < MESSAGES; i++) {
        char *message = filled(1 + next_random(&random) % MOST_MESSAGE_BYTES, 1);
        wait_for_at_most(QUEUE_MESSAGES - 1);
        queue.messages[queue.sent++ % QUEUE_MESSAGES] = message;
        pthread_cond_signal(&queue.has_message);
        pthread_mutex_unlock(&queue.lock);
    }
    wait_for_at_most(0);
    malloc_trim(0);
    print_figure("peak", growth(before, status_number("VmHWM:") * KIB));
    print_figure("idle", growth(before, rss_bytes()));
}
