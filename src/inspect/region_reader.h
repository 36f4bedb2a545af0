/* Lays the profile's record of the program's mappings over the kernel's list.
 *
 * The kernel's list decides what exists, and the claims what is the library's or a stack. What remains goes
 * to the site that mapped it, if the record has one that fits, and otherwise stays under the kernel's name.
 */
#ifndef GH_INSPECT_REGION_READER_H
#define GH_INSPECT_REGION_READER_H

#include "inspect/parts.h"
#include "inspect/stretches.h"

/* All zeroes is a new one. */
struct gh_region_reader {
    struct gh_buffer regions, totals;   /* copies of the books' arrays */
    struct gh_buffer sums;              /* of what each of `totals` holds now */
    struct gh_buffer pieces, stretches; /* of one mapping */
    struct gh_stretch_memory memory;
    struct gh_buffer shares, rows;
    uint8_t generation;
};

/* Copies the books at `address`. With 0, or if they cannot be read, there are no regions. `generation` is
 * that of the profile's books. False if there is no memory. */
bool gh_regions_read(struct gh_region_reader *reader, const struct gh_source *source, uintptr_t address,
                     uint64_t generation);
/* Fills the snapshot's rows and the parts that they make up, and adds the mappings to its sites, which must
 * just have been read. `claims` are settled. False if there is no memory. */
bool gh_regions_charge(struct gh_region_reader *reader, const struct gh_buffer *claims,
                       struct gh_residency *residency, struct gh_snapshot *snapshot);
void gh_region_reader_free(struct gh_region_reader *reader);

#endif
