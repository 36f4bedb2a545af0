#include "inspect/page_counts.h"

#include "base/sys.h"
#include "inspect/snapshot.h"

#include <errno.h>

/* The process cannot map or unmap during a scan, so this must not add much to one. */
static const uint64_t ahead_bytes = 16 * GH_MIB;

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

/* Of the region, only what is in the mapping. */
static long count_region(struct gh_page_counter *counter, struct gh_mapping *mapping, const uint64_t *region,
                         bool with_owners) {
    uint64_t start = GH_MAX(region[0], mapping->start), end = GH_MIN(region[1], mapping->end);
    uint64_t bytes = gh_minus_or_zero(end, start), kinds = region[2];
    if (bytes == 0 || kinds & GH_SCAN_ZERO_PAGE)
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
        return counter->lookups_left-- == 0 ? -E2BIG : count_present(counter, mapping, start, end);
    mapping->resident_bytes += bytes;
    return 0;
}

/* It ends sooner if there are many regions. One that fails covers nothing. */
static long scan(struct gh_page_counter *counter, uint64_t start, uint64_t end, uint64_t any_of,
                 uint64_t returned) {
    struct gh_scanned *scanned = &counter->scanned;
    struct gh_page_scan request = {.size = sizeof request,
                                   .start = start,
                                   .end = end,
                                   .regions = (uintptr_t)scanned->regions,
                                   .region_capacity = GH_COUNTED_REGIONS,
                                   .any_of = any_of,
                                   .returned = any_of | returned};
    long count = GH_SYSCALL(SYS_ioctl, counter->pagemap, GH_SCAN_IOCTL, &request);
    scanned->count = (size_t)GH_MAX(count, 0);
    scanned->start = count < 0 ? end : start;
    scanned->end = count == GH_COUNTED_REGIONS ? scanned->regions[count - 1][1] : end;
    return GH_MIN(count, 0);
}

/* They look swapped. A kernel before 6.15 refuses a scan that names them. */
static void leave_out_guard_markers(struct gh_page_counter *counter, struct gh_mapping *mapping) {
    struct gh_scanned *scanned = &counter->scanned;
    for (uint64_t at = mapping->start; at < mapping->end && mapping->swap_bytes != 0; at = scanned->end) {
        scan(counter, at, mapping->end, GH_SCAN_GUARD, 0);
        for (size_t i = 0; i < scanned->count; i++)
            mapping->swap_bytes =
                gh_minus_or_zero(mapping->swap_bytes, scanned->regions[i][1] - scanned->regions[i][0]);
    }
    scanned->start = scanned->end = 0;
}

/* Code is faulted in by scattered runs of pages. A look-up of owners passes over the pages between them
 * sooner than another is made. Moves `*index` past those that it joins. */
static void join_regions(const struct gh_scanned *scanned, size_t *index, uint64_t *region) {
    enum { GAP_BYTES = 512 << 10 };
    for (; *index < scanned->count && region[2] == GH_SCAN_PRESENT; ++*index) {
        const uint64_t *next = scanned->regions[*index];
        if (next[2] != GH_SCAN_PRESENT || next[0] - region[1] > GAP_BYTES)
            return;
        region[1] = next[1];
    }
}

long gh_count_mapping(struct gh_page_counter *counter, struct gh_mapping *mapping, bool with_owners) {
    const struct gh_scanned *scanned = &counter->scanned;
    long error = 0;
    for (uint64_t at = mapping->start; at < mapping->end && !error; at = scanned->end) {
        if (at < scanned->start || at >= scanned->end)
            error = scan(counter, at, GH_MAX(mapping->end, GH_MIN(at + ahead_bytes, counter->last_end)),
                         GH_SCAN_PRESENT | GH_SCAN_SWAPPED, GH_SCAN_ZERO_PAGE | GH_SCAN_HUGE);
        for (size_t i = 0; i < scanned->count && !error;) {
            uint64_t region[GH_SCAN_REGION_WORDS];
            __builtin_memcpy(region, scanned->regions[i++], sizeof region);
            if (with_owners && mapping->executable && mapping->kind == GH_MAPPING_FILE)
                join_regions(scanned, &i, region);
            error = count_region(counter, mapping, region, with_owners);
        }
    }
    if (!error && mapping->swap_bytes != 0)
        leave_out_guard_markers(counter, mapping);
    return error;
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
