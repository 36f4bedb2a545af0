#include "heap/pages/run.h"

#include "base/budget.h"
#include "base/sys.h"
#include "heap/common/mode.h"
#include "heap/pages/arena.h"
#include "heap/pages/guard.h"
#include "heap/pages/kernel.h"
#include "heap/pages/page_map.h"
#include "heap/pages/pages.h"

/* A program may free pages that it has protected or advised, and count on the allocator to unmap them. glibc
 * does so for a block from 128 KiB up that is larger than any such block freed before. Those runs get their
 * settings back, as do all such long ones that were asked to start on a page; the others cost no system call.
 */
static size_t resets_from_bytes = 128 * GH_KIB;

static bool needs_reset(size_t size_bytes, size_t alignment) {
    return size_bytes >= GH_LOAD(resets_from_bytes) ||
           (alignment > GH_MIN_ALIGNMENT && alignment >= gh_page_bytes() && size_bytes >= 128 * GH_KIB);
}

/* A long run has a guard on the page after its canary. That takes two system calls, so outside strict
 * hardening a program that allocates thousands of them a second gets as many as a budget allows. */
enum { GUARDED_FROM_BYTES = 128 << 10, GUARD_COST_US = 10, GUARDS_US_PER_MS = 5, GUARDS_BURST_US = 10000 };
static struct gh_budget guards_budget;

/* A guard splits a huge page for good, which slows the small blocks around it. So only a few are given up. */
static bool leave_huge_page(uintptr_t page) {
    enum { FIRST_SPLITS = 4, ONE_IN = 16 };
    static uint64_t splits;
    if (!(GH_LOAD(gh_arena_at(page)->huge_pages) & gh_huge_page_bit(page)))
        return true;
    if (GH_LOAD(splits) >= FIRST_SPLITS + GH_LOAD(gh_heap_books.blocks.used_units) / GH_HUGE_UNITS / ONE_IN)
        return false;
    GH_ADD(splits, 1);
    gh_kernel_split_huge_page(page);
    return true;
}

static void guard_end(struct gh_unit *run) {
    uintptr_t page = gh_align_up(run->base + run->size_bytes + gh_heap_books.canary_bytes, gh_page_bytes());
    run->mapping = 0;
    if (run->size_bytes < GUARDED_FROM_BYTES || run->isolated || !gh_guards_are_plentiful())
        return;
    if (!gh_mode.strict) {
        /* A program that has asked for its pages to stay must not fault, nor wait for the kernel. */
        if (GH_LOAD(gh_mode.kept_bytes) ||
            gh_budget_owed(&guards_budget, GUARDS_US_PER_MS) >= GUARDS_BURST_US || !leave_huge_page(page))
            return;
        gh_budget_spend(&guards_budget, GUARD_COST_US);
    }
    if (gh_guard_install(page, gh_page_bytes()))
        run->mapping = page;
    else
        gh_guard_forget(1);
}

bool gh_run_unguard(struct gh_unit *run) {
    if (!run->mapping)
        return true;
    if (!gh_guard_lift(run->mapping, gh_page_bytes()))
        return false;
    gh_guard_forget(1);
    run->mapping = 0;
    return true;
}

static size_t units_for(size_t size_bytes, bool isolated) {
    size_t bytes = size_bytes + gh_heap_books.canary_bytes;
    if (isolated || size_bytes >= GUARDED_FROM_BYTES)
        bytes = gh_align_up(bytes, gh_page_bytes()) + gh_page_bytes();
    return gh_align_up(bytes, GH_UNIT_BYTES) / GH_UNIT_BYTES;
}

unsigned gh_run_units(const struct gh_request *request) {
    size_t units = units_for(request->size_bytes, request->isolated);
    return request->alignment <= GH_UNIT_BYTES && units <= GH_RUN_MAX_UNITS ? (unsigned)units : 0;
}

struct gh_unit *gh_run_make(const struct gh_extent *extent, const struct gh_request *request) {
    if (request->isolated)
        gh_pages_clear(extent->dirty_start, extent->dirty_end);
    else if (request->zeroed)
        gh_pages_zero(extent, extent->base + request->size_bytes);
    struct gh_unit *run = gh_unit_at(extent->base);
    run->base = extent->base;
    run->size_bytes = request->size_bytes;
    run->size_class = GH_RUN_CLASS;
    run->units = (uint8_t)extent->units;
    run->isolated = request->isolated;
    run->resets = needs_reset(request->size_bytes, request->alignment);
    guard_end(run);
    GH_STORE(run->state, 0);
    GH_PUBLISH(run->kind, GH_UNIT_RUN);
    return run;
}

static void give_back_tail(const struct gh_unit *run, unsigned units) {
    uintptr_t base = run->base + gh_units_to_bytes(run->units);
    if (run->resets && !gh_kernel_reset(base, gh_units_to_bytes(units)))
        return;
    /* Under strict hardening every free slot must read as zeroes, whatever its pages held before. */
    bool clean = gh_mode.strict && gh_pages_clear(base, base + gh_units_to_bytes(units));
    gh_pages_give(base, units, clean ? GH_CLEAN : GH_USED);
}

bool gh_run_resize(struct gh_unit *run, size_t size_bytes) {
    size_t wanted = units_for(size_bytes, false);
    unsigned units = run->units;
    /* A slot holds a much smaller block with less waste. */
    if (wanted > GH_RUN_MAX_UNITS || size_bytes < GH_UNIT_BYTES / 2)
        return false;
    bool keeps_guard = wanted == units &&
                       run->base + size_bytes + gh_heap_books.canary_bytes <= run->mapping &&
                       size_bytes >= run->size_bytes;
    struct gh_extent more;
    if (wanted > units && !gh_pages_take_next(run->base + gh_units_to_bytes(units), (unsigned)wanted - units,
                                              GH_FOR_RUN, &more))
        return false;
    if (!keeps_guard && !gh_run_unguard(run)) {
        if (wanted > units)
            gh_pages_give(more.base, more.units, GH_USED);
        return false;
    }
    GH_STORE(run->units, (uint8_t)wanted);
    run->size_bytes = size_bytes;
    if (!keeps_guard)
        guard_end(run);
    run->resets |= needs_reset(size_bytes, 0);
    if (wanted < units)
        give_back_tail(run, units - (unsigned)wanted);
    return true;
}

bool gh_run_retire(struct gh_unit *run) {
    GH_STORE(run->kind, GH_UNIT_WAS_BLOCK);
    if (!gh_run_unguard(run))
        return false;
    if (GH_LIKELY(!run->resets))
        return true;
    if (run->size_bytes >= GH_LOAD(resets_from_bytes))
        GH_STORE(resets_from_bytes, gh_align_up(run->size_bytes + 1, gh_page_bytes()));
    gh_kernel_end_lock(run->base, gh_units_to_bytes(run->units), run->base + run->size_bytes / 2);
    return gh_kernel_reset(run->base, gh_units_to_bytes(run->units));
}
