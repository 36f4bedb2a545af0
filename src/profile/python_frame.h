/* From one of the calling thread's Python frames to its place.
 *
 * No byte is read before its page is known to be readable, so a frame that is half built or freed is only
 * left out. Threads share a cache of places without a lock. A code object may die and another take its
 * address, so an entry is believed only if a 64-bit hash of the name, the file and the table of lines still
 * fits. */
#ifndef GH_PROFILE_PYTHON_FRAME_H
#define GH_PROFILE_PYTHON_FRAME_H

#include "profile/python_runtime.h"

/* The frame before, in one walk, during which no code on the stack can die. It starts zeroed. */
struct gh_python_memo {
    uintptr_t code;
    int64_t offset;
    uint64_t word;
};

/* The frame as a stack holds it, or 0 for one that runs no code of the program's. */
uint64_t gh_python_frame_word(const struct gh_python *python, uintptr_t frame, struct gh_python_memo *last);

#endif
