/* Usage: producer_consumer [BATCHES]
 * One thread allocates messages, and another frees them. They travel in batches through a bounded queue. */
#include "workload.h"

#include <semaphore.h>

enum { BATCH_BLOCKS = 1024, QUEUE_BATCHES = 64 };

static struct block **queue[QUEUE_BATCHES];
static sem_t filled, vacant;
static size_t batches;

static void *produce(void *unused) {
    uint64_t random = 1;
    for (size_t number = 0; number < batches; number++) {
        struct block **batch = checked(malloc(BATCH_BLOCKS * sizeof(struct block *)));
        for (size_t i = 0; i < BATCH_BLOCKS; i++)
            batch[i] = block_new(random_small_bytes(&random));
        sem_wait(&vacant);
        queue[number % QUEUE_BATCHES] = batch;
        sem_post(&filled);
    }
    return unused;
}

int main(int argc, char **argv) {
    batches = argument_or(argc, argv, 1, 4000);
    sem_init(&filled, 0, 0);
    sem_init(&vacant, 0, QUEUE_BATCHES);
    pthread_t producer = thread_start(produce, NULL);
    uint64_t sum = 0;
    for (size_t number = 0; number < batches; number++) {
        sem_wait(&filled);
        struct block **batch = queue[number % QUEUE_BATCHES];
        sem_post(&vacant);
        sum += blocks_free(batch, BATCH_BLOCKS);
    }
    pthread_join(producer, NULL);
    return print_checksum(sum);
}
