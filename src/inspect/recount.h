/* The sizes of a running process's mappings without smaps, at a fraction of its cost.
 *
 * smaps looks up who else has each page. A process with no forked kin has all of its anonymous pages to
 * itself, so it is enough to see which are present. Only the pages of a mapped file that has changed are
 * looked up. The other files keep their figures from an earlier smaps. The flags that only smaps has stay
 * unset. */
#ifndef GH_INSPECT_RECOUNT_H
#define GH_INSPECT_RECOUNT_H

#include "inspect/mappings.h"

/* Copies what smaps has just given. */
void gh_recount_keep(struct gh_mappings *exact, const struct gh_mappings *mappings);
/* False if smaps must be read: the kernel lacks PAGEMAP_SCAN, the process has kin, swap or hugetlb pages, or
 * so many shared pages have come or gone that its PSS could be out by 1%. */
bool gh_recount(struct gh_mappings *mappings, const struct gh_mappings *exact, const struct gh_source *source,
                struct gh_lines *lines);

#endif
