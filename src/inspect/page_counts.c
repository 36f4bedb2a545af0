#include "inspect/page_counts.h"

#include "base/sys.h"
#include "inspect/page_scan.h"
#include "inspect/snapshot.h"

enum { REGIONS = 64 };

struct counter {
    int pagemap;
    bool has_hugetlb;
    struct gh_lines *room;
};

static long count_present(const struct counter *counter, struct gh_mapping *mapping, uint64_t at,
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
            *(entry & GH_PAGE_EXCLUSIVE ? &mapping->private_bytes : &mapping->shared_bytes) += page_bytes;
        }
    }
    return 0;
}

static long count_region(const struct counter *counter, struct gh_mapping *mapping, const uint64_t *region) {
    uint64_t bytes = region[1] - region[0], kinds = region[2];
    if (kinds & (GH_SCAN_ZERO_PAGE | GH_SCAN_GUARD))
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
    return count_present(counter, mapping, region[0], region[1]);
}

static long count_mapping(const struct counter *counter, struct gh_mapping *mapping) {
    uint64_t regions[REGIONS][GH_SCAN_REGION_WORDS] = {0};
    struct gh_page_scan request = {.size = sizeof request,
                                   .start = mapping->start,
                                   .end = mapping->end,
                                   .regions = (uintptr_t)regions,
                                   .region_capacity = REGIONS,
                                   .any_of = GH_SCAN_PRESENT | GH_SCAN_SWAPPED,
                                   .returned = GH_SCAN_PRESENT | GH_SCAN_SWAPPED | GH_SCAN_ZERO_PAGE |
                                               GH_SCAN_HUGE | GH_SCAN_GUARD};
    for (long count = REGIONS; count == REGIONS && request.start < request.end;) {
        count = GH_SYSCALL(SYS_ioctl, counter->pagemap, GH_SCAN_IOCTL, &request);
        for (long i = 0; i < count; i++) {
            long error = count_region(counter, mapping, regions[i]);
            if (error)
                return error;
            request.start = regions[i][1];
        }
        if (count < 0)
            return count;
    }
    return 0;
}

int gh_count_pages(struct gh_mappings *mappings, const struct gh_mapping *whole,
                   const struct gh_source *source, struct gh_lines *room) {
    struct counter counter = {source->open(source, "pagemap"), whole->hugetlb_bytes > 0, room};
    if (counter.pagemap < 0)
        return counter.pagemap;
    double own_share = (double)gh_minus_or_zero(whole->pss_bytes, whole->private_bytes) /
                       (double)GH_MAX(whole->shared_bytes, UINT64_C(1));
    struct gh_mapping *list = mappings->list.data;
    long error = 0;
    for (size_t i = 0; i < gh_mappings_count(mappings) && !error; i++) {
        error = count_mapping(&counter, &list[i]);
        list[i].pss_bytes =
            list[i].private_bytes + (uint64_t)((double)list[i].shared_bytes * GH_MIN(own_share, 1.0));
    }
    GH_SYSCALL(SYS_close, counter.pagemap);
    return (int)error;
}
