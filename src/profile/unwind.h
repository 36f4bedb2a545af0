/* The unwinder: walks the calling thread's stack by .eh_frame, or by frame pointer where there is none.
 *
 * The rule for each return address is kept in a cache that all threads share without a lock. A cached rule
 * names its module, and is used only if that module is still the one at the address. No word of the stack is
 * read before it is known to be readable, so bad tables or a damaged stack only make the result shorter. */
#ifndef GH_PROFILE_UNWIND_H
#define GH_PROFILE_UNWIND_H

#include "profile/eh_frame.h"
#include "profile/layout.h"
#include "profile/machine.h"

/* Gives the frames from `caller` outwards, with their module numbers; always at least that one. `at` was
 * captured in a frame that is still active, and is moved past those that are given. Logs a module that is
 * new, so it must not be re-entered. */
size_t gh_unwind_frames(struct gh_registers *at, uintptr_t caller, uint64_t frames[GH_MAX_FRAMES]);
/* The same, but at most `capacity` frames, which is not 0. */
size_t gh_unwind_innermost(struct gh_registers *at, uintptr_t caller, uint64_t *frames, size_t capacity);
/* After either has given GH_MAX_FRAMES: the next frames, possibly none. */
size_t gh_unwind_further(struct gh_registers *at, uint64_t frames[GH_MAX_FRAMES]);

/* Fetches the rules of frames that the next walk is likely to pass. The walk itself must wait for each rule
 * before it knows the next, which is slow once the program has pushed them out of the processor's cache. */
void gh_unwind_expect(const uint64_t *frames, size_t count);

/* A return address with its module number, and how to get past it. */
struct gh_step {
    uint64_t frame;
    union gh_rule rule;
};

/* What gh_unwind_frames uses for that return address. */
struct gh_step gh_unwind_step(uintptr_t pc);

GH_INLINE uintptr_t gh_add_words(uintptr_t address, int64_t words) {
    return address + (uintptr_t)words * sizeof address;
}

#endif
