/* Structs wherever a C program keeps them. In each, `hot` is read READS times and `warm` is written as often,
 * and nothing touches `cold`. `volatile` keeps the optimiser from changing those accesses, but not the way to
 * them. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define APART __attribute__((noinline))
#define FIELDS          \
    volatile long hot;  \
    volatile long cold; \
    volatile int warm
#define USE(instance) ((instance).warm = (int)(instance).hot)
enum { COUNT = 100, ROUNDS = 20, READS = COUNT * ROUNDS };

/* The optimiser cannot see through these. */
static volatile int count = COUNT, rounds = ROUNDS;
static void *volatile kept;

static APART void *allocate(size_t bytes) {
    void *block = kept = calloc(1, bytes);
    if (!block)
        abort();
    return block;
}

/* ---- A common header, and blocks that are shorter or longer than their type ---- */

struct object {
    struct object *volatile next;
    volatile char kind;
};
struct clipped {
    struct object *volatile next;
    volatile char kind;
    FIELDS;
    void *rest[3];
};
struct stretched {
    struct object *volatile next;
    volatile char kind;
    FIELDS;
    volatile short items[1];
};
static struct object *objects;

static APART struct object *new_object(char kind, size_t bytes) {
    struct object *object = allocate(bytes);
    object->kind = kind;
    object->next = objects;
    return objects = object;
}

static APART void visit_clipped(struct clipped *clipped) {
    USE(*clipped);
}

static APART void use_objects(void) {
    for (int i = 0; i < count; i++) {
        new_object(0, offsetof(struct clipped, rest) + 5);
        new_object(1, sizeof(struct stretched) + (size_t)i * sizeof(short));
    }
    for (int round = 0; round < rounds; round++) {
        int last = count;
        for (struct object *object = objects; object; object = object->next) {
            if (object->kind == 0) {
                visit_clipped((struct clipped *)object);
            } else {
                struct stretched *stretched = (struct stretched *)object;
                USE(*stretched);
                stretched->items[--last] = 1;
            }
        }
    }
}

/* ---- Arrays, members and chains of pointers, with no variable for the struct itself ---- */

struct element {
    FIELDS;
};
struct member {
    FIELDS;
};
struct far {
    FIELDS;
};
struct owner {
    volatile long id;
    struct member members[COUNT];
    struct element *elements;
    struct far **fars;
};

static APART void use_owner(struct owner *owner) {
    for (int i = 0, end = count; i < end; i++) {
        USE(owner->members[i]);
        USE(owner->elements[end - 1 - i]);
        USE(*owner->fars[i]);
    }
}

static APART void use_arrays(void) {
    struct owner *owner = allocate(sizeof *owner);
    owner->elements = allocate(COUNT * sizeof *owner->elements);
    owner->fars = allocate(COUNT * sizeof(struct far *));
    for (int i = 0; i < count; i++)
        owner->fars[i] = allocate(sizeof(struct far));
    for (int round = 0; round < rounds; round++)
        use_owner(owner);
}

/* ---- A function that is given only a member, or only a field ---- */

struct part {
    FIELDS;
};
struct first_whole {
    volatile long id;
    struct part part;
};
struct second_whole {
    struct part part;
    volatile long id;
};
struct by_field {
    FIELDS;
};

APART void use_part(struct part *part);
APART void use_part(struct part *part) {
    USE(*part);
}

APART void use_field(volatile int *to, const volatile long *from);
APART void use_field(volatile int *to, const volatile long *from) {
    *to = (int)*from;
}

static APART void use_wholes(void) {
    struct first_whole *first = allocate(sizeof *first);
    struct second_whole *second = allocate(sizeof *second);
    struct by_field *by_field = allocate(sizeof *by_field);
    first->id = second->id = 1;
    USE(*by_field);
    for (int i = 0; i < count * rounds; i++) {
        use_part(i % 4 == 0 ? &first->part : &second->part);
        if (i > 0)
            use_field(&by_field->warm, &by_field->hot);
    }
}

/* ---- Globals, the stack and arenas ---- */

struct global {
    FIELDS;
} globals[COUNT];
struct per_thread {
    FIELDS;
};
__thread struct per_thread per_thread;
struct local {
    FIELDS;
};
struct pooled {
    FIELDS;
};
struct pooled_too {
    volatile long padding[2];
    FIELDS;
};
struct mapped {
    FIELDS;
};
struct in_static_pool {
    FIELDS;
};
static _Alignas(16) char static_pool[COUNT * sizeof(struct in_static_pool)];

static APART void *take(char **pool, size_t bytes) {
    *pool += bytes;
    return *pool - bytes;
}

static APART void use_other_memory(char *heap, char *mapping) {
    struct local locals[2];
    char *fixed = static_pool;
    __asm__ volatile("" : : "r"(locals) : "memory");
    for (int i = 0; i < count; i++) {
        USE(globals[i]);
        USE(per_thread);
        USE(locals[i % 2]); // NOLINT(clang-analyzer-core.uninitialized.Assign): a store would count
        struct pooled *pooled = take(&heap, sizeof *pooled);
        USE(*pooled);
        struct pooled_too *pooled_too = take(&heap, sizeof *pooled_too);
        USE(*pooled_too);
        struct mapped *mapped = take(&mapping, sizeof *mapped);
        USE(*mapped);
        struct in_static_pool *in_static_pool = take(&fixed, sizeof *in_static_pool);
        USE(*in_static_pool);
    }
}

/* ---- A switch, whose cases only a table leads to ---- */

struct switched {
    FIELDS;
};
struct machine {
    struct switched *state;
};

static APART void run_machine(struct machine *machine) {
    for (int i = 0; i < count * rounds; i++) {
#define CASE(number)                       \
    case number:                           \
        USE(*machine->state);              \
        kept = (char *)machine + (number); \
        break
        switch (i % 7) {
            CASE(0);
            CASE(1);
            CASE(2);
            CASE(3);
            CASE(4);
            CASE(5);
        default:
            USE(*machine->state);
        }
    }
}

/* ---- No structs ---- */

static APART void use_buffers(void) {
    for (size_t bytes = 16; bytes < 200; bytes += 8) {
        volatile char *text = allocate(bytes);
        volatile long *numbers = allocate(bytes);
        for (int i = 0; i < count * rounds; i++) {
            text[0] = text[bytes - 1];
            numbers[0] = numbers[1];
        }
    }
}

int run(void);
int run(void) {
    enum { POOL_BYTES = 1 << 14 };
    char *heap = allocate(POOL_BYTES);
    char *mapping = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct machine *machine = allocate(sizeof *machine);
    machine->state = allocate(sizeof *machine->state);
    use_objects();
    use_arrays();
    use_wholes();
    for (int round = 0; round < rounds; round++)
        use_other_memory(heap, mapping);
    run_machine(machine);
    use_buffers();
    return 0;
}

#ifndef LIBRARY
int main(void) {
    return run();
}
#endif
