/* Blocks of 160 bytes whose hot fields would fit one line, if the blocks started on one. With an argument,
 * the hot fields are those that no order brings onto fewer lines. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct edge {
    volatile long a;
    char cold_1[72];
    volatile long b[7];
    char cold_2[24];
};

enum { EDGES = 1000, ROUNDS = 30 };

__attribute__((noinline)) static long visit(struct edge *edge, int with_a) {
    long sum = with_a ? edge->a : 0;
    for (int i = 0; i < 7; i++)
        sum += edge->b[i];
    return sum;
}

int main(int argc, char **argv) {
    static struct edge *all[EDGES];
    long sum = 0, lines = 0, reordered_lines = 0;
    for (int i = 0; i < EDGES; i++) {
        all[i] = calloc(1, sizeof **all);
        uintptr_t start = (uintptr_t)all[i] % 64;
        lines += 2 + (long)((start + 135) / 64 - (start + 80) / 64);
        reordered_lines += 1 + (start > 0);
    }
    for (int i = 0; i < EDGES * ROUNDS; i++)
        sum += visit(all[i % EDGES], argc == 1);
    printf("%f %f\n", (double)lines / EDGES, (double)reordered_lines / EDGES);
    return sum != 0 || argv[0] == NULL;
}
