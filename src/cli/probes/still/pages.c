#include "cli/probes/still/pages.h"

#include "base/sys.h"
#include "inspect/page_scan.h"

#include <unistd.h>

void gh_pages_open(struct gh_pages *pages, int memory, int pagemap) {
    pages->memory = memory;
    pages->pagemap = pagemap;
    pages->window = (struct gh_range){0};
}

void gh_pages_close(struct gh_pages *pages) {
    if (pages->memory >= 0)
        close(pages->memory);
    if (pages->pagemap >= 0)
        close(pages->pagemap);
    gh_pages_open(pages, -1, -1);
}

/* From Linux 6.7, a reservation of terabytes is crossed in one call. */
static uint64_t skip_untouched(const struct gh_pages *pages, uint64_t start, uint64_t end) {
    uint64_t found[GH_SCAN_REGION_WORDS] = {0};
    struct gh_page_scan request = {.size = sizeof request,
                                   .start = start,
                                   .end = gh_align_up(end, gh_page_bytes()),
                                   .regions = (uintptr_t)found,
                                   .region_capacity = 1,
                                   .max_pages = 1,
                                   .any_of = GH_SCAN_PRESENT | GH_SCAN_SWAPPED,
                                   .returned = GH_SCAN_PRESENT};
    long count = GH_SYSCALL(SYS_ioctl, pages->pagemap, GH_SCAN_IOCTL, &request);
    return count < 0 ? start : count == 0 ? end : GH_MAX(found[0], start);
}

static bool move_window(struct gh_pages *pages, uint64_t start, size_t page_bytes) {
    ssize_t bytes = pread(pages->pagemap, pages->entries, sizeof pages->entries,
                          (off_t)(start / page_bytes * sizeof(uint64_t)));
    pages->window =
        (struct gh_range){start, start + (uint64_t)GH_MAX(bytes, 0) / sizeof(uint64_t) * page_bytes};
    return bytes >= (ssize_t)sizeof(uint64_t);
}

struct gh_range gh_pages_next(struct gh_pages *pages, struct gh_range range, bool is_shared) {
    size_t page_bytes = gh_page_bytes();
    unsigned shift = gh_highest_bit(page_bytes);
    uint64_t first = range.end, at = gh_align_down(range.start, page_bytes);
    for (; at < range.end; at += page_bytes) {
        if (at < pages->window.start || at >= pages->window.end) {
            if (first < range.end)
                break;
            if (at > range.start + GH_WINDOW_PAGES * page_bytes)
                at = skip_untouched(pages, at, range.end);
            if (at >= range.end)
                break;
            if (!move_window(pages, at, page_bytes))
                return (struct gh_range){GH_MAX(at, range.start), range.end};
        }
        uint64_t entry = pages->entries[(at - pages->window.start) >> shift];
        if ((entry & (GH_PAGE_PRESENT | GH_PAGE_SWAPPED)) && (is_shared || !(entry & GH_PAGE_FILE)))
            first = GH_MIN(first, GH_MAX(at, range.start));
        else if (first < range.end)
            break;
    }
    return (struct gh_range){first, GH_MIN(at, range.end)};
}

bool gh_pages_read(const struct gh_pages *pages, uint64_t address, void *copy, size_t bytes) {
    return pread(pages->memory, copy, bytes, (off_t)address) == (ssize_t)bytes;
}
