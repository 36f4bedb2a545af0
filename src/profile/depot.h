/* The stack depot: a stack to its id, and back. It only grows; layout.h has the format.
 *
 * Finding a known stack takes no lock and writes nothing, and compares every frame. A new stack is added
 * under gh_profile_log_lock and shares groups of frames with older ones. */
#ifndef GH_PROFILE_DEPOT_H
#define GH_PROFILE_DEPOT_H

#include "profile/layout.h"

/* Gives the id of 1 to GH_MAX_FRAMES frames, or 0 if they are new and there is no room. */
uint32_t gh_depot_put(const uint64_t *frames, size_t depth);
/* Gives the number of frames stored, which is 0 for an unknown id. */
size_t gh_depot_get(uint32_t id, uint64_t *frames, size_t capacity);

#endif
