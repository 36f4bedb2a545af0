/* web_paths: one line that allocates, reached by a short stack and by a very deep one. */
#include <stdlib.h>
#include <string.h>

enum { NODE_BYTES = 1 << 20, DEPTH = 45 };

static void *volatile nodes[3];

static void *new_node(void) {
    return memset(malloc(NODE_BYTES), 1, NODE_BYTES);
}

static void at_the_bottom(void) {
    nodes[0] = new_node();
}

static void descend(int depth) { // NOLINT(misc-no-recursion): the depth is the point
    if (depth == 0)
        at_the_bottom();
    else
        descend(depth - 1);
}

int main(void) {
    descend(DEPTH);
    for (size_t i = 1; i < 3; i++)
        nodes[i] = new_node();
    return 0;
}
