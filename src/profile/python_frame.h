/* From the calling thread's Python frames to their places.
 *
 * No byte is read before its page is known to be readable, so a frame that is half built or freed is only
 * left out. Threads share two caches of places without a lock. A code object may die and another take its
 * address, so an entry is believed only if a hash still fits: in the first cache that of the code's serial
 * number, which it has from 3.12, or of the era of its guarded block, and in the second that of its name, its
 * file and its table of lines. */
#ifndef GH_PROFILE_PYTHON_FRAME_H
#define GH_PROFILE_PYTHON_FRAME_H

#include "profile/python_runtime.h"

/* No code on the stack can die during one walk. All but the first two start as 0. */
struct gh_python_walk {
    struct gh_python *python;
    uintptr_t next;  /* a frame, or 0 at the end */
    bool is_in_call; /* the frame before and `next` belong to one call of the interpreter's loop */
    unsigned visits;
    struct gh_python_memo {
        uintptr_t code;
        int64_t offset;
        uint64_t word;
    } last;
};

/* Gives the next frames that run code of the program's, as a stack holds them. It stops when `room` is used
 * up, or with the outermost frame of a call of the loop. */
size_t gh_python_walk_on(struct gh_python_walk *walk, uint64_t *words, size_t room);

/* A hash of `seed` and of where each frame stands, from this one outwards. It reads no code object. */
uint64_t gh_python_digest(const struct gh_python *python, uintptr_t frame, uint64_t seed);

#endif
