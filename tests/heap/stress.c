/* Usage: heap_stress SEED ROUNDS STEPS
 *
 * Threads allocate, resize, pass on and free random blocks. The model is a table of what each block must
 * hold. Between rounds the threads end, and the heap must be valid and agree with the table. */
#include "heap/cache.h"
#include "heap/core.h"
#include "heap/release.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4, OWN_BLOCKS = 6000, MAILBOXES = 512, MARKED_BYTES = 192 };

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

struct model {
    unsigned char *address;
    size_t size_bytes;
    unsigned char mark;
};

struct worker {
    uint64_t random, allocations;
    struct model blocks[OWN_BLOCKS];
};

static struct worker workers[THREADS];
static struct {
    pthread_mutex_t lock;
    struct model block;
} mailboxes[MAILBOXES];
static unsigned long steps;

_Noreturn static void fail(int line, const char *what) {
    fprintf(stderr, "stress.c:%d: %s\n", line, what);
    abort();
}

static size_t below(struct worker *worker, size_t limit) {
    worker->random = worker->random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(worker->random >> 33) % limit;
}

/* Mostly near the round's favourite size, so that spans fill; sometimes of any kind. */
static size_t random_size(struct worker *worker, size_t favourite_bytes) {
    size_t kind = below(worker, 1000);
    if (kind < 700)
        return favourite_bytes + below(worker, 20);
    return below(worker, kind < 960 ? 1024 : kind < 993 ? 70000 : kind < 998 ? 3 * GH_MIB : 9 * GH_MIB);
}

/* Both ends of a block, which is where a neighbour would overlap it. */
static bool holds(const struct model *block, size_t kept_bytes, unsigned char mark) {
    for (size_t i = 0; i < GH_MIN(block->size_bytes, (size_t)MARKED_BYTES); i++) {
        size_t from_end = block->size_bytes - 1 - i;
        if ((i < kept_bytes && block->address[i] != mark) ||
            (from_end < kept_bytes && block->address[from_end] != mark))
            return false;
    }
    return true;
}

static void mark(struct worker *worker, struct model *block) {
    size_t bytes = GH_MIN(block->size_bytes, (size_t)MARKED_BYTES);
    block->mark = (unsigned char)(1 + below(worker, 255));
    memset(block->address, block->mark, bytes);
    memset(block->address + block->size_bytes - bytes, block->mark, bytes);
}

static void release(struct model *block) {
    if (!block->address)
        return;
    CHECK(holds(block, SIZE_MAX, block->mark) && core_size_of(block->address) == block->size_bytes);
    CHECK(core_free(block->address) == GH_FAULT_NONE);
    block->address = NULL;
}

static void replace(struct worker *worker, struct model *block, size_t size_bytes) {
    release(block);
    size_t alignment = below(worker, 30) ? 16 : (size_t)1 << below(worker, 19);
    bool zeroed = below(worker, 8) == 0;
    *block = (struct model){core_allocate(size_bytes, alignment, zeroed), size_bytes, 0};
    CHECK(block->address && (uintptr_t)block->address % GH_MAX(alignment, 16U) == 0);
    CHECK(!zeroed || holds(block, SIZE_MAX, 0));
    worker->allocations++;
    mark(worker, block);
}

static void resize(struct worker *worker, struct model *block, size_t size_bytes) {
    struct gh_block before;
    CHECK(gh_heap_find((uintptr_t)block->address, &before) == GH_FAULT_NONE);
    bool was_large = before.unit->kind == GH_UNIT_LARGE;
    unsigned char *address = core_reallocate(block->address, size_bytes);
    CHECK(address);
    /* A large block that moves by mremap is still the same allocation. */
    worker->allocations += address != block->address && !(was_large && size_bytes >= 2 * GH_MIB);
    block->address = address;
    CHECK(holds(block, size_bytes, block->mark));
    block->size_bytes = size_bytes;
    mark(worker, block);
}

static void exchange(struct worker *worker, struct model *block) {
    size_t box = below(worker, MAILBOXES);
    pthread_mutex_lock(&mailboxes[box].lock);
    struct model other = mailboxes[box].block;
    mailboxes[box].block = *block;
    pthread_mutex_unlock(&mailboxes[box].lock);
    *block = other;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    size_t favourite_bytes = (size_t)16 << below(worker, 10);
    size_t freeing_percent = below(worker, 3) * 40;
    for (unsigned long step = 0; step < steps; step++) {
        struct model *block = &worker->blocks[below(worker, OWN_BLOCKS)];
        size_t choice = below(worker, 100);
        if (choice < 20)
            exchange(worker, block);
        else if (choice < 30 && block->address)
            resize(worker, block,
                   choice < 26 ? below(worker, 2 * block->size_bytes + 9) % (12 * GH_MIB)
                               : random_size(worker, favourite_bytes));
        else if (below(worker, 100) < freeing_percent)
            release(block);
        else
            replace(worker, block, random_size(worker, favourite_bytes));
        if (below(worker, 20000) == 0)
            gh_release_now(below(worker, 2));
        if (below(worker, 20000) == 0)
            gh_cache_set_max_count(below(worker, 8));
    }
    return NULL;
}

struct census {
    uint64_t blocks, bytes;
};

static void count_block(const struct gh_block *block, void *context) {
    struct census *census = context;
    census->blocks++;
    census->bytes += block->size_bytes;
}

static void count_model(const struct model *block, struct census *census) {
    if (block->address)
        count_block(&(struct gh_block){.size_bytes = block->size_bytes}, census);
}

static void compare_with_model(void) {
    const char *problem = gh_heap_validate();
    if (problem)
        fail(__LINE__, problem);
    struct census heap = {0}, model = {0};
    uint64_t allocations = 0;
    gh_heap_iterate(0, UINTPTR_MAX, count_block, &heap);
    for (size_t box = 0; box < MAILBOXES; box++)
        count_model(&mailboxes[box].block, &model);
    for (size_t thread = 0; thread < THREADS; thread++) {
        allocations += workers[thread].allocations;
        for (size_t i = 0; i < OWN_BLOCKS; i++)
            count_model(&workers[thread].blocks[i], &model);
    }
    CHECK(heap.blocks == model.blocks && heap.bytes == model.bytes);
    CHECK(core_popped() == allocations);
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    core_start();
    steps = strtoul(argv[3], NULL, 10);
    for (size_t thread = 0; thread < THREADS; thread++)
        workers[thread].random = strtoul(argv[1], NULL, 10) * THREADS + thread;
    for (size_t box = 0; box < MAILBOXES; box++)
        pthread_mutex_init(&mailboxes[box].lock, NULL);

    for (unsigned long round = strtoul(argv[2], NULL, 10); round > 0; round--) {
        /* The main thread takes each worker's blocks in turn, and outlives the rounds. */
        pthread_t threads[THREADS];
        for (size_t thread = 1; thread < THREADS; thread++)
            CHECK(pthread_create(&threads[thread], NULL, work, &workers[(round + thread) % THREADS]) == 0);
        work(&workers[round % THREADS]);
        for (size_t thread = 1; thread < THREADS; thread++)
            pthread_join(threads[thread], NULL);
        compare_with_model();
    }

    for (size_t box = 0; box < MAILBOXES; box++)
        release(&mailboxes[box].block);
    for (size_t i = 0; i < (size_t)THREADS * OWN_BLOCKS; i++)
        release(&workers[i % THREADS].blocks[i / THREADS]);
    gh_release_now(true);
    compare_with_model();
    CHECK(gh_heap_books.quarantines || gh_heap_books.blocks.used_units == 0);
    printf("valid after %llu allocations\n", (unsigned long long)core_popped());
    return 0;
}
