/* An `item` that would gain from another order. The argument names what else the program does with it. Each
 * of those either relies on the layout, so that a wrong order changes the output, or relies on nothing. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum { INSTANCES = 1500, ROUNDS = 12 };

struct link {
    struct link *next;
};

#ifdef DECLARATION
#include DECLARATION
#else
struct item {
    int tag;
    short rows, columns;
    long one, two, three;
    char name[64];
    long four, five, six;
    char notes[64];
    struct link link;
    float x, y, z;
    char more[60];
    long seven;
    long last;
};
#endif

static struct item *all[INSTANCES];
static volatile size_t three = 3;

APART static void fill(struct item *it, long n) {
    it->tag = 1;
    it->rows = 2;
    it->columns = 3;
    it->one = n + 4;
    it->two = n * 5;
    it->three = n ^ 6;
    it->four = n + 7;
    it->five = n * 8;
    it->six = n ^ 9;
    it->x = (float)n;
    it->y = 11;
    it->z = (float)n * 12;
    it->seven = 13;
    it->last = 14;
    it->link.next = NULL;
    it->name[0] = it->notes[0] = it->more[0] = 'a';
}

APART static long visit(struct item *it) {
    it->y += 1;
    return it->tag + ++it->two + ++it->five + ++it->seven;
}

APART static long digest(struct item *it) {
    return it->tag + it->rows * 3 + it->columns * 5 + it->one * 7 + it->two * 11 + it->three * 13 +
           it->four * 17 + it->five * 19 + it->six * 23 + it->seven * 29 + it->last * 31 + (long)it->x * 37 +
           (long)it->y * 41 + (long)it->z * 43;
}

#define USE(name) APART static long use_##name(struct item *it)

/* ---- Harmless ---- */

USE(nothing) {
    return it->tag;
}

USE(zero_members) {
    it->one = it->two = it->three = 0;
    memset(it->name, 0, sizeof it->name);
    it->four = it->five = it->six = 0;
    it->x = it->y = it->z = 0;
    it->seven = it->last = 0;
    return 0;
}

USE(zero_all) {
    memset(it, 0, sizeof *it);
    return 0;
}

USE(literal) {
    *it = (struct item){.tag = 3, .last = 4};
    return 0;
}

USE(local) {
    struct item local = {0};
    local.tag = it->tag;
    return digest(&local);
}

USE(assign) {
    *it = *all[5];
    return 0;
}

USE(copy_members) {
    struct item *from = all[5];
    long one = from->one, two = from->two, four = from->four, five = from->five;
    it->one = one;
    it->two = two;
    it->four = four;
    it->five = five;
    return 0;
}

USE(text) {
    snprintf(it->name, sizeof it->name, "%ld", it->one);
    strncpy(it->notes, "some notes", sizeof it->notes);
    return (long)strlen(it->name);
}

APART static long from_link(struct link *link) {
    return ((struct item *)((char *)link - offsetof(struct item, link)))->six;
}

USE(container_of) {
    return from_link(&it->link);
}

static int compare(const void *a, const void *b) {
    return (int)(((const struct item *)b)->one - ((const struct item *)a)->one);
}

USE(qsort) {
    struct item *some = malloc(8 * sizeof *some);
    for (size_t i = 0; i < 8; i++)
        some[i] = *all[i];
    qsort(some, 8, sizeof *some, compare);
    *it = some[0];
    free(some);
    return 0;
}

APART static void swap(void *a, void *b, size_t bytes) {
    char spare[512];
    memcpy(spare, a, bytes);
    memcpy(a, b, bytes);
    memcpy(b, spare, bytes);
}

USE(swap) {
    swap(it, all[5], sizeof *it);
    return 0;
}

APART static void fetch(void *to, size_t index) {
    memcpy(to, all[index], sizeof(struct item));
}

USE(fetch) {
    struct item local;
    fetch(&local, 5);
    return digest(&local) + it->tag;
}

USE(keep_copy) {
    static struct item *kept;
    kept = malloc(sizeof *kept);
    memcpy(kept, it, sizeof *it);
    return kept != NULL;
}

APART static void bump(long *number) {
    ++*number;
}

USE(helper) {
    bump(&it->two);
    bump(&it->five);
    return 0;
}

/* ---- Reliant ---- */

APART static long weigh(const long *numbers, size_t count) {
    long sum = 0;
    for (size_t i = 0; i < count; i++)
        sum = sum * 3 + numbers[i];
    return sum;
}

USE(overlay) {
    return weigh(&it->four, three);
}

USE(overlay_unrolled) {
    const long *numbers = (const long *)((char *)it + offsetof(struct item, four));
    long sum = 0;
    for (int i = 0; i < 3; i++)
        sum = sum * 3 + numbers[i];
    return sum;
}

USE(overlay_index) {
    return (&it->four)[three - 2];
}

APART static long second(const long *numbers) {
    return numbers[1];
}

USE(overlay_callee) {
    return second(&it->four);
}

USE(overlay_vector) {
    const float *vector = (const float *)((char *)it + offsetof(struct item, x));
    return (long)(vector[0] + 2 * vector[1] + 3 * vector[2]);
}

USE(wide) {
    __int128 both;
    memcpy(&both, (char *)it + offsetof(struct item, four), sizeof both);
    return (long)(both % 1000003);
}

USE(copy_part) {
    memcpy((char *)it + offsetof(struct item, four), (char *)all[5] + offsetof(struct item, four), 24);
    return 0;
}

USE(clear_part) {
    memset((char *)it + offsetof(struct item, four), 0, 24);
    return 0;
}

USE(clear_end) {
    memset((char *)it + offsetof(struct item, six), 0, sizeof *it - offsetof(struct item, six));
    return 0;
}

USE(compare_start) {
    struct item *other = all[5];
    *other = *it;
    other->five++;
    return memcmp(it, other, offsetof(struct item, name)) == 0;
}

USE(compare_differing) {
    struct item *other = all[5];
    *other = *it;
    other->five++;
    other->four++;
    long same =
        memcmp((char *)it + offsetof(struct item, four), (char *)other + offsetof(struct item, four), 24);
    return same == 0;
}

struct view {
    unsigned long bits[2];
    unsigned long value;
};

APART static long read_view(const struct view *view) {
    return (long)view->value;
}

USE(cast) {
    return read_view((const struct view *)it);
}

/* The mere type keeps a prefix, so the other cases are built without it. */
USE(cast_in_place) {
#ifdef GLANCE
    struct glance {
        unsigned kind;
        unsigned char filler[4];
        unsigned long first, second, third;
    };
    return (long)((volatile struct glance *)it)->third;
#else
    return it->three;
#endif
}

struct pair {
    long first, second;
};

APART static long read_pair(const struct pair *pair) {
    return pair->second;
}

USE(cast_middle) {
    return read_pair((const struct pair *)&it->four);
}

APART static void make_message(unsigned char *bytes) {
    for (size_t i = 0; i < sizeof(struct item); i++)
        bytes[i] = i % 8 == 0 ? (unsigned char)i : 0;
}

USE(buffer) {
    unsigned char *bytes = malloc(4096);
    make_message(bytes);
    long sum = digest((struct item *)bytes) + it->tag;
    free(bytes);
    return sum;
}

USE(stack_buffer) {
    _Alignas(16) unsigned char bytes[512];
    make_message(bytes);
    return digest((struct item *)bytes) + it->tag;
}

static _Alignas(16) const unsigned char image[512] = {[8] = 1, [16] = 2, [24] = 3, [96] = 4, [104] = 5};

USE(constant) {
    struct item *volatile stored = (struct item *)image;
    return digest(stored) + it->tag;
}

USE(copy_in) {
    unsigned char *bytes = malloc(4096);
    make_message(bytes);
    memcpy(it, bytes, sizeof *it);
    free(bytes);
    return 0;
}

USE(copy_constant) {
    memcpy(it, image, sizeof *it);
    return 0;
}

USE(copy_out) {
    long words[64];
    memcpy(words, it, sizeof *it);
    return weigh(words + 1, three);
}

static int file_with_image(void) {
    int fd = memfd_create("image", 0);
    if (write(fd, image, sizeof image) < 0 || lseek(fd, 0, SEEK_SET) != 0)
        abort();
    return fd;
}

USE(read) {
    return read(file_with_image(), it, sizeof *it);
}

USE(mapped) {
    return digest(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file_with_image(), 0)) + it->tag;
}

USE(copy_mapped) {
    memcpy(it, mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file_with_image(), 0), sizeof *it);
    return 0;
}

// clang-format off
#define USES(X) X(nothing) X(zero_members) X(zero_all) X(literal) X(local) X(assign) X(copy_members) \
    X(text) X(container_of) X(qsort) X(swap) X(fetch) X(keep_copy) X(helper) X(overlay) \
    X(overlay_unrolled) X(overlay_index) X(overlay_callee) X(overlay_vector) X(wide) X(copy_part) \
    X(clear_part) X(clear_end) X(compare_start) X(compare_differing) X(cast) X(cast_in_place) \
    X(cast_middle) X(buffer) X(stack_buffer) X(constant) X(copy_in) X(copy_constant) X(copy_out) X(read) \
    X(mapped) X(copy_mapped)
// clang-format on

int main(int argc, char **argv) {
    long sum = 0;
    for (long i = 0; i < INSTANCES; i++)
        fill(all[i] = calloc(1, sizeof(struct item)), i);
    for (size_t i = 0; i < (size_t)INSTANCES * ROUNDS; i++)
        sum += visit(all[i * 7 % INSTANCES]);
#define RUN(name)                                \
    if (argc > 1 && strcmp(argv[1], #name) == 0) \
        sum += use_##name(all[1]);
    USES(RUN)
    printf("%ld %ld\n", sum, digest(all[1]));
    return 0;
}
