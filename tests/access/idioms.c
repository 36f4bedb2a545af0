/* Ways in which C reaches a struct. Each struct's `hot` is read, and its `warm` written, once a round. */
#include <stddef.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define FIELDS volatile long hot, cold[3], warm
#define USE(pointer) ((pointer)->warm = (pointer)->hot)
#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
enum { COUNT = 100 };
static volatile long rounds = 2000, count = COUNT;

struct link {
    struct link *next;
};
struct contained {
    FIELDS;
    struct link link;
};
struct backwards {
    FIELDS;
};
struct previous {
    FIELDS;
};
struct first_tenant {
    FIELDS;
};
struct second_tenant {
    volatile long warm, cold[3], hot;
};
struct in_arena {
    FIELDS;
};
struct in_arena_too {
    volatile int warm, cold, hot;
};
struct before_data {
    FIELDS;
};
struct with_bits {
    volatile unsigned hot : 8, : 0, cold : 3, : 0;
    volatile int warm;
};
typedef struct {
    FIELDS;
} anonymous;
typedef struct {
    FIELDS;
} anonymous_too;
struct in_grid {
    FIELDS;
};
struct resized {
    FIELDS;
};
struct tagged {
    FIELDS;
};
struct in_variant {
    FIELDS;
};
struct other_variant {
    volatile int numbers[10];
};
struct __attribute__((packed)) packed {
    char tag;
    FIELDS;
};
struct in_slab {
    FIELDS;
};
struct slab {
    union slot {
        union slot *next;
        char bytes[sizeof(struct in_slab)];
    } slots[10];
};
struct early {
    FIELDS;
};
struct late {
    FIELDS;
    long more[8];
};
struct in_frame {
    FIELDS;
};
struct in_sized_frame {
    FIELDS;
};

static APART void *opaque(void *pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

static APART void walk_links(struct link *link) {
    for (; link != NULL; link = link->next) {
        struct contained *item = CONTAINER(link, struct contained, link);
        USE(item);
    }
}

static APART void walk_backwards(struct backwards *first, struct backwards *end) {
    while (end-- != first)
        USE(end);
}

static APART void use_previous(struct previous *top) {
    USE(&top[-1]);
}

static APART void use_tenants(void *block) {
    struct first_tenant *first = opaque(block);
    USE(first);
    struct second_tenant *second = opaque(block);
    USE(second);
}

static APART void use_arena(char *arena, long i) {
    struct in_arena *one = opaque(arena + i * 56);
    struct in_arena_too *two = opaque(arena + i * 56 + 40);
    USE(one);
    USE(two);
}

static APART void use_header_of(char *data) {
    struct before_data *header = (struct before_data *)data - 1;
    USE(header);
    data[3] = 'x';
}

static APART void use_others(struct with_bits *bits, anonymous *one, anonymous_too *two,
                             struct packed *packed) {
    USE(bits);
    USE(one);
    USE(two);
    USE(packed);
}

static APART void use_grid(struct in_grid (*grid)[10], long i) {
    USE(&grid[i / 10][i % 10]);
}

static APART void use_tagged(size_t word) {
    struct tagged *tagged = (struct tagged *)(word & ~(size_t)7);
    USE(tagged);
}

union variant {
    struct other_variant other;
    struct in_variant one;
};

static APART void use_variant(union variant *variant) {
    USE(&variant->one);
}

static APART union slot *add_slab(union slot *unused) {
    struct slab *slab = opaque(malloc(sizeof *slab));
    for (long i = 0; i < count / 10; i++) {
        slab->slots[i].next = unused;
        unused = &slab->slots[i];
    }
    return unused;
}

static APART void use_slab(struct in_slab *item) {
    USE(item);
}

/* The two could share a slot, and the scope of the second is the whole function. */
static APART void use_one_after_another(void) {
    {
        struct early early;
        opaque(&early);
        USE(&early); // NOLINT(clang-analyzer-core.uninitialized.Assign): only the access matters
    }
    struct late late;
    opaque(&late);
    USE(&late);
}

static APART void use_frames(long length) {
    struct in_frame fixed[COUNT], *end = fixed + length;
    struct in_sized_frame sized[length];
    opaque(fixed);
    opaque(sized);
    for (struct in_frame *item = fixed; item != end; item++)
        USE(item); // NOLINT(clang-analyzer-core.uninitialized.Assign): only the access matters
    for (long i = 0; i < length; i++)
        USE(&sized[i]);
}

int main(int argument_count, char **arguments) {
    rounds = argument_count > 1 ? atol(arguments[1]) : rounds;
    struct link *head = NULL;
    for (long i = 0; i < count; i++) {
        struct contained *item = calloc(1, sizeof *item);
        item->link.next = head;
        head = &item->link;
    }
    struct backwards *backwards = calloc(COUNT, sizeof *backwards);
    struct previous *previous = calloc(COUNT, sizeof *previous);
    void *block = calloc(1, sizeof(struct first_tenant)), *grid = calloc(COUNT, sizeof(struct in_grid));
    char *arena = calloc(COUNT, 56), *data = calloc(1, 100);
    void *bits = calloc(1, sizeof(struct with_bits)), *packed = calloc(COUNT, sizeof(struct packed));
    void *one = calloc(1, sizeof(anonymous)), *two = calloc(1, sizeof(anonymous_too));
    void *tagged = calloc(1, sizeof(struct tagged)), *variant = calloc(1, sizeof(union variant));
    struct resized *resized = calloc(1, sizeof *resized);
    union slot *unused = NULL;
    void *in_slabs[COUNT] = {0};
    for (long i = 0; i < COUNT; i++) {
        in_slabs[i] = unused = unused != NULL ? unused : add_slab(NULL);
        unused = unused->next;
    }
    for (long round = 0; round < rounds / COUNT; round++) {
        walk_links(head);
        walk_backwards(backwards, backwards + count);
        use_frames(count);
        resized = opaque(realloc(resized, (size_t)(COUNT + round % 7) * sizeof *resized));
        for (long i = 0; i < count; i++) {
            use_previous(previous + i + 1);
            use_tenants(block);
            use_arena(arena, i);
            use_header_of(data + sizeof(struct before_data));
            use_others(bits, one, two, (struct packed *)packed + i);
            use_slab(in_slabs[i]);
            use_one_after_another();
            use_grid(grid, i);
            use_tagged((size_t)tagged | (size_t)(i & 3));
            use_variant(variant);
            USE(&resized[i]);
        }
    }
    return 0;
}
