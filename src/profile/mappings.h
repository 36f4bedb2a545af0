/* Which code made the program's own mappings. src/entry reports each call after the kernel has carried it
 * out.
 *
 * Every mapping is sampled, until one caller makes mappings of one size so fast that their stacks would slow
 * it down: then a share is drawn, and each stands for the others. A call that is not sampled, and an
 * unmapping that touches no sampled region, take no lock and write nothing that threads share.
 *
 * Nothing here calls malloc, changes errno or waits for long (profile/brief_lock.h). What cannot be noted is
 * left out, and readers check the rest against the kernel. The lock is not held over fork. */
#ifndef GH_PROFILE_MAPPINGS_H
#define GH_PROFILE_MAPPINGS_H

#include "profile/mappings/layout.h"

/* Replaces whatever was noted from `start` to `end`. `origin` is as in gh_region. */
void gh_mappings_note(uintptr_t start, uintptr_t end, enum gh_backing backing, uintptr_t origin,
                      const void *caller);

/* Taken before a range is unmapped. Afterwards another thread may get those addresses at any moment, and its
 * regions are newer than the stamp. */
GH_INLINE uint64_t gh_mappings_stamp(void) {
    return GH_ACQUIRE(gh_mapping_books.serial);
}
void gh_mappings_forget(uintptr_t start, uintptr_t end, uint64_t stamp);

void gh_mappings_restart_in_child(void);

#endif
