/* Which pages of the target's anonymous memory count in its RSS.
 *
 * A page that was only read maps the kernel's page of zeroes: it is present, but not resident. Since
 * Linux 6.7 the PAGEMAP_SCAN ioctl says so. Before that, pagemap shows such a page like one that is shared
 * with a forked child, and the mapping's Rss decides how many of those doubtful pages are real. */
#ifndef GH_INSPECT_RESIDENCY_H
#define GH_INSPECT_RESIDENCY_H

#include "inspect/mappings.h"

enum gh_residency_method {
    GH_RESIDENCY_SCAN,
    GH_RESIDENCY_PAGEMAP,
    GH_RESIDENCY_MINCORE, /* a process that changed user cannot open its own pagemap */
    GH_RESIDENCY_RANGES,  /* the source lists them */
    GH_RESIDENCY_SHARES,  /* no pagemap, as in gVisor: a range gets its share of its mapping's Rss */
};

struct gh_resident_range {
    uint64_t start, end; /* whole pages */
};

enum { GH_RESIDENCY_BATCH = 1536 };

struct gh_residency {
    enum gh_residency_method method;
    int descriptor;
    unsigned page_shift;
    struct gh_mappings *mappings; /* from smaps */
    const struct gh_buffer *ranges;
    uint64_t batch[GH_RESIDENCY_BATCH];
};

/* Gives 0 or a negated error. */
int gh_residency_open(struct gh_residency *residency, const struct gh_source *source,
                      struct gh_mappings *mappings);
/* For another source. `ranges` holds struct gh_resident_range, in order and apart, and stays the caller's. */
void gh_residency_of_ranges(struct gh_residency *residency, const struct gh_buffer *ranges,
                            struct gh_mappings *mappings);
void gh_residency_close(struct gh_residency *residency);

/* The resident bytes among any range of bytes. */
uint64_t gh_resident_bytes(struct gh_residency *residency, uint64_t start, uint64_t end);
/* Sets a flag for each page of a range of whole pages. Not with GH_RESIDENCY_SHARES. */
void gh_resident_pages(struct gh_residency *residency, uint64_t start, uint64_t end, bool *resident);
/* The end of the highest page in a range that MADV_GUARD_INSTALL has marked. 0 if there is none, and before
 * Linux 6.15, which does not tell. `start` is that of a page. */
uint64_t gh_guard_marker_below(struct gh_residency *residency, uint64_t start, uint64_t end);

#endif
