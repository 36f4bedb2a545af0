/* The entries of pagemap, and its PAGEMAP_SCAN, which is newer than the headers that we build with. */
#ifndef GH_INSPECT_PAGE_SCAN_H
#define GH_INSPECT_PAGE_SCAN_H

#include "base/compiler.h"

#include <sys/ioctl.h>

#define GH_PAGE_PRESENT (UINT64_C(1) << 63)
#define GH_PAGE_SWAPPED (UINT64_C(1) << 62)
#define GH_PAGE_FILE (UINT64_C(1) << 61) /* in anonymous memory, only the huge page of zeroes has it */
#define GH_PAGE_EXCLUSIVE (UINT64_C(1) << 56)

struct gh_page_scan {
    uint64_t size, flags, start, end, walk_end, regions, region_capacity, max_pages;
    uint64_t inverted, required, any_of, returned;
};
enum {
    GH_SCAN_PRESENT = 1 << 3,
    GH_SCAN_SWAPPED = 1 << 4,
    GH_SCAN_ZERO_PAGE = 1 << 5,
    GH_SCAN_HUGE = 1 << 6,
    GH_SCAN_GUARD = 1 << 8
};
enum { GH_SCAN_REGION_WORDS = 3 };
#define GH_SCAN_IOCTL _IOWR('f', 16, struct gh_page_scan)

#endif
