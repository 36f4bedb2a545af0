/* Structs whose counts cannot be known, or whose type no variable has. */
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
enum { COUNT = 2000 };
static volatile int count = COUNT;
static volatile long sink;

struct among_text {
    volatile long first, second;
};
struct often {
    volatile long value, other;
};
struct seldom {
    volatile long other, value;
};
struct in_union {
    volatile long number, other;
};
struct beside_it {
    volatile long total, other;
};
union either {
    struct in_union one;
    struct beside_it two;
};
struct also_local {
    volatile long value, other;
};
struct in_hookless {
    volatile long value, other;
};
struct around {
    long first;
    struct in_hookless part;
};
struct in_loop {
    volatile long value, other;
};
struct constant {
    long value, other;
};
struct split {
    volatile long sum;
    char cold[120];
    volatile int step;
};
struct handed_on {
    volatile long value, other;
};
struct swept {
    long value, other[2];
};
struct torn {
    long value, other[2];
};
struct large {
    long first;
    char text[600];
    long last;
};
struct only_cast {
    volatile long a, b, c, d, e, f, g;
};
struct only_cast *never_used;

/* One site and one size for both. */
static APART void use_text_and_structs(void) {
    for (int i = 0; i < 2 * count; i++) {
        void *volatile block = malloc(sizeof(struct among_text));
        if (i % 2 == 0) {
            struct among_text *volatile instance = block;
            instance->second = 1;
        } else {
            volatile char *volatile text = block;
            text[i / 2 % 16] = 'x';
        }
        free(block);
    }
}

APART void set(volatile long *number);
APART void set(volatile long *number) {
    *number = 1;
}

/* Long enough that only a sample of the accesses is looked at. */
static APART void use_through_numbers(long rounds) {
    struct often *volatile often = malloc(sizeof *often);
    struct seldom *volatile seldom = malloc(sizeof *seldom);
    volatile long *places[] = {&often->value, &often->value, &often->value, &seldom->value};
    often->other = seldom->other = 1;
    for (long i = 0; i < rounds; i++)
        set(places[i % 4]);
    free(often);
    free(seldom);
}

static APART void use_union(void) {
    union either *volatile either = malloc(sizeof *either);
    struct in_union *volatile alone = malloc(sizeof *alone);
    for (int i = 0; i < count; i++)
        either->two.total = alone->other = 1;
    free(alone);
    free(either);
}

static APART void use_local_too(void) {
    struct also_local local[2], *volatile block = malloc(sizeof *block);
    for (int i = 0; i < count; i++)
        local[i % 2].value = block->value = 1;
    sink = local[0].value; // NOLINT(clang-analyzer-core.uninitialized.Assign): the loop runs
    free(block);
}

static APART void use_without_hooks(void) {
    struct around local;
    local.part.value = 1;
    local.part.other = local.part.value;
}

static APART void use_unhooked(void) {
    static const struct constant constants[2] = {{1, 2}, {3, 4}};
    struct in_hookless *volatile first = malloc(sizeof *first);
    struct in_loop *volatile second = malloc(sizeof *second), locals[COUNT];
    struct constant *volatile third = malloc(sizeof *third);
    for (int i = 0; i < COUNT; i++)
        locals[i].other = 1;
    for (int i = 0; i < count; i++) {
        first->value = second->value = third->value = constants[i % 2].other;
        use_without_hooks();
    }
    sink = locals[1].other;
    free(first);
    free(second);
    free(third);
}

static APART void use_split_local(void) {
    struct split local = {0};
    for (int i = 0; i < count; i++)
        local.sum += local.step;
}

static APART long read_other(const struct handed_on *instance) {
    return instance->other;
}

/* Its address is taken, but does not outlive the call. */
static APART void use_handed_on(void) {
    struct handed_on local;
    for (int i = 0; i < count; i++) {
        local.other = 1;
        sink = read_other(&local);
    }
}

static APART void use_sweeps(void) {
    struct swept *volatile swept = malloc(COUNT * sizeof *swept);
    struct torn *volatile torn = malloc(COUNT * sizeof *torn);
    for (int i = 0; i < count; i++)
        swept[i].value = torn[i].value = 1;
    for (int parts = 1; parts <= count / 1000; parts++)
        memset(swept, 0, (size_t)(count / parts) * sizeof *swept);
    memset(torn, 0, (size_t)count + 1);
    free(swept);
    free(torn);
}

static APART void use_long_fills(void) {
    struct large *volatile large = malloc(sizeof *large);
    for (int i = 0; i < count; i++) {
        memset(large, 0, sizeof *large);
        memset(large->text, 'x', 300 + (size_t)i % 300);
    }
    free(large);
}

static APART void use_cast(void) {
    void *volatile block = calloc(1, sizeof(struct only_cast));
    for (int i = 0; i < count; i++)
        ((struct only_cast *)block)->a = ((struct only_cast *)block)->g;
    free(block);
}

int main(int argument_count, char **arguments) {
    use_text_and_structs();
    use_union();
    use_local_too();
    use_unhooked();
    use_split_local();
    use_handed_on();
    use_sweeps();
    use_long_fills();
    use_cast();
    use_through_numbers(argument_count > 1 ? atol(arguments[1]) : 4 * COUNT);
    return 0;
}
