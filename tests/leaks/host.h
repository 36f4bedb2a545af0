/* For the scenarios that are scanned. Each takes the MiB of memory to touch, which decides whether it is
 * copied. */
#ifndef GH_TESTS_LEAKS_HOST_H
#define GH_TESTS_LEAKS_HOST_H

#include "scenario.h"

/* Touches that memory, says "ready", and returns at the end of standard input. It fails if a child or its
 * signal has appeared meanwhile, or if the set of blocked signals has changed. */
void be_scanned(size_t mebibytes);
char *map_pages(size_t bytes, int flags);
/* Runs it in a thread that then ends, so that it leaves no pointer in a register or a live frame. */
void apart(void *(*work)(void *));

#endif
