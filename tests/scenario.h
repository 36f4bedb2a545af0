/* For programs that test the allocator from outside, in C or C++. They use no header of the library's, so
 * they run on any malloc.
 *
 *     PROGRAM SCENARIO [NUMBER]
 *
 * runs one scenario. It passes by returning, and fails through CHECK. */
#ifndef GH_TESTS_SCENARIO_H
#define GH_TESTS_SCENARIO_H

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The body may use `size`, the number from the command line. */
#define SCENARIO(name)                                               \
    static void name(size_t size);                                   \
    __attribute__((constructor)) static void register_##name(void) { \
        scenario_register(#name, name);                              \
    }                                                                \
    static void name(__attribute__((unused)) size_t size)

#define CHECK(condition) ((condition) ? (void)0 : scenario_fail(__FILE__, __LINE__, #condition))
#define CHECK_AT_MOST(value, limit) scenario_check_at_most(__FILE__, __LINE__, #value, (value), (limit))

void scenario_register(const char *name, void (*run)(size_t size));
__attribute__((noreturn)) void scenario_fail(const char *file, int line, const char *condition);
void scenario_check_at_most(const char *file, int line, const char *what, size_t value, size_t limit);

/* The same value, of which the compiler then knows nothing: it neither warns of a misuse nor removes it. */
char *hide(const void *pointer);
size_t hide_size(size_t size);

/* Prints an address, for the test to compare with a report, and gives it back hidden. */
char *announce(const void *pointer);

/* A block with every byte set to `fill`. */
char *filled(size_t size, int fill);
bool is_filled(const void *block, size_t size, int fill);

/* An array for pointers that is resident already and takes no part in the heap. */
char **pointer_array(size_t count);

/* A figure of /proc/self/status, such as "VmRSS:", as it stands there. Allocates nothing. */
size_t status_number(const char *label);
size_t resident_bytes(void);

uint32_t next_random(uint64_t *state);
/* From 1 to `limit`, about as many in each doubling. */
size_t random_size(uint64_t *state, size_t limit);

pthread_t start_thread(void *(*work)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Whether the child exited with 0. */
bool child_succeeds(pid_t child);

/* Not in every libc. */
__attribute__((weak)) void free_sized(void *block, size_t size);
__attribute__((weak)) void free_aligned_sized(void *block, size_t alignment, size_t size);

#ifdef __cplusplus
}
#endif

#endif
