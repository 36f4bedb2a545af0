/* What the rest of the library calls of --misses. */
#ifndef GH_ACCESS_MISSES_MISSES_H
#define GH_ACCESS_MISSES_MISSES_H

#include "base/compiler.h"

/* These two do nothing in a process without such a module. */

/* After the working set's sampler has aged the lines: makes the next touch of each mark it again. */
void gh_misses_end_period(void);
/* In a forked child: forgets the accesses, and keeps the sites of the blocks that it inherits. */
void gh_misses_reset(void);

/* Gives 0, or the kernel's error code. Later calls do nothing. */
int gh_misses_map(void);
/* From a module's constructor, which the loader runs one at a time. */
void gh_misses_add_module(const void *inside);
void gh_misses_remove_module(const void *inside);
/* For each new block. `caller` is the return address of the allocating function. */
void gh_misses_note_block(uintptr_t block, size_t size_bytes, const void *caller);
void gh_misses_forget_block(uintptr_t block, size_t size_bytes);

#endif
