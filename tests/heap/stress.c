/* Usage: heap_stress SEED ROUNDS STEPS
 *
 * Threads allocate, resize, pass on and free random blocks. The model is a table of what each block must
 * hold. Between rounds the threads end, and the heap must be valid and agree with the table. */
#define GLASSHEAP_BUILDING
#include "heap/common/mode.h"
#include "heap/heap.h"
#include "heap/pages/guarded.h"

#include <glassheap.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, OWN_BLOCKS = 6000, MAILBOXES = 512, MARKED_BYTES = 192 };

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

struct model {
    unsigned char *address;
    size_t size_bytes;
    unsigned char mark;
    bool is_aligned; /* so much that it is a large block */
};

struct worker {
    uint64_t random, allocations, unsure_moves;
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
    CHECK(holds(block, SIZE_MAX, block->mark) && malloc_usable_size(block->address) == block->size_bytes);
    free(block->address);
    block->address = NULL;
}

static void replace(struct worker *worker, struct model *block, size_t size_bytes) {
    release(block);
    size_t alignment = below(worker, 30) ? 16 : (size_t)1 << below(worker, 19);
    bool zeroed = alignment == 16 && below(worker, 8) == 0;
    void *address = zeroed            ? calloc(1, size_bytes)
                    : alignment == 16 ? malloc(size_bytes)
                                      : memalign(alignment, size_bytes);
    *block = (struct model){address, size_bytes, 0, alignment > GH_UNIT_BYTES};
    CHECK(block->address && (uintptr_t)block->address % GH_MAX(alignment, 16U) == 0);
    CHECK(!zeroed || holds(block, SIZE_MAX, 0));
    /* An empty block that is guarded takes no memory, and no counter has it. */
    worker->allocations += size_bytes > 0 || !gh_guarded_area_holds((uintptr_t)address);
    mark(worker, block);
}

static void resize(struct worker *worker, struct model *block, size_t size_bytes) {
    size_bytes = GH_MAX(size_bytes, (size_t)1);
    unsigned char *address = realloc(block->address, size_bytes);
    CHECK(address);
    /* A large block that moves by mremap is still the same allocation. */
    bool may_be_remapped = GH_MIN(size_bytes, block->size_bytes) >= 2 * GH_MIB || block->is_aligned;
    *(may_be_remapped ? &worker->unsure_moves : &worker->allocations) += address != block->address;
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
        if (below(worker, 3000) == 0)
            mallopt(below(worker, 2) ? M_PURGE_ALL : M_PURGE_FAST, 0);
        if (below(worker, 20000) == 0)
            mallopt(M_CACHE_COUNT_MAX, (int)below(worker, 8));
        /* Long enough for another thread to take this one's cache. */
        if (below(worker, 4000) == 0)
            usleep(5000);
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

static uint64_t popped(void) {
    const struct gh_thread_books *threads = &gh_heap_books.threads;
    uint64_t count = gh_heap_books.large.allocations + gh_heap_books.guarded.allocations;
    for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++) {
        count += threads->retired_popped[size_class];
        for (uint32_t index = 0; index < threads->cache_count; index++)
            count += threads->caches[index] ? threads->caches[index]->bins[size_class].popped : 0;
    }
    return count;
}

/* A thread that never allocates has no cache of its own. */
static void *empty_mailboxes(void *unused) {
    for (size_t box = 0; box < MAILBOXES; box++) {
        pthread_mutex_lock(&mailboxes[box].lock);
        release(&mailboxes[box].block);
        pthread_mutex_unlock(&mailboxes[box].lock);
    }
    return unused;
}

static void compare_with_model(void) {
    const char *problem = gh_heap_validate();
    if (problem)
        fail(__LINE__, problem);
    struct census heap = {0}, model = {0};
    uint64_t allocations = 0, unsure_moves = 0;
    gh_heap_iterate(0, UINTPTR_MAX, count_block, &heap);
    for (size_t box = 0; box < MAILBOXES; box++)
        count_model(&mailboxes[box].block, &model);
    for (size_t thread = 0; thread < THREADS; thread++) {
        allocations += workers[thread].allocations;
        unsure_moves += workers[thread].unsure_moves;
        for (size_t i = 0; i < OWN_BLOCKS; i++)
            count_model(&workers[thread].blocks[i], &model);
    }
    CHECK(heap.blocks == model.blocks && heap.bytes == model.bytes);
    CHECK(popped() - allocations <= unsure_moves);
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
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
        CHECK(pthread_create(&threads[0], NULL, empty_mailboxes, NULL) == 0);
        work(&workers[round % THREADS]);
        for (size_t thread = 0; thread < THREADS; thread++)
            pthread_join(threads[thread], NULL);
        compare_with_model();
    }

    empty_mailboxes(NULL);
    for (size_t i = 0; i < (size_t)THREADS * OWN_BLOCKS; i++)
        release(&workers[i % THREADS].blocks[i / THREADS]);
    malloc_trim(0);
    compare_with_model();
    CHECK(gh_mode.quarantine || gh_heap_books.blocks.used_units == 0);
    printf("valid after %llu allocations\n", (unsigned long long)popped());
    return 0;
}
