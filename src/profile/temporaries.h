/* Finds the Python code that makes only temporaries, whose samples are dear and say little of what is held.
 *
 * A maker is one instruction of Python's with one caller of the allocator. It remembers one site, and keeps
 * that for as long as the site has a live sample. Threads share the table without a lock: a lost update
 * changes only how often a maker is sampled, and every sample has the weight of its own chance. */
#ifndef GH_PROFILE_TEMPORARIES_H
#define GH_PROFILE_TEMPORARIES_H

#include "base/compiler.h"

/* The calling thread's, or 0 outside Python code. */
uint64_t gh_maker(const void *caller);
/* True if many of its samples in a row were freed before the next, and it holds none. */
bool gh_maker_keeps_nothing(uint64_t maker);
/* Before each of its samples is added. */
void gh_maker_note(uint64_t maker, uint32_t site);

#endif
