#include "cli/symbols/ranges.h"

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

void gh_address_ranges_sort(struct gh_address_ranges *ranges) {
    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof *ranges->items, by_start);
    uint64_t reach = 0;
    for (size_t i = 0; i < ranges->count; i++)
        ranges->items[i].reach = reach = GH_MAX(reach, ranges->items[i].end);
}

const struct gh_address_range *gh_address_ranges_find(const struct gh_address_ranges *ranges,
                                                      uint64_t address) {
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low > 0 && ranges->items[low - 1].reach > address; low--)
        if (ranges->items[low - 1].end > address)
            return &ranges->items[low - 1];
    return NULL;
}
