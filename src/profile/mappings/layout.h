/* The books of the program's own mappings, as the collector reads them.
 *
 * A reader copies gh_mapping_books, then the two arrays, and then looks at `version` again: if that was odd
 * or has changed, entries may be missing, doubled or torn. An entry may also be stale, since a raw munmap
 * goes unseen. So a reader believes an entry only as far as the kernel's list agrees with it. */
#ifndef GH_PROFILE_MAPPINGS_LAYOUT_H
#define GH_PROFILE_MAPPINGS_LAYOUT_H

#include "base/compiler.h"

enum { GH_MAX_REGIONS = 1 << 18, GH_MAX_MAPPING_SITES = 1 << 18, GH_MAX_THINNING = 12 };

/* What the kernel's list must show at a region. */
enum gh_backing {
    GH_BACKING_ANY,
    GH_BACKING_PRIVATE, /* anonymous */
    GH_BACKING_SHARED,  /* anonymous */
    GH_BACKING_FILE,
};

/* What is left, in one piece, of a mapping that was sampled. */
struct gh_region {
    uint64_t start, end;
    uint64_t origin; /* of a file: the address at which its first byte would be */
    uint64_t serial; /* rises with each region that is added */
    uint32_t site;
    uint8_t backing;    /* enum gh_backing */
    uint8_t thinning;   /* it stands for 2 to this power mappings like it */
    uint8_t generation; /* of the process that mapped it, as in gh_sample */
};

/* All that one stack has ever mapped. Bytes and calls are weighted. */
struct gh_mapping_site {
    uint64_t site;
    uint64_t bytes, calls, samples;
};

struct gh_mapping_array {
    void *items;
    uint64_t count, capacity;
};

/* Pages that the program has passed to madvise. They may have been unmapped since. */
struct gh_advised {
    uint64_t start, end; /* it counts only if `start` is not 0 */
};

struct gh_advice_books {
    struct gh_advised undumped[64];  /* MADV_DONTDUMP, in no order */
    struct gh_advised more_undumped; /* around all that found no room there */
    struct gh_advised marked;        /* around all of its guard markers */
};

struct gh_mapping_books {
    uint64_t version; /* odd during a change */
    uint64_t serial;  /* of the newest region */
    /* struct gh_region: apart, and by falling address, which is how the kernel hands addresses out */
    struct gh_mapping_array regions;
    struct gh_mapping_array sites;        /* struct gh_mapping_site, by rising site */
    const struct gh_advice_books *advice; /* NULL until it has anything */
};

#endif
