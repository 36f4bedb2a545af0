/* Usage: bare_calls in-turn|in-batches CALLS LIVE_BLOCKS MIN_BYTES MAX_BYTES
 * Nothing but malloc and free, and one byte written to each block: the worst case for any check. */
#include "workload.h"

static char *allocate(uint64_t *random, size_t min_bytes, size_t max_bytes) {
    char *block = checked(malloc(min_bytes + random_below(random, max_bytes - min_bytes + 1)));
    *(volatile char *)block = 1;
    return block;
}

int main(int argc, char **argv) {
    int in_batches = argc > 1 && strcmp(argv[1], "in-batches") == 0;
    size_t calls = argument_or(argc, argv, 2, 10000000);
    size_t live_blocks = argument_or(argc, argv, 3, 4096);
    size_t min_bytes = argument_or(argc, argv, 4, 8);
    size_t max_bytes = argument_or(argc, argv, 5, 256);
    char **live = checked(calloc(live_blocks, sizeof *live));
    uint64_t random = 1;
    for (size_t done = 0; done < calls; done += in_batches ? live_blocks : 1) {
        size_t first = in_batches ? 0 : random_below(&random, live_blocks);
        size_t end = in_batches ? live_blocks : first + 1;
        for (size_t i = first; i < end; i++)
            free(live[i]);
        for (size_t i = first; i < end; i++)
            live[i] = allocate(&random, min_bytes, max_bytes);
    }
    for (size_t i = 0; i < live_blocks; i++)
        free(live[i]);
    free(live);
    return print_checksum(random);
}
