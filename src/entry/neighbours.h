/* The other allocators of the process, in the order in which the loader searches its files:
 *
 *   one ahead of us       It serves malloc. What libc and the C++ library build on malloc, we then build on
 * it. this library one that we displace  Its malloc goes unused, but the program may call it by other names
 * (other_names.h). libc
 *
 * A plugin that is opened with RTLD_DEEPBIND searches its own dependencies first, and dlsym on libc's handle
 * searches nothing else. So we redefine the malloc family in the files behind us, and leave dlopen alone. */
#ifndef GH_ENTRY_NEIGHBOURS_H
#define GH_ENTRY_NEIGHBOURS_H

#include "heap/common/types.h"
#include "heap/pages/page_map.h"

/* All NULL unless a malloc is ahead of ours. The fast path of allocation is then closed. */
extern GH_HIDDEN struct gh_allocator_ahead {
    void *(*allocate)(size_t size_bytes, size_t alignment);
    void *(*resize)(void *block, size_t size_bytes);
    void (*release)(void *block);
} gh_ahead;

/* For the blocks that a displaced allocator hands out under its other names. `release` is set last, and is
 * NULL while there can be none. */
extern GH_HIDDEN struct gh_displaced_allocator {
    size_t (*size_of)(void *block);
    void *(*resize)(void *block, size_t size_bytes);
    void (*release)(void *block);
} gh_displaced;

/* For what gh_heap_find said: whether the pointer can be another allocator's. That may have got addresses at
 * which this heap remembers a freed block. */
GH_INLINE bool gh_lies_elsewhere(enum gh_fault fault, const struct gh_block *block) {
    return fault == GH_FAULT_FOREIGN ||
           (fault == GH_FAULT_FREED && !block->unit && !GH_LOAD(gh_arena_at(block->address)->base));
}

/* Once, after the heap has started and with no lock held. */
void gh_meet_neighbours(void);

/* Whether some code is bound to another operator new or delete than ours, as a deep-bound plugin is to the
 * C++ library's. Slow unless it has said so before, and takes the loader's lock. */
bool gh_operators_are_bypassed(void);

#endif
