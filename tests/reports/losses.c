/* losses STEP...: loses, keeps and misuses known amounts of memory. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum { LOST_BYTES = 2000, KEPT_BYTES = 3000, BLOCKS = 100 };

struct link {
    struct link *next;
};

struct link *kept_list, *other_list;
static void *volatile last;
/* So that no compiler or checker sees what happens to a block. */
static void (*volatile release)(void *) = free;

static void *filled(size_t bytes, void *block) {
    /* In two halves, so that the whole of it is in no file but one that copied a block. */
    static const char *const halves[] = {"confidential", "-contents"};
    memset(block, 0, bytes);
    snprintf((char *)block + 64, bytes - 64, "%s%s", halves[0], halves[1]);
    return block;
}

APART static void lose_blocks(void) {
    for (int i = 0; i < BLOCKS; i++)
        last = filled(LOST_BYTES, malloc(LOST_BYTES));
    last = NULL;
}

APART static void keep_blocks(void) {
    for (int i = 0; i < BLOCKS; i++) {
        struct link *link = filled(KEPT_BYTES, malloc(KEPT_BYTES));
        link->next = kept_list;
        kept_list = link;
    }
}

/* Gives keep_blocks three stacks, of which the last two have one holder. */
APART static void divide(void) {
    keep_blocks();
    other_list = kept_list;
    kept_list = NULL;
    keep_blocks();
    keep_blocks();
    last = NULL;
}

APART static void wipe_stack(void) {
    char room[1 << 16];
    explicit_bzero(room, sizeof room);
}

APART static void make_victim(void) {
    last = malloc(40); /* line: allocated */
}

APART static void free_twice(void) {
    make_victim();
    release(last);
    release(last); /* line: access */
    last = NULL;
}

APART static void read_freed(void) {
    make_victim();
    release(last);                          /* line: freed */
    printf("%d\n", *(volatile char *)last); /* line: read */
}

static void mark(const char *label) {
    void (*call)(const char *) = NULL;
    *(void **)&call = dlsym(RTLD_DEFAULT, "glassheap_mark");
    call(label);
}

static void spike(void) {
    enum { BYTES = 80 << 20 };
    void *block = filled(BYTES, malloc(BYTES));
    mark("spike");
    release(block);
}

static void grow(void) {
    for (int round = 0; round < 40; round++) {
        lose_blocks();
        keep_blocks();
        usleep(100000);
    }
}

static void take_step(const char *step) {
    if (strcmp(step, "lose") == 0)
        lose_blocks();
    else if (strcmp(step, "keep") == 0)
        keep_blocks();
    else if (strcmp(step, "divide") == 0)
        divide();
    else if (strcmp(step, "spike") == 0)
        spike();
    else if (strcmp(step, "grow") == 0)
        grow();
    else if (strcmp(step, "twice") == 0)
        free_twice();
    else if (strcmp(step, "stale") == 0)
        read_freed();
    else if (strcmp(step, "fork") == 0 && fork() != 0)
        exit(wait(NULL) < 0);
    else if (strcmp(step, "wait") == 0 && puts("ready") >= 0 && fflush(stdout) == 0)
        (void)getchar();
    else if (strcmp(step, "fail") == 0)
        exit(7);
    else if (strcmp(step, "vanish") == 0)
        _exit(0);
    else if (step[0] == '@')
        mark(step + 1);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        take_step(argv[i]);
        wipe_stack();
    }
    return 0;
}
