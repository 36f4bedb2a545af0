/* Usage: latency [HEAP_MIB [THREADS [LIGHT_SECONDS]]]
 * Times every malloc and free of small blocks while a heap grows, is rebuilt, churns, thins, is used lightly,
 * grows again with larger blocks and goes. Prints the 99.99th percentile and the maximum of a call's wall
 * time, and the most CPU time of one call, in nanoseconds; then the phase of that call. */
#include "readings.h"

/* Times are counted in steps of 100 ns up to 20 ms. The percentile is the upper end of its step. */
enum { STEP_NS = 100, STEPS = 200000, KEEP_ONE_IN = 20, LIGHT_BLOCKS = 200 };

struct sizes {
    size_t min_bytes, max_bytes;
};

static const struct sizes first_sizes = {16, 2048}, later_sizes = {4000, 10000};

struct worker {
    pthread_t thread;
    void **blocks;
    uint64_t random;
    const char *phase, *max_cpu_phase;
    uint64_t began_cpu_ns, began_wall_ns, max_cpu_ns, max_wall_ns, calls;
    uint32_t calls_by_time[STEPS];
};

static size_t blocks_per_worker, light_seconds;

static size_t mean_bytes(struct sizes sizes) {
    return (sizes.min_bytes + sizes.max_bytes) / 2;
}

static void begin_call(struct worker *worker) {
    worker->began_cpu_ns = thread_cpu_ns();
    worker->began_wall_ns = wall_ns();
}

static void end_call(struct worker *worker) {
    uint64_t wall = wall_ns() - worker->began_wall_ns;
    worker->calls++;
    worker->calls_by_time[wall / STEP_NS < STEPS ? wall / STEP_NS : STEPS - 1]++;
    if (wall > worker->max_wall_ns)
        worker->max_wall_ns = wall;
    if (wall <= worker->max_cpu_ns)
        return;
    /* The CPU clock is a system call, whose own time must not count: a call's CPU time is within its wall
     * time. */
    uint64_t cpu = thread_cpu_ns() - worker->began_cpu_ns;
    if (cpu > worker->max_cpu_ns) {
        worker->max_cpu_ns = cpu < wall ? cpu : wall;
        worker->max_cpu_phase = worker->phase;
    }
}

static void *timed_new(struct worker *worker, struct sizes sizes) {
    size_t bytes = sizes.min_bytes + random_below(&worker->random, sizes.max_bytes - sizes.min_bytes);
    begin_call(worker);
    void *block = malloc(bytes);
    end_call(worker);
    return memset(checked(block), 1, bytes);
}

static void timed_free(struct worker *worker, void **block) {
    if (!*block)
        return;
    begin_call(worker);
    free(*block);
    end_call(worker);
    *block = NULL;
}

static void grow(struct worker *worker, const char *phase) {
    worker->phase = phase;
    for (size_t i = 0; i < blocks_per_worker; i++)
        worker->blocks[i] = timed_new(worker, first_sizes);
}

static void drop(struct worker *worker, const char *phase) {
    worker->phase = phase;
    for (size_t i = 0; i < blocks_per_worker; i++)
        timed_free(worker, &worker->blocks[i]);
}

static void churn(struct worker *worker) {
    worker->phase = "churn";
    for (size_t step = 0; step < blocks_per_worker / 2; step++) {
        void **block = &worker->blocks[random_below(&worker->random, blocks_per_worker)];
        timed_free(worker, block);
        *block = timed_new(worker, first_sizes);
    }
}

static void thin(struct worker *worker) {
    worker->phase = "thin";
    for (size_t i = 0; i < blocks_per_worker; i++)
        if (random_below(&worker->random, KEEP_ONE_IN) != 0)
            timed_free(worker, &worker->blocks[i]);
}

/* Long enough for an allocator's delayed release to fall into one of these calls. */
static void use_lightly(struct worker *worker) {
    void *request[LIGHT_BLOCKS];
    worker->phase = "light-use";
    for (uint64_t end = wall_ns() + light_seconds * SECOND_NS; wall_ns() < end; usleep(20000)) {
        for (size_t i = 0; i < LIGHT_BLOCKS; i++)
            request[i] = timed_new(worker, first_sizes);
        for (size_t i = 0; i < LIGHT_BLOCKS; i++)
            timed_free(worker, &request[i]);
    }
}

static void change_size(struct worker *worker) {
    worker->phase = "change-size";
    for (size_t i = 0; i < blocks_per_worker; i++)
        if (!worker->blocks[i] &&
            random_below(&worker->random, mean_bytes(later_sizes)) < mean_bytes(first_sizes))
            worker->blocks[i] = timed_new(worker, later_sizes);
}

static void *work(void *worker) {
    grow(worker, "grow");
    drop(worker, "drop");
    grow(worker, "regrow");
    churn(worker);
    thin(worker);
    use_lightly(worker);
    change_size(worker);
    drop(worker, "end");
    return NULL;
}

static void add_figures(struct worker *total, const struct worker *part) {
    total->calls += part->calls;
    for (size_t step = 0; step < STEPS; step++)
        total->calls_by_time[step] += part->calls_by_time[step];
    if (part->max_wall_ns > total->max_wall_ns)
        total->max_wall_ns = part->max_wall_ns;
    if (part->max_cpu_ns > total->max_cpu_ns) {
        total->max_cpu_ns = part->max_cpu_ns;
        total->max_cpu_phase = part->max_cpu_phase;
    }
}

static uint64_t tail_ns(const struct worker *total) {
    uint64_t slower = 0, step = STEPS;
    while (slower <= total->calls / 10000)
        slower += total->calls_by_time[--step];
    return step == STEPS - 1 ? total->max_wall_ns : (step + 1) * STEP_NS;
}

int main(int argc, char **argv) {
    size_t count = argument_or(argc, argv, 2, 2);
    blocks_per_worker = argument_or(argc, argv, 1, 1024) * MIB / count / mean_bytes(first_sizes);
    light_seconds = argument_or(argc, argv, 3, 11);
    struct worker *workers = checked(calloc(count, sizeof *workers));
    for (size_t i = 0; i < count; i++) {
        workers[i].blocks = pointer_array(blocks_per_worker);
        workers[i].random = i;
        workers[i].thread = thread_start(work, &workers[i]);
    }
    static struct worker total;
    for (size_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        add_figures(&total, &workers[i]);
    }
    printf("%llu %llu %llu %s\n", (unsigned long long)tail_ns(&total), (unsigned long long)total.max_wall_ns,
           (unsigned long long)total.max_cpu_ns, total.max_cpu_phase);
    free(workers);
    return 0;
}
