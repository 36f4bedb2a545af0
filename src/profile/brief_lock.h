/* Taking a lock for a caller that must never be held up for long, such as mmap. A garbage collector calls
 * that while other threads are suspended, and a signal handler whatever its own thread holds. */
#ifndef GH_PROFILE_BRIEF_LOCK_H
#define GH_PROFILE_BRIEF_LOCK_H

#include "base/lock.h"

/* False if the lock stayed taken for 10 ms. After that, calls do not wait for it until one has found it free.
 * gh_unlock releases it. */
bool gh_lock_briefly(struct gh_lock *lock) GH_LOCK_NOTE(try_acquire_capability(true, lock));

#endif
