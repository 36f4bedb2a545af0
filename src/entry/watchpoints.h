/* What pages cannot see: when every block is guarded, the processor's four watchpoints cover the bytes next
 * to the first thread's newest blocks that lie on the blocks' own pages. x86-64 only.
 *
 * A watchpoint is a perf event that keeps the registers and the top of the stack at its first few hits. It
 * raises no signal and needs no descriptor, only its mapped buffer. Hits are judged when it is taken down,
 * and a true one is reported then. None is set in a process that has or prepares a seccomp filter,
 * or that starts under a debugger.
 *
 * One lock, which only the free of a watched block waits for. */
#ifndef GH_ENTRY_WATCHPOINTS_H
#define GH_ENTRY_WATCHPOINTS_H

#include "heap/layout.h"

/* For a new block. It may take the watchpoints of older ones. */
void gh_watchpoints_offer(const struct gh_guarded *record, const void *caller);
/* Before the block at that address is freed. 0 stands for every block. */
void gh_watchpoints_leave(uintptr_t address);
/* A seccomp filter is about to come. No holes are made from then on either. */
void gh_watchpoints_forbid(void);

#endif
