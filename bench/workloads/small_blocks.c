/* Fills argv[1] GiB with blocks of 16 to 256 bytes, says so, and holds them until its input ends. */
#include <stdio.h>
#include <stdlib.h>

static void **held;

int main(int argc, char **argv) {
    size_t wanted_bytes = (argc > 1 ? strtoul(argv[1], NULL, 10) : 1) << 30;
    for (size_t bytes = 0, count = 0; bytes < wanted_bytes; count++) {
        size_t size_bytes = 16 + count * 37 % 241;
        void **block = malloc(size_bytes);
        if (block == NULL)
            return 1;
        *block = (void *)held;
        held = block;
        bytes += size_bytes;
    }
    puts("full");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    return 0;
}
