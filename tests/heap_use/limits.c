/* A program that fits a limit on glibc fits it here too: locked memory, addresses, stack, and no page faults.
 */
#include "support.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>

static void *do_nothing(void *argument) {
    return argument;
}

static void limit_locked_memory(size_t bytes) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {0};
    CHECK(syscall(SYS_capset, &header, none) == 0);
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) == 0);
}

static void use_sizes_below(size_t end) {
    for (size_t size = 1; size < end; size += 20)
        filled(size, 1);
}

/* `size` is mlockall's flags. */
SCENARIO(a_daemon_locks_its_memory) {
    limit_locked_memory(8 * MIB);
    if (is_asked("LATE"))
        use_sizes_below(KIB);
    CHECK(mlockall((int)size) == 0);
    use_sizes_below(4 * KIB);
    char *buffer = filled(is_asked("LATE") ? 100 * KIB : MIB, 2);
    join_thread(start_small_thread(do_nothing, NULL));
    free(buffer);
}

/* It has a block of every size, and `size` bytes of its own. */
SCENARIO(a_daemon_locks_after_reading_its_settings) {
    enum { BLOCKS = 400 };
    char *blocks[BLOCKS];
    limit_locked_memory(8 * MIB);
    CHECK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = filled(1 + i * i / 64, (int)i % 100);
        CHECK(round > 0 || mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
        for (size_t i = 0; i < BLOCKS; i++)
            CHECK(is_filled(blocks[i], 1 + i * i / 64, (int)i % 100));
        for (size_t i = 0; i < BLOCKS; i++)
            free(blocks[i]);
        malloc_trim(0);
    }
}

SCENARIO(a_daemon_locks_after_a_large_block) {
    limit_locked_memory(8 * MIB);
    char *block = NULL;
    for (size_t bytes = is_asked("GROWN") ? KIB : size; bytes <= size; bytes *= 2)
        CHECK((block = realloc(block, bytes)));
    free(block);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    use_sizes_below(KIB);
}

static pthread_barrier_t all_started;

static void *use_a_few_blocks(void *inherited) {
    pthread_barrier_wait(&all_started);
    free(inherited);
    use_sizes_below(400);
    pthread_barrier_wait(&all_started);
    return NULL;
}

/* The threads make their first calls together. */
SCENARIO(a_locked_daemon_has_threads) {
    limit_locked_memory(8 * MIB);
    /* What pthread_create allocates then needs no new pages. */
    if (is_asked("LATE"))
        free(filled(300 * KIB, 1));
    char **inherited = is_asked("INHERITED") ? pointer_array(size) : NULL;
    for (size_t i = 0; inherited && i < size; i++)
        inherited[i] = filled(10, 1);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 32 * KIB) == 0);
    CHECK(pthread_barrier_init(&all_started, NULL, (unsigned)size + 1) == 0);
    for (size_t i = 0; i < size; i++)
        CHECK(pthread_create(&(pthread_t){0}, &small, use_a_few_blocks, inherited ? inherited[i] : NULL) ==
              0);
    use_a_few_blocks(NULL);
}

SCENARIO(a_locked_heap_grows) {
    CHECK(mlockall(MCL_FUTURE) == 0);
    for (size_t bytes = 0; bytes < size; bytes += 1000)
        filled(1000, 1);
    size_t before = count_mappings();
    for (size_t bytes = 0; bytes < size; bytes += 1000)
        filled(1000, 1);
    print_figure("mappings", growth(before, count_mappings()));
}

SCENARIO(a_locked_heap_serves_every_size) {
    CHECK(mlockall(MCL_FUTURE | MCL_ONFAULT) == 0);
    filled(300 * KIB, 1);
    for (size_t bytes = 0; bytes < 70 * KIB; bytes += bytes % 8192 < 8 || bytes % 8192 > 8180 ? 1 : 13) {
        char *block = filled(bytes, 1);
        CHECK(malloc_usable_size(block) >= bytes);
        free(block);
        size_t alignment = (size_t)16 << bytes % 9;
        CHECK((block = memalign(alignment, bytes)) && (uintptr_t)block % alignment == 0);
        free(block);
        malloc_trim(0);
    }
}

/* Prints the addresses that the process has beyond `size` bytes of blocks. */
SCENARIO(addresses_beside_the_blocks) {
    for (size_t bytes = 0; bytes < size; bytes += 1000)
        CHECK(hide(malloc(1000)));
    print_figure("beside", status_number("VmSize:") * KIB - size);
}

/* The program maps pages of its own a little above its first block, where the heap would have grown. */
SCENARIO(a_mapping_in_the_way) {
    char *place = (char *)(((uintptr_t)hide(malloc(1)) + size) & ~(64 * KIB - 1));
    char *own = mmap(place, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(own == place);
    memset(own, 7, MIB);
    enum { BLOCKS = 3000 };
    char **blocks = pointer_array(BLOCKS);
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = filled(i % 500 == 9 ? 9 * MIB : 20 * KIB, 1);
        free_blocks(blocks, BLOCKS);
        malloc_trim(0);
    }
    CHECK(is_filled(own, MIB, 7));
}

/* The usual recipe of a real-time program. */
SCENARIO(a_prefaulted_heap) {
    enum { BLOCKS = 2000 };
    char **blocks = pointer_array(BLOCKS);
    CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
    free(filled(size, 0));
    size_t faults = thread_page_faults();
    for (int cycle = 0; cycle < 4; cycle++) {
        CHECK((blocks[0] = calloc(8, MIB)));
        memset(blocks[0], 1, 8 * MIB);
        for (size_t i = 1; i < BLOCKS; i++)
            blocks[i] = filled(100 + 12 * i, 1);
        free_blocks(blocks, BLOCKS);
    }
    print_figure("faults", thread_page_faults() - faults);
}

/* A guard marker would stop the kernel from faulting in what follows it, for mlockall and for a debugger. */
SCENARIO(large_blocks_leave_no_marker) {
    enum { POPULATE_READ = 22 };
    for (size_t i = 0; i < size; i++) {
        char *block = hide(malloc(5 * MIB));
        CHECK(block);
        /* The kernel refuses a protected page with EINVAL, and a marker with EFAULT. */
        char *before = (char *)((uintptr_t)block & ~(page_bytes() - 1)) - page_bytes();
        CHECK(madvise(before, page_bytes(), POPULATE_READ) == 0 || errno != EFAULT);
    }
}

static void use_the_heap(void) {
    enum { BLOCKS = 512 };
    static char *blocks[BLOCKS];
    static uint64_t random = 1;
    for (int step = 0; step < 30000; step++) {
        char **block = &blocks[next_random(&random) % BLOCKS];
        size_t bytes = random_size(&random, step % 64 ? 64 * KIB : 80 * MIB);
        if (step % 3 == 0) {
            *block = realloc(*block, bytes);
        } else {
            free(*block);
            *block = step % 3 == 1 ? malloc(bytes) : calloc(1, bytes);
        }
    }
}

/* Prints the most that the malloc family takes of a coroutine's stack. */
SCENARIO(calls_on_a_small_stack) {
    enum { STACK_BYTES = 64 << 10, UNTOUCHED = 0x5a };
    static char stack[STACK_BYTES];
    static ucontext_t caller, coroutine;
    /* The loader needs more to bind a function. */
    free(realloc(hide(calloc(1, 1)), 2));
    free(hide(malloc(random_size(&(uint64_t){1}, 2) + next_random(&(uint64_t){1}) % 2)));
    memset(stack, UNTOUCHED, sizeof stack);
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, use_the_heap, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
    size_t untouched = 0;
    while (stack[untouched] == UNTOUCHED)
        untouched++;
    print_figure("stack", sizeof stack - untouched);
}
