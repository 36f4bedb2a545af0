/* A pool of threads that serve requests in turn, free everything and then wait for ever. */
#ifndef GH_BENCH_POOL_H
#define GH_BENCH_POOL_H

#include "workload.h"

#include <semaphore.h>
#include <unistd.h>

struct pool {
    size_t threads;
    size_t steps;     /* for each thread */
    size_t doublings; /* sizes go from 16 bytes to 16 << doublings, about as many in each doubling */
    uint64_t random;
    sem_t served;
};

static inline void *pool_serve(void *argument) {
    enum { LIVE_BLOCKS = 32 };
    struct pool *pool = argument;
    struct block *live[LIVE_BLOCKS] = {0};
    for (size_t step = 0; step < pool->steps; step++) {
        size_t index = random_below(&pool->random, LIVE_BLOCKS);
        size_t low = (size_t)16 << random_below(&pool->random, pool->doublings);
        block_free(live[index]);
        live[index] = block_new(low + random_below(&pool->random, low));
    }
    for (size_t i = 0; i < LIVE_BLOCKS; i++)
        block_free(live[i]);
    sem_post(&pool->served);
    for (;;)
        pause();
}

/* Returns when every thread has served. */
static inline void pool_run(struct pool *pool) {
    sem_init(&pool->served, 0, 0);
    for (size_t i = 0; i < pool->threads; i++) {
        thread_start(pool_serve, pool);
        sem_wait(&pool->served);
    }
}

#endif
