/* The heap's own figures, for the exported functions that give or print them. */
#ifndef GH_ENTRY_STATISTICS_H
#define GH_ENTRY_STATISTICS_H

#include "inspect/snapshot.h"

/* Counts the heap under its locks, without /proc. False if there is no memory to do it in. */
bool gh_count_heap(struct gh_heap_snapshot *heap);

GH_EXPORT void __scudo_print_stats(void);

#endif
