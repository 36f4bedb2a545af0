/* Usage: mixed [THREADS [STEPS [LIVE_BLOCKS]]]
 * Each thread replaces random entries of a table of its own. Unlike in churn.c no block is short-lived, so
 * a freed block has seldom been used lately, and the next request is seldom of its size. */
#include "workload.h"

static size_t steps, live_blocks;

static void *replace_entries(void *seed) {
    uint64_t random = (uintptr_t)seed, sum = 0;
    struct block **live = checked(calloc(live_blocks, sizeof(struct block *)));
    for (size_t step = 0; step < steps; step++) {
        size_t index = random_below(&random, live_blocks);
        sum += record_free(live[index]);
        live[index] = record_new(random_small_bytes(&random));
    }
    for (size_t i = 0; i < live_blocks; i++)
        sum += record_free(live[i]);
    free(live);
    return (void *)(uintptr_t)sum;
}

int main(int argc, char **argv) {
    size_t count = argument_or(argc, argv, 1, 2);
    steps = argument_or(argc, argv, 2, 24000000);
    live_blocks = argument_or(argc, argv, 3, 20000);
    pthread_t *threads = checked(calloc(count, sizeof *threads));
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start(replace_entries, (void *)i);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        void *part;
        pthread_join(threads[i], &part);
        sum += (uintptr_t)part;
    }
    free(threads);
    return print_checksum(sum);
}
