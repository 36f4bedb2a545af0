/* corpus_habits NAME SECONDS: a program with one habit. Most serve a hundred requests a second. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * KIB, RATE = 100, SLOTS = 1 << 20, WORKERS = 4 };

static void *slots[SLOTS];
static size_t slot_count;
static void *volatile sink;
static int requests;

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 33;
}

static inline __attribute__((always_inline)) void *filled(void *block, size_t bytes) {
    if (block == NULL || block == MAP_FAILED)
        abort();
    return memset(block, 1, bytes);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void lose(int blocks) {
    while (blocks-- > 0)
        sink = filled(malloc(2000), 2000);
}

static void keep(int blocks) {
    while (blocks-- > 0)
        slots[slot_count++] = filled(malloc(2000), 2000);
}

static void free_kept(void) {
    while (slot_count > 0)
        free(slots[--slot_count]);
}

static void handle_request(void) {
    for (int i = 0; i < 20; i++)
        free(filled(sink = malloc(3000), 3000));
}

static void replace(size_t slot) {
    free(slots[slot]);
    slots[slot] = filled(malloc(4000), 4000);
}

static void *new_array(size_t bytes) {
    return sink = filled(malloc(bytes), bytes);
}

static void *wait_for_ever(void *unused) {
    volatile char frame[200 * KIB];
    for (size_t i = 0; i < sizeof frame; i += KIB)
        frame[i] = 1;
    pause();
    return unused;
}

/* ---- Faults. Each function serves request `at`. ---- */

static void steady(int at) {
    (void)at;
    lose(15);
}

static void in_steps(int at) {
    if (at % (requests / 4) == requests / 20)
        lose(10000);
}

static void doubling(int at) {
    static char *log;
    static size_t capacity;
    size_t length = (size_t)at * 80000;
    if (length + 80000 > capacity)
        log = realloc(log, capacity = capacity ? 2 * capacity
                                               : MIB); // NOLINT(bugprone-suspicious-realloc-usage): it aborts
    filled(log ? log + length : NULL, 80000);
}

static void late(int at) {
    lose(at > requests * 3 / 4 ? 80 : 0);
}

static void freed_at_shutdown(int at) {
    keep(15);
    if (at + 1 == requests)
        free_kept();
}

static void after_warm_up(int at) {
    keep(at < requests / 4 ? 150 : 0);
    lose(12);
}

static void beside_a_model(int at) {
    if (at == 0)
        new_array((size_t)48 * MIB);
    new_array(30000);
}

static void own_mappings(int at) {
    (void)at;
    filled(mmap(NULL, (size_t)32 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
           (size_t)32 * KIB);
}

static void segments(int at) {
    (void)at;
    filled(mmap(NULL, (size_t)32 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
           (size_t)32 * KIB);
}

static void threads(int at) {
    pthread_t thread;
    if (at % 10 == 0)
        pthread_create(&thread, NULL, wait_for_ever, NULL);
}

static void mapped_files(int at) {
    (void)at;
    int file = open("/proc/self/exe", O_RDONLY);
    sink = mmap(NULL, (size_t)16 * KIB, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    close(file);
}

/* ---- Healthy habits ---- */

static void nothing(int at) {
    (void)at;
}

static void bounded_queue(int at) {
    for (int i = 0; i < 20; i++)
        replace((size_t)(at * 20 + i) % (size_t)(requests * 5));
}

static void slow_bounded_queue(int at) {
    for (int i = 0; i < 20; i++)
        replace((size_t)(at * 20 + i) % (size_t)(requests * 13));
}

/* Misses get rarer as it fills. */
static void cache_of_known_keys(int at) {
    (void)at;
    for (int i = 0; i < 60; i++) {
        size_t key = next_random() % (size_t)(requests * 12);
        if (slots[key] == NULL)
            replace(key);
    }
}

static void warm_up(int at) {
    keep(at < requests / 2 ? 50 : 0);
}

static void two_loads(int at) {
    keep(at == requests / 4 || at == requests * 4 / 5 ? 20000 : 0);
}

static void saw(int at) {
    keep(60);
    if (at % (requests * 10 / 39) == 0)
        free_kept();
}

static void spikes(int at) {
    if (at % (requests / 5) == RATE / 2) {
        keep(40000);
        free_kept();
    }
}

static void fixed_segment(int at) {
    static char *segment;
    if (at == 0)
        segment = mmap(NULL, (size_t)requests * 64 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                       -1, 0);
    filled(segment + (size_t)at * 64 * KIB, (size_t)64 * KIB);
}

/* ---- Ways to run ---- */

static void serve(void (*habit)(int)) {
    for (int at = 0; at < requests; at++) {
        habit(at);
        handle_request();
        usleep(1000000 / RATE);
    }
}

static void serve_then_idle(void (*habit)(int)) {
    serve(habit);
    sleep((unsigned)requests / RATE / 2);
}

static void load_then_idle(void (*habit)(int)) {
    for (int at = 0; at < requests; at++)
        habit(at);
    sleep((unsigned)requests / RATE);
}

/* The third worker has the habit. */
static void serve_in_workers(void (*habit)(int)) {
    keep(20000);
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0) {
            serve(worker == 2 ? habit : nothing);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static void compute(void (*habit)(int), bool allocates) {
    double began = seconds();
    for (int at = 0; at < requests; at++) {
        habit(at);
        while (seconds() < began + (double)at / RATE)
            if (allocates)
                handle_request();
    }
}

static void batch(void (*habit)(int)) {
    compute(habit, false);
}

static void serve_flat_out(void (*habit)(int)) {
    compute(habit, true);
}

static const struct {
    const char *name;
    void (*run)(void (*habit)(int));
    void (*habit)(int);
} programs[] = {
    {"steady", serve, steady},
    {"in_steps", serve, in_steps},
    {"doubling", serve, doubling},
    {"late", serve, late},
    {"freed_at_shutdown", serve, freed_at_shutdown},
    {"after_warm_up", serve, after_warm_up},
    {"beside_a_model", serve, beside_a_model},
    {"own_mappings", serve, own_mappings},
    {"segments", serve, segments},
    {"threads", serve, threads},
    {"mapped_files", serve, mapped_files},
    {"until_traffic_stops", serve_then_idle, steady},
    {"one_worker", serve_in_workers, steady},
    {"flat_out", serve_flat_out, steady},
    {"bounded_queue", serve_then_idle, bounded_queue},
    {"slow_bounded_queue", serve, slow_bounded_queue},
    {"cache_of_known_keys", serve, cache_of_known_keys},
    {"warm_up", serve, warm_up},
    {"two_loads", serve, two_loads},
    {"saw", serve, saw},
    {"spikes", serve, spikes},
    {"fixed_segment", serve, fixed_segment},
    {"load_then_idle", load_then_idle, steady},
    {"healthy_workers", serve_in_workers, nothing},
    {"batch_that_frees", batch, freed_at_shutdown},
    {"batch_that_keeps", batch, steady},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof programs / sizeof *programs; i++) {
        if (strcmp(argv[1], programs[i].name) == 0) {
            requests = (int)strtol(argv[2], NULL, 10) * RATE;
            programs[i].run(programs[i].habit);
            return 0;
        }
    }
    return 2;
}
