/* sampling DEPTH: prints the nanoseconds that recording and forgetting one sample take, that many calls deep:
 * for one stack that repeats, and for two that take turns, which are unwound each time.
 */
#include "base/options.h"
#include "profile/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 200000, ROUNDS = 7 };

static GH_NOINLINE void sample(void *block) {
    gh_profile_record(block, 1024, 1024, __builtin_return_address(0));
    gh_profile_forget(block);
}

static GH_NOINLINE void allocate(uintptr_t number) {
    sample((void *)(0x100000 + number % 4096 * 1024));
    __asm__ volatile("");
}

static GH_NOINLINE void descend(long depth,
                                bool varied) { // NOLINT(misc-no-recursion): a deep stack is the point
    if (depth > 0)
        descend(depth - 1, varied);
    for (uintptr_t i = 0; depth == 0 && i < SAMPLES; i++) {
        allocate(i);
        if (varied)
            allocate(++i);
    }
    __asm__ volatile("");
}

static double time_sample_ns(long depth, bool varied) {
    clock_t start = clock();
    descend(depth, varied);
    return (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / (double)SAMPLES;
}

int main(int argc, char **argv) {
    gh_profile_start();
    for (int round = 0; argc == 2 && round < ROUNDS; round++) {
        long depth = strtol(argv[1], NULL, 10);
        printf("%.1f %.1f\n", time_sample_ns(depth, false), time_sample_ns(depth, true));
    }
    return 0;
}
