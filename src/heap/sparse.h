/* The queue of sparse spans, whose free pages are released when they have waited longest. Most spans empty or
 * fill again before their turn, and then cost no system call. An entry is a hint, checked when it leaves. */
#ifndef GH_HEAP_SPARSE_H
#define GH_HEAP_SPARSE_H

#include "heap/layout.h"

extern GH_HIDDEN struct gh_lock gh_sparse_lock;

/* False if the queue is full. */
bool gh_sparse_push(uint32_t unit_number, unsigned units);
/* The oldest entry if more than `kept_bytes` are queued or the queue is nearly full, or else NULL. */
struct gh_unit *gh_sparse_pop(size_t kept_bytes);

#endif
