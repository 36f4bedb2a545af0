/* The most that one call on a small block does, on a heap of `size` bytes. */
#include "call_meter.h"
#include "support.h"

/* Free pages may be kept for 5 s, and an allocator may take two such intervals to see that they are idle. */
enum { MEAN_BYTES = KIB, KEEP_ONE_IN = 20, DELAY_SECONDS = 11 };

static char **blocks;
static size_t count;
static uint64_t random_state = 1;

static size_t size_around(size_t mean_bytes) {
    return 16 + next_random(&random_state) % (2 * (mean_bytes - 16));
}

static char *metered_block(size_t size) {
    meter_begin();
    char *block = malloc(size);
    meter_end();
    CHECK(block);
    return memset(block, 1, size);
}

static void metered_free(char **block) {
    if (!*block)
        return;
    meter_begin();
    free(*block);
    meter_end();
    *block = NULL;
}

static void grow(void) {
    for (size_t i = 0; i < count; i++)
        blocks[i] = metered_block(size_around(MEAN_BYTES));
}

static void drop(void) {
    for (size_t i = 0; i < count; i++)
        metered_free(&blocks[i]);
}

static void thin(void) {
    for (size_t i = 0; i < count; i++)
        if (next_random(&random_state) % KEEP_ONE_IN != 0)
            metered_free(&blocks[i]);
}

/* More of one size than a thread's cache holds. */
static void serve_request(void) {
    char *parts[2000];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = metered_block(200);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        metered_free(&parts[i]);
}

/* With CYCLED, the heap has been built and freed before, at full speed, so that an allocator has reason to
 * keep its pages. */
static void start(size_t heap_bytes) {
    count = heap_bytes / MEAN_BYTES;
    blocks = pointer_array(count);
    for (int round = 0; round < 4 && is_asked("CYCLED"); round++) {
        fill_blocks(blocks, count, MEAN_BYTES);
        free_blocks(blocks, count);
    }
    meter_install();
    grow();
}

SCENARIO(grow_thin_and_change_size) {
    start(size);
    for (size_t step = 0; step < count / 2; step++) {
        char **block = &blocks[next_random(&random_state) % count];
        metered_free(block);
        *block = metered_block(size_around(MEAN_BYTES));
    }
    thin();
    for (size_t i = 0; i < count; i += 8)
        if (!blocks[i])
            blocks[i] = metered_block(size_around((size_t)7 * MEAN_BYTES));
    drop();
    meter_print();
}

SCENARIO(thin_and_work_lightly) {
    start(size);
    thin();
    for (int request = 0; request < DELAY_SECONDS * 20; request++) {
        serve_request();
        usleep(50000);
    }
    meter_print();
}

SCENARIO(empty_sleep_and_wake) {
    start(size);
    drop();
    sleep(DELAY_SECONDS);
    for (int request = 0; request < 100; request++)
        serve_request();
    meter_print();
}
