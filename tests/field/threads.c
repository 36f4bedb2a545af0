/* Threads that come, go, sleep and are cut off by fork. */
#include "scenario.h"

#include <sched.h>
#include <semaphore.h>

enum { WORKERS = 8, HELD_BLOCKS = 64 };

static char *held[WORKERS][HELD_BLOCKS];
static bool stopping;

static void churn(char **blocks, uint64_t *random, size_t steps) {
    for (size_t step = 0; step < steps; step++) {
        size_t bytes = random_size(random, next_random(random) % 100 == 0 ? 6 * MIB : 8 * KIB);
        char *block = malloc(bytes);
        CHECK(block);
        block[0] = 1;
        free(__atomic_exchange_n(&blocks[next_random(random) % HELD_BLOCKS], block, __ATOMIC_ACQ_REL));
    }
}

static void *churn_until_stopped(void *seed) {
    uint64_t random = (uintptr_t)seed;
    while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
        churn(held[next_random(&random) % WORKERS], &random, 50);
        sched_yield();
    }
    return NULL;
}

static void *churn_briefly(void *seed) {
    uint64_t random = (uintptr_t)seed;
    churn(held[0], &random, 100);
    return NULL;
}

static void be_the_child(size_t number) {
    churn_briefly((void *)number);
    for (size_t worker = 1; worker < WORKERS; worker++)
        for (size_t i = 0; i < HELD_BLOCKS; i++)
            free(held[worker][i]);
    join_thread(start_thread(churn_briefly, (void *)number));
    _exit(0);
}

SCENARIO(fork_while_threads_allocate) {
    enum { AT_ONCE = 10 };
    pthread_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = start_thread(churn_until_stopped, (void *)i);
    for (size_t number = 0; number < size; number += AT_ONCE) {
        pid_t children[AT_ONCE];
        for (size_t i = 0; i < AT_ONCE; i++)
            if ((children[i] = fork()) == 0)
                be_the_child(number + i);
        for (size_t i = 0; i < AT_ONCE; i++)
            CHECK(child_succeeds(children[i]));
    }
    __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
    for (size_t i = 0; i < WORKERS; i++)
        join_thread(workers[i]);
}

static void allocate_in_handler(void) {
    free(filled(100, 1));
    free(filled(300 * KIB, 1));
    free(filled(5 * MIB, 1));
}

/* One set is registered before any library has started, so it runs inside the allocator's own handlers. */
static void register_early(int argc, char **argv, char **environment) {
    (void)environment;
    if (argc > 1 && strcmp(argv[1], "fork_handlers_allocate") == 0)
        pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler);
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(int, char **,
                                                                            char **) = register_early;

SCENARIO(fork_handlers_allocate) {
    pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler);
    pthread_t worker = start_thread(churn_until_stopped, NULL);
    pid_t child = fork();
    if (child == 0)
        be_the_child(1);
    CHECK(child_succeeds(child));
    __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
    join_thread(worker);
}

static pthread_key_t key;

/* Sets the key again, so that it runs in every round, also after the allocator's own destructor. */
static void allocate_in_destructor(void *value) {
    free(filled(200, 1));
    free(filled(3000, 1));
    pthread_setspecific(key, value);
}

static void *set_key(void *allocate_first) {
    if (allocate_first)
        free(filled(100, 1));
    pthread_setspecific(key, &key);
    return NULL;
}

/* Allocates for the first time in the last round of destructors, after which none runs. */
static void allocate_in_last_round(void *round) {
    if ((uintptr_t)round < 4)
        pthread_setspecific(key, (char *)round + 1);
    else
        free(filled(200, 1));
}

static void *set_first_round(void *unused) {
    pthread_setspecific(key, (void *)1);
    return unused;
}

static void check_flat_over_threads(void (*destructor)(void *), void *(*work)(void *), size_t count) {
    free(filled(1, 1));
    CHECK(pthread_key_create(&key, destructor) == 0);
    size_t warm = 0;
    for (size_t number = 0; number < count; number += 10) {
        pthread_t threads[10];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            threads[i] = start_thread(work, (void *)(i % 2));
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            join_thread(threads[i]);
        if (number == count / 5)
            warm = resident_bytes();
    }
    CHECK_AT_MOST(resident_bytes(), warm + 4 * MIB);
}

SCENARIO(key_destructors_allocate) {
    check_flat_over_threads(allocate_in_destructor, set_key, size);
}

SCENARIO(last_key_destructor_allocates) {
    check_flat_over_threads(allocate_in_last_round, set_first_round, size);
}

enum { SLEEPER_BYTES = 256 << 20 };

static char **sleeper_blocks;
static sem_t allocated;

static void *allocate_and_sleep(void *size) {
    for (size_t i = 0; i < SLEEPER_BYTES / (size_t)size; i++)
        sleeper_blocks[i] = filled((size_t)size, 1);
    sem_post(&allocated);
    pause();
    return NULL;
}

SCENARIO(sleeping_threads_memory_is_released) {
    size_t count = SLEEPER_BYTES / size;
    sleeper_blocks = pointer_array(count);
    size_t before = resident_bytes();
    sem_init(&allocated, 0, 0);
    start_thread(allocate_and_sleep, (void *)size);
    sem_wait(&allocated);
    for (size_t i = 0; i < count; i++)
        free(sleeper_blocks[i]);
    CHECK_AT_MOST(resident_bytes(), before + 48 * MIB);
}

enum { PRODUCERS = 3, BATCH_BLOCKS = 500, QUEUE_BATCHES = 400, MESSAGE_LIMIT = 600, TURNS = 15 };

static struct {
    char **batches[QUEUE_BATCHES];
    size_t added;
    pthread_mutex_t lock;
    sem_t filled, vacant;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *produce(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (size_t number = 0; number < TURNS * QUEUE_BATCHES / PRODUCERS; number++) {
        char **batch = (char **)filled(BATCH_BLOCKS * sizeof(char *), 0);
        for (size_t i = 0; i < BATCH_BLOCKS; i++)
            batch[i] = filled(1 + next_random(&random) % MESSAGE_LIMIT, 1);
        sem_wait(&queue.vacant);
        pthread_mutex_lock(&queue.lock);
        queue.batches[queue.added++ % QUEUE_BATCHES] = batch;
        pthread_mutex_unlock(&queue.lock);
        sem_post(&queue.filled);
    }
    return NULL;
}

SCENARIO(producers_and_one_consumer) {
    size_t before = resident_bytes();
    sem_init(&queue.filled, 0, 0);
    sem_init(&queue.vacant, 0, QUEUE_BATCHES);
    for (size_t i = 0; i < PRODUCERS; i++)
        start_thread(produce, (void *)i);
    /* The consumer stays nearly a whole queue behind, so the live bytes are known. */
    const size_t lag = QUEUE_BATCHES - 10;
    for (size_t number = 0; number < TURNS * QUEUE_BATCHES; number++) {
        sem_wait(&queue.filled);
        if (number < lag)
            continue;
        char **batch = queue.batches[(number - lag) % QUEUE_BATCHES];
        for (size_t i = 0; i < BATCH_BLOCKS; i++)
            free(batch[i]);
        free(batch);
        sem_post(&queue.vacant);
    }
    size_t live_bytes = (size_t)QUEUE_BATCHES * BATCH_BLOCKS * (MESSAGE_LIMIT / 2 + sizeof(char *));
    CHECK_AT_MOST(status_number("VmHWM:") * KIB, before + live_bytes * 3 / 2);
}

static void *outlive_main(void *main_thread) {
    join_thread(*(pthread_t *)main_thread);
    return churn_briefly(NULL);
}

SCENARIO(main_thread_exits_first) {
    static pthread_t main_thread;
    main_thread = pthread_self();
    churn_briefly(NULL);
    start_thread(outlive_main, &main_thread);
    pthread_exit(NULL);
}
