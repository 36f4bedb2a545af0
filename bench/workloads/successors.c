/* Usage: successors [GENERATIONS]
 * Two lines of short-lived threads. Each replaces some of the blocks that it inherits, then ends. */
#include "workload.h"

enum { LINES = 2, LIVE_BLOCKS = 20000, STEPS = 30000 };

struct line {
    _Alignas(128) struct block **live;
    uint64_t random, sum;
};

static size_t generations;

static void *work_one_generation(void *argument) {
    struct line *line = argument;
    for (size_t step = 0; step < STEPS; step++) {
        size_t index = random_below(&line->random, LIVE_BLOCKS);
        line->sum += block_free(line->live[index]);
        line->live[index] = block_new(random_small_bytes(&line->random));
    }
    return NULL;
}

static void *run_line(void *line) {
    for (size_t i = 0; i < generations; i++)
        pthread_join(thread_start(work_one_generation, line), NULL);
    return NULL;
}

int main(int argc, char **argv) {
    generations = argument_or(argc, argv, 1, 100);
    struct line lines[LINES];
    pthread_t threads[LINES];
    for (size_t i = 0; i < LINES; i++) {
        lines[i] = (struct line){checked(calloc(LIVE_BLOCKS, sizeof(struct block *))), i, 0};
        threads[i] = thread_start(run_line, &lines[i]);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < LINES; i++) {
        pthread_join(threads[i], NULL);
        sum += lines[i].sum + blocks_free(lines[i].live, LIVE_BLOCKS);
    }
    return print_checksum(sum);
}
