/* Which group an address lies in, and the modules whose code and data are counted. */
#ifndef GH_ACCESS_FIELD_GROUPS_H
#define GH_ACCESS_FIELD_GROUPS_H

#include "access/field_tables.h"

struct gh_location {
    long group; /* or GH_NO_ENTRY, if the table is full */
    uint64_t offset;
};
struct gh_location gh_locate_access(const struct gh_access *access);

/* Gives the group of a new block. The caller adds it to the group's `blocks`. */
long gh_group_new_block(uintptr_t block, size_t size_bytes, const void *caller);

#endif
