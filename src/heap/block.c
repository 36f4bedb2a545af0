#include "heap/block.h"

#include "base/sys.h"
#include "heap/pages/guarded.h"
#include "heap/spans/slot.h"

#include <string.h>

uint16_t gh_describe_whole(struct gh_unit *unit, struct gh_block *block) {
    block->unit = unit;
    block->address = unit->base;
    block->size_bytes = unit->size_bytes;
    block->room_bytes = unit->kind == GH_UNIT_RUN ? gh_units_to_bytes(unit->units)
                                                  : unit->mapping + unit->mapping_bytes - unit->base;
    block->state = &unit->state;
    block->stamp = GH_LOAD(unit->stamp);
    block->canary = block->stamp;
    uint16_t state = GH_LOAD(*block->state);
    gh_describe_state(block, state);
    return state;
}

/* ---- Canaries ---- */

/* Only a large block can have less than a whole canary: its guard page takes over. */
static size_t canary_bytes(const struct gh_block *block) {
    size_t slack_bytes = block->room_bytes - block->size_bytes, whole_bytes = gh_heap_books.canary_bytes;
    return slack_bytes < whole_bytes && block->unit->guarded ? slack_bytes : whole_bytes;
}

void gh_block_write_canary(const struct gh_block *block, uint32_t canary) {
    size_t bytes = canary_bytes(block);
    if (GH_LIKELY(bytes == GH_CANARY_BYTES))
        gh_canary_write(block->address + block->size_bytes, canary);
    else
        memcpy((void *)(block->address + block->size_bytes), (uint32_t[]){canary, canary}, bytes);
}

bool gh_heap_canary_is_intact(const struct gh_block *block) {
    if (GH_UNLIKELY(gh_guarded_record(block)))
        return !gh_guarded_damage(gh_guarded_record(block));
    size_t bytes = canary_bytes(block);
    if (GH_LIKELY(bytes == GH_CANARY_BYTES))
        return gh_slot_is_intact(block);
    uint32_t twice[] = {(uint32_t)block->canary, (uint32_t)block->canary};
    return memcmp((const void *)(block->address + block->size_bytes), twice, bytes) == 0;
}

/* ---- Look-ups ---- */

static struct gh_unit *unit_of(uintptr_t address) {
    struct gh_leaf *leaf = gh_leaf_find(address);
    if (!leaf)
        return NULL;
    struct gh_unit *unit = gh_unit_in(leaf, address);
    return GH_ACQUIRE(unit->kind) == GH_UNIT_SPAN_TAIL ? gh_unit_at(unit->base) : unit;
}

/* Describes the slot that holds the address, live or not. */
GH_INLINE bool slot_around(struct gh_unit *span, uintptr_t address, struct gh_block *block) {
    size_t slot_bytes = gh_slot_bytes(span->size_class);
    size_t offset = address - span->base;
    if (offset >= span->slots * slot_bytes)
        return false;
    /* In a span of several units the rounded reciprocal can give one too many. */
    size_t slot = gh_slot_at(span->size_class, offset);
    slot -= slot * slot_bytes > offset;
    gh_describe_slot(span, slot, block);
    return true;
}

static bool covers(struct gh_unit *unit, uintptr_t address, struct gh_block *block) {
    gh_describe_whole(unit, block);
    return address - block->address < GH_MAX(block->room_bytes, (size_t)1);
}

/* Only a run's first unit is marked, so look back from the address. */
static bool run_around(uintptr_t address, struct gh_block *block) {
    if (!gh_leaf_find(address) || !GH_LOAD(gh_arena_at(address)->base))
        return false;
    struct gh_unit *unit = gh_unit_at(address);
    size_t steps = GH_MIN(address % GH_ARENA_BYTES / GH_UNIT_BYTES + 1, (size_t)GH_RUN_MAX_UNITS);
    for (; steps > 0; steps--, unit--)
        if (GH_ACQUIRE(unit->kind) == GH_UNIT_RUN)
            return covers(unit, address, block);
    return false;
}

/* The list may change under us. Its links always lead to some descriptor, and the steps are bounded. */
static bool large_around(uintptr_t address, struct gh_block *block) {
    const struct gh_large_books *large = &gh_heap_books.large;
    uint32_t number = GH_LOAD(large->live);
    for (uint64_t steps = GH_LOAD(large->listed); number && steps > 0; steps--) {
        struct gh_unit *unit = gh_unit_numbered(number);
        if (GH_ACQUIRE(unit->kind) == GH_UNIT_LARGE && covers(unit, address, block))
            return true;
        number = GH_LOAD(unit->next);
    }
    return false;
}

static bool block_around(uintptr_t address, struct gh_block *block) {
    struct gh_unit *unit = unit_of(address);
    if (unit && GH_ACQUIRE(unit->kind) == GH_UNIT_SPAN)
        return slot_around(unit, address, block);
    return run_around(address, block) || large_around(address, block);
}

bool gh_heap_block_at(uintptr_t address, struct gh_block *block) {
    bool is_found =
        gh_guarded_area_holds(address) ? gh_guarded_find(address, block) : block_around(address, block);
    return is_found && block->family && address - block->address < block->size_bytes;
}

bool gh_heap_neighbour(const struct gh_block *block, ptrdiff_t slots, struct gh_block *neighbour) {
    return block->unit && gh_block_is_slot(block) &&
           slot_around(block->unit, block->address + (uintptr_t)slots * block->room_bytes, neighbour);
}

/* The program may protect the pages of its own block. */
static bool is_on_live_pages(uintptr_t address, const struct gh_block *block) {
    return block->family && block->size_bytes && address >= gh_align_down(block->address, gh_page_bytes()) &&
           address < gh_align_up(block->address + block->size_bytes, gh_page_bytes());
}

bool gh_heap_explain_fault(uintptr_t address, bool is_unmapped, struct gh_block *block) {
    if (gh_guarded_area_holds(address)) {
        /* A collector's write barrier comes here often, and the search is long. */
        if (!is_unmapped)
            return false;
        if (!gh_guarded_nearest(address, block))
            *block = (struct gh_block){0};
        return !is_on_live_pages(address, block);
    }
    uintptr_t page = gh_align_down(address, gh_page_bytes());
    struct gh_unit *unit = unit_of(address);
    if (unit && GH_ACQUIRE(unit->kind) == GH_UNIT_SPAN)
        return gh_mode.strict &&
               page + gh_page_bytes() == gh_unit_start(unit) + gh_units_to_bytes(unit->units) &&
               slot_around(unit, unit->base + (unit->slots - 1U) * (size_t)gh_slot_bytes(unit->size_class),
                           block);
    if (run_around(address, block) || large_around(address, block))
        return GH_LOAD(*block->state) == GH_STATE_QUARANTINED ||
               (block->family && block->unit->kind == GH_UNIT_RUN && page == block->unit->mapping);
    return large_around(page - 1, block) && block->unit->guarded;
}

GH_COLD static enum gh_fault explain_guarded(uintptr_t address, struct gh_block *block) {
    if (gh_guarded_nearest(address, block) && address - block->address < GH_MAX(block->size_bytes, (size_t)1))
        return block->address == address ? GH_FAULT_FREED : GH_FAULT_INTERIOR;
    *block = (struct gh_block){.address = address};
    return GH_FAULT_FOREIGN;
}

/* No live block starts at the address. */
GH_COLD static enum gh_fault explain(uintptr_t address, struct gh_unit *unit, struct gh_block *block) {
    if (block_around(address, block))
        return block->address == address ? GH_FAULT_FREED : GH_FAULT_INTERIOR;
    *block = (struct gh_block){.address = address};
    if (unit && unit->kind == GH_UNIT_WAS_BLOCK && unit->base == address) {
        block->size_bytes = unit->size_bytes;
        return GH_FAULT_FREED;
    }
    if (unit && unit->kind == GH_UNIT_WAS_SPAN && address >= unit->base &&
        (address - unit->base) % gh_slot_bytes(unit->size_class) == 0) {
        block->room_bytes = gh_slot_bytes(unit->size_class);
        return GH_FAULT_FREED;
    }
    return GH_FAULT_FOREIGN;
}

enum gh_fault gh_heap_find(uintptr_t address, struct gh_block *block) {
    if (gh_slot_find(address, GH_ALL_SLOTS, GH_FAMILY_MALLOC, block))
        return GH_FAULT_NONE;
    struct gh_unit *unit = unit_of(address);
    enum gh_unit_kind kind = unit ? GH_ACQUIRE(unit->kind) : GH_UNIT_NONE;
    if ((kind == GH_UNIT_RUN || kind == GH_UNIT_LARGE) && gh_state_is_live(gh_describe_whole(unit, block)) &&
        block->address == address)
        return GH_FAULT_NONE;
    if (gh_guarded_area_holds(address))
        return gh_guarded_find(address, block) && block->address == address ? GH_FAULT_NONE
                                                                            : explain_guarded(address, block);
    return explain(address, unit, block);
}

/* ---- Every block ---- */

struct visitor {
    uintptr_t start, end;
    void (*visit)(const struct gh_block *, void *);
    void *context;
};

static void visit_block(const struct gh_block *block, void *context) {
    const struct visitor *visitor = context;
    if (block->address >= visitor->start && block->address < visitor->end)
        visitor->visit(block, visitor->context);
}

static void visit_unit(struct gh_unit *unit, struct visitor *visitor) {
    bool is_span = unit->kind == GH_UNIT_SPAN;
    for (size_t slot = 0; slot < (is_span ? unit->slots : 1U); slot++) {
        struct gh_block block;
        uint16_t state = is_span ? gh_describe_slot(unit, slot, &block) : gh_describe_whole(unit, &block);
        if (gh_state_is_live(state))
            visit_block(&block, visitor);
    }
}

void gh_heap_iterate(uintptr_t start, uintptr_t end, void (*visit)(const struct gh_block *, void *),
                     void *context) {
    struct visitor visitor = {start, end, visit, context};
    for (struct gh_arena *arena = gh_heap_books.blocks.arenas; arena; arena = arena->next) {
        if (arena->base >= end || arena->base + GH_ARENA_BYTES <= start)
            continue;
        struct gh_unit *units = gh_unit_at(arena->base);
        for (unsigned i = 0; i < arena->committed_end; i++) {
            uint8_t kind = GH_ACQUIRE(units[i].kind);
            if (kind == GH_UNIT_SPAN || kind == GH_UNIT_RUN)
                visit_unit(&units[i], &visitor);
        }
    }
    uint32_t number = gh_heap_books.large.live;
    for (uint64_t left = gh_heap_books.large.listed; left > 0; left--) {
        struct gh_unit *unit = gh_unit_numbered(number);
        number = unit->next;
        visit_unit(unit, &visitor);
    }
    gh_guarded_iterate(visit_block, &visitor);
}
