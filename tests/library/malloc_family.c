/* What C, POSIX and glibc's manual promise of the malloc family. */
#include "scenario.h"

static const size_t sizes[] = {0,     1,     15,    16,     17,  100,     1000,    4095,         4096,
                               10000, 65535, 65536, 200000, MIB, 4 * MIB, 5 * MIB, 9 * MIB + 123};

static bool is_aligned(const void *block, size_t alignment) {
    return block && (uintptr_t)hide(block) % alignment == 0;
}

/* Writes both ends, so that a block that is too short damages something that free checks. */
static void use_and_free(char *block, size_t size, size_t alignment) {
    CHECK(is_aligned(block, alignment));
    CHECK(malloc_usable_size(block) >= size);
    if (size > 0)
        block[0] = block[size - 1] = 0;
    free(block);
}

SCENARIO(malloc_serves_every_size) {
    for (size_t bytes = 0; bytes < 40 * MIB; bytes += bytes < 70000 ? 1 : bytes / 37)
        use_and_free(malloc(bytes), bytes, 16);
}

SCENARIO(empty_blocks_are_distinct) {
    char *blocks[] = {malloc(0),    malloc(0),        calloc(0, 8),
                      calloc(8, 0), realloc(NULL, 0), aligned_alloc(64, 0)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK(blocks[i]);
        for (size_t j = 0; j < i; j++)
            CHECK(hide(blocks[i]) != blocks[j]);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

SCENARIO(null_is_accepted) {
    free(hide(NULL));
    CHECK(malloc_usable_size(NULL) == 0);
    use_and_free(realloc(hide(NULL), 10), 10, 16);
    use_and_free(reallocarray(hide(NULL), 10, 10), 100, 16);
}

SCENARIO(calloc_zeroes_used_memory) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t round = 0; round < (sizes[i] < 20000 ? 300 : 4); round++) {
            free(filled(sizes[i] - sizes[i] / 16 * (round % 2), 0xff));
            char *block = calloc(1, sizes[i]);
            CHECK(block && is_filled(block, sizes[i], 0));
            free(memset(block, 0xff, sizes[i]));
        }
    }
}

SCENARIO(calloc_leaves_fresh_memory_untouched) {
    size_t before = resident_bytes();
    char *block = hide(calloc(256, MIB));
    CHECK(block);
    CHECK_AT_MOST(resident_bytes(), before + 8 * MIB);
}

SCENARIO(realloc_keeps_contents) {
    for (size_t from = 0; from < COUNT_OF(sizes); from++) {
        for (size_t to = 1; to < COUNT_OF(sizes); to++) {
            int fill = (int)(from * COUNT_OF(sizes) + to) % 255 + 1;
            char *block = realloc(filled(sizes[from], fill), sizes[to]);
            CHECK(block && is_filled(block, sizes[from] < sizes[to] ? sizes[from] : sizes[to], fill));
            use_and_free(block, sizes[to], 16);
        }
    }
}

SCENARIO(realloc_grows_and_shrinks_in_steps) {
    unsigned char *block = NULL;
    size_t bytes = 0;
    while (bytes < 12 * MIB) {
        size_t longer = bytes + 1 + bytes / 50;
        CHECK((block = realloc(block, longer)));
        for (; bytes < longer; bytes++)
            block[bytes] = (unsigned char)(bytes % 251);
    }
    while (bytes > 1) {
        size_t shorter = bytes - 1 - bytes / 50;
        while (bytes-- > shorter)
            CHECK(block[bytes] == bytes % 251);
        bytes = shorter;
        CHECK((block = realloc(block, bytes)));
    }
    CHECK(realloc(block, 0) == NULL);
}

SCENARIO(every_alignment_is_served) {
    for (size_t alignment = sizeof(void *); alignment <= 64 * MIB; alignment *= 2) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            void *block = NULL;
            CHECK(posix_memalign(&block, alignment, sizes[i]) == 0);
            use_and_free(memalign(alignment, sizes[i]), sizes[i], alignment);
            use_and_free(aligned_alloc(alignment, sizes[i]), sizes[i], alignment);
            use_and_free(block, sizes[i], alignment);
        }
    }
}

SCENARIO(aligned_blocks_can_be_reallocated) {
    for (size_t alignment = 32; alignment <= 8 * MIB; alignment *= 8) {
        for (size_t i = 1; i < COUNT_OF(sizes); i += 2) {
            char *block = memalign(alignment, sizes[i]);
            CHECK(block);
            block = realloc(memset(block, 7, sizes[i]), 2 * sizes[i]);
            CHECK(block && is_filled(block, sizes[i], 7));
            use_and_free(block, 2 * sizes[i], 16);
        }
    }
}

SCENARIO(page_aligned_forms) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        use_and_free(valloc(sizes[i]), sizes[i], page);
        use_and_free(pvalloc(sizes[i]), (sizes[i] + page - 1) / page * page, page);
    }
}

SCENARIO(odd_alignments) {
    static const size_t refused[] = {0, 1, 4, 24, 100, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        void *block = &block;
        CHECK(posix_memalign(&block, refused[i], 10) == EINVAL && block == &block);
    }
    use_and_free(memalign(hide_size(0), 10), 10, 16);
    use_and_free(memalign(hide_size(1), 10), 10, 16);
    use_and_free(memalign(hide_size(100), 10), 10, 128);
    use_and_free(aligned_alloc(1, 10), 10, 16);
    errno = 0;
    CHECK(memalign(hide_size(SIZE_MAX), 10) == NULL && errno == EINVAL);
}

#define CHECK_NO_MEMORY(call) CHECK((errno = 0, hide(call) == NULL && errno == ENOMEM))

SCENARIO(impossible_sizes) {
    static const size_t impossible[] = {SIZE_MAX,     SIZE_MAX - 3,     SIZE_MAX - 4096, SIZE_MAX - 70000,
                                        SIZE_MAX / 2, SIZE_MAX / 2 + 1, (size_t)1 << 57};
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        size_t bytes = hide_size(impossible[i]);
        void *result = NULL;
        CHECK_NO_MEMORY(malloc(bytes));
        CHECK_NO_MEMORY(calloc(1, bytes));
        CHECK_NO_MEMORY(calloc(bytes, bytes));
        CHECK_NO_MEMORY(realloc(NULL, bytes));
        CHECK_NO_MEMORY(memalign(64, bytes));
        CHECK_NO_MEMORY(aligned_alloc(MIB, bytes));
        CHECK_NO_MEMORY(valloc(bytes));
        CHECK_NO_MEMORY(pvalloc(bytes));
        CHECK(posix_memalign(&result, 4096, bytes) == ENOMEM && result == NULL);
        for (size_t j = 0; j < COUNT_OF(sizes); j += 4) {
            char *block = filled(sizes[j], 9);
            CHECK_NO_MEMORY(realloc(hide(block), bytes));
            CHECK_NO_MEMORY(reallocarray(hide(block), bytes, 2));
            CHECK(is_filled(block, sizes[j], 9));
            free(block);
        }
    }
    CHECK_NO_MEMORY(calloc(hide_size((size_t)1 << 32), (size_t)1 << 32));
    CHECK_NO_MEMORY(memalign(hide_size((size_t)1 << 62), 1));
    CHECK_NO_MEMORY(memalign(hide_size((size_t)1 << 63), hide_size((size_t)1 << 63)));
}

SCENARIO(libc_allocates_from_the_same_heap) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    for (int i = 0; i < 20000; i++)
        fprintf(stream, "%05d\n", i);
    CHECK(fclose(stream) == 0);
    use_and_free(text, 120001, 16);
    use_and_free(strdup("twelve bytes"), 13, 16);
    use_and_free(realpath("/", NULL), 2, 16);
}

SCENARIO(mallinfo2_follows_the_heap) {
    char *blocks[1000];
    struct mallinfo2 before = mallinfo2();
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = filled(10000, 1);
    struct mallinfo2 during = mallinfo2();
    CHECK(during.uordblks >= before.uordblks + 10000000);
    CHECK_AT_MOST(during.uordblks, before.uordblks + 12000000);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
    CHECK_AT_MOST(mallinfo2().uordblks, before.uordblks + 100000);
}

SCENARIO(malloc_trim_releases) {
    enum { COUNT = 4000 };
    char **blocks = pointer_array(COUNT);
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = filled(10000, 1);
    for (size_t i = 0; i < COUNT; i++)
        if (i % 100 != 99)
            free(blocks[i]);
    malloc_trim(0);
    CHECK_AT_MOST(resident_bytes(), before + 6 * MIB);
}

SCENARIO(glibc_tunings_are_accepted) {
    CHECK(mallopt(M_MMAP_THRESHOLD, 1 << 20) == 1);
    CHECK(mallopt(M_TRIM_THRESHOLD, 1 << 20) == 1);
    CHECK(mallopt(M_ARENA_MAX, 2) == 1);
    use_and_free(malloc(2 * MIB), 2 * MIB, 16);
}

/* ---- Beyond glibc 2.36 ---- */

SCENARIO(usable_size_is_the_requested_size) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *blocks[] = {malloc(sizes[i]), calloc(1, sizes[i]), memalign(4096, sizes[i])};
        for (size_t j = 0; j < COUNT_OF(blocks); j++) {
            CHECK(malloc_usable_size(blocks[j]) == sizes[i]);
            char *longer = realloc(blocks[j], sizes[i] + 1);
            CHECK(malloc_usable_size(longer) == sizes[i] + 1);
            free(longer);
        }
    }
}

SCENARIO(sized_frees) {
    free_sized(NULL, 5);
    free_aligned_sized(NULL, 64, 64);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        free_sized(malloc(sizes[i]), sizes[i]);
        free_sized(calloc(3, sizes[i]), 3 * sizes[i]);
        free_sized(realloc(malloc(sizes[i]), sizes[i] + 1), sizes[i] + 1);
        for (size_t alignment = 1; alignment <= 8 * MIB; alignment *= 2)
            free_aligned_sized(aligned_alloc(alignment, sizes[i]), alignment, sizes[i]);
    }
}

SCENARIO(free_twice) {
    char *block = malloc(40);
    free(hide(block));
    free(block);
}

SCENARIO(print_malloc_info) {
    hide(filled(12345, 1));
    CHECK(malloc_info(0, stdout) == 0);
    CHECK(malloc_info(1, stdout) != 0);
}

SCENARIO(print_malloc_stats) {
    hide(filled(12345, 1));
    malloc_stats();
}
