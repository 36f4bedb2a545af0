/* What the heap asks of the kernel about pages that it holds, and the ways round where the kernel will not.
 * Ranges are whole pages. Nothing here takes a lock. */
#ifndef GH_HEAP_PAGES_KERNEL_H
#define GH_HEAP_PAGES_KERNEL_H

#include "base/compiler.h"

/* Gives the pages back, so that they read as zeroes. False if they stay as they are. */
bool gh_kernel_discard(uintptr_t address, size_t bytes);
/* Lets the kernel take the pages if it runs short before they are written again. False if it cannot. */
bool gh_kernel_offer(uintptr_t address, size_t bytes);
/* Undoes what a program may have asked for with mprotect and madvise. False if the pages may still fault. */
bool gh_kernel_reset(uintptr_t address, size_t bytes);
/* For a freed block: discards its pages if the program has locked the one at `sample`. A lock on others ends
 * when they are released. */
void gh_kernel_end_lock(uintptr_t address, size_t bytes, uintptr_t sample);

/* One system call costs far less than a fault for each page. */
void gh_kernel_populate(uintptr_t address, size_t bytes);
/* Faults in 2 MiB of an arena, as one huge page if the kernel has one. */
void gh_kernel_populate_huge(uintptr_t address);
/* Breaks up the huge page that this page may be part of. What this page held may be lost. */
void gh_kernel_split_huge_page(uintptr_t address);

#endif
