/* Simulates a fully associative LRU cache of 64-byte lines at each power of two from 4 KiB, access by access.
 * It shares no code with the product. At exit it prints "exact: ACCESSES MISSES..." on standard error.
 *
 * A program calls `simulate`, or is compiled with a sanitizer's flags and linked with the hooks below. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZES = 19, SMALLEST_LINES = 64, MAX_LINES = 1 << 21, BUCKETS = 1 << 20 };

/* One list, the latest first, serves all sizes. Entry 0 is its head. */
static struct entry {
    uintptr_t line;
    uint32_t newer, older, next_in_bucket;
    uint32_t size; /* the smallest cache that holds it */
} entries[MAX_LINES];
static uint32_t buckets[BUCKETS], oldest_in[SIZES], lines;
static uint64_t accesses, misses[SIZES];

static void access_line(uintptr_t line) {
    uint32_t *bucket = &buckets[(line ^ line >> 20) % BUCKETS], at = *bucket;
    while (at != 0 && entries[at].line != line)
        at = entries[at].next_in_bucket;
    accesses++;
    if (at != 0 && at == entries[0].older)
        return;
    if (at == 0) {
        if ((at = ++lines) == MAX_LINES)
            abort();
        entries[at] = (struct entry){.line = line, .next_in_bucket = *bucket, .size = SIZES};
        *bucket = at;
    } else {
        if (oldest_in[entries[at].size] == at)
            oldest_in[entries[at].size] = entries[at].newer;
        entries[entries[at].newer].older = entries[at].older;
        entries[entries[at].older].newer = entries[at].newer;
    }
    entries[at].newer = 0;
    entries[at].older = entries[0].older;
    entries[entries[0].older].newer = at;
    entries[0].older = at;

    uint32_t smallest_with_room = SIZES;
    for (uint32_t size = 0; size < entries[at].size; size++) {
        misses[size]++;
        if (oldest_in[size] != 0) {
            entries[oldest_in[size]].size = size + 1;
            oldest_in[size] = entries[oldest_in[size]].newer;
        } else if (smallest_with_room == SIZES) {
            smallest_with_room = size;
        }
    }
    if (smallest_with_room < SIZES && lines == (uint32_t)SMALLEST_LINES << smallest_with_room)
        oldest_in[smallest_with_room] = entries[0].newer;
    entries[at].size = 0;
}

void simulate(const volatile void *address, size_t bytes) {
    for (uintptr_t line = (uintptr_t)address / 64; bytes > 0 && line <= ((uintptr_t)address + bytes - 1) / 64;
         line++)
        access_line(line);
}

__attribute__((destructor)) static void print_misses(void) {
    fprintf(stderr, "exact: %lu", accesses);
    for (size_t size = 0; size < SIZES; size++)
        fprintf(stderr, " %lu", misses[size]);
    fputc('\n', stderr);
}

#ifdef HOOKS
#define HOOK(name, bytes)         \
    void name(void *address) {    \
        simulate(address, bytes); \
    }
#define HOOKS_OF_SIZE(bytes)                  \
    HOOK(__tsan_read##bytes, bytes)           \
    HOOK(__tsan_write##bytes, bytes)          \
    HOOK(__asan_load##bytes##_noabort, bytes) \
    HOOK(__asan_store##bytes##_noabort, bytes)
#define RANGE_HOOK(name)                     \
    void name(void *address, size_t bytes) { \
        simulate(address, bytes);            \
    }
#define COPY_HOOK(name)                                    \
    void *name(void *to, const void *from, size_t bytes) { \
        simulate(from, bytes);                             \
        simulate(to, bytes);                               \
        return memmove(to, from, bytes);                   \
    }

HOOKS_OF_SIZE(1)
HOOKS_OF_SIZE(2)
HOOKS_OF_SIZE(4)
HOOKS_OF_SIZE(8)
HOOKS_OF_SIZE(16)
RANGE_HOOK(__tsan_read_range)
RANGE_HOOK(__tsan_write_range)
RANGE_HOOK(__asan_loadN_noabort)
RANGE_HOOK(__asan_storeN_noabort)
COPY_HOOK(__asan_memcpy)
COPY_HOOK(__wrap_memcpy)

void *__asan_memset(void *to, int value, size_t bytes) {
    simulate(to, bytes);
    return memset(to, value, bytes);
}

void __tsan_init(void) {}
void __asan_handle_no_return(void) {}
#endif
