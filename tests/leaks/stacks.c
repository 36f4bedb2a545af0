/* Programs whose stack pointers do not tell what is dead, and others that lose nothing in plain sight. */
#undef _FORTIFY_SOURCE /* which forbids a longjmp downward */
#include "leaks/host.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 65536, PAGE = 4096 };

static pthread_barrier_t placed;
static volatile uintptr_t sink;

static __attribute__((noinline)) void wipe_stack(void) {
    char frames[8192];
    explicit_bzero(frames, sizeof frames);
}

static void stay(void) {
    pthread_barrier_wait(&placed);
    pause();
}

static void scan_beside(void *(*work)(void *)) {
    pthread_barrier_init(&placed, NULL, 2);
    start_thread(work, NULL);
    pthread_barrier_wait(&placed);
    be_scanned(0);
}

/* ---- A stack within a frame, of which no stack_t tells ---- */

static __attribute__((noinline)) void switch_bare(uintptr_t top) {
    volatile uintptr_t kept = (uintptr_t)calloc(1, 1000);
    wipe_stack();
#if defined(__x86_64__)
    __asm__ volatile("and $-16, %0\n mov %0, %%rsp\n .cfi_remember_state\n .cfi_undefined %%rip\n call *%1\n"
                     ".cfi_restore_state"
                     : "+r"(top)
                     : "r"(stay)
                     : "memory");
#else
    (void)top;
    stay();
#endif
    sink = kept;
}

static void *run_on_own_frame(void *unused) {
    char stack[STACK_BYTES] = {0};
    switch_bare((uintptr_t)stack + sizeof stack);
    return unused;
}

SCENARIO(stack_in_frame) {
    scan_beside(run_on_own_frame);
}

static void stay_in_handler(int signal) {
    (void)signal;
    stay();
}

static __attribute__((noinline)) void raise_with_pointer(void) {
    volatile uintptr_t kept = (uintptr_t)calloc(1, 1000);
    wipe_stack();
    raise(SIGUSR1);
    sink = kept;
}

static void *handle_on_own_frame(void *unused) {
    char stack[STACK_BYTES] = {0};
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise_with_pointer();
    return unused;
}

SCENARIO(handler_in_frame) {
    scan_beside(handle_on_own_frame);
}

/* ---- Stacks that are carved out below the thread's frames ---- */

struct contexts {
    jmp_buf thread, coroutine;
    ucontext_t saved;
};

static struct contexts *volatile contexts;

static __attribute__((noinline)) void suspend(bool is_jump) {
    volatile uintptr_t kept = (uintptr_t)calloc(1, 1000);
    if (!is_jump)
        getcontext(&contexts->saved);
    else if (setjmp(contexts->coroutine) != 0)
        sink = kept;
    longjmp(contexts->thread, 1);
}

static __attribute__((noinline)) void carve(bool is_jump) {
    volatile char room[STACK_BYTES];
    room[0] = 0;
    suspend(is_jump);
    sink = (uintptr_t)room[0];
}

static volatile bool uses_jumps;

static void *run_carved(void *unused) {
    contexts = calloc(1, sizeof *contexts);
    if (setjmp(contexts->thread) == 0)
        carve(uses_jumps);
    /* What a call may overwrite is not kept in a context. */
    memset(&contexts->saved.__fpregs_mem, 0, sizeof contexts->saved.__fpregs_mem);
#if defined(__x86_64__)
    memset(contexts->saved.uc_mcontext.gregs, 0, REG_RSP * sizeof(greg_t));
    __asm__ volatile("xor %%r8d, %%r8d\n xor %%r9d, %%r9d\n xor %%r10d, %%r10d" ::: "r8", "r9", "r10");
#endif
    stay();
    return unused;
}

SCENARIO(carved_stack) {
    uses_jumps = size != 0;
    scan_beside(run_carved);
}

/* ---- Dead stack that is dead ---- */

static __attribute__((noinline)) void lose_deep(void) {
    volatile uintptr_t frame[1024];
    frame[0] = (uintptr_t)calloc(1, 1000);
    sink = frame[0] & 1;
#if defined(__x86_64__)
    __asm__ volatile("movq %0, %%xmm13" : : "r"(frame[0]) : "xmm13");
#endif
}

static void *lose_and_stay(void *unused) {
    lose_deep();
    free(hide(malloc(1000)));
    stay();
    return unused;
}

static pthread_t ended;

static void *lose_and_end(void *unused) {
    ended = pthread_self();
    lose_deep();
    return unused;
}

/* Loses two blocks. The ended thread's stack merges with the mapping above it, as is usual before Linux 6.7.
 */
SCENARIO(dead_stacks) {
    pthread_barrier_init(&placed, NULL, 2);
    start_thread(lose_and_stay, NULL);
    pthread_barrier_wait(&placed);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 16 * MIB);
    char *above = map_pages(16 * MIB, MAP_PRIVATE | MAP_STACK);
    above[0] = 1;
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, lose_and_end, NULL) == 0);
    join_thread(thread);
    CHECK((uintptr_t)above - (uintptr_t)ended < 4 * MIB);
    char *top = (char *)(((uintptr_t)ended + PAGE) / PAGE * PAGE);
    if (top < above)
        CHECK(mmap(top, (size_t)(above - top), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_FIXED_NOREPLACE, -1, 0) == top);
    be_scanned(0);
}

/* Loses a block on a stack whose guard is a marker, as glibc makes them from 2.42. */
SCENARIO(marked_stack) {
    enum { GUARD_INSTALL = 102 };
    char *stack = map_pages(MIB, MAP_PRIVATE);
    CHECK(madvise(stack, PAGE, GUARD_INSTALL) == 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, MIB);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, lose_and_end, NULL) == 0);
    join_thread(thread);
    be_scanned(size);
}

/* ---- Pointers outside the program's memory ---- */

static void *give_to_epoll(void *unused) {
    int ends[2], poller = epoll_create1(0);
    CHECK(pipe(ends) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[i], &(struct epoll_event){.data.ptr = calloc(1, 1000)}) ==
              0);
    return unused;
}

SCENARIO(epoll_data) {
    apart(give_to_epoll);
    be_scanned(size);
}

/* For a test that goes through it one instruction at a time, from one getppid to the next. */
SCENARIO(cycling) {
    for (int round = 0;; round++) {
        if (round == 3)
            CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
        free(hide(malloc(size)));
        wipe_stack();
        getppid();
    }
}
