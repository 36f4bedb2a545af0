/* Clocks and memory figures for the workloads that measure themselves. Nothing here allocates from the heap.
 */
#ifndef GH_BENCH_READINGS_H
#define GH_BENCH_READINGS_H

#include "workload.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define SECOND_NS UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static inline uint64_t wall_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t thread_cpu_ns(void) {
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A figure of /proc/self/smaps_rollup, such as "Rss:". */
static inline long rollup_bytes(const char *label) {
    char text[4096] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    const char *line = file >= 0 && read(file, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;
    if (!line) {
        fputs("cannot read /proc/self/smaps_rollup\n", stderr);
        exit(1);
    }
    close(file);
    return strtol(line + strlen(label), NULL, 10) * 1024;
}

/* An array for pointers that is resident already. */
static inline void *pointer_array(size_t count) {
    void *array = mmap(NULL, count * sizeof(void *), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return checked(array == MAP_FAILED ? NULL : array);
}

#endif
