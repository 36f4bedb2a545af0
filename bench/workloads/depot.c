/* depot FILE: puts the stacks that record_stacks.c wrote into our depot and into LLVM's. It prints the
 * stacks, the unique ones and the mean depth. Then come lines with our figure and LLVM's: the resident bytes
 * that the depot added, and the nanoseconds of a hit in each round. */
#include "profile/depot.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 7, HITS_PER_ROUND = 500000 };

/* __sanitizer::StackTrace, and __sanitizer::StackDepotPut. */
struct llvm_stack {
    const uint64_t *frames;
    uint32_t depth, tag;
};
uint32_t llvm_depot_put(struct llvm_stack stack) __asm__("_ZN11__sanitizer13StackDepotPutENS_10StackTraceE");

static const uint64_t *words, *words_end;
static size_t stack_count;

static uint32_t put(bool ours, const uint64_t *stack) {
    return ours ? gh_depot_put(stack + 1, stack[0])
                : llvm_depot_put((struct llvm_stack){stack + 1, (uint32_t)stack[0], 0});
}

static long anonymous_bytes(void) {
    static char text[4096];
    int file = open("/proc/self/smaps_rollup", O_RDONLY | O_CLOEXEC);
    const char *line = file >= 0 && read(file, text, sizeof text - 1) > 0 ? strstr(text, "Anonymous:") : NULL;
    if (!line)
        abort();
    close(file);
    return 1024 * strtol(line + strlen("Anonymous:"), NULL, 10);
}

/* Gives the highest id. */
static uint32_t fill(bool ours, long *added_bytes) {
    long before_bytes = anonymous_bytes();
    uint32_t highest = 0;
    for (const uint64_t *stack = words; stack < words_end; stack += 1 + stack[0]) {
        uint32_t id = put(ours, stack);
        highest = GH_MAX(highest, id);
    }
    *added_bytes = anonymous_bytes() - before_bytes;
    return highest;
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* In the order in which the program made them. */
static double time_hits(bool ours) {
    size_t hits = 0;
    double start_ns = cpu_ns();
    for (; hits < HITS_PER_ROUND; hits += stack_count)
        for (const uint64_t *stack = words; stack < words_end; stack += 1 + stack[0])
            if (put(ours, stack) == 0)
                abort();
    return (cpu_ns() - start_ns) / (double)hits;
}

int main(int argc, char **argv) {
    int file = argc == 2 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
    off_t bytes = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    if (bytes <= 0)
        return 2;
    words = mmap(NULL, (size_t)bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    if (words == MAP_FAILED)
        return 2;
    words_end = words + (size_t)bytes / sizeof *words;
    for (const uint64_t *stack = words; stack < words_end; stack += 1 + stack[0])
        stack_count++;

    /* Huge pages would round LLVM's sparse table up. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    long added_bytes[2];
    uint32_t unique = fill(true, &added_bytes[true]);
    if (fill(false, &added_bytes[false]) != unique)
        return 1;
    printf("%zu %u %.1f\n", stack_count, unique, (double)(words_end - words) / (double)stack_count - 1);
    printf("%ld %ld\n", added_bytes[true], added_bytes[false]);
    for (int round = 0; round < ROUNDS; round++) {
        double our_ns = time_hits(true);
        printf("%.2f %.2f\n", our_ns, time_hits(false));
    }
    return 0;
}
