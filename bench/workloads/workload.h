/* What the synthetic workloads share. Each writes to the blocks that it allocates, reads them before it frees
 * them and prints a checksum that does not depend on the allocator. */
#ifndef GH_BENCH_WORKLOAD_H
#define GH_BENCH_WORKLOAD_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct block {
    size_t bytes;
    unsigned char data[];
};

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

static inline size_t random_below(uint64_t *state, size_t limit) {
    return (size_t)(((uint64_t)next_random(state) * limit) >> 32);
}

/* 16 to 1,039 bytes, most of them under 128, as in ordinary programs. */
static inline size_t random_small_bytes(uint64_t *state) {
    static const uint16_t ranges[16] = {16, 16, 16, 32, 32, 32, 32, 64, 64, 64, 64, 128, 128, 256, 512, 1024};
    uint32_t bits = next_random(state);
    return 16 + ((bits >> 4) & (ranges[bits & 15] - 1U));
}

static inline void *checked(void *allocated) {
    if (!allocated) {
        perror("allocation");
        exit(1);
    }
    return allocated;
}

static inline struct block *block_new(size_t bytes) {
    struct block *block = checked(malloc(bytes));
    block->bytes = bytes;
    memset(block->data, (int)bytes, bytes - sizeof *block);
    return block;
}

/* Gives the block's share of the checksum. */
static inline uint64_t block_free(struct block *block) {
    if (!block)
        return 0;
    uint64_t sum = block->bytes + block->data[block->bytes - sizeof *block - 1];
    free(block);
    return sum;
}

/* A block of which only the head is used, as with a struct that ends in a mostly empty array. */
static inline struct block *record_new(size_t bytes) {
    struct block *record = checked(malloc(bytes));
    record->bytes = bytes;
    return record;
}

static inline uint64_t record_free(struct block *record) {
    uint64_t sum = record ? record->bytes : 0;
    free(record);
    return sum;
}

/* Frees the blocks and the array. */
static inline uint64_t blocks_free(struct block **blocks, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += block_free(blocks[i]);
    free(blocks);
    return sum;
}

static inline size_t argument_or(int argc, char **argv, int index, size_t otherwise) {
    return index < argc ? strtoul(argv[index], NULL, 10) : otherwise;
}

static inline pthread_t thread_start(void *(*work)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument) != 0) {
        fputs("cannot start a thread\n", stderr);
        exit(1);
    }
    return thread;
}

static inline int print_checksum(uint64_t sum) {
    printf("%llu\n", (unsigned long long)sum);
    return 0;
}

#endif
