/* To close any descriptor of a file ends the process's fcntl locks on it. */
#ifndef GH_ENTRY_FILE_LOCKS_H
#define GH_ENTRY_FILE_LOCKS_H

#include "base/compiler.h"

/* False only if /proc shows that the process holds none and has no other thread. It may run in a child of
 * vfork, and asks no other file system, as one may hang. Under a seccomp filter it only opens, reads and
 * closes. */
bool gh_may_hold_fcntl_lock(void);

#endif
