/* Takes back what idle threads hold, from the calls of others.
 *
 * A hand goes round the caches. One that has seen no call for a while is closed, and emptied on a later round
 * unless its thread has opened it again. That while is a second, and halves with each further 1 MiB that all
 * caches together have been granted beyond 4 MiB, down to the grace period. Its quarantine stays until the
 * process's is crowded. No lock may be held. */
#ifndef GH_HEAP_CACHE_IDLE_H
#define GH_HEAP_CACHE_IDLE_H

#include "heap/layout.h"

/* Moves the hand a bounded way, if that is due. True if it should be moved again soon. */
bool gh_idle_step(uint64_t now_ms);
/* Empties every other thread's cache, which takes the grace period if any is in use. */
void gh_idle_take_all(void);

#endif
