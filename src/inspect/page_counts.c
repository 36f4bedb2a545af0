#include "inspect/page_counts.h"

#include "base/sys.h"
#include "inspect/page_scan.h"
#include "inspect/snapshot.h"

#include <errno.h>

enum { REGIONS = 64 };

static long count_present(struct gh_page_counter *counter, struct gh_mapping *mapping, uint64_t at,
                          uint64_t end) {
    uint64_t page_bytes = gh_page_bytes(), entry = 0;
    while (at < end) {
        size_t wanted = GH_MIN((end - at) / page_bytes * sizeof entry, sizeof counter->room->text);
        long got = GH_SYSCALL(SYS_pread64, counter->pagemap, counter->room->text, wanted,
                              at / page_bytes * sizeof entry);
        if (got < (long)sizeof entry)
            return GH_MIN(got, 0);
        for (size_t i = 0; i + sizeof entry <= (size_t)got; i += sizeof entry, at += page_bytes) {
            __builtin_memcpy(&entry, counter->room->text + i, sizeof entry);
            if (!(entry & GH_PAGE_PRESENT))
                continue;
            mapping->resident_bytes += page_bytes;
            mapping->anonymous_bytes += entry & GH_PAGE_FILE ? 0 : page_bytes;
            counter->has_met_kin |= !(entry & (GH_PAGE_FILE | GH_PAGE_EXCLUSIVE));
            *(entry & GH_PAGE_EXCLUSIVE ? &mapping->private_bytes : &mapping->shared_bytes) += page_bytes;
        }
    }
    return 0;
}

static long count_region(struct gh_page_counter *counter, struct gh_mapping *mapping, const uint64_t *region,
                         bool with_owners) {
    uint64_t bytes = region[1] - region[0], kinds = region[2];
    if (kinds & GH_SCAN_ZERO_PAGE)
        return 0;
    if (kinds & GH_SCAN_SWAPPED) {
        mapping->swap_bytes += bytes;
        return 0;
    }
    if (kinds & GH_SCAN_HUGE && counter->has_hugetlb && mapping->inode) {
        mapping->hugetlb_bytes += bytes;
        return 0;
    }
    mapping->huge_bytes += kinds & GH_SCAN_HUGE ? bytes : 0;
    if (with_owners)
        return counter->lookups_left-- == 0 ? -E2BIG : count_present(counter, mapping, region[0], region[1]);
    mapping->resident_bytes += bytes;
    return 0;
}

/* Moves `*start` past the regions that it gives. */
static long scan(const struct gh_page_counter *counter, uint64_t *start, uint64_t end, uint64_t any_of,
                 uint64_t returned, uint64_t regions[REGIONS][GH_SCAN_REGION_WORDS]) {
    struct gh_page_scan request = {.size = sizeof request,
                                   .start = *start,
                                   .end = end,
                                   .regions = (uintptr_t)regions,
                                   .region_capacity = REGIONS,
                                   .any_of = any_of,
                                   .returned = any_of | returned};
    long count = GH_SYSCALL(SYS_ioctl, counter->pagemap, GH_SCAN_IOCTL, &request);
    *start = count == REGIONS ? regions[REGIONS - 1][1] : end;
    return count;
}

long gh_count_mapping(struct gh_page_counter *counter, struct gh_mapping *mapping, bool with_owners) {
    uint64_t regions[REGIONS][GH_SCAN_REGION_WORDS] = {0};
    for (uint64_t at = mapping->start; at < mapping->end;) {
        long count = scan(counter, &at, mapping->end, GH_SCAN_PRESENT | GH_SCAN_SWAPPED,
                          GH_SCAN_ZERO_PAGE | GH_SCAN_HUGE, regions);
        long error = GH_MIN(count, 0);
        for (long i = 0; i < count && !error; i++)
            error = count_region(counter, mapping, regions[i], with_owners);
        if (error)
            return error;
    }
    /* Guard markers look swapped. A kernel before 6.15 refuses a scan that names them. */
    for (uint64_t at = mapping->start; at < mapping->end && mapping->swap_bytes != 0;) {
        long count = scan(counter, &at, mapping->end, GH_SCAN_GUARD, 0, regions);
        for (long i = 0; i < count; i++)
            mapping->swap_bytes = gh_minus_or_zero(mapping->swap_bytes, regions[i][1] - regions[i][0]);
    }
    return 0;
}

uint64_t gh_pss_like(const struct gh_mapping *mapping, const struct gh_mapping *model) {
    double own_share =
        model->shared_bytes == 0
            ? 0.5
            : (double)gh_minus_or_zero(model->pss_bytes, model->private_bytes) / (double)model->shared_bytes;
    return mapping->private_bytes + (uint64_t)((double)mapping->shared_bytes * GH_MIN(own_share, 1.0));
}

int gh_count_pages(struct gh_mappings *mappings, const struct gh_mapping *whole,
                   const struct gh_source *source, struct gh_lines *room) {
    struct gh_page_counter counter = {.pagemap = source->open(source, "pagemap"),
                                      .has_hugetlb = whole->hugetlb_bytes > 0,
                                      .lookups_left = UINT64_MAX,
                                      .room = room};
    if (counter.pagemap < 0)
        return counter.pagemap;
    struct gh_mapping *list = mappings->list.data;
    long error = 0;
    for (size_t i = 0; i < gh_mappings_count(mappings) && !error; i++) {
        error = gh_count_mapping(&counter, &list[i], true);
        list[i].pss_bytes = gh_pss_like(&list[i], whole);
    }
    GH_SYSCALL(SYS_close, counter.pagemap);
    return (int)error;
}
