/* Which code made the program's own mappings. src/entry reports their calls here.
 *
 * Every mapping is sampled, until one caller makes mappings of one size so fast that their stacks would slow
 * it down: then a share is drawn, and each stands for the others. A call that is not sampled, and an
 * unmapping that touches no sampled region, take no lock.
 *
 * Nothing here calls malloc, changes errno or waits for long (profile/brief_lock.h). What cannot be noted is
 * left out, and readers check the rest against the kernel. The lock is not held over fork. */
#ifndef GH_PROFILE_MAPPINGS_H
#define GH_PROFILE_MAPPINGS_H

#include "profile/mappings/layout.h"

enum { GH_NOT_SAMPLED = GH_MAX_THINNING + 1 };

/* Gives the thinning of the mapping that this caller is about to make, or GH_NOT_SAMPLED. */
unsigned gh_mappings_draw(size_t bytes, const void *caller);
/* Once it is made: replaces whatever was noted in the region, which has its range, backing and origin. */
void gh_mappings_note(struct gh_region *region, unsigned thinning, const void *caller);

/* False if the range may hold a region. */
bool gh_mappings_miss(uintptr_t start, uintptr_t end);

/* Taken before a range is unmapped. Afterwards another thread may get those addresses at any moment, and its
 * regions are newer than the stamp. */
GH_INLINE uint64_t gh_mappings_stamp(void) {
    return GH_ACQUIRE(gh_mapping_books.serial);
}
void gh_mappings_forget(uintptr_t start, uintptr_t end, uint64_t stamp);

void gh_mappings_restart_in_child(void);

#endif
