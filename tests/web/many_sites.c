/* Allocates one block from each of 50,000 stacks, which wander at random through 1,024 functions and so have
 * few frames in common. */
#include <glassheap.h>

#include <stdlib.h>

enum { SITES = 50000, FUNCTIONS = 1024, DEPTH = 24, MARKS = 6 };

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 33;
}

typedef void *step(int depth);
static step *const steps[FUNCTIONS];

#define TIMES_4(X, name) X(name##a) X(name##b) X(name##c) X(name##d)
#define TIMES_16(X, name) TIMES_4(X, name##e) TIMES_4(X, name##f) TIMES_4(X, name##g) TIMES_4(X, name##h)
#define TIMES_64(X, name) TIMES_16(X, name##i) TIMES_16(X, name##j) TIMES_16(X, name##k) TIMES_16(X, name##l)
#define TIMES_256(X, name) TIMES_64(X, name##m) TIMES_64(X, name##n) TIMES_64(X, name##o) TIMES_64(X, name##p)
#define EACH_FUNCTION(X) TIMES_256(X, parse_) TIMES_256(X, plan_) TIMES_256(X, check_) TIMES_256(X, emit_)

#define DEFINE(name)                                                                                         \
    static void *name(int depth) {                                                                           \
        return depth == 0 ? malloc(16 + next_random() % 1000) : steps[next_random() % FUNCTIONS](depth - 1); \
    }
EACH_FUNCTION(DEFINE)

#define LIST(name) name,
static step *const steps[FUNCTIONS] = {EACH_FUNCTION(LIST)};

int main(void) {
    static void *blocks[SITES];
    for (size_t i = 0; i < SITES; i++)
        blocks[i] = steps[next_random() % FUNCTIONS](DEPTH);
    for (char label[] = "0"; label[0] < '0' + MARKS && glassheap_mark; label[0]++)
        glassheap_mark(label);
    return blocks[0] == NULL;
}
