/* Usage: big_buffers [STEPS]
 * Replaces random buffers of 5 to 25 MiB, as a program that works on images or arrays does, and fills each.
 */
#include "workload.h"

enum { LIVE_BUFFERS = 20, MIN_BYTES = 5 << 20, MAX_BYTES = 25 << 20 };

int main(int argc, char **argv) {
    size_t steps = argument_or(argc, argv, 1, 100);
    struct block **live = checked(calloc(LIVE_BUFFERS, sizeof(struct block *)));
    uint64_t random = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        size_t index = step < LIVE_BUFFERS ? step : random_below(&random, LIVE_BUFFERS);
        sum += block_free(live[index]);
        live[index] = block_new(MIN_BYTES + random_below(&random, MAX_BYTES - MIN_BYTES));
    }
    return print_checksum(sum + blocks_free(live, LIVE_BUFFERS));
}
