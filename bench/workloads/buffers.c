/* Usage: buffers [STEPS]
 * Replaces random buffers of 16 KiB to 3 MiB, about as many in each doubling of size, and fills each. */
#include "workload.h"

enum { LIVE_BUFFERS = 64 };

static size_t random_buffer_bytes(uint64_t *random) {
    size_t low = (size_t)16384 << random_below(random, 8);
    return low + random_below(random, low < (2 << 20) ? low : low / 2);
}

int main(int argc, char **argv) {
    size_t steps = argument_or(argc, argv, 1, 6000);
    struct block **live = checked(calloc(LIVE_BUFFERS, sizeof(struct block *)));
    uint64_t random = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        size_t index = random_below(&random, LIVE_BUFFERS);
        sum += block_free(live[index]);
        live[index] = block_new(random_buffer_bytes(&random));
    }
    return print_checksum(sum + blocks_free(live, LIVE_BUFFERS));
}
