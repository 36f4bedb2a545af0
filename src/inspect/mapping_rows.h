/* Turns the pieces of a process's mappings into the few rows of a snapshot. */
#ifndef GH_INSPECT_MAPPING_ROWS_H
#define GH_INSPECT_MAPPING_ROWS_H

#include "inspect/mappings.h"
#include "inspect/snapshot.h"

/* What one stretch of a mapping adds to one part. */
struct gh_share {
    uint64_t key; /* set by gh_shares_add */
    const struct gh_mapping *mapping;
    uint64_t address, pieces, mapped_bytes, resident_bytes;
    uint32_t site; /* 0 for none */
    enum gh_part part;
};

/* These give false if there is no memory. */
bool gh_shares_add(struct gh_buffer *shares, const struct gh_mappings *mappings, struct gh_share share);
/* Uses up the shares. `rows` gets struct gh_mapping_row. */
bool gh_rows_of_shares(struct gh_buffer *rows, struct gh_buffer *shares, const struct gh_mappings *mappings);

#endif
