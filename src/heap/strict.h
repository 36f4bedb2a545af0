/* Slots under strict hardening: picked at random, and checked for writes since they were wiped. */
#ifndef GH_HEAP_STRICT_H
#define GH_HEAP_STRICT_H

#include "heap/heap.h"

/* One of the mask's bits. */
unsigned gh_pick_at_random(struct gh_thread_heap *heap, uint64_t mask);

/* The short cut for a plain request, while gh_mode.plainly_strict. NULL if the general path is needed. */
void *gh_strict_allocate(size_t size_bytes, enum gh_family family);

#endif
