/* Holes: addresses in a mapping that fault for as long as they have no page, by way of userfaultfd.
 *
 * One call moves a freed block's page to the next block's address. That closes the one and opens the other,
 * and the kernel need not free, clear and charge a page. A hole raises SIGBUS, which entry/signals.c turns
 * into a marker's SIGSEGV.
 *
 * Holes go on faulting after the program has closed our descriptor or entered a sandbox; only the calls end.
 * In a child they do not fault until gh_holes_start. Callers hold the lock of the guarded blocks. */
#ifndef GH_HEAP_PAGES_GUARD_HOLES_H
#define GH_HEAP_PAGES_GUARD_HOLES_H

#include "base/compiler.h"

/* Whether this is a child of the process that last called gh_holes_start. */
bool gh_holes_are_inherited(void);
/* Once in each process, with the range that is mapped so far. Without `may_call` it makes no system call, and
 * fails. */
bool gh_holes_start(uintptr_t address, size_t bytes, bool may_call);
/* Whether the calls below may be made. */
bool gh_holes_work(void);

/* Makes holes of a new mapping. */
bool gh_holes_make(uintptr_t address, size_t bytes);
/* Gives a hole a page of zeroes. */
bool gh_holes_fill(uintptr_t hole);
/* It fails for a page that is shared with a child, pinned, or locked. */
bool gh_holes_move(uintptr_t page, uintptr_t hole);
bool gh_holes_punch(uintptr_t page);

#endif
