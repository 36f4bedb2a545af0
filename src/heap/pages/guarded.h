/* Guarded blocks: each has pages of its own, far from the arenas, and heap/layout.h has its record.
 *
 * Usually a block is a mapping with nothing mapped around it. Freeing unmaps it, and its addresses come round
 * again only after terabytes of others, so neither a guard nor a freed block counts against any limit. When
 * every block is guarded, short ones take *cells* of one mapping instead, kept apart by the kernel's markers;
 * a cell is reused once millions of others have been freed. Once a program has shown that it wants many,
 * those below a page take cells between holes (guard_holes.h). A block of no bytes is only an address.
 *
 * The lock in the books guards the records, the index of the live ones and the queues of the freed. No page
 * of a block is mapped or sealed under it, except among the holes. */
#ifndef GH_HEAP_PAGES_GUARDED_H
#define GH_HEAP_PAGES_GUARDED_H

#include "heap/common/types.h"

/* Stands for the descriptor that such a block lacks. */
extern GH_HIDDEN struct gh_unit gh_guarded_unit;

void gh_guarded_start(struct gh_random *random);

/* Holes need calls that a sandbox may kill for. Once those are forbidden, no thread is in one. */
void gh_guarded_allow_holes(void);
void gh_guarded_forbid_holes(void);
void gh_guarded_restart_in_child(void);
/* For SIGBUS. True if the address was a hole, and the access will not raise that signal again. */
bool gh_guarded_mark_hole(uintptr_t address);

/* Whether the address is among those that guarded blocks have had, with their guards. */
GH_INLINE bool gh_guarded_area_holds(uintptr_t address) {
    const struct gh_guarded_range *areas = gh_heap_books.guarded.areas;
    bool holds = false;
    for (size_t area = 0; area < GH_AREA_RECORDS; area++)
        holds |= address - areas[area].start < GH_LOAD(areas[area].bytes);
    return holds;
}

/* NULL for any other block. */
GH_INLINE struct gh_guarded *gh_guarded_record(const struct gh_block *block) {
    return block->unit != &gh_guarded_unit
               ? NULL
               : (struct gh_guarded *)((char *)block->state - offsetof(struct gh_guarded, state));
}

/* The block reads as zeroes. False if there is no room. */
bool gh_guarded_allocate(const struct gh_request *request, struct gh_block *block);
/* False if another thread has just done so. */
bool gh_guarded_free(const struct gh_block *block);

/* The live block that starts at the address, or holds it. */
bool gh_guarded_find(uintptr_t address, struct gh_block *block);
/* The block, live or freed, that an access to the address was probably meant for. It takes no lock, and looks
 * at every record. */
bool gh_guarded_nearest(uintptr_t address, struct gh_block *block);
/* The changed byte of a live block's margins that is nearest to it, or 0. */
uintptr_t gh_guarded_damage(const struct gh_guarded *record);
/* With the lock. */
void gh_guarded_iterate(void (*visit)(const struct gh_block *, void *), void *context);

#endif
