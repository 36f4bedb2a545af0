/* One habit, good or bad, chosen by name. Then it says "ready", and waits for the end of its input. */
#include <glassheap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 200000, BLOCK_BYTES = 300, LARGE_BYTES = 8 << 20 };

static void *volatile blocks[BLOCKS];

static void build(void) {
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

static void build_and_free(void) {
    build();
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i * 7919 % BLOCKS]);
}

static void free_without_release(void) {
    mallopt(M_DECAY_TIME, -1);
    build_and_free();
}

static void many_large_blocks_once(void) {
    for (int i = 0; i < 400; i++)
        blocks[i] = malloc(LARGE_BYTES);
    for (int i = 0; i < 400; i++)
        free(blocks[i]);
}

__attribute__((noinline)) static void reuse_a_large_buffer(void) {
    for (int i = 0; i < 400; i++) {
        blocks[0] = memset(malloc(LARGE_BYTES), 1, 4096);
        free(blocks[0]);
    }
}

static void thrash(void) {
    mallopt(M_CACHE_SIZE_MAX, LARGE_BYTES / 2);
    reuse_a_large_buffer();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*act)(void);
    } habits[] = {{"hold", build},
                  {"free", build_and_free},
                  {"large_once", many_large_blocks_once},
                  {"large_again", reuse_a_large_buffer},
                  {"no_release", free_without_release},
                  {"thrash", thrash}};
    for (size_t i = 0; argc > 1 && i < sizeof habits / sizeof *habits; i++) {
        if (strcmp(argv[1], habits[i].name) != 0)
            continue;
        habits[i].act();
        puts("ready");
        fflush(stdout);
        while (getchar() != EOF)
            continue;
        return 0;
    }
    return 2;
}
