/* Notes the advice that keeps memory out of a core file, which the core itself does not show. With it a
 * reader can tell memory that is missing from memory that was never written. Nothing here takes a lock. */
#ifndef GH_PROFILE_ADVICE_H
#define GH_PROFILE_ADVICE_H

#include "profile/mappings.h"

void gh_advice_note_undumped(uintptr_t start, uintptr_t end);
void gh_advice_note_markers(uintptr_t start, uintptr_t end);
/* For a range that is about to be unmapped. */
void gh_advice_forget(uintptr_t start, uintptr_t end);
/* Whether some of the range may be under MADV_DONTDUMP. */
bool gh_advice_hides(uintptr_t start, uintptr_t end);

GH_INLINE bool gh_has_advice(void) {
    return GH_UNLIKELY(GH_LOAD(gh_mapping_state.books.advice) != NULL);
}

#endif
