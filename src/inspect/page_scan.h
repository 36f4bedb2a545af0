/* The kernel's PAGEMAP_SCAN, which is newer than the headers that we build with. */
#ifndef GH_INSPECT_PAGE_SCAN_H
#define GH_INSPECT_PAGE_SCAN_H

#include "base/compiler.h"

#include <sys/ioctl.h>

struct gh_page_scan {
    uint64_t size, flags, start, end, walk_end, regions, region_capacity, max_pages;
    uint64_t inverted, required, any_of, returned;
};
enum {
    GH_SCAN_PRESENT = 1 << 3,
    GH_SCAN_SWAPPED = 1 << 4,
    GH_SCAN_ZERO_PAGE = 1 << 5,
    GH_SCAN_GUARD = 1 << 8
};
enum { GH_SCAN_REGION_WORDS = 3 };
#define GH_SCAN_IOCTL _IOWR('f', 16, struct gh_page_scan)

#endif
