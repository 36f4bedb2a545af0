#ifndef GH_CLI_COMMON_HUGE_HEAP_H
#define GH_CLI_COMMON_HUGE_HEAP_H

/* Puts the next 2 MiB that this thread allocates on one huge page, if the kernel has one. That is about what
 * the recording of a short program takes, and small pages cost ten times as much to fault in and to unmap. It
 * adds up to 2 MiB of RSS, and glibc may then keep 4 MiB that are free. The main thread calls it once, after
 * the last fork. */
void gh_use_huge_heap(void);

#endif
