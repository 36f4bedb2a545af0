/* Heaps that are very large, very sparse or up against a limit. */
#include "scenario.h"

#include <sys/mman.h>

enum { COLLAPSE = 25 /* MADV_COLLAPSE, of Linux 6.1 */ };

static char **allocate_untouched(size_t count, size_t size) {
    char **blocks = pointer_array(count);
    for (size_t i = 0; i < count; i++)
        CHECK((blocks[i] = malloc(size)));
    return blocks;
}

static void free_all(char **blocks, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
}

/* Takes blocks until there are no more, frees them, and gives the bytes that it got. */
static size_t exhaust(size_t size) {
    void **last = NULL;
    size_t total = 0;
    errno = 0;
    for (void **block; (block = malloc(size)); last = block, total += size)
        *block = last;
    CHECK(errno == ENOMEM);
    while (last) {
        void **earlier = *last;
        free(last);
        last = earlier;
    }
    return total;
}

/* Under a limit of 256 MiB. What one size gave back must serve the next. */
SCENARIO(exhaust_the_address_space) {
    static const size_t sizes[] = {1000, 10 * MIB, 300 * KIB, 20000, 10 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        CHECK_AT_MOST(128 * MIB, exhaust(sizes[i]));
}

/* VmData is the private writable memory, which strict overcommit charges to a process and again to its child.
 */
SCENARIO(freed_heap_is_not_committed) {
    size_t count = 2 * GIB / size;
    size_t before = status_number("VmData:") * KIB;
    free_all(allocate_untouched(count, size), count);
    CHECK_AT_MOST(status_number("VmData:") * KIB, before + 192 * MIB);
}

static size_t count_mappings(void) {
    size_t lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (int character; (character = getc(maps)) != EOF;)
        lines += character == '\n';
    fclose(maps);
    return lines;
}

SCENARIO(every_other_buffer_freed) {
    char **blocks = allocate_untouched(size, 256 * KIB);
    for (size_t i = 0; i < size; i += 2)
        free(blocks[i]);
    CHECK_AT_MOST(count_mappings(), 65530 / 8);
}

SCENARIO(one_class_past_4_gib) {
    size_t count = (4 * GIB + 256 * MIB) / size;
    char **blocks = allocate_untouched(count, size);
    for (size_t i = 0; i < count; i++)
        memcpy(blocks[i] + size - sizeof i, &i, sizeof i);
    for (size_t i = 0; i < count; i++)
        CHECK(memcmp(blocks[i] + size - sizeof i, &i, sizeof i) == 0);
    free_all(blocks, count);
}

static void check_spike_is_returned(size_t total, size_t size, bool shuffled) {
    size_t count = total / size;
    char **blocks = pointer_array(count);
    size_t before = resident_bytes();
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++) {
        size_t place = shuffled ? next_random(&random) % (i + 1) : i;
        blocks[i] = blocks[place];
        blocks[place] = filled(size, 1);
    }
    CHECK(resident_bytes() > before + total / 10 * 9);
    free_all(blocks, count);
    CHECK_AT_MOST(resident_bytes(), before + 48 * MIB);
    CHECK(status_number("Threads:") == 1);
}

SCENARIO(spike_is_returned) {
    check_spike_is_returned(GIB, size, false);
}

SCENARIO(shuffled_spike_is_returned) {
    check_spike_is_returned(256 * MIB, size, true);
}

/* Each round leaves a few blocks behind, while a scratch buffer keeps free pages resident. */
SCENARIO(survivors_share_their_pages) {
    enum { ROUNDS = 30, BLOCKS = 100000, KEEP_ONE_IN = 50, SCRATCH_ONE_IN = 200 };
    char **blocks = pointer_array(BLOCKS);
    size_t before = resident_bytes();
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < BLOCKS; i++) {
            blocks[i] = filled(400, 1);
            if (i % SCRATCH_ONE_IN == 0)
                free(malloc(size));
        }
        for (size_t i = 0; i < BLOCKS; i++)
            if (i % KEEP_ONE_IN != round)
                free(blocks[i]);
    }
    size_t most_live_bytes = (size_t)(BLOCKS + ROUNDS * BLOCKS / KEEP_ONE_IN) * 400;
    CHECK_AT_MOST(resident_bytes(), before + most_live_bytes + 24 * MIB);
}

/* Does at once what khugepaged does in time where huge pages are always on. */
static void collapse_all_memory(void) {
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        if (strncmp(rest, " rw-p", 5) != 0)
            continue;
        for (start = (start + 2 * MIB - 1) & ~(2 * MIB - 1); start + 2 * MIB <= end; start += 2 * MIB)
            madvise((void *)start, 2 * MIB, COLLAPSE);
    }
    fclose(maps);
}

SCENARIO(sparse_heap_under_huge_pages) {
    size_t count = 256 * MIB / size, keep_one_in = 2 * MIB / size;
    char **blocks = pointer_array(count);
    size_t before = resident_bytes();
    for (size_t i = 0; i < count; i++)
        blocks[i] = filled(size, 1);
    for (size_t i = 0; i < count; i++)
        if (i % keep_one_in != 0)
            free(blocks[i]);
    collapse_all_memory();
    CHECK_AT_MOST(resident_bytes(), before + count / keep_one_in * size + 48 * MIB);
}

SCENARIO(untouched_blocks_under_huge_pages) {
    size_t before = resident_bytes();
    allocate_untouched(GIB / size, size);
    collapse_all_memory();
    CHECK_AT_MOST(resident_bytes(), before + 48 * MIB);
}
