/* Large blocks share the pool with all others, and must cost no more there than in mappings of their own. */
#include "support.h"

#include <glassheap.h>
#include <malloc.h>
#include <sys/mman.h>

static void free_all(char **blocks, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
}

SCENARIO(tables_that_stay_nearly_empty) {
    size_t count = 600 * MIB / size, before = resident_bytes();
    char **tables = pointer_array(count);
    for (int round = 0; round < 5; round++) {
        for (size_t i = 0; i < count; i++) {
            CHECK((tables[i] = calloc(1, size)) && tables[i][size / 3] == 0);
            tables[i][size / 3] = 1;
        }
        free_all(tables, count);
    }
    print_figure("peak", growth(before, status_number("VmHWM:") * KIB));
}

SCENARIO(buffers_that_grow_side_by_side) {
    enum { BUFFERS = 12, STEP_BYTES = 4096 };
    char *buffers[BUFFERS] = {0};
    size_t moved_bytes = 0;
    /* After this, buffers of that size lie in the pool. */
    free(hide(malloc(size)));
    for (size_t bytes = 4 * MIB + STEP_BYTES; bytes <= size; bytes += STEP_BYTES)
        for (size_t i = 0; i < BUFFERS; i++) {
            uintptr_t old = (uintptr_t)buffers[i];
            CHECK((buffers[i] = realloc(buffers[i], bytes)));
            CHECK(!old || buffers[i][bytes - STEP_BYTES - 1] == 1);
            moved_bytes += old && (uintptr_t)buffers[i] != old ? bytes : 0;
            buffers[i][bytes - 1] = 1;
        }
    free_all(buffers, BUFFERS);
    print_figure("moved", moved_bytes / BUFFERS);
}

SCENARIO(buffers_that_double_side_by_side) {
    enum { BUFFERS = 20 };
    char *buffers[BUFFERS] = {0};
    size_t before = resident_bytes();
    for (size_t written = 0, capacity = 0; written < size; written += 64 * KIB) {
        capacity = written < capacity ? capacity : 2 * written + 64 * KIB;
        for (size_t i = 0; i < BUFFERS; i++) {
            CHECK((buffers[i] = realloc(buffers[i], capacity)));
            memset(buffers[i] + written, 1, 64 * KIB);
        }
    }
    print_figure("peak", growth(before, status_number("VmHWM:") * KIB) / BUFFERS);
}

/* A small block stays after each large one, so no arena goes. */
SCENARIO(thousands_of_large_blocks) {
    char **blocks = pointer_array(size);
    for (size_t i = 0; i < size; i++) {
        CHECK((blocks[i] = malloc(5 * MIB)) && hide(malloc(100 * KIB)));
        blocks[i][0] = 1;
    }
    print_figure("while_live", count_mappings());
    free_all(blocks, size);
    print_figure("afterwards", count_mappings());
}

SCENARIO(a_locked_block_is_freed) {
    char *block = malloc(size);
    CHECK(block && mlock(block, size) == 0);
    free(block);
    print_figure("locked", status_number("VmLck:") * KIB);
}

/* Whole arenas go from between those that stay. */
SCENARIO(a_long_block_among_gaps) {
    enum { BLOCKS = 400, BLOCKS_PER_GAP = 16 };
    char **blocks = pointer_array(BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++)
        CHECK((blocks[i] = malloc(4 * MIB - 2 * (size_t)getpagesize()))); /* the longest run */
    for (size_t i = 0; i < BLOCKS; i++)
        if (i % BLOCKS_PER_GAP < BLOCKS_PER_GAP / 2)
            free(blocks[i]);
    malloc_trim(0);
    for (int round = 0; round < 10; round++)
        free(hide(malloc(size)));
    struct glassheap_stats stats;
    glassheap_get_stats(&stats, sizeof stats);
    print_figure("unmaps", stats.large_unmaps);
}

SCENARIO(a_child_grows_an_inherited_block) {
    forbid_huge_pages();
    char *block = filled(size, 1);
    pid_t child = fork();
    if (child == 0) {
        size_t faults = thread_page_faults();
        for (size_t quarters = 5; quarters <= 8; quarters++)
            CHECK((block = realloc(block, size / 4 * quarters)));
        print_figure("faults", thread_page_faults() - faults);
        CHECK(is_filled(block, size, 1));
        memset(block, 2, 2 * size);
        free(block);
        exit(0);
    }
    CHECK(child_succeeds(child));
    free(block);
}
