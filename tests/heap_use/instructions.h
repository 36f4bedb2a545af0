/* Counts the instructions of a stretch of code, by stepping through it in a child process. */
#ifndef GH_TESTS_HEAP_USE_INSTRUCTIONS_H
#define GH_TESTS_HEAP_USE_INSTRUCTIONS_H

#include <stddef.h>

/* Runs `program` in a child, and prints the `instructions` between its two marks, which may be on any one
 * thread. It stops counting at MOST_STEPS, by default a million, and prints whether the stretch had
 * `finished` by then. */
void print_instructions(void (*program)(size_t size), size_t size);

void mark_start(void);
void mark_end(void);

#endif
