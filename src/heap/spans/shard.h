/* The middle tier: spans with free slots, from which caches are refilled and to which they are flushed.
 *
 * No thread owns a span. Each span is in one of GH_SHARDS shards, whose lock guards its count, its place and
 * every change of a state to or from 0. Threads refill from different shards, so that they share no cache
 * lines, and take another shard's spans before they make new ones if it has some to spare.
 *
 *   A span is on the list that its `place` names, and ends with the flush that brings its last slot back,
 *   unless it has been cut.
 *   It is SPARSE from when 3/8 of its slots are free until a sweep has looked for free pages in it, and again
 *   each time that its used slots have halved. Between those times a free makes it STIRRED.
 *
 * No shard's lock may be held on entry. */
#ifndef GH_HEAP_SPANS_SHARD_H
#define GH_HEAP_SPANS_SHARD_H

#include "heap/layout.h"

/* The shard that the fewest threads use, which then has one more until gh_shard_leave. */
unsigned gh_shard_join(void);
void gh_shard_leave(unsigned shard);

/* Puts up to `wanted` slots before `end`, the lowest address last, for a cache. Gives how many: 0 if there is
 * no memory. */
unsigned gh_spans_take(struct gh_thread_cache *cache, unsigned shard, unsigned size_class,
                       struct gh_cached *end, unsigned wanted);
/* Takes slots back, and drops the entries that a simultaneous free has overtaken. It reorders them. */
void gh_spans_give(struct gh_cached *slots, unsigned count);
/* Whether a free whose gh_slot_claim failed has the slot after all. If not, it was a double free. */
bool gh_spans_confirm(struct gh_cached slot);

/* Returns the free pages of a few sparse spans, and gives those spans' bytes: 0 if there are none. */
size_t gh_spans_sweep(void);
/* Makes the spans that are stirred now due for gh_spans_sweep_stirred. False if there are none. */
bool gh_spans_mark_stirred(void);
size_t gh_spans_sweep_stirred(void);
/* Returns the free pages of every span that is on a list. */
void gh_spans_sweep_all(void);
/* Gives up the addresses of their unused ends too, for good. */
void gh_spans_cut_all(void);

#ifdef GH_CHECKED
/* The number of the first span on a list, or 0. */
uint32_t gh_spans_first(unsigned shard, unsigned size_class, enum gh_place place);
#endif

#endif
