/* 64 threads add the same stacks in different orders and hand samples to each other, while one more reads the
 * depot's statistics. Also built with ThreadSanitizer. */
#include "base/options.h"
#include "profile/check.h"
#include "profile/depot.h"
#include "profile/profile.h"
#include "profile/samples.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum { THREADS = 64, STACKS = 3001, DEPTH = 11, BLOCKS = 1000, SIZE_BYTES = 24 };

static uint32_t ids[THREADS][STACKS];
static pthread_barrier_t barrier;
static bool done;

/* For -Wl,--wrap. ThreadSanitizer does not see our raw munmap, so it would take a new table at an old address
 * for the old one. */
void __wrap_gh_unmap_books(void *books, size_t bytes) { // NOLINT(bugprone-reserved-identifier)
    (void)books;
    (void)bytes;
}

static void *block_of(size_t thread, size_t number) {
    return (void *)(16 * (1 + thread % THREADS * BLOCKS + number));
}

static GH_NOINLINE void record(void *block) {
    gh_profile_record(block, SIZE_BYTES, SIZE_BYTES, __builtin_return_address(0));
    __asm__ volatile("");
}

static void *add_stacks(void *argument) {
    size_t thread = (size_t)argument;
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < STACKS; i++) {
        size_t number = i * (thread + 1) % STACKS;
        uint64_t frames[DEPTH];
        uint64_t back[DEPTH];
        for (size_t k = 0; k < DEPTH; k++)
            frames[k] = 0x1000 + (number >> k);
        ids[thread][number] = gh_depot_put(frames, DEPTH);
        CHECK(gh_depot_get(ids[thread][number], back, DEPTH) == DEPTH);
        CHECK(memcmp(frames, back, sizeof back) == 0);
        if (i % 64 == 0)
            sched_yield();
    }
    return NULL;
}

static void *pass_samples(void *argument) {
    size_t thread = (size_t)argument;
    for (size_t i = 0; i < BLOCKS; i++)
        record(block_of(thread, i));
    pthread_barrier_wait(&barrier);
    for (size_t i = 1; i < BLOCKS; i++)
        gh_profile_forget(block_of(thread + 1, i));
    return NULL;
}

static void *read_statistics(void *argument) {
    for (uint64_t stacks = 0, bytes = 0; !GH_LOAD(done); sched_yield()) {
        uint64_t stacks_now = GH_ACQUIRE(gh_profile_books.depot.starts.count);
        uint64_t bytes_now = GH_LOAD(gh_profile_books.depot.bytes);
        CHECK(stacks_now >= stacks && bytes_now >= bytes && bytes_now >= stacks_now * 3 * sizeof(uint64_t));
        stacks = stacks_now;
        bytes = bytes_now;
    }
    return argument;
}

static void run_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(void) {
    pthread_t reader;
    gh_options.sample_bytes = 1;
    gh_profile_start();
    pthread_barrier_init(&barrier, NULL, THREADS);
    CHECK(pthread_create(&reader, NULL, read_statistics, NULL) == 0);

    run_threads(add_stacks);
    CHECK(gh_profile_books.depot.starts.count == STACKS && gh_profile_books.depot.dropped == 0);
    for (size_t i = 1; i < THREADS; i++)
        CHECK(memcmp(ids[0], ids[i], sizeof ids[0]) == 0);

    run_threads(pass_samples);
    CHECK(gh_profile_books.depot.starts.count == STACKS + 1);
    const struct gh_site_totals *site = gh_site(STACKS + 1);
    CHECK(site->allocated.samples == (uint64_t)THREADS * BLOCKS);
    CHECK(site->allocated.bytes - site->freed.bytes == (uint64_t)THREADS * SIZE_BYTES);
    GH_STORE(done, true);
    return pthread_join(reader, NULL);
}
