/* Builds the graph of a file, says "ready", and waits for a line. The file's lines are
 *
 *     b SIZE                  a block; they count from 0
 *     e FROM WORD TO ADDEND   a pointer in a block
 *     r ROOT WORD TO ADDEND   one in a global, or for the last root in a mapping
 *     m MIB                   touched memory without pointers */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_BLOCKS = 1 << 20, FIELD_WORDS = 4 };

struct holder {
    uintptr_t left[FIELD_WORDS], right[FIELD_WORDS];
} root0, root1, root2, root3;

static void *map(size_t bytes) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *build(void *file) {
    void *roots[] = {&root0, &root1, &root2, &root3, map(sizeof root0)};
    void **blocks = (void **)map(MOST_BLOCKS * sizeof *blocks);
    size_t count = 0;
    for (char line[128]; fgets(line, sizeof line, file);) {
        char *rest = line + 1;
        size_t from = strtoul(rest, &rest, 10), word = strtoul(rest, &rest, 10),
               to = strtoul(rest, &rest, 10);
        if (*line == 'b')
            blocks[count++] = calloc(1, from);
        else if (*line == 'm')
            memset(map(from << 20), 1, from << 20);
        else
            ((uintptr_t *)(*line == 'e' ? blocks[from] : roots[from]))[word] =
                (uintptr_t)blocks[to] + strtoul(rest, NULL, 10);
    }
    munmap((void *)blocks, MOST_BLOCKS * sizeof *blocks);
    return NULL;
}

int main(int count, char **arguments) {
    FILE *file = count > 1 ? fopen(arguments[1], "r") : NULL;
    pthread_t builder;
    if (!file)
        return 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_create(&builder, NULL, build, file);
    pthread_join(builder, NULL);
    fclose(file);
    char line;
    return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &line, 1) < 0;
}
