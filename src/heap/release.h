/* Release that is not a reaction to one free: the decay with time, and purges. No lock may be held. */
#ifndef GH_HEAP_RELEASE_H
#define GH_HEAP_RELEASE_H

#include "heap/layout.h"

/* Called on slow paths, in place of a thread. Once in each release interval it returns what lay idle, and a
 * heap that grows first gives up the free pages of classes that it has stopped using. */
void gh_release_tidy(struct gh_thread_heap *heap);

/* Returns the free units and the cached mappings' pages now. A thorough purge also returns the free pages of
 * every span but other threads' current ones. True if any memory went back. */
bool gh_release_now(bool thorough);

/* What M_DECAY_TIME sets. */
void gh_release_set_interval(int64_t interval_ms);

#endif
