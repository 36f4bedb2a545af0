/* Prints the resident bytes that a thread adds for each small size that it holds one block of. The threads
 * exist before the first reading, so their stacks do not count; everything that the allocator makes for them
 * does. */
#include "readings.h"

enum { THREADS = 64, SIZES = 16 };

/* Far enough apart to be in different classes of any allocator. */
static const size_t sizes[SIZES] = {12,  28,  44,  60,  76,  92,  120, 150,
                                    190, 240, 310, 400, 500, 630, 790, 1000};
static pthread_barrier_t together;

static void wait_for_reading(void) {
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
}

static long take_reading(void) {
    pthread_barrier_wait(&together);
    long bytes = rollup_bytes("Anonymous:");
    pthread_barrier_wait(&together);
    return bytes;
}

static void *hold_blocks(void *unused) {
    struct block *held[SIZES];
    wait_for_reading();
    for (size_t i = 0; i < SIZES; i++)
        held[i] = block_new(sizes[i]);
    wait_for_reading();
    for (size_t i = 0; i < SIZES; i++)
        block_free(held[i]);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = thread_start(hold_blocks, NULL);
    long before = take_reading();
    long after = take_reading();
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", (after - before) / THREADS / SIZES);
    return 0;
}
