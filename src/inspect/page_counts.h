/* What smaps says of each mapping, from pagemap instead. It needs PAGEMAP_SCAN. */
#ifndef GH_INSPECT_PAGE_COUNTS_H
#define GH_INSPECT_PAGE_COUNTS_H

#include "inspect/mappings.h"
#include "inspect/page_scan.h"

enum { GH_COUNTED_REGIONS = 64 };

struct gh_page_counter {
    int pagemap;
    bool has_hugetlb;
    struct gh_lines *room;
    uint64_t lookups_left; /* of owners: each takes a system call */
    bool has_met_kin;      /* an anonymous page that another process has too */
    /* Most mappings are small, so one scan goes on into those that follow, at most to this address; or 0. */
    uint64_t last_end;
    struct gh_scanned {
        uint64_t start, end;
        size_t count;
        uint64_t regions[GH_COUNTED_REGIONS][GH_SCAN_REGION_WORDS];
    } scanned;
};

/* Adds to the resident, huge and swapped bytes. The anonymous, private and shared ones come only
 * `with_owners`, which costs several times as much. Gives 0 or a negated error. */
long gh_count_mapping(struct gh_page_counter *counter, struct gh_mapping *mapping, bool with_owners);
/* If its shared pages have as many owners as those of `model`; or two, where that has none. */
uint64_t gh_pss_like(const struct gh_mapping *mapping, const struct gh_mapping *model);

/* Fills in the sizes of mappings that have none. `whole` has the process's, from smaps_rollup. Pagemap does
 * not say how many share a page, so the shared part of its PSS is spread evenly. Gives 0 or a negated error.
 */
int gh_count_pages(struct gh_mappings *mappings, const struct gh_mapping *whole,
                   const struct gh_source *source, struct gh_lines *room);

#endif
