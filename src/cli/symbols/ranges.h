/* Address ranges that may overlap, for binary search. Starts zeroed; free `items` at the end. */
#ifndef GH_CLI_SYMBOLS_RANGES_H
#define GH_CLI_SYMBOLS_RANGES_H

#include "base/compiler.h"

struct gh_address_range {
    uint64_t start, end;
    uint64_t reach; /* the highest end up to here */
    uint64_t value;
};

struct gh_address_ranges {
    struct gh_address_range *items;
    size_t count, capacity;
};

void gh_address_ranges_add(struct gh_address_ranges *ranges, uint64_t start, uint64_t end, uint64_t value);
/* Call it after the last add. */
void gh_address_ranges_sort(struct gh_address_ranges *ranges);
/* Of the ranges that hold the address, the one that starts last; of equals, the lowest value. Or NULL. */
const struct gh_address_range *gh_address_ranges_find(const struct gh_address_ranges *ranges,
                                                      uint64_t address);

#endif
