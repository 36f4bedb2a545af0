/* cold COUNT SIZE: allocates COUNT blocks each of a hot, a cold and a half-cold site, interleaved, and a
 * large table of which only a quarter is used. Then it reads the hot ones over and over, until its input
 * ends. */
#include "profile/check.h"

#include <poll.h>
#include <string.h>

#define SITE(name)                                                   \
    static __attribute__((noinline)) char *name(size_t size_bytes) { \
        char *block = malloc(size_bytes);                            \
        CHECK(block != NULL);                                        \
        return memset(block, __LINE__, size_bytes);                  \
    }

SITE(make_hot)
SITE(make_cold)
SITE(make_half_cold)
SITE(make_table)
SITE(make_scratch)

enum { TABLE_BYTES = 16 << 20, LOG_BYTES = 15 << 20 };

/* The last step could be done in place. */
static __attribute__((noinline)) char *grow_log(void) {
    char *log = realloc(malloc(LOG_BYTES - 8), LOG_BYTES);
    CHECK(log != NULL);
    return memset(log, 1, LOG_BYTES);
}

static void read_all(const volatile char *block, size_t size_bytes) {
    for (size_t i = 0; i < size_bytes; i += 2048)
        (void)block[i];
    (void)block[size_bytes - 1];
}

static char **blocks;

int main(int argc, char **argv) {
    CHECK(argc == 3);
    size_t count = strtoul(argv[1], NULL, 10);
    size_t size_bytes = strtoul(argv[2], NULL, 10);
    blocks = calloc(3 * count, sizeof *blocks);
    CHECK(blocks != NULL);
    for (size_t i = 0; i < count; i++) {
        blocks[3 * i] = make_hot(size_bytes);
        blocks[3 * i + 1] = make_cold(size_bytes);
        blocks[3 * i + 2] = make_half_cold(size_bytes);
    }
    char *table = make_table(TABLE_BYTES);
    char *log = grow_log();
    do {
        for (size_t i = 0; i < count; i++) {
            read_all(blocks[3 * i], size_bytes);
            if (i % 2 == 0)
                read_all(blocks[3 * i + 2], size_bytes);
        }
        read_all(table, TABLE_BYTES / 4);
        free(make_scratch(100000));
    } while (poll(&(struct pollfd){.events = POLLIN}, 1, 20) == 0);
    free(log);
    free(table);
    return 0;
}
