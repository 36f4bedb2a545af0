/* Guards: pages that fault when they are touched.
 *
 * A guard is a protected mapping or, where the kernel has them, a marker. Only so many mappings are made that
 * the host keeps most of vm.max_map_count. A marker costs none, but stops gcore and mlockall at its page, so
 * only strict hardening and the guarding of every block use them, which need very many. Strict hardening
 * does so only in a large heap.
 *
 * Each gh_guard_install, whatever its result, is paired with one gh_guard_remove, gh_guard_abandon,
 * gh_guard_leave or gh_guard_forget. */
#ifndef GH_HEAP_PAGES_GUARD_H
#define GH_HEAP_PAGES_GUARD_H

#include "base/compiler.h"

/* False if the pages stay accessible. What they held may be lost. */
bool gh_guard_install(uintptr_t address, size_t bytes);
/* False if the pages may still fault; they must not be used again. */
bool gh_guard_remove(uintptr_t address, size_t bytes);
/* The same, but it is still counted, so that it can be tried again. */
bool gh_guard_lift(uintptr_t address, size_t bytes);
/* The same for pages that become free, but a guard that costs nothing stays until gh_guard_clear. */
bool gh_guard_abandon(uintptr_t address, size_t bytes);
/* The same under strict hardening, for pages that should go on faulting until they are used again. */
bool gh_guard_leave(uintptr_t address, size_t bytes);
bool gh_guard_clear(uintptr_t address, size_t bytes);
/* Only a marker, which is not counted. False if the kernel makes none there. */
bool gh_guard_mark(uintptr_t address, size_t bytes);
bool gh_guard_unmark(uintptr_t address, size_t bytes);
/* Whether a guard that can be done without would still leave enough for the large blocks. */
bool gh_guards_are_plentiful(void);
/* For guards whose pages are unmapped or replaced. */
void gh_guard_forget(unsigned count);

#endif
