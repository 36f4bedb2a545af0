#include "heap/run.h"

#include "base/sys.h"
#include "heap/mode.h"
#include "heap/page_map.h"
#include "heap/spare.h"
#include "heap/supply.h"

#include <string.h>

static size_t units_for(size_t size_bytes, bool isolated) {
    size_t bytes = size_bytes + GH_CANARY_BYTES;
    if (isolated)
        bytes = gh_align_up(bytes, gh_page_bytes()) + gh_page_bytes();
    return gh_align_up(bytes, GH_UNIT_BYTES) / GH_UNIT_BYTES;
}

bool gh_run_serves(const struct gh_request *request) {
    return request->alignment <= GH_UNIT_BYTES &&
           units_for(request->size_bytes, request->isolated) <= GH_RUN_MAX_UNITS;
}

/* Marks units as later ones of a run: whatever they held before is no longer what was last there. */
static void mark_tails(const struct gh_extent *extent, unsigned first) {
    struct gh_unit *units = gh_unit_at(extent->base);
    for (uint64_t left = gh_low_bits(extent->units) & ~gh_low_bits(first) & ~extent->run_tails; left;
         left &= left - 1) {
        units[gh_lowest_bit(left)].size_class = GH_RUN_CLASS;
        GH_STORE(units[gh_lowest_bit(left)].kind, GH_UNIT_RUN_TAIL);
    }
}

/* Units that are not dirty are zero already, and stay untouched. */
static void zero_dirty_units(const struct gh_extent *extent, size_t size_bytes) {
    for (uint64_t dirty = extent->dirty; dirty;) {
        size_t start = gh_units_to_bytes(gh_lowest_bit(dirty));
        uint64_t rest = dirty & (dirty + (dirty & -dirty));
        size_t bytes = gh_units_to_bytes(gh_count_bits(dirty ^ rest));
        if (start < size_bytes)
            memset((void *)(extent->base + start), 0, GH_MIN(bytes, size_bytes - start));
        dirty = rest;
    }
}

struct gh_unit *gh_run_allocate(struct gh_thread_heap *heap, const struct gh_request *request) {
    struct gh_extent extent;
    unsigned units = (unsigned)units_for(request->size_bytes, request->isolated);
    if (!gh_spare_take(heap, units, &extent) && !gh_supply_take(units, false, &extent))
        return NULL;
    if (request->isolated)
        gh_supply_clean(&extent);
    else if (request->zeroed)
        zero_dirty_units(&extent, request->size_bytes);

    struct gh_unit *run = gh_unit_at(extent.base);
    mark_tails(&extent, 1);
    run->base = extent.base;
    run->size_bytes = request->size_bytes;
    run->size_class = GH_RUN_CLASS;
    run->units = (uint8_t)extent.units;
    run->isolated = request->isolated;
    GH_STORE(run->state, 0);
    GH_PUBLISH(run->kind, GH_UNIT_RUN);
    GH_ADD(gh_heap_books.runs_popped, 1);
    return run;
}

static void give_back_tail(uintptr_t base, unsigned units) {
    struct gh_extent extent = gh_dirty_extent(base, units);
    /* Under strict hardening every free slot must read as zeroes, whatever its pages held before. */
    if (gh_mode.strict)
        gh_supply_clean(&extent);
    gh_supply_give(&extent, GH_RUN_CLASS);
}

bool gh_run_resize(struct gh_unit *run, size_t size_bytes) {
    size_t wanted = units_for(size_bytes, false);
    unsigned units = run->units;
    /* A slot holds a much smaller block with less waste. */
    if (wanted > GH_RUN_MAX_UNITS || size_bytes < GH_UNIT_BYTES / 2)
        return false;
    if (wanted > units) {
        struct gh_extent more;
        if (!gh_supply_take_next(run->base + gh_units_to_bytes(units), (unsigned)wanted - units, &more))
            return false;
        mark_tails(&more, 0);
    }
    GH_STORE(run->units, (uint8_t)wanted);
    run->size_bytes = size_bytes;
    if (wanted < units)
        give_back_tail(run->base + gh_units_to_bytes(wanted), units - (unsigned)wanted);
    return true;
}

static struct gh_extent retire(struct gh_unit *run) {
    GH_STORE(run->kind, GH_UNIT_WAS_BLOCK);
    return gh_extent_of_run(run->base, run->units);
}

void gh_run_free(struct gh_thread_heap *heap, struct gh_unit *run) {
    struct gh_extent extent = retire(run);
    /* Quick reuse is what a quarantine is there to prevent. */
    if (gh_mode.quarantine || !gh_spare_keep(heap, &extent))
        gh_supply_give(&extent, GH_RUN_CLASS);
}

void gh_run_free_to_pool(struct gh_unit *run, bool clean) {
    struct gh_extent extent = retire(run);
    if (clean)
        extent.dirty = 0;
    gh_supply_give(&extent, GH_RUN_CLASS);
}
