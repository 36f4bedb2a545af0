/* Programs that keep pointers in odd places, and lose none. */
#include "leaks/host.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096 };

static pthread_barrier_t placed;
static volatile bool is_over;
static volatile uintptr_t tagged[4];
static _Thread_local void *volatile local_pointer;

static void *holding(size_t bytes) {
    void **block = (void **)calloc(1, bytes);
    *block = calloc(1, 1000);
    return (void *)block;
}

static void **page_with_pointer(int flags) {
    void **page = (void **)map_pages(PAGE, flags);
    *page = holding(24);
    return page;
}

static void *fill_mappings(void *unused) {
    page_with_pointer(MAP_SHARED);
    CHECK(madvise((void *)page_with_pointer(MAP_PRIVATE), PAGE, MADV_DONTFORK) == 0);
    CHECK(madvise((void *)page_with_pointer(MAP_PRIVATE), PAGE, MADV_WIPEONFORK) == 0);
    CHECK(mprotect((void *)page_with_pointer(MAP_PRIVATE), PAGE, PROT_READ) == 0);
    CHECK(mprotect((void *)page_with_pointer(MAP_PRIVATE), PAGE, PROT_NONE) == 0);
    ((void **)map_pages(GIB, MAP_PRIVATE | MAP_NORESERVE))[GIB / 16] = holding(24);
    void **large = (void **)aligned_alloc(PAGE, 8 * MIB);
    large[MIB / 2] = holding(24);
    CHECK(madvise((void *)large, 8 * MIB, MADV_DONTFORK) == 0);
    tagged[0] = (uintptr_t)large;
    tagged[1] = (uintptr_t)holding(24) | UINT64_C(0xfffa) << 48 | 3;
    tagged[2] = (uintptr_t)holding(100000) + 100000;
    tagged[3] = (uintptr_t)calloc(hide_size(0), 1);
    return unused;
}

static __attribute__((noinline)) void wipe_stack(void) {
    char frames[8192];
    explicit_bzero(frames, sizeof frames);
}

static void *wait_with_local(void *unused) {
    local_pointer = holding(24);
    pthread_barrier_wait(&placed);
    pause();
    return unused;
}

static ucontext_t coroutine;

static void wait_in_coroutine(void) {
    pthread_barrier_wait(&placed);
    pause();
}

static __attribute__((noinline)) void switch_with_pointer(void) {
    volatile uintptr_t kept = (uintptr_t)holding(24);
    ucontext_t self;
    wipe_stack();
    swapcontext(&self, &coroutine);
    tagged[0] = kept;
}

static void *run_coroutine_in_frame(void *unused) {
    char stack[65536] = {0};
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, wait_in_coroutine, 0);
    switch_with_pointer();
    coroutine.uc_stack.ss_sp = NULL;
    return unused;
}

static volatile uintptr_t inverted[3];

static void *hide_three(void *unused) {
    for (size_t i = 0; i < COUNT_OF(inverted); i++)
        inverted[i] = ~(uintptr_t)holding(24);
    return unused;
}

/* One pointer in a general register, one in a vector register and one in the red zone. */
static void *spin_with_registers(void *unused) {
#if defined(__x86_64__)
    __asm__ volatile("mov 0(%0), %%r12\n not %%r12\n movq %%r12, %%xmm9\n"
                     "mov 8(%0), %%r12\n not %%r12\n mov %%r12, -64(%%rsp)\n"
                     "mov 16(%0), %%r12\n not %%r12\n movq $0, (%0)\n"
                     "1: pause\n cmpb $0, (%1)\n je 1b"
                     :
                     : "r"(inverted), "r"(&is_over)
                     : "r12", "xmm9", "memory");
#else
    volatile uintptr_t kept[] = {~inverted[0], ~inverted[1], ~inverted[2]};
    for (inverted[0] = 0; kept[0];)
        pause();
#endif
    return unused;
}

SCENARIO(odd_roots) {
    pthread_barrier_init(&placed, NULL, 3);
    start_thread(wait_with_local, NULL);
    start_thread(run_coroutine_in_frame, NULL);
    pthread_barrier_wait(&placed);
    apart(fill_mappings);
    apart(hide_three);
    start_thread(spin_with_registers, NULL);
    while (inverted[0])
        usleep(1000);
    be_scanned(size);
}

/* ---- Pointers that keep moving ---- */

static void *table[512];

static void *move_a_few(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < 2000; i++) {
        void **block = (void **)__atomic_exchange_n(&table[next_random(&state) % COUNT_OF(table)], NULL,
                                                    __ATOMIC_ACQ_REL);
        size_t bytes =
            sizeof *block + (i % 500 ? random_size(&state, 4000) : 5 * MIB + random_size(&state, 80 * MIB));
        block = (void **)(block ? realloc((void *)block, bytes) : holding(bytes));
        block = (void **)__atomic_exchange_n(&table[next_random(&state) % COUNT_OF(table)], (void *)block,
                                             __ATOMIC_ACQ_REL);
        if (block)
            free(*block);
        free((void *)block);
    }
    return NULL;
}

static void *start_movers(void *seed) {
    for (char *next = seed; !is_over; next += 2)
        join_thread(start_thread(move_a_few, next));
    return NULL;
}

SCENARIO(moving) {
    pthread_t starters[] = {start_thread(start_movers, (void *)1), start_thread(start_movers, (void *)2)};
    be_scanned(size);
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        join_thread(starters[i]);
}

/* A list whose items are also in a table, beside a list that is lost. */
static void **volatile list_head, **volatile items;

static void *build_lists(void *unused) {
    enum { LENGTH = 500000 };
    void **lost = NULL;
    items = (void **)calloc(LENGTH, sizeof *items);
    for (size_t i = 0; i < LENGTH; i++) {
        void **node = (void **)calloc(2, sizeof *node), **other = (void **)calloc(3, sizeof *node);
        node[0] = (void *)list_head;
        node[1] = items[i] = calloc(1, 8);
        list_head = node;
        *other = (void *)lost;
        lost = other;
    }
    return unused;
}

SCENARIO(long_lists) {
    apart(build_lists);
    be_scanned(size);
}
