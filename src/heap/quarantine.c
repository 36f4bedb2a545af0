#include "heap/quarantine.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/block.h"
#include "heap/fast.h"
#include "heap/guard.h"
#include "heap/large.h"
#include "heap/run.h"
#include "heap/supply.h"

#include <string.h>

enum {
    /* Small enough that a slot is still in the processor's cache when it is checked. */
    STRICT_HELD_BYTES = 128 * 1024,
    /* Past this a block is checked even if it must still wait for allocations, ... */
    STRICT_CHECKED_BYTES = 1024 * 1024,
    /* ... and past this it leaves anyway. */
    STRICT_OVERFLOW_BYTES = 16 * 1024 * 1024,
    STRICT_UNITS = 2,
    /* A block without pages holds only addresses, and counts as this much whatever its size. */
    SEALED_BYTES = 32 * 1024,
};

/* What became of a run or large block as it entered. */
enum seal { OPEN, SEALED, SEALED_AND_CLEAN };

struct held {
    uintptr_t address : 62;
    uintptr_t seal : 2;
    uint32_t bytes;
    uint32_t allocations; /* of the thread, when it was freed */
};

struct gh_quarantine {
    uint32_t capacity;
    uint32_t oldest, count;
    uint32_t checked;       /* the oldest this many were found intact while they waited */
    size_t bytes;           /* of all that are held */
    size_t unchecked_bytes; /* by their full size, of those after the checked ones */
    struct held held[];
};

bool gh_slot_is_wiped(uintptr_t address, size_t slot_bytes) {
    typedef uint64_t pair __attribute__((vector_size(16)));
    pair any = {0};
    for (const pair *next = (const pair *)address; next < (const pair *)(address + slot_bytes); next++)
        any |= *next;
    return (any[0] | any[1]) == 0;
}

bool gh_quarantine_wants(const struct gh_block *block) {
    return gh_mode.strict || (gh_block_is_slot(block) && block->size_bytes > 0 &&
                              (int64_t)block->size_bytes <= gh_options.quarantine_max_chunk_size);
}

/* Scudo's shared part is divided among the threads that have a quarantine. */
static size_t budget_bytes(void) {
    size_t own_kb = (size_t)GH_MAX(gh_options.thread_local_quarantine_size_kb, 0);
    size_t shared_kb = (size_t)GH_MAX(gh_options.quarantine_size_kb, 0);
    if (GH_LIKELY(own_kb == 0 && shared_kb == 0))
        return STRICT_HELD_BYTES;
    return own_kb * GH_KIB + shared_kb * GH_KIB / GH_MAX(GH_LOAD(gh_heap_books.quarantines), 1U);
}

static struct gh_quarantine *create(void) {
    size_t wanted_bytes = budget_bytes() / GH_MIN_ALIGNMENT * sizeof(struct held);
    size_t units =
        GH_MIN(GH_MAX(wanted_bytes / GH_UNIT_BYTES, (size_t)STRICT_UNITS), (size_t)GH_RUN_MAX_UNITS);
    struct gh_extent extent;
    if (!gh_pool_take(&gh_heap_books.metadata, (unsigned)units, &extent))
        return NULL;
    struct gh_quarantine *quarantine = (struct gh_quarantine *)extent.base;
    quarantine->capacity = (uint32_t)((gh_units_to_bytes(units) - sizeof *quarantine) / sizeof(struct held));
    GH_ADD(gh_heap_books.quarantines, 1);
    return quarantine;
}

static struct held *nth(struct gh_quarantine *quarantine, uint32_t n) {
    uint32_t index = quarantine->oldest + n;
    return &quarantine->held[index < quarantine->capacity ? index : index - quarantine->capacity];
}

static size_t held_bytes(const struct held *held) {
    return held->seal == OPEN ? held->bytes : SEALED_BYTES;
}

static enum seal seal(const struct gh_block *block) {
    if (gh_block_is_slot(block)) {
        memset((void *)block->address, 0, block->room_bytes);
        return OPEN;
    }
    if (block->unit->kind == GH_UNIT_LARGE) {
        if (gh_large_release(block->unit))
            return SEALED;
        memset((void *)block->address, 0, block->size_bytes);
        return OPEN;
    }
    struct gh_extent extent = gh_dirty_extent(block->address, block->unit->units);
    gh_supply_clean(&extent);
    bool guarded = gh_guard_install(block->address, block->room_bytes);
    return guarded && !extent.dirty ? SEALED_AND_CLEAN : SEALED;
}

/* Describes a held block, and says whether anything wrote to it. */
static enum gh_fault inspect(const struct held *held, struct gh_block *block) {
    gh_heap_find(held->address, block);
    bool written =
        gh_mode.strict && gh_block_is_slot(block) && !gh_slot_is_wiped(block->address, block->room_bytes);
    return written ? GH_FAULT_WRITE_AFTER_FREE : GH_FAULT_NONE;
}

static enum gh_fault let_go(const struct held *held, struct gh_block *block) {
    enum gh_fault fault = inspect(held, block);
    if (GH_UNLIKELY(fault))
        return fault;
    if (GH_LIKELY(gh_block_is_slot(block)))
        gh_free_slot(block->address, &(struct gh_fast_slot){.span = block->unit, .state = block->state});
    else if (block->unit->kind == GH_UNIT_LARGE)
        gh_large_free(block->unit, held->seal != OPEN);
    else if (gh_guard_abandon(block->address, block->room_bytes))
        gh_run_free(block->unit, held->seal == SEALED_AND_CLEAN);
    return GH_FAULT_NONE;
}

static enum gh_fault let_oldest_go(struct gh_quarantine *quarantine, struct gh_block *block) {
    struct held held = *nth(quarantine, 0);
    quarantine->oldest = quarantine->oldest + 1 < quarantine->capacity ? quarantine->oldest + 1 : 0;
    quarantine->count--;
    quarantine->bytes -= held_bytes(&held);
    if (quarantine->checked)
        quarantine->checked--;
    else
        quarantine->unchecked_bytes -= held.bytes;
    return let_go(&held, block);
}

static bool oldest_may_go(struct gh_thread_heap *heap, size_t budget) {
    struct gh_quarantine *quarantine = heap->quarantine;
    const struct held *oldest = nth(quarantine, 0);
    size_t later_bytes = quarantine->bytes - held_bytes(oldest);
    if (quarantine->count == quarantine->capacity)
        return true;
    if (!gh_mode.strict)
        return quarantine->bytes > budget;
    bool waited = heap->allocations - oldest->allocations >= GH_STRICT_ALLOCATIONS;
    return later_bytes >= budget && (waited || later_bytes >= STRICT_OVERFLOW_BYTES);
}

static enum gh_fault settle(struct gh_thread_heap *heap, struct gh_block *block) {
    struct gh_quarantine *quarantine = heap->quarantine;
    size_t budget = budget_bytes();
    enum gh_fault fault = GH_FAULT_NONE;
    while (!fault && quarantine->count && oldest_may_go(heap, budget))
        fault = let_oldest_go(quarantine, block);
    size_t check_at_bytes = GH_MAX(budget, (size_t)STRICT_CHECKED_BYTES);
    while (!fault && quarantine->unchecked_bytes > check_at_bytes) {
        const struct held *held = nth(quarantine, quarantine->checked);
        if (quarantine->unchecked_bytes - held->bytes < check_at_bytes)
            break;
        quarantine->checked++;
        quarantine->unchecked_bytes -= held->bytes;
        fault = inspect(held, block);
    }
    return fault;
}

enum gh_fault gh_quarantine_put(struct gh_thread_heap *heap, struct gh_block *block) {
    /* Of two simultaneous frees only one may queue the block. */
    if (!gh_state_is_live(__atomic_exchange_n(block->state, GH_STATE_QUARANTINED, __ATOMIC_ACQ_REL)))
        return GH_FAULT_FREED;
    struct held held = {.address = block->address & gh_low_bits(62),
                        .seal = (gh_mode.strict ? seal(block) : OPEN) & 3U,
                        .bytes = (uint32_t)GH_MIN(block->room_bytes, (size_t)UINT32_MAX)};
    if (GH_UNLIKELY(!heap || (!heap->quarantine && !(heap->quarantine = create()))))
        return let_go(&held, block);

    struct gh_quarantine *quarantine = heap->quarantine;
    held.allocations = heap->allocations;
    *nth(quarantine, quarantine->count++) = held;
    quarantine->bytes += held_bytes(&held);
    quarantine->unchecked_bytes += held.bytes;
    return settle(heap, block);
}

enum gh_fault gh_quarantine_drain(struct gh_thread_heap *heap, struct gh_block *block) {
    enum gh_fault fault = GH_FAULT_NONE;
    while (!fault && heap->quarantine && heap->quarantine->count)
        fault = let_oldest_go(heap->quarantine, block);
    return fault;
}
