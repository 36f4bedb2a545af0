/* Usage: shifting [PHASES]
 * A cache of 64 MiB whose entries change size from phase to phase. It evicts the oldest first, but one entry
 * in 500 stays for good. */
#include "workload.h"

enum { CACHE_BYTES = 64 << 20, MAX_ENTRIES = 1 << 21, KEEP_ONE_IN = 500 };

static const size_t phase_bytes[] = {48, 400, 96, 3000, 200, 12000, 64, 900};

int main(int argc, char **argv) {
    size_t phases = argument_or(argc, argv, 1, 12);
    struct block **ring = checked(calloc(MAX_ENTRIES, sizeof(struct block *)));
    uint64_t random = 1, sum = 0;
    size_t oldest = 0, newest = 0, cached_bytes = 0;
    for (size_t phase = 0; phase < phases; phase++) {
        size_t typical = phase_bytes[phase % (sizeof phase_bytes / sizeof *phase_bytes)];
        for (size_t added = 0; added < CACHE_BYTES;) {
            struct block *entry = block_new(typical + random_below(&random, typical / 4));
            ring[newest++ % MAX_ENTRIES] = entry;
            added += entry->bytes;
            cached_bytes += entry->bytes;
            while (cached_bytes > CACHE_BYTES) {
                struct block *evicted = ring[oldest++ % MAX_ENTRIES];
                cached_bytes -= evicted->bytes;
                if (random_below(&random, KEEP_ONE_IN) != 0)
                    sum += block_free(evicted);
            }
        }
    }
    while (oldest < newest)
        sum += block_free(ring[oldest++ % MAX_ENTRIES]);
    free(ring);
    return print_checksum(sum);
}
