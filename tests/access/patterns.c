/* Seeded patterns of accesses: `patterns NAME LINES ACCESSES`. With -DSIMULATED each access that the source
 * makes goes to exact_lru.c, and threads run one after the other. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef SIMULATED
void simulate(const volatile void *address, size_t bytes);
#else
#define simulate(address, bytes) (void)0
#endif

#define INLINE static inline __attribute__((always_inline))
enum { LINE = 64, THREADS = 4 };

typedef uint64_t unaligned_word __attribute__((aligned(1)));

INLINE void load(const char *address) {
    simulate(address, 8);
    (void)*(const volatile uint64_t *)address;
}

INLINE void store(char *address) {
    simulate(address, 8);
    *(volatile uint64_t *)address = 1;
}

INLINE uint64_t draw(uint64_t number) {
    number = (number + 1) * 0xbf58476d1ce4e5b9U;
    number = (number ^ number >> 31) * 0x94d049bb133111ebU;
    return number ^ number >> 29;
}

#define PATTERN(name, ...)                                           \
    static void name(char *memory, uint64_t lines, uint64_t count) { \
        for (uint64_t i = 0; i < count; i++) {                       \
            __VA_ARGS__;                                             \
        }                                                            \
    }

PATTERN(cycle, load(memory + i % lines * LINE))
PATTERN(words, store(memory + i * 8 % (lines * LINE)))
PATTERN(uniform, load(memory + draw(i) % lines * LINE))
PATTERN(stride, load(memory + i * 64 % lines * LINE))
PATTERN(once, if (i < lines) store(memory + i * LINE))
PATTERN(back_and_forth, load(memory + (i / lines % 2 ? lines - 1 - i % lines : i % lines) * LINE))
/* A line's chance is about 1 / its number. */
PATTERN(zipf, load(memory + draw(i) % (1 + (lines >> draw(~i) % 16)) * LINE))
PATTERN(hot, load(memory + (draw(~i) % 10 < 7 ? i % 3 : draw(i) % lines) * LINE))
/* A compiler may not drop the second and third. */
PATTERN(repeats, char *at = memory + draw(i) % lines * LINE; load(at); load(at); store(at))
PATTERN(straddles, char *at = memory + draw(i) % (lines * LINE / 4 - 2) * 4 / 20 * 20; simulate(at, 8);
        (void)*(volatile unaligned_word *)at)
PATTERN(copies, size_t bytes = 1 + draw(~i) % 600; char *from = memory + draw(i) % (lines * LINE / 2 - 600);
        simulate(from, bytes); simulate(from + lines * LINE / 2, bytes);
        memcpy(from + lines * LINE / 2, from, bytes))

/* The last is short, and unlike all that the samples have seen. */
static void phases(char *memory, uint64_t lines, uint64_t count) {
    cycle(memory, 40, count / 4);
    uniform(memory, lines, count / 4);
    cycle(memory, 700, count / 5);
    words(memory, lines / 3, count / 5);
    cycle(memory, lines, count / 10);
}

struct job {
    const char *memory;
    uint64_t lines, count;
};

static void *work(void *argument) {
    const struct job *job = argument;
    uint64_t lines = job->lines, count = job->count, seed = (uintptr_t)job << 16;
    const char *memory = job->memory;
    for (uint64_t i = 0; i < count; i++)
        load(memory + draw(seed + i) % lines * LINE);
    return NULL;
}

/* Independent draws from shared memory have the same curve however the threads interleave. */
static void run_threads(const char *memory, uint64_t lines, uint64_t count, uint64_t rounds) {
    struct job *jobs = malloc(rounds * THREADS * sizeof *jobs);
    for (struct job *job = jobs; job < jobs + rounds * THREADS; job += THREADS) {
        pthread_t running[THREADS];
        for (size_t i = 0; i < THREADS; i++) {
            job[i] = (struct job){memory, lines, count / THREADS / rounds};
            if (pthread_create(&running[i], NULL, work, &job[i]) != 0)
                abort();
#ifdef SIMULATED
            pthread_join(running[i], NULL);
        }
#else
        }
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(running[i], NULL);
#endif
    }
    free(jobs);
}

static void threads(char *memory, uint64_t lines, uint64_t count) {
    run_threads(memory, lines, count, 1);
}

static void brief_threads(char *memory, uint64_t lines, uint64_t count) {
    run_threads(memory, lines, count, 200);
}

int main(int count, char **words_given) {
    if (count != 4)
        return 2;
    const char *name = words_given[1];
    uint64_t lines = strtoull(words_given[2], NULL, 10), accesses = strtoull(words_given[3], NULL, 10);
#define IF_NAMED(pattern) strcmp(name, #pattern) == 0 ? (pattern):
    void (*run)(char *, uint64_t, uint64_t) =
        IF_NAMED(cycle) IF_NAMED(words) IF_NAMED(uniform) IF_NAMED(stride) IF_NAMED(once)
            IF_NAMED(back_and_forth) IF_NAMED(zipf) IF_NAMED(hot) IF_NAMED(repeats) IF_NAMED(straddles)
                IF_NAMED(copies) IF_NAMED(phases) IF_NAMED(threads) IF_NAMED(brief_threads) NULL;
    char *memory = aligned_alloc(LINE, (lines + 1) * LINE);
    if (run == NULL || memory == NULL)
        return 2;
    run(memory, lines, accesses);
    free(memory);
    return 0;
}
