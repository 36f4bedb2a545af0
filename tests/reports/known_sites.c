/* Sites whose totals are known by construction. It marks "half" and "full", says "ready", and waits for the
 * end of its input. An argument is one more label. */
#include <glassheap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE __attribute__((noinline)) static void

static void *volatile sink;

static void keep(void *block, size_t bytes) {
    sink = memset(block, 1, bytes);
}

SITE keep_small(void) {
    for (int i = 0; i < 100000; i++)
        keep(malloc(200), 200);
}

SITE keep_middle(void) {
    for (int i = 0; i < 300; i++)
        keep(calloc(100, 1000), 100000);
}

SITE keep_large(void) {
    for (int i = 0; i < 3; i++)
        keep(malloc(9000000), 9000000);
}

SITE keep_a_quarter(void) {
    for (int i = 0; i < 20000; i++) {
        keep(malloc(3000), 3000);
        if (i % 4)
            free(sink);
    }
}

SITE keep_nothing(void) {
    for (int i = 0; i < 50000; i++) {
        sink = malloc(1000);
        free(sink);
    }
}

static void mark(const char *label) {
    if (glassheap_mark)
        glassheap_mark(label);
}

int main(int argc, char **argv) {
    keep_small();
    keep_nothing();
    mark("half");
    keep_middle();
    keep_large();
    keep_a_quarter();
    mark("full");
    if (argc > 1)
        mark(argv[1]);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
