/* The records of freed guarded blocks, in the order of their frees. Callers hold the lock of the guarded
 * blocks. Records are numbered from 1. */
#ifndef GH_HEAP_PAGES_GUARD_QUEUES_H
#define GH_HEAP_PAGES_GUARD_QUEUES_H

#include "base/compiler.h"

enum {
    GH_CELL_MAX_PAGES = 32,
    /* A queue between the first two has the cells of that many pages. */
    GH_HOLE_QUEUE = 0,
    GH_MAPPING_QUEUE = GH_CELL_MAX_PAGES + 1,
    GH_EMPTY_QUEUE = GH_MAPPING_QUEUE + 1,
};

/* Adds a record to the queue that it names. */
void gh_queue_remember(uint32_t number);
/* Whether a queue's oldest record has been remembered for long enough. */
bool gh_queue_is_due(unsigned which, bool uses_holes);
uint32_t gh_queue_take_oldest(unsigned which);

#endif
