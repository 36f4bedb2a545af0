/* Usage: requests grown|zeroed [REQUESTS]
 * Each request needs one buffer of 4 to 16 MiB, and leaves a small entry in a cache. The buffer is either an
 * answer that doubles by realloc while it is written, or a table that comes from calloc and is then filled.
 */
#include "workload.h"

enum { MIN_BYTES = 4 << 20, MAX_BYTES = 16 << 20, PIECE_BYTES = 4096, CACHE_ENTRIES = 64 };

static unsigned char *write_answer(size_t bytes) {
    unsigned char *answer = NULL;
    for (size_t length = 0, capacity = 0; length < bytes;) {
        capacity = capacity ? 2 * capacity : PIECE_BYTES;
        answer = checked(realloc(answer, capacity));
        size_t end = capacity < bytes ? capacity : bytes;
        memset(answer + length, (int)(end % 251), end - length);
        length = end;
    }
    return answer;
}

static unsigned char *fill_table(size_t bytes) {
    unsigned char *table = checked(calloc(bytes, 1));
    for (size_t place = 0; place < bytes; place += 64)
        table[place] += (unsigned char)(1 + place / PIECE_BYTES);
    return table;
}

int main(int argc, char **argv) {
    int zeroed = argc > 1 && strcmp(argv[1], "zeroed") == 0;
    size_t requests = argument_or(argc, argv, 2, 200);
    struct block **cache = checked(calloc(CACHE_ENTRIES, sizeof(struct block *)));
    uint64_t random = 1, sum = 0;
    for (size_t request = 0; request < requests; request++) {
        size_t bytes = MIN_BYTES + random_below(&random, MAX_BYTES - MIN_BYTES);
        unsigned char *buffer = zeroed ? fill_table(bytes) : write_answer(bytes);
        for (size_t place = 0; place < bytes; place += PIECE_BYTES)
            sum += buffer[place];
        sum += block_free(cache[request % CACHE_ENTRIES]);
        cache[request % CACHE_ENTRIES] = block_new(random_small_bytes(&random));
        free(buffer);
    }
    return print_checksum(sum + blocks_free(cache, CACHE_ENTRIES));
}
