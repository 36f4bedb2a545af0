#include "cli/symbols/ranges.h"

#include "base/search.h"
#include "cli/common/memory.h"

void gh_address_ranges_add(struct gh_address_ranges *ranges, uint64_t start, uint64_t end, uint64_t value) {
    /* Linkers move the ranges of code that they discard to address 0 or 1. */
    if (start > 1 && start < end)
        *GH_APPEND(ranges->items, ranges->count, ranges->capacity) =
            (struct gh_address_range){.start = start, .end = end, .value = value};
}

static int by_start(const void *left, const void *right) {
    const struct gh_address_range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value < b->value) - (a->value > b->value);
}

/* A compiler has tens of thousands of symbols, spread evenly enough. Dealing them into buckets by address
 * first leaves qsort a few at a time. */
static void sort_in_buckets(struct gh_address_ranges *ranges) {
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        lowest = GH_MIN(lowest, ranges->items[i].start);
        highest = GH_MAX(highest, ranges->items[i].start);
    }
    unsigned shift = 0;
    while ((highest - lowest) >> shift >= ranges->count)
        shift++;
    size_t *places = xcalloc(ranges->count + 1, sizeof *places);
    for (size_t i = 0; i < ranges->count; i++)
        places[((ranges->items[i].start - lowest) >> shift) + 1]++;
    for (size_t i = 0; i < ranges->count; i++)
        places[i + 1] += places[i];
    struct gh_address_range *sorted = xmalloc(ranges->count * sizeof *sorted);
    for (size_t i = 0; i < ranges->count; i++)
        sorted[places[(ranges->items[i].start - lowest) >> shift]++] = ranges->items[i];
    for (size_t i = 0, first = 0; i < ranges->count; first = places[i++])
        if (places[i] - first > 1)
            qsort(sorted + first, places[i] - first, sizeof *sorted, by_start);
    free(places);
    free(ranges->items);
    ranges->items = sorted;
    ranges->capacity = ranges->count;
}

void gh_address_ranges_sort(struct gh_address_ranges *ranges) {
    if (ranges->count > 1)
        sort_in_buckets(ranges);
    uint64_t reach = 0;
    for (size_t i = 0; i < ranges->count; i++)
        ranges->items[i].reach = reach = GH_MAX(reach, ranges->items[i].end);
}

const struct gh_address_range *gh_address_ranges_find(const struct gh_address_ranges *ranges,
                                                      uint64_t address) {
    size_t rank = GH_RANK(ranges->items, ranges->count, start, address);
    for (; rank > 0 && ranges->items[rank - 1].reach > address; rank--)
        if (ranges->items[rank - 1].end > address)
            return &ranges->items[rank - 1];
    return NULL;
}
