/* Usage: churn [THREADS [STEPS [LIVE_BLOCKS]]]
 * Each thread replaces random blocks of its live set, and uses two temporaries at each step. */
#include "workload.h"

static size_t steps, live_blocks;
static pthread_barrier_t together;

static void *churn(void *seed) {
    uint64_t random = (uintptr_t)seed, sum = 0;
    struct block **live = checked(calloc(live_blocks, sizeof(struct block *)));
    pthread_barrier_wait(&together);
    for (size_t step = 0; step < steps; step++) {
        struct block *first = block_new(random_small_bytes(&random));
        struct block *second = block_new(random_small_bytes(&random));
        size_t index = random_below(&random, live_blocks);
        sum += block_free(live[index]);
        live[index] = block_new(random_small_bytes(&random));
        sum += block_free(first) + block_free(second);
    }
    pthread_barrier_wait(&together);
    return (void *)(uintptr_t)(sum + blocks_free(live, live_blocks));
}

int main(int argc, char **argv) {
    size_t count = argument_or(argc, argv, 1, 1);
    steps = argument_or(argc, argv, 2, 4000000);
    live_blocks = argument_or(argc, argv, 3, 10000);
    pthread_barrier_init(&together, NULL, (unsigned)count);
    pthread_t *threads = checked(calloc(count, sizeof *threads));
    for (size_t i = 1; i < count; i++)
        threads[i] = thread_start(churn, (void *)i);
    uint64_t sum = (uintptr_t)churn(NULL);
    for (size_t i = 1; i < count; i++) {
        void *part;
        pthread_join(threads[i], &part);
        sum += (uintptr_t)part;
    }
    free(threads);
    return print_checksum(sum);
}
