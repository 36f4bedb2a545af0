/* Start-up of the library. It is lazy: the first allocation may come before any constructor. */
#ifndef GH_ENTRY_START_H
#define GH_ENTRY_START_H

#include "base/compiler.h"

extern GH_HIDDEN bool gh_started;
void gh_start_now(void);

/* Whether a thread is in the middle of that. */
bool gh_is_starting(void);

/* Loads the options and starts the heap, once. Every constructor and exported function of ours calls it. */
GH_INLINE void gh_start(void) {
    if (GH_UNLIKELY(!GH_ACQUIRE(gh_started)))
        gh_start_now();
}

#endif
