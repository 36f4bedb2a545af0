/* Holds a program at a new high of its heap until a recorder has read it.
 *
 * The level is the sum of the live samples. A recorder sets marks in the books; without one, nothing here
 * makes a system call. A thread that passes a mark raises `asked`, rings, and waits for `answered`. It waits
 * for at most 100 ms, and a wait that runs out clears the marks. There is no lock.
 *
 * This runs inside malloc and free, where a sandbox allows futex and little else. The bell is that of
 * profile/bell.h; a recorder that cannot hear it finds `asked` at its next glance. */
#ifndef GH_PROFILE_HIGH_H
#define GH_PROFILE_HIGH_H

#include "profile/layout.h"

/* After a sample that stands for `bytes` has been added, and after one has been removed. */
void gh_high_add(uint64_t bytes);
void gh_high_remove(uint64_t bytes);
/* While the sampled block is still live and counted. */
void gh_high_before_free(uintptr_t block);
/* Waits in the same way, for at most 25 ms, while the recorder notes what the child will inherit. */
void gh_high_before_fork(void);
/* Has the next fork wait for that recorder, if it listens and none has set marks yet. */
void gh_high_want_fork(uint64_t token);
void gh_high_restart_in_child(void);

#endif
