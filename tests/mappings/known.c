/* Mappings of known sizes, each from a function of its own. A scenario says that it is ready and waits for
 * its input to end, or grows for a few seconds and exits. */
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glassheap.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS, WRITABLE = PROT_READ | PROT_WRITE };

static char *touched(void *start, size_t bytes) {
    CHECK(start != MAP_FAILED);
    /* Which pages are resident must not depend on the system's setting. */
    madvise(start, bytes + 2 * MIB, MADV_NOHUGEPAGE);
    return memset(start, 1, bytes);
}

/* Unasked, a recorder has a peak only to within 2%. */
static void mark(const char *name) {
    void (*call)(const char *) = (void (*)(const char *))dlsym(RTLD_DEFAULT, "glassheap_mark");
    CHECK(call != NULL);
    call(name);
}

static void hold(void) {
    CHECK(puts("ready") >= 0 && fflush(stdout) == 0);
    while (getchar() != EOF)
        continue;
}

/* Cached in single pages. The kernel unmaps a larger piece when it splits it, even one that is locked. */
static int file_of(const char *name, size_t bytes) {
    int file = open(name, O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, (off_t)bytes) == 0 &&
          posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM) == 0);
    for (size_t at = 0; at < bytes; at += 4096)
        CHECK(pread(file, &(char){0}, 1, (off_t)at) == 1);
    return file;
}

#define MAPPER(name, ...)                        \
    static char *name(char *address) {           \
        return hide(mmap(address, __VA_ARGS__)); \
    }

MAPPER(half_touched, 16 * MIB, WRITABLE, ANONYMOUS, -1, 0)
MAPPER(cut_up, 16 * MIB, WRITABLE, ANONYMOUS, -1, 0)
MAPPER(reserve, GIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0)
MAPPER(commit, 4 * MIB, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0)
MAPPER(before_remap, 2 * MIB, WRITABLE, ANONYMOUS, -1, 0)
MAPPER(unmapped, 5 * MIB, WRITABLE, ANONYMOUS, -1, 0)
MAPPER(unmapped_raw, 6 * MIB, WRITABLE, ANONYMOUS, -1, 0)
MAPPER(replaced_raw, 2 * MIB, WRITABLE, ANONYMOUS, -1, 0)
MAPPER(share, 3 * MIB, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
MAPPER(copy_file, 2 * MIB, WRITABLE, MAP_PRIVATE, file_of("copied.bin", 2 * MIB), 0)
MAPPER(grow_arena, MIB, WRITABLE, ANONYMOUS, -1, 0)

/* The kernel may drop a file's clean pages at any time. Where the limit refuses, that is left to chance. */
static void keep_resident(const char *start, size_t bytes) {
    mlock(start, bytes);
}

static char *map_file(const char *name, size_t bytes) {
    int file = file_of(name, bytes + MIB);
    char *start = mmap64(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, MIB);
    CHECK(start != MAP_FAILED && close(file) == 0);
    keep_resident(start, bytes);
    return start;
}

static char *remap(char *start) {
    return hide(mremap(start, 2 * MIB, 9 * MIB, MREMAP_MAYMOVE));
}

static char *move_break(void) {
    CHECK(sbrk(-(intptr_t)sbrk(0) & (getpagesize() - 1)) != (void *)-1);
    return hide(sbrk(8 * MIB));
}

static void set_break(char *end) {
    CHECK(brk(end) == 0);
}

SCENARIO(every_kind) {
    touched(half_touched(NULL), 8 * MIB);
    char *start = touched(cut_up(NULL), 16 * MIB);
    CHECK(munmap(start, MIB) == 0 && munmap(start + 4 * MIB, 2 * MIB) == 0 &&
          munmap(start + 13 * MIB, 3 * MIB) == 0);
    CHECK(munmap(start + 8 * MIB + 1, MIB) == -1);
    start = reserve(NULL);
    touched(commit(start + 64 * MIB), 4 * MIB);
    CHECK(mprotect(start, 2 * MIB, WRITABLE) == 0);
    touched(start, 2 * MIB);
    touched(remap(before_remap(NULL)), 9 * MIB);
    touched(share(NULL), 3 * MIB);
    touched(copy_file(NULL), 2 * MIB);
    map_file("data <b>.bin", 7 * MIB);
    start = touched(move_break(), 8 * MIB);
    CHECK(sbrk(-(intptr_t)(3 * MIB)) != (void *)-1);
    set_break(start + 6 * MIB);
    touched(start + 5 * MIB, MIB);

    touched((void *)syscall(SYS_mmap, NULL, 11 * MIB, WRITABLE, ANONYMOUS | MAP_NORESERVE, -1, 0), 11 * MIB);
    start = replaced_raw(NULL);
    CHECK(syscall(SYS_mmap, start, 2 * MIB, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                  file_of("raw.bin", 2 * MIB), 0) == (long)start);
    keep_resident(start, 2 * MIB);
    CHECK(munmap(touched(unmapped(NULL), 5 * MIB), 5 * MIB) == 0);
    CHECK(syscall(SYS_munmap, touched(unmapped_raw(NULL), 6 * MIB), 6 * MIB) == 0);
    hold();
}

static void *park(void *unused) {
    hold();
    return unused;
}

/* Pages come and go all the time, in a mapping that also holds a thread's stack. */
SCENARIO(restless) {
    char *guard = mmap(NULL, 9 * MIB, PROT_NONE, ANONYMOUS, -1, 0), *stack = guard + MIB;
    CHECK(guard != MAP_FAILED && mprotect(stack, 8 * MIB, WRITABLE) == 0);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, MIB) == 0);
    CHECK(pthread_create(&thread, &attributes, park, NULL) == 0);
    for (;;)
        CHECK(madvise(memset(stack + MIB, 1, 7 * MIB), 7 * MIB, MADV_DONTNEED) == 0);
}

/* The parent keeps 16 MiB of its own and 3 MiB that are shared, and each of two children adds 1 MiB. */
SCENARIO(family) {
    int ready[2];
    char letter;
    touched(cut_up(NULL), 16 * MIB);
    char *shared = touched(share(NULL), 3 * MIB);
    CHECK(pipe(ready) == 0);
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            touched(shared, 3 * MIB);
            touched(grow_arena(NULL), MIB);
            CHECK(write(ready[1], "", 1) == 1);
            _exit(read(0, &letter, 1) != 0);
        }
        CHECK(read(ready[0], &letter, 1) == 1);
    }
    hold();
}

/* The preloaded wrapper.c calls this once the kernel has unmapped, and before the library has noted that. It
 * stands for another thread that gets the same addresses. */
static void take_over(char *address) {
    touched(commit(address), 4 * MIB);
}

SCENARIO(overtaken) {
    void (**hook)(char *) = (void (**)(char *))dlsym(RTLD_DEFAULT, "after_next_munmap");
    char *start = cut_up(NULL);
    CHECK(hook != NULL);
    *hook = take_over;
    CHECK(munmap(start, 6 * MIB) == 0);
    hold();
}

static char *busy(void) {
    return hide(mmap(NULL, 4 * KIB, WRITABLE, ANONYMOUS, -1, 0));
}

/* One call in ten keeps its page. */
SCENARIO(churn) {
    for (size_t i = 0; i < 200000; i++) {
        char *start = busy();
        if (i % 10 == 0)
            start[0] = 1;
        else
            CHECK(munmap(start, 4 * KIB) == 0);
        if (i % 40000 == 0)
            touched(grow_arena(NULL), MIB);
    }
    hold();
}

/* Pieces of one reservation go to three sites at random. Prints how many pages each should have. */
MAPPER(first, 256 * KIB, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0)
MAPPER(second, 64 * KIB, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0)

SCENARIO(at_random) {
    enum { STEP = 64 * KIB, STEPS = GIB / STEP / 8 };
    static char owners[STEPS];
    char *base = reserve(NULL);
    uint64_t state = size;
    for (int round = 0; round < 3000; round++) {
        size_t at = next_random(&state) % (STEPS - 8), kind = 1 + next_random(&state) % 3;
        size_t steps = kind == 1 ? 4 : kind == 2 ? 1 : 1 + next_random(&state) % 8;
        char *start = base + at * STEP;
        CHECK(kind == 3 ? munmap(start, steps * STEP) == 0 : (kind == 1 ? first : second)(start) == start);
        memset(owners + at, (int)kind, steps);
    }
    size_t bytes[4] = {GIB - (size_t)STEPS * STEP};
    for (size_t at = 0; at < STEPS; at++)
        bytes[(int)owners[at]] += STEP;
    FILE *answer = fopen("answer", "we");
    CHECK(answer && fprintf(answer, "%zu %zu %zu", bytes[0], bytes[1], bytes[2]) > 0 && fclose(answer) == 0);
    hold();
}

static char *left_arena(char *address) {
    return hide(mmap(address, MIB, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0));
}

static char *right_arena(char *address) {
    return hide(mmap(address, MIB, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0));
}

/* Two sites take turns in what the kernel lists as one mapping. Later one gives its pages back. */
SCENARIO(give_back) {
    enum { ARENAS = 32 };
    char *base = reserve(NULL);
    for (size_t i = 0; i < ARENAS; i++)
        CHECK((i % 2 ? right_arena : left_arena)(base + i * MIB) != MAP_FAILED);
    for (size_t i = 0; i < ARENAS; i++)
        touched(base + i * MIB, MIB - 64 * KIB);
    mark("full");
    mark("again");
    for (size_t i = 0; i < ARENAS; i += 2)
        CHECK(madvise(base + i * MIB, MIB, MADV_DONTNEED) == 0);
    mark("given back");
}

static void reserve_untouched(void) {
    for (int i = 0; i < 100; i++)
        hide(malloc(8 * MIB));
}

static void real_hog(void) {
    for (int i = 0; i < 50000; i++)
        memset(hide(malloc(2000)), 1, 2000);
}

static void quarter_touched(size_t bytes) {
    touched(hide(valloc(bytes)), bytes / 4);
}

SCENARIO(untouched_blocks) {
    reserve(NULL);
    reserve_untouched();
    real_hog();
    quarter_touched(32 * MIB);
    for (int i = 0; i < 16; i++)
        quarter_touched(2 * MIB);
    hold();
}

SCENARIO(leak_arenas) {
    reserve(NULL);
    for (int i = 0; i < 80; i++) {
        touched(grow_arena(NULL), MIB);
        usleep(50000);
    }
    mark("grown");
}

SCENARIO(leak_files) {
    for (int i = 0; i < 80; i++) {
        map_file("index.bin", MIB);
        usleep(50000);
    }
    mark("grown");
}

SCENARIO(leak_both) {
    for (int i = 0; i < 80; i++) {
        map_file("index.bin", MIB);
        touched(grow_arena(NULL), MIB);
        usleep(50000);
    }
}

static void thrash(void) {
    for (int i = 0; i < 100; i++)
        free(hide(malloc(2 * GIB / 5)));
}

SCENARIO(thrash_beside_reservations) {
    for (int i = 0; i < 50; i++)
        CHECK(munmap(reserve(NULL), GIB) == 0);
    CHECK(mallopt(M_CACHE_COUNT_MAX, 0) == 1);
    thrash();
}

/* Addresses pile up, and memory does not. */
SCENARIO(only_reserve) {
    for (int i = 0; i < 80; i++) {
        CHECK(munmap(touched(unmapped(NULL), 5 * MIB), 5 * MIB) == 0);
        half_touched(NULL);
        usleep(50000);
    }
}
