/* Programs written for Scudo. The tests run each on Scudo and on glassheap. */
#include "scenario.h"

#include <sched.h>

enum {
    DECAY_TIME = -100,
    PURGE_ALL = -104,
    CACHE_COUNT_MAX = -200,
    CACHE_SIZE_MAX = -201,
    LOG_STATS = -205,
};

#define WEAK __attribute__((weak))
WEAK void __scudo_print_stats(void);
WEAK int malloc_iterate(uintptr_t base, size_t size, void (*visit)(uintptr_t, size_t, void *),
                        void *argument);
WEAK void malloc_disable(void);
WEAK void malloc_enable(void);
WEAK void malloc_set_zero_contents(int on);
WEAK void malloc_set_pattern_fill_contents(int on);

/* Prints the byte that fills every new block, on memory that was used before, or "mixed". */
SCENARIO(print_fill) {
    int first = -1;
    for (int round = 0; round < (size < MIB ? 40 : 4); round++) {
        char *block = hide(malloc(size));
        first = round == 0 ? (unsigned char)block[0] : first;
        if (!is_filled(block, size, first)) {
            puts("mixed");
            return;
        }
        free(memset(block, 0x11, size));
    }
    printf("%#04x\n", first);
}

SCENARIO(print_fill_after_set_zero) {
    malloc_set_zero_contents(1);
    print_fill(size);
    malloc_set_zero_contents(0);
    print_fill(size);
}

SCENARIO(print_fill_after_set_pattern) {
    malloc_set_pattern_fill_contents(1);
    print_fill(size);
    CHECK(is_filled(hide(calloc(1, size)), size, 0));
    malloc_set_pattern_fill_contents(0);
    print_fill(size);
}

SCENARIO(realloc_zeroes_what_it_adds) {
    free(filled(2 * size, 0x11));
    char *block = realloc(filled(size + 8, 0x11), size);
    CHECK(is_filled((block = realloc(block, size + 8)) + size, 8, 0));
    CHECK(is_filled(hide(realloc(block, 2 * size)) + size, size, 0));
}

SCENARIO(print_impossible_malloc) {
    puts(hide(malloc(hide_size(SIZE_MAX / 2))) ? "block" : "null");
}

SCENARIO(print_usable_size) {
    printf("%zu\n", malloc_usable_size(malloc(size)));
}

SCENARIO(print_aligned_alloc_of_odd_size) {
    puts(hide(aligned_alloc(64, hide_size(100))) ? "block" : "null");
}

SCENARIO(print_memalign_of_odd_alignment) {
    puts(hide(memalign(hide_size(48), 100)) ? "block" : "null");
}

/* Prints how many bytes are freed after a block before its address comes back, up to 4 MiB. */
SCENARIO(print_reuse_distance) {
    uintptr_t first = (uintptr_t)malloc(size), again = 0;
    size_t freed = 0;
    free((void *)first);
    for (; again != first && freed < 4 * MIB; freed += size) {
        again = (uintptr_t)malloc(size);
        free((void *)again);
    }
    printf("%zu\n", freed);
}

/* The number is the code, negated. */
SCENARIO(print_mallopt) {
    printf("%d\n", mallopt(-(int)size, 1));
}

/* Gives the MiB that stay resident after 64 MiB were used and freed. */
static size_t left_after_spike(int purge_code) {
    enum { COUNT = 16384 };
    char **blocks = pointer_array(COUNT);
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = filled(4000, 1);
    for (size_t i = 0; i < COUNT; i++)
        free(blocks[i]);
    if (purge_code)
        CHECK(mallopt(purge_code, 0) == 1);
    return (resident_bytes() - before) / MIB;
}

SCENARIO(print_left_after_spike) {
    printf("%zu\n", left_after_spike(-(int)size));
}

SCENARIO(print_left_without_decay) {
    CHECK(mallopt(DECAY_TIME, -1) == 1);
    printf("%zu\n", left_after_spike(0));
}

struct search {
    char *block;
    size_t size, visits;
};

static void note_visit(uintptr_t address, size_t size, void *argument) {
    struct search *search = argument;
    if (address == (uintptr_t)search->block) {
        search->size = size;
        search->visits++;
    }
}

static struct search find_block(char *block, uintptr_t base, size_t bytes) {
    struct search search = {.block = block};
    malloc_disable();
    int result = malloc_iterate(base, bytes, note_visit, &search);
    malloc_enable();
    CHECK(result == 0);
    return search;
}

SCENARIO(iterate_visits_live_blocks_in_range) {
    char *block = filled(size, 1);
    uintptr_t address = (uintptr_t)block, page = address & ~(uintptr_t)4095;
    struct search everywhere = find_block(block, 0, SIZE_MAX);
    CHECK(everywhere.visits == 1 && everywhere.size == size);
    CHECK(find_block(block, page - 4096, 2 * 4096).visits == 1);
    CHECK(find_block(block, 0, page - 4096).visits == 0);
    CHECK(find_block(block, address + size + 64, MIB).visits == 0);
    free(hide(block));
    CHECK(find_block(block, 0, SIZE_MAX).visits == 0);
}

static int stage;

static void wait_for_stage(int wanted) {
    while (__atomic_load_n(&stage, __ATOMIC_ACQUIRE) < wanted)
        sched_yield();
}

static void *allocate_when_told(void *size) {
    free(hide(malloc((size_t)size)));
    __atomic_store_n(&stage, 1, __ATOMIC_RELEASE);
    wait_for_stage(2);
    char *block = malloc((size_t)size);
    __atomic_store_n(&stage, 3, __ATOMIC_RELEASE);
    return block;
}

SCENARIO(disable_holds_other_threads) {
    pthread_t thread = start_thread(allocate_when_told, (void *)size);
    wait_for_stage(1);
    malloc_disable();
    __atomic_store_n(&stage, 2, __ATOMIC_RELEASE);
    usleep(100000);
    int while_disabled = __atomic_load_n(&stage, __ATOMIC_ACQUIRE);
    malloc_enable();
    CHECK(join_thread(thread) && while_disabled == 2);
}

static void *iterate_and_enable(void *block) {
    free(hide(malloc(1)));
    __atomic_store_n(&stage, 1, __ATOMIC_RELEASE);
    wait_for_stage(2);
    struct search search = {.block = block};
    CHECK(malloc_iterate(0, SIZE_MAX, note_visit, &search) == 0);
    malloc_enable();
    CHECK(search.visits == 1);
    return malloc(search.size);
}

SCENARIO(another_thread_enables) {
    alarm(120);
    for (int round = 0; round < 3; round++) {
        stage = 0;
        pthread_t thread = start_thread(iterate_and_enable, filled(size, 1));
        wait_for_stage(1);
        malloc_disable();
        __atomic_store_n(&stage, 2, __ATOMIC_RELEASE);
        CHECK(join_thread(thread));
    }
}

SCENARIO(mallinfo_follows_the_heap) {
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    free(hide(malloc(size)));
    size_t before = mallinfo2().uordblks;
    char *block = filled(size, 1);
    bool is_counted = mallinfo2().uordblks >= before + size;
    CHECK((size_t)mallinfo().uordblks == mallinfo2().uordblks);
    free(block);
    CHECK(mallinfo2().uordblks == before);
    printf("%d\n", is_counted);
}

SCENARIO(print_malloc_info) {
    for (int i = 0; i < 77; i++)
        hide(malloc(size));
    CHECK(malloc_info(0, stdout) == 0);
}

/* 1,000 blocks of 3,000 bytes, of which the last 300 stay. */
SCENARIO(print_class_stats) {
    char *blocks[1000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = filled(3000, 1);
    for (size_t i = 0; i < 700; i++)
        free(blocks[i]);
    mallopt(PURGE_ALL, 0);
    __scudo_print_stats();
}

SCENARIO(log_stats) {
    hide(filled(3000, 1));
    CHECK(mallopt(LOG_STATS, 0) == 1);
}

/* Four lookups of which three hit, then one block too large for the cache, then two evictions. */
SCENARIO(print_cache_stats) {
    CHECK(mallopt(CACHE_SIZE_MAX, 32 * MIB) == 1 && mallopt(CACHE_COUNT_MAX, 2) == 1);
    for (int i = 0; i < 4; i++)
        free(hide(malloc(8 * MIB)));
    __scudo_print_stats();
    fputs("----\n", stderr);
    free(hide(malloc(64 * MIB)));
    char *blocks[] = {malloc(8 * MIB), malloc(12 * MIB), malloc(16 * MIB), malloc(24 * MIB)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(hide(blocks[i]));
    __scudo_print_stats();
}
