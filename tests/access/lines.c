/* Touches a known number of cache lines, in the way that its first argument names.
 *
 * A scenario runs twice, on fresh memory each time and with a report after each, so that the difference
 * between the two totals leaves out the stack and the constants. It prints how many lines that should be. */
#include <fcntl.h>
#include <sanitizer/esan_interface.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LINE = 64, AREA_LINES = 1 << 14, AREA_BYTES = AREA_LINES * LINE };

typedef uint64_t vector16 __attribute__((vector_size(16), aligned(1)));
typedef uint64_t vector32 __attribute__((vector_size(32), aligned(1)));
struct record {
    char bytes[200];
};

static volatile size_t unknown_one = 1;
static volatile uint64_t sink;
static uint64_t seed;

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type
#define ACCESS(type, at, is_write)                   \
    do {                                             \
        if (is_write)                                \
            *(volatile type *)(at) = (type){0};      \
        else                                         \
            sink = (uint64_t)*(volatile type *)(at); \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

static void access_once(char *at, size_t width, int is_write) {
    if (width == 1)
        ACCESS(uint8_t, at, is_write);
    else if (width == 2)
        ACCESS(uint16_t, at, is_write);
    else if (width == 4)
        ACCESS(uint32_t, at, is_write);
    else if (width == 8)
        ACCESS(uint64_t, at, is_write);
    else if (width == 16)
        *(volatile vector16 *)at = (vector16){0};
    else if (width == 32)
        *(volatile vector32 *)at = (vector32){0};
    else
        memset(at, 1, width);
}

/* The model is a plain array of flags, and is touched whole in both rounds. */
static long scatter(char *area) {
    static char touched[AREA_LINES];
    uint64_t state = seed;
    long lines = 0;
    memset(touched, 0, sizeof touched);
    for (int i = 0; i < 4000; i++) {
        size_t kind = next_random(&state) % 8;
        size_t width = kind < 6 ? (size_t)1 << kind : 33 + next_random(&state) % 300;
        size_t offset = next_random(&state) % (AREA_BYTES - width);
        access_once(area + offset, width, i % 2);
        for (size_t line = offset / LINE; line <= (offset + width - 1) / LINE; line++) {
            lines += !touched[line];
            touched[line] = 1;
        }
    }
    return lines;
}

/* Each width at each offset of a line that is marked already, for each value of an address's low byte. */
static long edges(char *area) {
    long lines = 0;
    for (size_t width = 1; width <= 32; width *= 2) {
        for (size_t offset = 0; offset < 4 * LINE; offset++, area += 8 * LINE) {
            access_once(area + offset, 1, 1);
            access_once(area + offset, width, offset % 2 == 0);
            lines += offset % LINE + width > LINE ? 2 : 1;
        }
    }
    return lines;
}

static __attribute__((noinline)) void copy_three_words(char *to, const char *from) {
    memcpy(to, from, 3 * sizeof(uint64_t));
}

static __attribute__((noinline)) void read_byte_write_word(char *at) {
    *(volatile uint64_t *)at = *(volatile uint8_t *)at;
}

/* Its array lies below the stack pointer, where a careless call would overwrite it. */
static __attribute__((noinline)) long sum_in_red_zone(const volatile long *from) {
    volatile long values[8];
    long sum = 0;
    for (size_t i = 0; i < 8; i++)
        values[i] = from[i * LINE] + 1;
    for (size_t i = 0; i < 8; i++)
        sum += values[i];
    return sum;
}

/* Each round takes its own half. */
static _Thread_local volatile long thread_words[4 * LINE];

/* The forms of address and of function that an inlined check must get right. */
static long operands(char *area) {
    static size_t round;
    copy_three_words(area + LINE - 1, area + 5 * LINE - 23); /* 2 and 2 */
    copy_three_words(area + 10 * LINE - 24, area + 15 * LINE);
    read_byte_write_word(area + 20 * LINE - 1);
    if (sum_in_red_zone((long *)(area + 30 * LINE)) != 8)
        abort();
    size_t first = round++ * unknown_one * 2 * LINE;
    thread_words[first] = 1;
    thread_words[first + LINE] = 1;
    return 4 + 2 + 2 + 8 + 2;
}

static long atomics(char *area) { // NOLINT(readability-non-const-parameter): it is written
    long expected = 0;
    atomic_fetch_add((atomic_long *)area, 1);
    atomic_store((atomic_int *)(area + LINE), 1);
    sink = (uint64_t)atomic_load((atomic_short *)(area + 2 * LINE));
    atomic_exchange((atomic_char *)(area + 3 * LINE), 1);
    atomic_compare_exchange_strong((atomic_long *)(area + 4 * LINE), &expected, 1);
    return 5;
}

static __attribute__((noinline)) void copy_record(struct record *to, const struct record *from) {
    *to = *from;
}

static __attribute__((noinline)) void copy_word(char *to, const char *from) {
    memcpy(to, from, sizeof(uint64_t));
}

static long copies(char *area) {
    copy_record((struct record *)area, (struct record *)(area + 10 * LINE));             /* 4 and 4 */
    copy_word(area + 20 * LINE - 1, area + 30 * LINE);                                   /* 2 and 1 */
    memmove(area + 40 * LINE, area + 50 * LINE, unknown_one * 5 * LINE);                 /* 5 and 5 */
    sink = (uint64_t)memcmp(area + 60 * LINE, area + 70 * LINE, unknown_one * 3 * LINE); /* 3 and 3 */
    sink = (uint64_t)memcmp(area + 80 * LINE, area + 90 * LINE, unknown_one - 1);
    sink = (uintptr_t)memchr(area + 100 * LINE, 1, unknown_one * 7 * LINE); /* 7 */
    sink = (uintptr_t)memchr(area + 110 * LINE, 0, unknown_one * 7 * LINE); /* found at once */
    return 35;
}

/* The text gets there behind the wrappers' back, so that only the function under test touches it. */
static char *hidden_text(char *at) {
    for (size_t i = 0; i < 3 * LINE; i++)
#ifdef __x86_64__
        __asm__ volatile("movb $120, (%0)" : : "r"(at + i) : "memory");
#else
        __asm__ volatile("strb %w1, [%0]" : : "r"(at + i), "r"(120) : "memory");
#endif
    return at; /* four lines, with its terminator */
}

static long strings(char *area) {
    sink = strlen(hidden_text(area));
    sink = (uint64_t)strcmp(hidden_text(area + 10 * LINE), hidden_text(area + 20 * LINE));
    strcpy(area + 30 * LINE, hidden_text(area + 40 * LINE)); // NOLINT(clang-analyzer-security.*): under test
    sink = (uintptr_t)strchr(hidden_text(area + 50 * LINE), 'y');
    sink = strnlen(hidden_text(area + 60 * LINE), unknown_one * LINE);
    sink = (uint64_t)snprintf(area + 70 * LINE, unknown_one * 5 * LINE, "%100d", 1);
    return 6 * 4 + 1 + 2;
}

static long files(char *area) {
    int ends[2];
    FILE *zeroes = fopen("/dev/zero", "r");
    struct iovec pieces[] = {{area + 40 * LINE, LINE}, {area + 50 * LINE, 9 * LINE}};
    if (!zeroes || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        abort();
    ssize_t moved = write(ends[0], area, 2 * LINE);
    moved += read(ends[1], area + 10 * LINE, 9 * LINE); /* only what came */
    moved += send(ends[0], area + 20 * LINE, 3 * LINE, 0);
    moved += readv(ends[1], pieces, 2);
    moved += (ssize_t)fread(area + 60 * LINE, LINE, 4, zeroes) * LINE;
    if (read(-1, area + 70 * LINE, LINE) != -1)
        abort();
    fclose(zeroes);
    return moved / LINE;
}

static char *fresh_area(size_t bytes) {
    char *area = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        abort();
    return area;
}

static void report(void) {
    if (__esan_report)
        __esan_report();
}

static void write_and_release(int on_heap) {
    const size_t bytes = 32 << 20;
    volatile uint64_t *buffer = on_heap ? malloc(bytes) : (void *)fresh_area(bytes);
    for (size_t i = 0; buffer && i < bytes / sizeof *buffer; i++)
        buffer[i] = i;
    report();
    if (on_heap)
        free((void *)buffer);
    else
        munmap((void *)buffer, bytes);
}

int main(int argc, char **argv) {
    if (argc == 1 || argv[1][0] == 'h') {
        write_and_release(argc > 1);
        return 0;
    }
    static const struct {
        const char *name;
        long (*run)(char *);
    } scenarios[] = {{"scatter", scatter}, {"edges", edges}, {"atomics", atomics},  {"copies", copies},
                     {"strings", strings}, {"files", files}, {"operands", operands}};
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        long lines = 0;
        for (int round = 0; round < 2 && strcmp(argv[1], scenarios[i].name) == 0; round++) {
            lines = scenarios[i].run(fresh_area(AREA_BYTES));
            report();
        }
        if (lines > 0)
            printf("%ld\n", lines);
    }
    return 0;
}
