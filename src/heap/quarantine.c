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
    STRICT_HELD_BYTES = 64 * 1024,
    /* Past this a block is checked even if it must still wait for allocations, ... */
    STRICT_CHECKED_BYTES = 1024 * 1024,
    /* ... and past this it leaves anyway. */
    STRICT_OVERFLOW_BYTES = 16 * 1024 * 1024,
    STRICT_UNITS = 2,
    /* A block without pages holds only addresses, and counts as this much whatever its size. */
    SEALED_BYTES = 32 * 1024,
};

/* What a held block is: a slot, or a run or large block in one of three conditions. */
enum seal { SLOT, OPEN, SEALED, SEALED_AND_CLEAN };

struct held {
    uintptr_t address;
    uint32_t bytes;
    uint16_t allocations; /* of the thread, when it was freed; a wrap only makes it wait longer */
    uint16_t seal;
};

struct gh_quarantine {
    uint32_t capacity;
    uint32_t oldest, count;
    uint32_t checked;       /* the oldest this many were found intact while they waited */
    size_t bytes;           /* of all that are held */
    size_t unchecked_bytes; /* by their full size, of those after the checked ones */
    size_t budget_bytes;
    struct held held[];
};

bool gh_quarantine_wants(const struct gh_block *block) {
    return gh_mode.strict || (gh_block_is_slot(block) && block->size_bytes > 0 &&
                              (int64_t)block->size_bytes <= gh_options.quarantine_max_chunk_size);
}

/* Scudo's shared part is divided among the threads that have a quarantine. */
static size_t budget_bytes(void) {
    size_t own_kb = (size_t)GH_MAX(gh_options.thread_local_quarantine_size_kb, 0);
    size_t shared_kb = (size_t)GH_MAX(gh_options.quarantine_size_kb, 0);
    if (own_kb == 0 && shared_kb == 0)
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
    quarantine->budget_bytes = budget_bytes();
    return quarantine;
}

static struct held *nth(struct gh_quarantine *quarantine, uint32_t n) {
    uint32_t index = quarantine->oldest + n;
    return &quarantine->held[index < quarantine->capacity ? index : index - quarantine->capacity];
}

static size_t held_bytes(const struct held *held) {
    return held->seal < SEALED ? held->bytes : SEALED_BYTES;
}

static enum seal seal(const struct gh_block *block) {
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

/* Whether anything wrote to a held block. If so, describes it. */
GH_INLINE enum gh_fault inspect(struct held held, struct gh_block *block) {
    if (held.seal != SLOT || !gh_mode.strict || GH_LIKELY(gh_slot_is_wiped(held.address, held.bytes)))
        return GH_FAULT_NONE;
    gh_heap_find(held.address, block);
    return GH_FAULT_WRITE_AFTER_FREE;
}

GH_NOINLINE static void let_whole_go(uintptr_t address, enum seal seal) {
    struct gh_unit *unit = gh_unit_at(address);
    if (unit->kind == GH_UNIT_LARGE)
        gh_large_free(unit, seal != OPEN);
    else if (gh_guard_abandon(address, gh_units_to_bytes(unit->units)))
        gh_run_free_to_pool(unit, seal == SEALED_AND_CLEAN);
}

GH_INLINE enum gh_fault let_go(struct held held, struct gh_block *block) {
    if (GH_UNLIKELY(held.seal != SLOT)) {
        let_whole_go(held.address, held.seal);
        return GH_FAULT_NONE;
    }
    enum gh_fault fault = inspect(held, block);
    if (GH_LIKELY(!fault)) {
        struct gh_unit *span = gh_span_at(held.address);
        gh_clear_slot(span, &span->states[(held.address - span->base) * span->reciprocal >> 32]);
    }
    return fault;
}

GH_INLINE enum gh_fault let_oldest_go(struct gh_quarantine *quarantine, struct gh_block *block) {
    struct held held = quarantine->held[quarantine->oldest];
    if (GH_UNLIKELY(++quarantine->oldest == quarantine->capacity)) {
        quarantine->oldest = 0;
        quarantine->budget_bytes = budget_bytes();
    }
    quarantine->count--;
    quarantine->bytes -= held_bytes(&held);
    if (GH_UNLIKELY(quarantine->checked))
        quarantine->checked--;
    else
        quarantine->unchecked_bytes -= held.bytes;
    return let_go(held, block);
}

GH_INLINE bool oldest_may_go(const struct gh_quarantine *quarantine, uint16_t allocations) {
    const struct held *oldest = &quarantine->held[quarantine->oldest];
    if (quarantine->count == quarantine->capacity)
        return true;
    if (quarantine->bytes <= quarantine->budget_bytes)
        return false;
    return (uint16_t)(allocations - oldest->allocations) >= GH_STRICT_ALLOCATIONS || !gh_mode.strict ||
           quarantine->bytes - held_bytes(oldest) >= STRICT_OVERFLOW_BYTES;
}

/* Checks the blocks that must still wait for allocations, although much has been freed since. */
GH_NOINLINE static enum gh_fault check_waiting(struct gh_quarantine *quarantine, struct gh_block *block) {
    size_t check_at_bytes = GH_MAX(quarantine->budget_bytes, (size_t)STRICT_CHECKED_BYTES);
    enum gh_fault fault = GH_FAULT_NONE;
    while (!fault && quarantine->checked < quarantine->count) {
        const struct held *held = nth(quarantine, quarantine->checked);
        if (quarantine->unchecked_bytes - held->bytes < check_at_bytes)
            break;
        quarantine->checked++;
        quarantine->unchecked_bytes -= held->bytes;
        fault = inspect(*held, block);
    }
    return fault;
}

GH_INLINE enum gh_fault hold(struct gh_thread_heap *heap, struct held held, struct gh_block *block) {
    struct gh_quarantine *quarantine = heap->quarantine;
    held.allocations = (uint16_t)heap->allocations;
    *nth(quarantine, quarantine->count++) = held;
    quarantine->bytes += held_bytes(&held);
    quarantine->unchecked_bytes += held.bytes;

    enum gh_fault fault = GH_FAULT_NONE;
    while (!fault && oldest_may_go(quarantine, held.allocations))
        fault = let_oldest_go(quarantine, block);
    if (GH_UNLIKELY(quarantine->unchecked_bytes > STRICT_CHECKED_BYTES) && !fault)
        fault = check_waiting(quarantine, block);
    return fault;
}

/* Of two simultaneous frees only one may queue the block. */
GH_INLINE bool claim(uint16_t *state) { // NOLINT(readability-non-const-parameter): the builtin writes it
    return gh_state_is_live(__atomic_exchange_n(state, GH_STATE_QUARANTINED, __ATOMIC_ACQ_REL));
}

GH_INLINE struct held wiped_slot(uintptr_t address, uint32_t slot_bytes) {
    if (gh_mode.strict)
        memset((void *)address, 0, slot_bytes);
    return (struct held){.address = address, .seal = SLOT, .bytes = slot_bytes};
}

enum gh_fault gh_quarantine_put_slot(struct gh_thread_heap *heap, uintptr_t address, uint16_t *state,
                                     uint32_t slot_bytes, struct gh_block *block) {
    if (GH_LIKELY(claim(state)))
        return hold(heap, wiped_slot(address, slot_bytes), block);
    *block = (struct gh_block){.address = address, .room_bytes = slot_bytes};
    return GH_FAULT_FREED;
}

enum gh_fault gh_quarantine_put(struct gh_thread_heap *heap, struct gh_block *block) {
    if (!claim(block->state))
        return GH_FAULT_FREED;
    uint32_t bytes = (uint32_t)GH_MIN(block->room_bytes, (size_t)UINT32_MAX);
    struct held held =
        gh_block_is_slot(block)
            ? wiped_slot(block->address, bytes)
            : (struct held){.address = block->address, .seal = (uint16_t)seal(block), .bytes = bytes};
    if (heap && (heap->quarantine || (heap->quarantine = create())))
        return hold(heap, held, block);
    return let_go(held, block);
}

enum gh_fault gh_quarantine_drain(struct gh_thread_heap *heap, struct gh_block *block) {
    enum gh_fault fault = GH_FAULT_NONE;
    while (!fault && heap->quarantine && heap->quarantine->count)
        fault = let_oldest_go(heap->quarantine, block);
    return fault;
}
