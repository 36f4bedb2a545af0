/* Structs that would gain from another order, and things that rely on their layouts. The first argument names
 * the struct to walk, and the second what else happens to a `plain` one. */
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { INSTANCES = 2000, ROUNDS = 12 };

#define APART __attribute__((noinline))

/* a, b and c are hot, and on three lines. No two of these structs start alike. */
#define BODY(name)         \
    struct name *name##_0; \
    long a;                \
    char cold_1[72];       \
    long b;                \
    char cold_2[72];       \
    long c;                \
    char cold_3[64];       \
    long last;

struct plain {
    BODY(plain)
};

/* Nothing but a cast tells that this is how a `plain` starts. */
struct alias {
    unsigned words[20];
    unsigned long kind;
    long value;
};

struct headed {
    BODY(headed)
};
struct header {
    struct headed *headed_0;
    long a;
    char cold_1[72];
    long b;
} *some_header;

struct overlaid {
    BODY(overlaid)
};
union {
    struct overlaid fields;
    unsigned char raw[sizeof(struct overlaid)];
} *some_union;

struct __attribute__((packed)) packed {
    char odd;
    BODY(packed)
};

struct aligned {
    BODY(aligned)
    _Alignas(64) long other_threads;
};

struct tailed {
    BODY(tailed)
    char text[1];
};

struct lent {
    BODY(lent)
};
/* As if a library had it. */
void borrow(struct lent **lent) __attribute__((weak));

struct small {
    struct small *small_0;
    long a, cold, b, c;
};

#ifdef DECLARATION
#include DECLARATION
#else
struct varied {
    struct varied *next;
    long a;
    int (*compare)(const void *, const void *);
    void (*(*handlers[3])(int, ...))(void);
    const char *const names[2][3];
    unsigned ready : 1, level : 5;
    enum state { IDLE = -1, BUSY = 0, DONE = 200 } state;
    int b;
    union {
        double real;
        struct {
            short low, high;
        } halves;
    };
    enum { LEFT, RIGHT } side, other_side;
    volatile size_t (*rows)[4];
    struct stat *status;
    _Atomic int users;
    char cold[60];
    long c;
    long double wide;
};
#endif

static void *all[INSTANCES];

#define WALK(name)                                              \
    APART static long visit_##name(struct name *it) {           \
        it->a++;                                                \
        it->b += 2;                                             \
        return it->c += 3;                                      \
    }                                                           \
    APART static long walk_##name(size_t count) {               \
        long sum = 0;                                           \
        for (size_t i = 0; i < INSTANCES * (size_t)ROUNDS; i++) \
            sum += visit_##name(all[i * 7 % count]);            \
        return sum;                                             \
    }
#define STRUCTS(X) X(plain) X(headed) X(overlaid) X(packed) X(aligned) X(tailed) X(lent) X(small) X(varied)
STRUCTS(WALK)

APART static void allocate(size_t bytes, size_t alignment) {
    for (size_t i = 0; i < INSTANCES; i++) {
        all[i] = alignment > 16 ? aligned_alloc(alignment, bytes) : malloc(bytes);
        memset(all[i], 0, bytes);
    }
}

APART static long read_alias(struct alias *alias) {
    return alias->value;
}

APART static long checksum(const unsigned char *bytes, size_t count) {
    long sum = 0;
    for (size_t i = 0; i < count; i++)
        sum = sum * 31 % 65521 + bytes[i];
    return sum;
}

APART static long touch(struct plain *plain) {
    return ++plain->a;
}

APART static long save_copy(int fd, const struct plain *plain) {
    struct plain copy = *plain;
    return write(fd, &copy, sizeof copy);
}

APART static long save_in_buffer(int fd, const struct plain *plain) {
    char *buffer = calloc(1, 4096);
    memcpy(buffer + 10, plain, sizeof *plain);
    long written = write(fd, buffer, 4096);
    free(buffer);
    return written;
}

APART static size_t save_to_stream(const struct plain *plain) {
    FILE *file = fopen("/dev/null", "w");
    if (file == NULL)
        abort();
    size_t written = fwrite(plain, sizeof *plain, 1, file);
    fclose(file);
    return written;
}

static long rely(const char *how, struct plain *plain) {
    int fd = open("/dev/null", O_WRONLY);
    if (fd < 0)
        abort();
    if (strcmp(how, "cast") == 0)
        return read_alias((struct alias *)plain);
    if (strcmp(how, "bytes") == 0)
        return checksum((const unsigned char *)plain, sizeof *plain);
    if (strcmp(how, "write") == 0)
        return write(fd, plain, sizeof *plain);
    if (strcmp(how, "write_member") == 0)
        return write(fd, plain->cold_1, sizeof plain->cold_1);
    if (strcmp(how, "fwrite") == 0)
        return (long)save_to_stream(plain);
    if (strcmp(how, "write_copy") == 0)
        return save_copy(fd, plain);
    if (strcmp(how, "write_buffer") == 0)
        return save_in_buffer(fd, plain);
    if (strcmp(how, "short") == 0)
        return touch(all[0] = calloc(1, offsetof(struct plain, cold_2)));
    if (strcmp(how, "mapped") == 0)
        return touch(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    if (strcmp(how, "copy_start") == 0)
        memcpy(all[2], plain, offsetof(struct plain, b));
    if (strcmp(how, "copy_all") == 0)
        memcpy(all[2], plain, sizeof *plain);
    if (strcmp(how, "fill_end") == 0)
        memset((char *)plain + offsetof(struct plain, c), 0, sizeof *plain - offsetof(struct plain, c));
    if (strcmp(how, "fill_middle") == 0)
        memset((char *)plain + offsetof(struct plain, b), 0,
               offsetof(struct plain, c) - offsetof(struct plain, b));
    return 0;
}

APART static long visit_status(struct stat *status) {
    return (long)++status->st_ino + ++status->st_ctim.tv_nsec;
}

int main(int argc, char **argv) {
    const char *how = argc > 2 ? argv[2] : "";
    size_t count = strcmp(how, "one") == 0 ? 1 : strcmp(how, "few") == 0 ? 50 : INSTANCES;
    long sum = 0;
#define RUN(name)                                             \
    if (argc > 1 && strcmp(argv[1], #name) == 0) {            \
        allocate(sizeof(struct name), _Alignof(struct name)); \
        sum = walk_##name(count);                             \
    }
    STRUCTS(RUN)
    if (argc > 1 && strcmp(argv[1], "stat") == 0) {
        allocate(sizeof(struct stat), 1);
        for (size_t i = 0; i < INSTANCES * (size_t)ROUNDS; i++)
            sum += visit_status(all[i * 7 % count]);
    }
    if (borrow != NULL)
        borrow((struct lent **)all);
    sum += rely(how, all[1]);
    printf("%ld %zu\n", sum, sizeof(struct varied));
    return 0;
}
