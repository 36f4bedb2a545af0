/* Puts the calling thread's Python frames in their places among its native ones. No state.
 *
 * Each native frame of the interpreter's loop gives way to the Python frames that it runs: one before 3.11,
 * and from then on all up to an entry frame. The interpreter's other frames between two Python frames only
 * pass a call on, and are left out. So a stack is as deep as Python's traceback, whichever version runs it.
 */
#ifndef GH_PROFILE_PYTHON_STACK_H
#define GH_PROFILE_PYTHON_STACK_H

#include "profile/scratch.h"

/* `frames` has the first `depth` native frames. Fills `with_python`, and gives its depth: at least 1. */
size_t gh_python_weave(struct gh_scratch *scratch, size_t depth);

#endif
