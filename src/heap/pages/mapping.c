#include "heap/pages/mapping.h"

#include "base/known_pages.h"
#include "base/sys.h"
#include "heap/common/canary.h"
#include "heap/pages/guard.h"
#include "heap/pages/kernel.h"
#include "heap/pages/large_cache.h"
#include "heap/pages/page_map.h"
#include "heap/pages/pages.h"

#include <errno.h>

static uintptr_t outer_start(const struct gh_large_mapping *mapping) {
    return mapping->start - gh_page_bytes();
}

static size_t outer_bytes(size_t bytes) {
    return bytes + 2 * gh_page_bytes();
}

static size_t units_for(size_t bytes) {
    return gh_align_up(outer_bytes(bytes), GH_UNIT_BYTES) / GH_UNIT_BYTES;
}

static void guard_end(struct gh_large_mapping *mapping) {
    uintptr_t end = mapping->start + mapping->bytes;
    mapping->guarded = gh_guard_install(end, gh_page_bytes());
    /* A guard keeps the 2 MiB around it from becoming a huge page, and so the canary from faulting one in. */
    if (end % GH_HUGE_BYTES == 0 || !mapping->guarded)
        gh_advise((void *)outer_start(mapping), outer_bytes(mapping->bytes), MADV_NOHUGEPAGE);
}

static void guard_both_ends(struct gh_large_mapping *mapping) {
    gh_guard_install(outer_start(mapping), gh_page_bytes());
    guard_end(mapping);
}

/* ---- In the pool ---- */

static enum gh_unmap_reason reason_for_own_mapping(size_t bytes) {
    enum gh_unmap_reason reason = gh_large_cache_refusal(bytes);
    return reason == GH_UNMAP_REASON_COUNT && units_for(bytes) > GH_POOL_MAX_UNITS ? GH_UNMAP_ENTRY_TOO_LARGE
                                                                                   : reason;
}

static uintptr_t take_pooled(size_t bytes, enum gh_contents contents) {
    struct gh_extent extent;
    if (!gh_pages_take((unsigned)units_for(bytes), GH_FOR_LARGE, &extent))
        return 0;
    if (contents == GH_FRESH_PAGES)
        gh_pages_clear(extent.dirty_start, extent.dirty_end);
    else if (contents == GH_ZEROES)
        gh_pages_zero(&extent, extent.base + gh_page_bytes() + bytes);
    return extent.base;
}

/* Units that may still fault are never used again. */
static bool reset(uintptr_t base, size_t units) {
    if (gh_kernel_reset(base, gh_units_to_bytes(units)) && gh_guard_clear(base, gh_units_to_bytes(units)))
        return true;
    gh_advise((void *)base, gh_units_to_bytes(units), MADV_DONTNEED);
    return false;
}

static bool resize_pooled(struct gh_large_mapping *mapping, size_t bytes) {
    uintptr_t base = outer_start(mapping);
    size_t old_units = units_for(mapping->bytes), units = units_for(bytes);
    struct gh_extent more = {0};
    if (units > old_units && (reason_for_own_mapping(bytes) != GH_UNMAP_REASON_COUNT ||
                              !gh_pages_take_next(base + gh_units_to_bytes(old_units),
                                                  (unsigned)(units - old_units), GH_FOR_LARGE, &more)))
        return false;
    if (!gh_guard_remove(mapping->start + mapping->bytes, gh_page_bytes())) {
        if (more.units)
            gh_pages_give(more.base, more.units, GH_USED);
        guard_end(mapping);
        mapping->guarded = true;
        return false;
    }
    if (units < old_units && reset(base + gh_units_to_bytes(units), old_units - units))
        gh_pages_give(base + gh_units_to_bytes(units), (unsigned)(old_units - units), GH_USED);
    mapping->bytes = bytes;
    guard_end(mapping);
    return true;
}

/* ---- Of its own ---- */

/* After a fork, pages that were guards stay kernel mappings of their own. Gives the new outer start. */
static char *move_without_guards(const struct gh_large_mapping *mapping, size_t bytes) {
    size_t page_bytes = gh_page_bytes();
    /* The kernel may unmap the target before it finds that the source is not one mapping, so ask first. */
    if (bytes <= mapping->bytes ||
        GH_SYSCALL(SYS_mremap, mapping->start, mapping->bytes, mapping->bytes + page_bytes, 0) != -ENOMEM)
        return NULL;
    char *start = gh_map(NULL, outer_bytes(bytes), PROT_READ | PROT_WRITE, 0);
    if (!start)
        return NULL;
    gh_forget_pages(mapping->start, mapping->bytes);
    bool moved = GH_SYSCALL(SYS_mremap, mapping->start, mapping->bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                            start + page_bytes) > 0;
    /* What lies between these two may be somebody else's by now. */
    gh_unmap(moved ? (char *)outer_start(mapping) : start, page_bytes);
    gh_unmap(moved ? (char *)mapping->start + mapping->bytes : start + page_bytes + bytes, page_bytes);
    return moved ? start : NULL;
}

static bool resize_own(struct gh_large_mapping *mapping, size_t bytes) {
    /* mremap takes one kernel mapping, and the old end must not stay a guard. */
    bool front_open = gh_guard_remove(outer_start(mapping), gh_page_bytes());
    bool back_open = gh_guard_remove(mapping->start + mapping->bytes, gh_page_bytes());
    char *start = front_open && back_open ? gh_remap((void *)outer_start(mapping),
                                                     outer_bytes(mapping->bytes), outer_bytes(bytes))
                                          : NULL;
    if (!start && front_open && back_open)
        start = move_without_guards(mapping, bytes);
    if (start) {
        GH_ADD(gh_heap_books.release.faulted_bytes, bytes - GH_MIN(bytes, mapping->bytes));
        mapping->start = (uintptr_t)start + gh_page_bytes();
        mapping->bytes = bytes;
    }
    guard_both_ends(mapping);
    mapping->guarded |= !start && !back_open;
    return start != NULL;
}

bool gh_mapping_seal(const struct gh_large_mapping *mapping) {
    GH_ASSERT(!gh_mapping_is_pooled(mapping));
    return gh_map((void *)outer_start(mapping), outer_bytes(mapping->bytes), PROT_NONE, MAP_FIXED) != NULL;
}

/* ---- Either ---- */

bool gh_mapping_create(struct gh_large_mapping *mapping, size_t bytes, enum gh_contents contents,
                       bool is_own) {
    enum gh_unmap_reason reason = reason_for_own_mapping(bytes);
    reason = is_own && reason == GH_UNMAP_REASON_COUNT ? GH_UNMAP_ENTRY_TOO_LARGE : reason;
    uintptr_t base = reason == GH_UNMAP_REASON_COUNT ? take_pooled(bytes, contents) : 0;
    if (!base) {
        reason = reason == GH_UNMAP_REASON_COUNT ? GH_UNMAP_OUT_OF_MEMORY : reason;
        /* Without MAP_NORESERVE, so that the kernel refuses an absurd size as it does for glibc. */
        base = (uintptr_t)gh_map(NULL, outer_bytes(bytes), PROT_READ | PROT_WRITE, 0);
        if (!base)
            return false;
        GH_ADD(gh_heap_books.release.faulted_bytes, bytes);
    }
    *mapping = (struct gh_large_mapping){base + gh_page_bytes(), bytes, false, reason};
    guard_both_ends(mapping);
    return true;
}

void gh_mapping_destroy(const struct gh_large_mapping *mapping, uintptr_t canary) {
    uintptr_t base = outer_start(mapping);
    gh_guard_forget(2);
    if (!gh_mapping_is_pooled(mapping)) {
        GH_ADD(gh_heap_books.large.unmaps[mapping->unmap_reason], 1);
        /* At the limit of mappings the kernel cannot split one; the pages can still go. */
        if (!gh_unmap((void *)base, outer_bytes(mapping->bytes)))
            gh_advise((void *)base, outer_bytes(mapping->bytes), MADV_DONTNEED);
    } else if (reset(base, units_for(mapping->bytes))) {
        if (canary)
            gh_kernel_end_lock(base, gh_units_to_bytes(units_for(mapping->bytes)), canary - 1);
        /* Only a write makes a page resident, and a block that ends at its guard has no canary. */
        if (canary && gh_canary_read(canary))
            gh_canary_write(canary, 0);
        gh_pages_give_large(base, (unsigned)units_for(mapping->bytes), mapping->start, mapping->bytes);
    } else {
        GH_ADD(gh_heap_books.large.unmaps[GH_UNMAP_REFUSED], 1);
    }
}

bool gh_mapping_resize(struct gh_large_mapping *mapping, size_t bytes) {
    return gh_mapping_is_pooled(mapping) ? resize_pooled(mapping, bytes) : resize_own(mapping, bytes);
}
