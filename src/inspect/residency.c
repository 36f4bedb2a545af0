#include "inspect/residency.h"

#include "base/sys.h"
#include "inspect/page_scan.h"
#include "inspect/snapshot.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

/* What a walk over [start, end) has found. */
struct tally {
    uint64_t start, end;
    uint64_t bytes;
    bool *flags; /* or NULL */
};

static void add_resident(const struct gh_residency *residency, struct tally *tally, uint64_t start,
                         uint64_t end) {
    start = GH_MAX(start, tally->start);
    end = GH_MIN(end, tally->end);
    if (start >= end)
        return;
    tally->bytes += end - start;
    if (tally->flags)
        memset(tally->flags + ((start - tally->start) >> residency->page_shift), true,
               (end - start) >> residency->page_shift);
}

/* Gives the number of regions in the batch, and moves `*start` to where the scan stopped. */
static long scan_once(struct gh_residency *residency, uint64_t *start, uint64_t end) {
    struct gh_page_scan request = {.size = sizeof request,
                                   .start = *start,
                                   .end = end,
                                   .regions = (uintptr_t)residency->batch,
                                   .region_capacity = GH_RESIDENCY_BATCH / GH_SCAN_REGION_WORDS,
                                   .inverted = GH_SCAN_ZERO_PAGE,
                                   .required = GH_SCAN_PRESENT | GH_SCAN_ZERO_PAGE,
                                   .returned = GH_SCAN_PRESENT};
    long regions = GH_SYSCALL(SYS_ioctl, residency->descriptor, GH_SCAN_IOCTL, &request);
    *start = request.walk_end > *start ? request.walk_end : end;
    /* Some kernels give a `walk_end` that lies before the last region. */
    if (regions > 0)
        *start = GH_MAX(*start, residency->batch[(regions - 1) * GH_SCAN_REGION_WORDS + 1]);
    return regions;
}

static void walk_by_scan(struct gh_residency *residency, struct tally *tally, uint64_t start, uint64_t end) {
    while (start < end) {
        long regions = scan_once(residency, &start, end);
        for (long i = 0; i < regions; i++)
            add_resident(residency, tally, residency->batch[i * GH_SCAN_REGION_WORDS],
                         residency->batch[i * GH_SCAN_REGION_WORDS + 1]);
    }
}

/* Fills the batch with the pagemap entries from `start` on. Gives their number, or 0 on an error. */
static size_t read_entries(struct gh_residency *residency, uint64_t start, uint64_t end) {
    size_t count = GH_MIN((end - start) >> residency->page_shift, (uint64_t)GH_RESIDENCY_BATCH);
    if (residency->method == GH_RESIDENCY_PAGEMAP) {
        long bytes =
            GH_SYSCALL(SYS_pread64, residency->descriptor, residency->batch, count * sizeof(uint64_t),
                       (start >> residency->page_shift) * sizeof(uint64_t));
        return (size_t)GH_MAX(bytes, 0) / sizeof(uint64_t);
    }
    const unsigned char *present = (const unsigned char *)residency->batch;
    if (GH_SYSCALL(SYS_mincore, start, count << residency->page_shift, residency->batch) < 0)
        return 0;
    for (size_t i = count; i-- > 0;)
        residency->batch[i] = present[i] & 1 ? GH_PAGE_PRESENT : 0;
    return count;
}

static bool is_present(uint64_t entry) {
    return (entry & (GH_PAGE_PRESENT | GH_PAGE_FILE)) == GH_PAGE_PRESENT;
}

static void reconcile(struct gh_residency *residency, struct gh_mapping *mapping) {
    uint64_t exclusive_pages = 0;
    size_t count;
    for (uint64_t at = mapping->start;
         at < mapping->end && (count = read_entries(residency, at, mapping->end)) > 0;
         at += count << residency->page_shift)
        for (size_t i = 0; i < count; i++)
            if (is_present(residency->batch[i]))
                ++*(residency->batch[i] & GH_PAGE_EXCLUSIVE ? &exclusive_pages : &mapping->doubtful_pages);
    uint64_t shared_pages =
        gh_minus_or_zero(mapping->resident_bytes >> residency->page_shift, exclusive_pages);
    mapping->real_pages = GH_MIN(shared_pages, mapping->doubtful_pages);
    mapping->reconciled = true;
}

/* Where only some doubtful pages are real, those are spread evenly, which keeps the mapping's total right. */
static bool is_real(struct gh_mapping *mapping) {
    mapping->carry += mapping->real_pages;
    if (mapping->real_pages == 0 || mapping->carry < mapping->doubtful_pages)
        return false;
    mapping->carry -= mapping->doubtful_pages;
    return true;
}

static void walk_mapping(struct gh_residency *residency, struct tally *tally, struct gh_mapping *mapping,
                         uint64_t at, uint64_t end) {
    uint64_t page_bytes = UINT64_C(1) << residency->page_shift;
    for (size_t count; at < end && (count = read_entries(residency, at, end)) > 0;)
        for (size_t i = 0; i < count; i++, at += page_bytes) {
            uint64_t entry = residency->batch[i];
            if (!is_present(entry))
                continue;
            if (!(entry & GH_PAGE_EXCLUSIVE) && !mapping->reconciled) {
                reconcile(residency, mapping);
                break; /* the batch is gone: read it again from this page */
            }
            if (entry & GH_PAGE_EXCLUSIVE || is_real(mapping))
                add_resident(residency, tally, at, at + page_bytes);
        }
}

static void walk_ranges(const struct gh_residency *residency, struct tally *tally) {
    const struct gh_resident_range *ranges = residency->ranges->data;
    size_t count = GH_BUFFER_COUNT(*residency->ranges, struct gh_resident_range);
    size_t rank = gh_buffer_rank(residency->ranges, sizeof *ranges, tally->start);
    for (size_t i = rank > 0 ? rank - 1 : 0; i < count && ranges[i].start < tally->end; i++)
        add_resident(residency, tally, ranges[i].start, ranges[i].end);
}

/* Rounded in this way, the shares of a mapping's pieces add up to its Rss. */
static uint64_t share_below(const struct gh_mapping *mapping, uint64_t address) {
    if (address >= mapping->end)
        return mapping->resident_bytes;
    double share =
        (double)gh_minus_or_zero(address, mapping->start) / (double)(mapping->end - mapping->start);
    return gh_align_down(
        (uint64_t)(share * (double)GH_MIN(mapping->resident_bytes, mapping->end - mapping->start)),
        gh_page_bytes());
}

static void walk(struct gh_residency *residency, struct tally *tally) {
    uint64_t page_bytes = UINT64_C(1) << residency->page_shift;
    uint64_t start = gh_align_down(tally->start, page_bytes);
    uint64_t end = gh_align_up(tally->end, page_bytes);
    if (tally->start >= tally->end)
        return;
    if (residency->method == GH_RESIDENCY_RANGES) {
        walk_ranges(residency, tally);
        return;
    }
    if (residency->method == GH_RESIDENCY_SCAN) {
        walk_by_scan(residency, tally, start, end);
        return;
    }
    for (struct gh_mapping *mapping;
         (mapping = gh_mapping_from(residency->mappings, start)) && mapping->start < end;
         start = mapping->end)
        if (residency->method == GH_RESIDENCY_SHARES)
            tally->bytes += share_below(mapping, end) - share_below(mapping, start);
        else if (mapping->resident_bytes > 0)
            walk_mapping(residency, tally, mapping, GH_MAX(start, mapping->start), GH_MIN(end, mapping->end));
}

int gh_residency_open(struct gh_residency *residency, const struct gh_source *source,
                      struct gh_mappings *mappings) {
    residency->mappings = mappings;
    residency->page_shift = gh_lowest_bit(gh_page_bytes());
    residency->descriptor = source->open(source, "pagemap");
    if (residency->descriptor == -ENOENT && !source->is_self) {
        residency->method = GH_RESIDENCY_SHARES;
        return 0;
    }
    if (residency->descriptor < 0) {
        residency->method = GH_RESIDENCY_MINCORE;
        return source->is_self ? 0 : residency->descriptor;
    }
    uint64_t start = 0;
    residency->method =
        scan_once(residency, &start, gh_page_bytes()) < 0 ? GH_RESIDENCY_PAGEMAP : GH_RESIDENCY_SCAN;
    return 0;
}

void gh_residency_of_ranges(struct gh_residency *residency, const struct gh_buffer *ranges,
                            struct gh_mappings *mappings) {
    residency->method = GH_RESIDENCY_RANGES;
    residency->descriptor = -1;
    residency->page_shift = gh_lowest_bit(gh_page_bytes());
    residency->mappings = mappings;
    residency->ranges = ranges;
}

void gh_residency_close(struct gh_residency *residency) {
    if (residency->descriptor >= 0)
        GH_SYSCALL(SYS_close, residency->descriptor);
}

uint64_t gh_resident_bytes(struct gh_residency *residency, uint64_t start, uint64_t end) {
    struct tally tally = {.start = start, .end = end};
    walk(residency, &tally);
    return tally.bytes;
}

void gh_resident_pages(struct gh_residency *residency, uint64_t start, uint64_t end, bool *resident) {
    struct tally tally = {.start = start, .end = end, .flags = resident};
    memset(resident, false, (end - start) >> residency->page_shift);
    walk(residency, &tally);
}

uint64_t gh_guard_marker_below(struct gh_residency *residency, uint64_t start, uint64_t end) {
    const uint64_t step_bytes = 2 * GH_MIB; /* its markers fit in one batch */
    _Static_assert(GH_RESIDENCY_BATCH / GH_SCAN_REGION_WORDS >= 2 * GH_MIB / (4 * GH_KIB) / 2, "");
    end = gh_align_down(end, gh_page_bytes());
    for (uint64_t from; residency->method == GH_RESIDENCY_SCAN && end > start; end = from) {
        from = end - GH_MIN(end - start, step_bytes);
        struct gh_page_scan request = {.size = sizeof request,
                                       .start = from,
                                       .end = end,
                                       .regions = (uintptr_t)residency->batch,
                                       .region_capacity = GH_RESIDENCY_BATCH / GH_SCAN_REGION_WORDS,
                                       .required = GH_SCAN_GUARD,
                                       .returned = GH_SCAN_GUARD};
        long regions = GH_SYSCALL(SYS_ioctl, residency->descriptor, GH_SCAN_IOCTL, &request);
        if (regions != 0)
            return regions > 0 ? residency->batch[(regions - 1) * GH_SCAN_REGION_WORDS + 1] : 0;
    }
    return 0;
}
