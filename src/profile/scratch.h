/* Room for one stack's frames while a sample is taken. It is not on the thread's stack, which may be a
 * coroutine's of a few KiB, nor in its TLS, which comes out of that stack too. No lock. */
#ifndef GH_PROFILE_SCRATCH_H
#define GH_PROFILE_SCRATCH_H

#include "profile/layout.h"
#include "profile/machine.h"

struct gh_scratch {
    _Alignas(64) bool is_taken;
    uint8_t last_depth;       /* of `frames`, as the last stack under Python left them */
    struct gh_registers rest; /* of the stack, beyond `frames` */
    uint64_t frames[GH_MAX_FRAMES];
    uint64_t with_python[GH_MAX_FRAMES];
};

_Static_assert(GH_MAX_FRAMES <= UINT8_MAX, "a depth fits in a byte");

/* NULL if there is no memory, or about 1,000 threads have one at this moment. */
struct gh_scratch *gh_scratch_take(void);

GH_INLINE void gh_scratch_give(struct gh_scratch *scratch) {
    GH_PUBLISH(scratch->is_taken, false);
}

/* After fork: takes back what other threads had. */
void gh_scratch_restart_in_child(void);

#endif
