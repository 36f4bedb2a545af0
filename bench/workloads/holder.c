/* holder MIB: fills that much heap with blocks of 16 to 80 bytes, prints a line and waits. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

static void **last; /* each block leads to the one before it */

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* the reader is not our ancestor */
    size_t wanted_bytes = strtoul(arguments[1], NULL, 10) << 20;
    for (size_t i = 0, held_bytes = 0; held_bytes < wanted_bytes; i++) {
        size_t bytes = 16 + i % 65;
        void **block = malloc(bytes);
        if (!block)
            abort();
        *block = last;
        last = block;
        held_bytes += bytes;
    }
    printf("%p\n", (void *)last);
    fflush(stdout);
    return getchar() != EOF;
}
