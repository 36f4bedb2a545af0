/* Splits the resident bytes of each mapping among the parts of RSS.
 *
 * The kernel merges neighbouring anonymous mappings, so one of them may hold a large block, a stack and
 * memory of the program's own. Each owner therefore claims its ranges, and a mapping with several owners is
 * measured page by page. */
#ifndef GH_INSPECT_PARTS_H
#define GH_INSPECT_PARTS_H

#include "inspect/heap_reader.h"
#include "inspect/residency.h"
#include "inspect/snapshot.h"

struct gh_claim {
    uint64_t start, end;
    enum gh_part part; /* GH_PART_HEAP_LIVE stands for all four parts of the heap */
};

/* `claims` holds struct gh_claim. These give false if there is no memory. */
bool gh_claim_heap(struct gh_buffer *claims, const struct gh_heap_reader *heap);
bool gh_claim_ranges(struct gh_buffer *claims, const struct gh_profile_range *ranges, size_t count,
                     enum gh_part part);
/* Puts them in order. Where two overlap, the one that starts first keeps the bytes. */
void gh_claims_settle(struct gh_buffer *claims);
/* Adds the stacks of the threads in `ids` to settled claims, and settles them again. */
bool gh_claim_stacks(struct gh_buffer *claims, const struct gh_source *source, struct gh_residency *residency,
                     const struct gh_buffer *ids);

/* Fills `heap_bytes` and the parts after the heap's. Gives the total that smaps showed. */
uint64_t gh_split_mappings(const struct gh_buffer *claims, const struct gh_source *source,
                           struct gh_residency *residency, struct gh_rss *rss);
/* After that, makes the total, and notes how far it is from the kernel's. A deep reading gives the parts of
 * its census. */
void gh_add_up_parts(struct gh_snapshot *snapshot, const uint64_t *census_parts, uint64_t kernel_bytes);
/* The figures that are sums over all of smaps. */
void gh_copy_totals(struct gh_snapshot *snapshot, const struct gh_mappings *mappings);

#endif
