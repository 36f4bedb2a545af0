/* many_stacks COUNT: allocates and frees a block through that many different stacks, and keeps 1 MiB from the
 * last. Then it prints its parent's high-water mark. */
#include "glassheap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEPTH = 60 };

static void *descend(unsigned long path, int depth, size_t bytes);

__attribute__((noinline)) static void *go_left(unsigned long path, int depth, size_t bytes) {
    void *block = descend(path >> 1, depth - 1, bytes);
    __asm__ volatile("/* left */" : "+r"(block));
    return block;
}

__attribute__((noinline)) static void *go_right(unsigned long path, int depth, size_t bytes) {
    void *block = descend(path >> 1, depth - 1, bytes);
    __asm__ volatile("/* right */" : "+r"(block));
    return block;
}

static void *descend(unsigned long path, int depth, size_t bytes) {
    if (depth == 0)
        return malloc(bytes);
    return (path & 1) != 0 ? go_left(path, depth, bytes) : go_right(path, depth, bytes);
}

int main(int argc, char **argv) {
    static void *volatile kept;
    unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    for (unsigned long path = 0; path < count; path++)
        free(descend(path * 0x9e3779b97f4a7c15U, DEPTH, 16));
    kept = descend(0, DEPTH, 1 << 20);
    if (glassheap_mark)
        glassheap_mark("full");
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", getppid());
    FILE *status = fopen(line, "r");
    while (status != NULL && fgets(line, sizeof line, status) != NULL)
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            fputs(line, stdout);
    return status == NULL || fclose(status) != 0 || kept == NULL;
}
