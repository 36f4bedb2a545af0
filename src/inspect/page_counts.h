/* What smaps says of each mapping, from pagemap instead. It needs PAGEMAP_SCAN. */
#ifndef GH_INSPECT_PAGE_COUNTS_H
#define GH_INSPECT_PAGE_COUNTS_H

#include "inspect/mappings.h"

/* Fills in the sizes of mappings that have none. `whole` has the process's, from smaps_rollup. Pagemap does
 * not say how many share a page, so the shared part of its PSS is spread evenly. Gives 0 or a negated error.
 */
int gh_count_pages(struct gh_mappings *mappings, const struct gh_mapping *whole,
                   const struct gh_source *source, struct gh_lines *room);

#endif
