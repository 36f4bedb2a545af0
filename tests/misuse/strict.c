/* What hardening=strict adds. */
#include "scenario.h"

#include <malloc.h>

enum { SECRET = 0x5e, NOT_REUSED_FOR = 64 };

static char *freed_secret(size_t size) {
    char *block = announce(filled(size, SECRET));
    free(hide(block));
    return block;
}

SCENARIO(freed_block_is_wiped) {
    CHECK(memchr(freed_secret(size), SECRET, size) == NULL);
}

static void check_not_reused(size_t size, bool free_each) {
    for (int round = 0; round < 4; round++) {
        char *later[NOT_REUSED_FOR];
        uintptr_t freed = (uintptr_t)malloc(size);
        free((void *)freed);
        for (size_t i = 0; i < NOT_REUSED_FOR; i++) {
            later[i] = malloc(size);
            CHECK((uintptr_t)later[i] >= freed + size || (uintptr_t)later[i] + size <= freed);
            if (free_each)
                free(later[i]);
        }
        for (size_t i = 0; i < NOT_REUSED_FOR && !free_each; i++)
            free(later[i]);
    }
}

SCENARIO(not_reused_soon) {
    check_not_reused(size, false);
}

SCENARIO(not_reused_soon_among_frees) {
    check_not_reused(size, true);
}

/* The report is due within 2 MiB of later frees, but never before the block's 64 allocations have passed. */
static void free_two_mib(size_t size) {
    for (size_t count = 0; count <= NOT_REUSED_FOR || count * size <= 2 * MIB; count++)
        free(hide(malloc(size)));
}

SCENARIO(write_after_free_at_start) {
    freed_secret(size)[0] ^= 1;
    puts("written");
    free_two_mib(size);
}

SCENARIO(write_after_free_at_end) {
    freed_secret(size)[size - 1] ^= 1;
    puts("written");
    free_two_mib(size);
}

SCENARIO(write_after_free_then_other_sizes) {
    freed_secret(size)[size / 2] ^= 1;
    puts("written");
    free_two_mib(700);
}

static int by_address(const void *left, const void *right) {
    uintptr_t first = *(const uintptr_t *)left, second = *(const uintptr_t *)right;
    return (first > second) - (first < second);
}

/* The write comes after the block has left the quarantine. A quarter of its span is freed: with less, the
 * span would not be used for allocations again, and with more, its free pages might be released. */
SCENARIO(write_after_quarantine) {
    size_t count = 40 + MIB / (size + 16);
    char **blocks = pointer_array(count);
    for (size_t i = 0; i < count; i++)
        blocks[i] = malloc(size);
    qsort((void *)blocks, count, sizeof *blocks, by_address);
    char *block = announce(blocks[count / 8 * 4]);
    for (size_t i = 0; i < count; i += 4)
        free(hide(blocks[i]));
    free_two_mib(2 * size + 700);
    block[size / 2] ^= 1;
    puts("written");
    for (size_t total = 0; total < 64 * MIB + 100 * size; total += size + 16)
        CHECK(hide(malloc(size)) != block);
}

SCENARIO(read_after_free) {
    printf("%d\n", freed_secret(size)[size / 2]);
}

/* Prints how many of 1,000 blocks come right after the one before, then the first blocks' relative places. */
SCENARIO(print_slot_order) {
    char *blocks[1000];
    size_t adjacent = 0;
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = malloc(size);
        adjacent += i > 0 && (size_t)(blocks[i] - blocks[i - 1]) < 2 * size;
    }
    printf("%zu", adjacent);
    for (size_t i = 1; i < 16; i++)
        printf(" %td", blocks[i] - blocks[0]);
}

/* Reads on from a block in the middle of a dense heap, further than any span is long. */
SCENARIO(read_across_spans) {
    size_t count = 8 * MIB / size;
    char **blocks = pointer_array(count);
    for (size_t i = 0; i < count; i++)
        blocks[i] = filled(size, 1);
    volatile char *start = announce(blocks[count / 2]);
    for (size_t offset = 0; offset < 512 * KIB; offset += 64)
        (void)start[offset];
}

static void *trim(void *unused) {
    malloc_trim(0);
    return unused;
}

/* Another thread takes this one's cache in between. */
SCENARIO(write_after_free_after_a_trim) {
    char *block = freed_secret(size);
    join_thread(start_thread(trim, NULL));
    block[size / 2] ^= 1;
    puts("written");
    free_two_mib(size);
}
