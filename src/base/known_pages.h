/* Pages that the kernel has lately said can be read, so that it need not be asked again.
 *
 * Whoever takes pages away says so first: the library's own calls, and those of the program that pass through
 * it. Not seen are mprotect, sbrk, raw system calls and what libc unmaps for itself. So this suits only
 * pointers that should be valid, to memory that a program allocated. No lock. */
#ifndef GH_BASE_KNOWN_PAGES_H
#define GH_BASE_KNOWN_PAGES_H

#include "base/compiler.h"

/* The smallest page there is. */
enum { GH_KNOWN_PAGE_SHIFT = 12, GH_KNOWN_PAGE_SETS = 1024 };

/* The last address of each page, so that 0 is none. */
extern GH_HIDDEN uintptr_t gh_known_pages[GH_KNOWN_PAGE_SETS][2];
extern GH_HIDDEN struct gh_known_page_state {
    uint32_t page_bytes; /* the kernel's; 0 until a page is known, and most programs never touch the table */
    uint32_t losses;     /* how often a known page was taken away */
} gh_known_page_state;

/* A range that holds only blocks of the heap's. Within one era, no two of them have the same address. */
extern GH_HIDDEN struct gh_unique_addresses {
    uintptr_t start, bytes;
    uint32_t era;
} gh_unique_addresses;

/* 0 for an address outside it. */
GH_INLINE uint32_t gh_era_of(uintptr_t block) {
    return block - gh_unique_addresses.start < gh_unique_addresses.bytes ? GH_LOAD(gh_unique_addresses.era)
                                                                         : 0;
}

GH_INLINE bool gh_page_is_known(uintptr_t address) {
    const uintptr_t *set = gh_known_pages[(address >> GH_KNOWN_PAGE_SHIFT) % GH_KNOWN_PAGE_SETS];
    uintptr_t last = address | gh_low_bits(GH_KNOWN_PAGE_SHIFT);
    return GH_LOAD(set[0]) == last || GH_LOAD(set[1]) == last;
}

void gh_know_page(uintptr_t address);
void gh_forget_known_pages(uintptr_t start, size_t bytes);

/* Before the range is unmapped, moved, replaced or made inaccessible. */
GH_INLINE void gh_forget_pages(uintptr_t start, size_t bytes) {
    if (GH_LOAD(gh_known_page_state.page_bytes) != 0)
        gh_forget_known_pages(start, bytes);
}

#endif
