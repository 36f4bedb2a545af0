/* Loses memory as C programs do. With an argument it waits to be scanned. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    struct node *next;
    char *name;
};

static struct node *volatile kept;
static char *volatile middle;

static __attribute__((noinline)) void build(int length) {
    kept = NULL;
    for (int i = 0; i < length; i++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){kept, strdup("a name that is lost with its node")};
        kept = node;
    }
}

/* A pointer whose low half an int has overwritten, as stacks have them, points just past a multiple of 4 GiB.
 * Any scan takes a block that lies there to be held, which would happen in one run of 400. */
static __attribute__((noinline)) char *large_block(size_t bytes) {
    char *block = calloc(1, bytes);
    if (((uintptr_t)block - UINT16_MAX) >> 32 == ((uintptr_t)block + bytes) >> 32)
        return block;
    char *other = large_block(bytes);
    free(block);
    return other;
}

int main(int count, char **arguments) {
    (void)arguments;
    build(1000);
    build(1);
    build(30);
    middle = large_block(10 << 20);
    middle = realloc(calloc(1, 100), 3000);
    middle = middle + 1500;
    build(7);
    char line;
    return count > 1 && (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &line, 1) < 0);
}
