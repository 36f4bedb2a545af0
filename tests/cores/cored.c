/* A program with a known heap, to dump and to check. Each argument is a step. It then prints "ready" with the
 * addresses that the steps noted, and waits. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STEP __attribute__((noinline)) static

enum { KEPT = 2000, KEPT_BYTES = 1000, NOTES = 4096, MEBI = 1 << 20, PAGE = 4096, GUARD_INSTALL = 102 };

static void *volatile kept[KEPT];
static uintptr_t notes[NOTES];
static size_t note_count;

static char *noted(void *address) {
    notes[note_count++] = (uintptr_t)address;
    return address;
}

STEP void hoard(size_t unused) {
    (void)unused;
    for (size_t i = 0; i < KEPT; i++)
        kept[i] = memset(malloc(KEPT_BYTES), 1, KEPT_BYTES);
}

STEP void block(size_t bytes) {
    memset(noted(malloc(bytes)), 1, bytes);
}

STEP void overflow(size_t bytes) {
    memcpy(noted(malloc(bytes)) + bytes, "SECRET", 3);
}

/* It looks like the first step of a free. */
STEP void overflow_zeroes(size_t bytes) {
    memset(noted(malloc(bytes)), 0, bytes + 4);
}

/* No watchpoint sees it. */
STEP void overflow_by_kernel(size_t bytes) {
    syscall(SYS_getrandom, noted(malloc(bytes)) + bytes, 4, 0);
}

STEP void overflow_eighth(size_t bytes) {
    noted(malloc(bytes))[bytes + 7] ^= 1;
}

static int by_address(const void *left, const void *right) {
    return (*(char *const *)left > *(char *const *)right) - (*(char *const *)left < *(char *const *)right);
}

STEP char *make_row(size_t bytes) {
    return memset(malloc(bytes), 1, bytes);
}

/* Notes four blocks in a row, and writes from the first to the middle of the fourth. */
STEP void overrun(size_t bytes) {
    char *row[256];
    for (size_t i = 0; i < 256; i++)
        row[i] = make_row(bytes);
    qsort((void *)row, 256, sizeof *row, by_address);
    size_t first = 0, slot_bytes = (bytes + 8 + 15) / 16 * 16;
    while (first < 252 && (size_t)(row[first + 3] - row[first]) != 3 * slot_bytes)
        first++;
    for (size_t i = 0; i < 4; i++)
        noted(row[first + i]);
    memset(row[first], 'A', 3 * slot_bytes + bytes / 2);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): these are the faults
STEP void write_after_free(size_t bytes) {
    char *volatile address = noted(malloc(bytes));
    free(address);
    address[bytes / 2] = 1;
}

STEP void block_signals(size_t blocks_before) {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGQUIT);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (size_t i = 0; i < blocks_before; i++) {
        kept[0] = malloc(1);
        free(kept[0]);
    }
}

STEP void write_past_end(size_t bytes) {
    volatile char *volatile address = noted(malloc(bytes));
    address[bytes] = 1;
}

/* By then the block has left the quarantine, and its span has ended. */
STEP void write_much_later(size_t bytes) {
    enum { COUNT = 4000 };
    static char *volatile blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = malloc(bytes);
    for (size_t i = 0; i < COUNT; i++) {
        free(blocks[i]);
        free(malloc(1));
    }
    noted(blocks[COUNT / 4])[bytes / 2] = 1;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

STEP void overflow_and_free(size_t bytes) {
    char *volatile address = malloc(bytes);
    memset(address, 0, bytes + 4);
    free(address);
    address = NULL; /* or the call would be a jump */
}

static char *mapped(size_t bytes, int flags, int file) {
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    if (start == MAP_FAILED)
        exit(3);
    return start;
}

STEP void untouched(size_t bytes) {
    noted(mapped(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
}

static char *hidden(size_t bytes) {
    char *start = mapped(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    *(void **)start = malloc(100);
    madvise(start, bytes, MADV_DONTDUMP);
    return start;
}

STEP void undumped(size_t bytes) {
    noted(hidden(bytes));
}

STEP void undumped_and_gone(size_t bytes) {
    munmap(hidden(bytes), bytes);
}

STEP void undumped_and_moved(size_t bytes) {
    char *target = mapped(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    noted(mremap(hidden(bytes), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target));
}

STEP void undumped_block(size_t bytes) {
    char *start = noted(aligned_alloc(PAGE, bytes));
    memset(start, 1, bytes);
    madvise(start, bytes + PAGE, MADV_DONTDUMP);
}

STEP void protected_block(size_t bytes) {
    mprotect(noted(aligned_alloc(PAGE, bytes)), bytes, PROT_NONE);
}

STEP void shared_file(size_t bytes) {
    int file = open("shared", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0)
        exit(3);
    *(void **)noted(mapped(bytes, MAP_SHARED, file)) = malloc(100);
}

/* Notes 0 where the kernel has no markers. */
STEP void marker(size_t bytes) {
    char *start = memset(mapped(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1), 1, bytes);
    noted(madvise(start + PAGE, PAGE, GUARD_INSTALL) == 0 ? start + bytes - PAGE : NULL);
}

static void *sleep_on(void *unused) {
    for (;;)
        pause();
    return unused;
}

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

/* A thread keeps to one habit: one hot slot, a block that is resized in place, or a mix of all sizes. */
static void *churn(void *number) {
    static const size_t limits[] = {64, 64, 600, 600, 5000, 70000, 400000, 6 * (size_t)MEBI};
    uint64_t random = (uintptr_t)number;
    char *blocks[64] = {0};
    for (size_t step = 0; (uintptr_t)number % 4 == 0 && step < SIZE_MAX; step++)
        free(malloc(40));
    for (size_t step = 0; (uintptr_t)number % 4 == 1 && step < SIZE_MAX; step++) {
        blocks[0] = realloc(blocks[0], 33 + step % 2 * 2); // NOLINT(bugprone-suspicious-realloc-usage)
        if (step % 64 == 0)
            blocks[1] =
                realloc(blocks[1], 200000 + step % 128 * 4000); // NOLINT(bugprone-suspicious-realloc-usage)
    }
    for (;;) {
        char **place = &blocks[next_random(&random) % 64];
        size_t bytes = 1 + next_random(&random) % limits[next_random(&random) % 8];
        if (next_random(&random) % 2) {
            free(*place);
            *place = NULL;
        }
        *place = realloc(*place, bytes); // NOLINT(bugprone-suspicious-realloc-usage)
        memset(*place + bytes - (bytes < 64 ? bytes : 64), 'x', bytes < 64 ? bytes : 64);
    }
    return NULL;
}

static void start_threads(void *(*body)(void *), size_t count) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 * 1024);
    pthread_t thread;
    for (uintptr_t i = 0; i < count; i++)
        pthread_create(&thread, &attributes, body, (void *)i);
}

STEP void sleepers(size_t count) {
    start_threads(sleep_on, count);
}

STEP void busy(size_t count) {
    start_threads(churn, count);
}

enum { MOST_SUSPENDED = 100 };
static sem_t progress, turns[MOST_SUSPENDED];

static void wait_in_handler(int signal) {
    (void)signal;
    sem_post(&progress);
    sleep_on(NULL);
}

static void *churn_one_slot(void *turn) {
    free(malloc(40));
    sem_post(&progress);
    sem_wait(turn);
    sem_post(&progress);
    for (;;)
        free(malloc(40));
    return NULL;
}

/* As a garbage collector stops the world. A thread may stop with a lock, so nothing waits for a malloc then.
 */
STEP void suspended(size_t count) {
    pthread_t threads[MOST_SUSPENDED];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)128 * 1024);
    sem_init(&progress, 0, 0);
    signal(SIGUSR1, wait_in_handler);
    for (size_t i = 0; i < count; i++) {
        sem_init(&turns[i], 0, 0);
        pthread_create(&threads[i], &attributes, churn_one_slot, &turns[i]);
        sem_wait(&progress);
    }
    for (size_t i = 0; i < count; i++) {
        sem_post(&turns[i]);
        sem_wait(&progress);
        usleep(100);
        pthread_kill(threads[i], SIGUSR1);
        sem_wait(&progress);
    }
}

static void *read_into(void *block) {
    int ends[2];
    return pipe(ends) == 0 && read(ends[0], block, 1) > 0 ? block : NULL;
}

/* A register of a waiting thread then points to the block. */
STEP void overflow_and_read(size_t bytes) {
    pthread_t thread;
    pthread_create(&thread, NULL, read_into, memset(noted(malloc(bytes)), 0, bytes + 4));
}

#define ROW(name) {#name, name}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*take)(size_t);
    } steps[] = {ROW(hoard),
                 ROW(block),
                 ROW(overflow),
                 ROW(overflow_zeroes),
                 ROW(overflow_eighth),
                 ROW(overflow_by_kernel),
                 ROW(overrun),
                 ROW(write_after_free),
                 ROW(block_signals),
                 ROW(write_past_end),
                 ROW(write_much_later),
                 ROW(overflow_and_free),
                 ROW(untouched),
                 ROW(undumped),
                 ROW(undumped_and_gone),
                 ROW(undumped_and_moved),
                 ROW(undumped_block),
                 ROW(protected_block),
                 ROW(shared_file),
                 ROW(marker),
                 ROW(overflow_and_read),
                 ROW(suspended),
                 ROW(sleepers),
                 ROW(busy)};
    /* So that printing allocates nothing after the damage. */
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    alarm(300);
    for (int i = 1; i < count; i++) {
        char *value = arguments[i], *name = strsep(&value, "=");
        size_t at = 0;
        while (at < sizeof steps / sizeof *steps && strcmp(steps[at].name, name) != 0)
            at++;
        if (at == sizeof steps / sizeof *steps)
            return 2;
        steps[at].take(value ? strtoul(value, NULL, 10) : 0);
    }
    printf("ready");
    for (size_t i = 0; i < note_count; i++)
        printf(" %zu", (size_t)notes[i]);
    printf("\n");
    fflush(stdout);
    for (;;)
        pause();
}
