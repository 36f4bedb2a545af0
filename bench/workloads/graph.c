/* graph SHAPE MIB: builds that many MiB of 64-byte blocks, says "ready", and then reads a clock until its
 * input ends. Prints the longest time in milliseconds for which it did not run. */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct node {
    struct node *links[8];
};

struct node **table, *volatile top;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void link_up(const char *shape, size_t count) {
    uint64_t state = 1;
    for (size_t i = 1; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (strcmp(shape, "tree") == 0) {
            table[(i - 1) / 2]->links[i % 2] = table[i];
            table[i]->links[2] = table[(i - 1) / 2];
        } else {
            table[i - 1]->links[0] = table[i];
            table[i]->links[1] = strcmp(shape, "random") == 0 ? table[(state >> 24) % count] : NULL;
        }
    }
    top = table[0];
    free((void *)table);
    table = NULL;
}

/* As in an old heap, where a block's neighbours in a list lie anywhere. */
static void shuffle(size_t count) {
    uint64_t state = 2;
    for (size_t i = count - 1; i > 0; i--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        struct node **other = &table[(state >> 24) % (i + 1)], *kept = table[i];
        table[i] = *other;
        *other = kept;
    }
}

int main(int argument_count, char **arguments) {
    size_t count = argument_count == 3 ? (strtoul(arguments[2], NULL, 10) << 20) / sizeof(struct node) : 0;
    if (count == 0)
        return 2;
    table = (struct node **)malloc(count * sizeof *table);
    for (size_t i = 0; i < count; i++)
        table[i] = calloc(1, sizeof(struct node));
    if (strcmp(arguments[1], "shuffled") == 0)
        shuffle(count);
    if (strcmp(arguments[1], "table") != 0)
        link_up(arguments[1], count);
    puts("ready");
    fflush(stdout);
    double longest = 0, last = now_ms();
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 1) == 0) {
        double now = now_ms();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    printf("%.1f\n", longest);
    return 0;
}
