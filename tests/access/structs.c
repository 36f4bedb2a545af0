/* Structs whose fields get known numbers of reads and writes. `volatile` keeps the optimiser from changing
 * them. */
#include <pthread.h>
#include <sanitizer/esan_interface.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
enum { COUNT = 1000, ROUNDS = 5 };

/* Hot fields at both ends of three lines. Each is its own block. */
struct node {
    volatile long key;
    volatile char label[120];
    volatile int rare;
    struct node *volatile next;
};

/* The same size as a node. */
typedef struct {
    volatile long first;
    volatile long filler[16];
    volatile long last;
} twin;

struct point {
    volatile short x;
    volatile int y;
    volatile int z;
};

struct counters {
    volatile long hits, misses;
    struct point corner;
};

struct packet {
    volatile int length;
    volatile int kind;
    volatile char payload[];
};

struct shared {
    long events;
    long idle;
};

/* No variable ever points to these. */
struct lone {
    volatile double weight;
    volatile int tag, spare;
    volatile long unused[3];
};
struct left {
    volatile long a, b, c, d, e, f, g;
};
struct right {
    volatile long p, q, r, s, t, u, v;
};

struct counters totals;
struct point grid[COUNT];
struct lone *volatile lones;
struct left *volatile lefts;
struct right *volatile rights;
static volatile long sink;

static APART void *allocate(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block)
        abort();
    return block;
}

static APART void use_list(void) {
    struct node *head = NULL;
    for (int i = 0; i < COUNT; i++) {
        struct node *node = allocate(sizeof *node);
        node->key = i;
        node->rare = 1;
        node->next = head;
        head = node;
    }
    for (int round = 0; round < 10 * ROUNDS; round++)
        for (struct node *node = head; node; node = node->next)
            sink = node->key;
}

static APART void use_twin(void) {
    twin *one = allocate(sizeof *one);
    for (int i = 0; i < 2 * COUNT; i++)
        one->last = one->first;
    free(one);
}

static APART void set_point(struct point *point) {
    point->y = 1;
    point->z += point->x;
}

static APART void use_arrays(void) {
    struct point *points = allocate(100 * COUNT * sizeof *points);
    for (int i = 0; i < 100 * COUNT; i++)
        set_point(&points[i]);
    free(points);
    for (int i = 0; i < COUNT; i++)
        grid[i].x = 1;
}

static APART void use_global(void) {
    for (int i = 0; i < ROUNDS * COUNT; i++)
        totals.hits++;
    totals.misses = 1;
    totals.corner.z = 1;
}

static APART void use_packets(void) {
    for (int length = 1; length <= 50; length++) {
        struct packet *packet = allocate(sizeof *packet + (size_t)length);
        packet->length = length;
        for (int i = 0; i < packet->length; i++)
            packet->payload[i] = 1;
        free(packet);
    }
}

static void *count_events(void *argument) {
    struct shared *shared = argument;
    for (int i = 0; i < 20 * COUNT; i++)
        __atomic_fetch_add(&shared->events, 1, __ATOMIC_RELAXED);
    return argument;
}

static APART void use_threads(void) {
    struct shared *shared = allocate(sizeof *shared);
    pthread_t other;
    *(volatile long *)&shared->idle = 1;
    pthread_create(&other, NULL, count_events, shared);
    count_events(shared);
    pthread_join(other, NULL);
    if (shared->events != 40 * COUNT)
        abort();
    free(shared);
}

static APART void use_lones(void) {
    lones = allocate(COUNT * sizeof *lones);
    for (int i = 0; i < COUNT; i++)
        lones[i].weight = lones[i].tag;
}

static APART void use_lefts(void) {
    lefts = allocate(sizeof *lefts);
    for (int i = 0; i < COUNT; i++)
        lefts->a = lefts->g;
}

static APART void use_numbers(void) {
    volatile long *numbers = allocate(7 * sizeof *numbers);
    for (int i = 0; i < COUNT; i++)
        numbers[0] = numbers[6];
    free((void *)numbers);
}

int main(void) {
    use_list();
    if (__esan_report)
        __esan_report();
    use_twin();
    use_arrays();
    use_global();
    use_packets();
    use_threads();
    use_lones();
    use_lefts();
    use_numbers();
    return 0;
}
