/* A `node` that gains from another order or a split, behind a shared header. The first argument
 * names how the nodes are linked. With `few` they fit in the cache once they are split. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
#define HEADER           \
    struct header *peer; \
    char label[16];      \
    int kind

enum { VISITS = 90000 };

struct header {
    HEADER;
};

#if defined DECLARATION
#include DECLARATION
#elif defined SPLIT
struct node {
    HEADER;
    long key;
    struct node *left, *right;
    long visits;
    void *cold;
};
#else
struct node {
    HEADER;
    char name[100];
    long key;
    double weights[12];
    struct node *left;
    char notes[90];
    struct node *right;
    char more[134];
    long visits;
    long last;
};
#endif

APART static int kind_of(const struct header *header) {
    return header->kind;
}

static struct node *make(long key) {
    struct node *node = calloc(1, sizeof *node);
#ifdef SPLIT
    node->cold = calloc(1, 432);
#endif
    node->kind = 1;
    node->key = key;
    return node;
}

APART static struct node **find(struct node **place, long key) {
    for (; *place != NULL && (*place)->key != key;
         place = key < (*place)->key ? &(*place)->left : &(*place)->right)
        (*place)->visits += kind_of((struct header *)*place);
    return place;
}

static long tree(unsigned count) {
    struct node *root = NULL;
    long sum = 0;
    for (unsigned i = 0; i < VISITS / 4; i++) {
        long key = i % count * 2654435761U % 65521;
        struct node **place = find(&root, key);
        if (*place == NULL)
            *place = make(key);
        sum += (*place)->visits;
    }
    return sum;
}

static long list(unsigned count) {
    struct node *head = NULL;
    long sum = 0;
    for (long i = 0; i < count; i++) {
        struct node *node = make(i);
        node->right = head;
        head = node;
    }
    for (unsigned round = 0; round < VISITS / count; round++)
        for (struct node *node = head; node != NULL; node = node->right)
            sum += node->key + ++node->visits + (node->left != NULL) + kind_of((struct header *)node);
    return sum;
}

int main(int argc, char **argv) {
    unsigned count = argc > 2 && strcmp(argv[2], "few") == 0 ? 300 : 3000;
    printf("%ld\n", argc > 1 && strcmp(argv[1], "tree") == 0 ? tree(count) : list(count));
    return 0;
}
