/* The evidence: what the accesses that are looked at add to the counters of their instruction. */
#ifndef GH_ACCESS_FIELD_COUNTERS_H
#define GH_ACCESS_FIELD_COUNTERS_H

#include "access/field_groups.h"

/* Each gives the entry's index, or GH_NO_ENTRY if a table is full. */
long gh_instruction_of(const struct gh_access *access);
long gh_counter_of(const struct gh_access *access, const struct gh_location *place);

/* Counts `weight` accesses like this one. False if a table is full. */
bool gh_counter_add(struct gh_counter *counter, uint64_t offset, size_t bytes, uint64_t weight);

#endif
