/* The mapping calls behave as libc's do, wherever they are made. These pass without the library too. */
#include "scenario.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS, WRITABLE = PROT_READ | PROT_WRITE };
#define PAGE ((size_t)getpagesize())

__attribute__((weak)) void malloc_disable(void);
__attribute__((weak)) void malloc_enable(void);

/* A hang ends the program. */
__attribute__((constructor)) static void set_alarm(void) {
    alarm(120);
}

static char *map(size_t bytes) {
    char *start = mmap(NULL, bytes, WRITABLE, ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static void map_and_unmap(void) {
    char *start = map(3 * PAGE);
    start[0] = 1;
    CHECK(munmap(start + PAGE, PAGE) == 0 && munmap(start, PAGE) == 0 && munmap(start + 2 * PAGE, PAGE) == 0);
}

/* Each value of `path` gives another stack. */
__attribute__((noinline)) static void by_path(unsigned path, void (*work)(void)) {
    static volatile int left, right;
    if (path <= 1) {
        work();
    } else if (path % 2) {
        by_path(path / 2, work);
        (void)left;
    } else {
        by_path(path / 2, work);
        (void)right;
    }
}

SCENARIO(results_and_errors) {
    errno = EDOM;
    char *start = map(2 * PAGE), *target = map(4 * PAGE);
    start[PAGE] = 7;
    CHECK(mremap(start, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    CHECK(target[PAGE] == 7 && mremap(target, 4 * PAGE, PAGE, 0) == target);
    CHECK(munmap(target, 1) == 0 && errno == EDOM);

    CHECK(mmap(NULL, hide_size(0), WRITABLE, ANONYMOUS, -1, 0) == MAP_FAILED && errno == EINVAL);
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED && errno == EBADF);
    CHECK(mmap(NULL, PAGE, WRITABLE, ANONYMOUS, -1, 1) == MAP_FAILED && errno == EINVAL);
    CHECK(mmap(NULL, SIZE_MAX, WRITABLE, ANONYMOUS, -1, 0) == MAP_FAILED && errno == ENOMEM);
    CHECK(munmap(target + 1, PAGE) == -1 && errno == EINVAL);
    CHECK(mremap(target, PAGE, 2 * PAGE, 0) == MAP_FAILED && errno == EFAULT);
#ifdef __GLIBC__
    errno = EDOM;
    char *end = sbrk(0);
    CHECK(sbrk(100) == end && sbrk(0) == end + 100 && brk(end + 3 * PAGE) == 0 && sbrk(0) == end + 3 * PAGE);
    end[3 * PAGE - 1] = 1;
    CHECK(brk(end) == 0 && sbrk(0) == end && errno == EDOM);
    CHECK(sbrk(INTPTR_MAX / 2) == (void *)-1 && errno == ENOMEM && sbrk(0) == end);
    errno = 0;
    CHECK(brk(end + INTPTR_MAX / 2) == -1 && errno == ENOMEM && sbrk(0) == end);
#endif
}

static char *hole;

static void fill_a_page_of_the_hole(void) {
    unsigned char is_present;
    CHECK(mincore(hole, PAGE, &is_present) == -1 && errno == ENOMEM);
    CHECK(mmap(hole, PAGE, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0) == hole);
    hole += PAGE;
}

/* Enough stacks and pieces that every table of the profiler grows meanwhile. */
SCENARIO(fill_a_hole) {
    enum { PAGES = 3000 };
    free(hide(malloc(1)));
    hole = map(PAGES * PAGE);
    CHECK(munmap(hole, PAGES * PAGE) == 0);
    for (unsigned page = 0; page < PAGES; page++)
        by_path(page, fill_a_page_of_the_hole);
}

SCENARIO(no_addresses_left) {
    free(hide(malloc(1)));
    size_t bytes = status_number("VmSize:") * KIB + 3 * PAGE;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
    errno = EDOM;
    char *start = map(3 * PAGE);
    CHECK(munmap(start + PAGE, PAGE) == 0 && errno == EDOM);
}

static bool is_done;
static unsigned paths;

static void allocate(void) {
    free(hide(malloc(100)));
}

static void *work_on_new_stacks(void *unused) {
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) {
        unsigned path = __atomic_add_fetch(&paths, 1, __ATOMIC_RELAXED) % (1 << 16);
        by_path(path, allocate);
        by_path(path, map_and_unmap);
    }
    return unused;
}

static void finish(pthread_t thread) {
    __atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
    join_thread(thread);
}

static void map_in_handler(int number) {
    int saved_errno = errno;
    by_path(__atomic_add_fetch(&paths, (unsigned)number, __ATOMIC_RELAXED) % (1 << 12), map_and_unmap);
    errno = saved_errno;
}

SCENARIO(in_handlers_and_across_fork) {
    CHECK(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = map_in_handler, .sa_flags = SA_RESTART},
                    NULL) == 0);
    pthread_t worker = start_thread(work_on_new_stacks, NULL);
    for (unsigned round = 0; round < 200; round++) {
        pthread_kill(worker, SIGUSR2);
        pid_t child = fork();
        if (child == 0) {
            by_path(round, map_and_unmap);
            _exit(0);
        }
        CHECK(child_succeeds(child));
    }
    finish(worker);
}

static sem_t stopped;
static int wake_pipe[2];

static void stand_still(int number) {
    char letter = (char)number;
    sem_post(&stopped);
    CHECK(read(wake_pipe[0], &letter, 1) == 1);
}

/* As a garbage collector does. */
SCENARIO(while_the_world_is_stopped) {
    CHECK(sem_init(&stopped, 0, 0) == 0 && pipe(wake_pipe) == 0 &&
          sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stand_still}, NULL) == 0);
    pthread_t worker = start_thread(work_on_new_stacks, NULL);
    for (unsigned round = 0; round < 150; round++) {
        usleep(100);
        pthread_kill(worker, SIGUSR1);
        CHECK(sem_wait(&stopped) == 0);
        by_path(round, map_and_unmap);
        CHECK(write(wake_pipe[1], "", 1) == 1);
    }
    finish(worker);
}

static void *map_when_told(void *unused) {
    CHECK(sem_wait(&stopped) == 0);
    map_and_unmap();
    CHECK(write(wake_pipe[1], "", 1) == 1);
    return unused;
}

SCENARIO(while_malloc_is_disabled) {
    char letter;
    CHECK(sem_init(&stopped, 0, 0) == 0 && pipe(wake_pipe) == 0);
    pthread_t thread = start_thread(map_when_told, NULL);
    if (malloc_disable)
        malloc_disable();
    CHECK(sem_post(&stopped) == 0 && read(wake_pipe[0], &letter, 1) == 1);
    if (malloc_enable)
        malloc_enable();
    join_thread(thread);
}

SCENARIO(in_a_vfork_child) {
    static char *volatile childs;
    pid_t child = vfork(); // NOLINT(*.vfork,bugprone-unsafe-functions,cert-msc*)
    if (child == 0) {
        childs = map(PAGE); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    CHECK(child_succeeds(child));
    childs[0] = 1;
    CHECK(munmap(childs, PAGE) == 0);
    map_and_unmap();
}

#ifdef __GLIBC__
static void map_once(void) {
    hole = mmap(NULL, 1, WRITABLE, ANONYMOUS, -1, 0);
}

/* It has one page, of which the call may use half. The loader binds mmap before that. */
SCENARIO(on_a_small_stack) {
    static ucontext_t home, away;
    char *stack = map(PAGE);
    memset(stack, 0x5a, PAGE);
    CHECK(getcontext(&away) == 0);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGE};
    away.uc_link = &home;
    makecontext(&away, map_once, 0);
    CHECK(swapcontext(&home, &away) == 0 && hole != MAP_FAILED && is_filled(stack, PAGE - 2 * KIB, 0x5a));
}
#endif

SCENARIO(many_pieces) {
    size_t before_bytes = resident_bytes();
    for (size_t i = 0; i < size; i++)
        CHECK(mmap(NULL, 1, PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED);
    CHECK_AT_MOST(resident_bytes() - before_bytes, 12 * MIB);
}
