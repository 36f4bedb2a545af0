/* Spares: a few short runs that a thread has freed and keeps for its next allocations of the same lengths. A
 * thread that takes a buffer for each request then needs neither the pool nor its lock.
 *
 * Only the heap's thread touches them. The pool counts their units as used, while their descriptors say that
 * they are free, so a second free of one is caught and the collector sees retained memory. */
#ifndef GH_HEAP_SPARE_H
#define GH_HEAP_SPARE_H

#include "heap/pool.h"

bool gh_spare_take(struct gh_thread_heap *heap, unsigned units, struct gh_extent *extent);
/* False if the units of a freed run should go to the pool instead. */
bool gh_spare_keep(struct gh_thread_heap *heap, const struct gh_extent *extent);
/* Gives them all to the pool. */
void gh_spare_flush(struct gh_thread_heap *heap);

#endif
