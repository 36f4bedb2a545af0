/* The values that pass between the heap's tiers, and out of the heap. */
#ifndef GH_HEAP_COMMON_TYPES_H
#define GH_HEAP_COMMON_TYPES_H

#include "heap/layout.h"

/* The end of a guarded block that touches its guard. */
enum gh_guard { GH_UNGUARDED, GH_GUARD_END, GH_GUARD_START };

struct gh_request {
    size_t size_bytes;
    size_t alignment;      /* a power of two, at least GH_MIN_ALIGNMENT */
    size_t outgrown_bytes; /* of the smaller block that realloc moves into it, or 0 */
    enum gh_family family;
    bool zeroed;
    bool sampled;
    bool isolated; /* page-aligned on fresh pages, with an unused page after it */
    bool ends_gap; /* as its draw says */
    enum gh_guard guard;
    uint32_t site; /* for the record of a guarded block */
};

/* A block, as the books describe it. */
struct gh_block {
    uintptr_t address;
    size_t size_bytes; /* as requested */
    size_t room_bytes; /* of its slot, run or mapping, from `address` on */
    struct gh_unit *unit;
    uint16_t *state;
    uint64_t stamp;        /* the unit's, from before the state was read */
    uint64_t canary;       /* in the low half, with the rest of that stamp */
    enum gh_family family; /* 0 unless it is live */
    bool sampled;
};

enum gh_fault {
    GH_FAULT_NONE,
    GH_FAULT_FOREIGN,  /* the heap knows no block there */
    GH_FAULT_INTERIOR, /* inside the block or slot that is described */
    GH_FAULT_FREED,
    GH_FAULT_OVERFLOW,
    GH_FAULT_WRITE_AFTER_FREE,
};

enum gh_fill { GH_FILL_NONE, GH_FILL_ZERO, GH_FILL_PATTERN };

GH_INLINE uint16_t gh_family_state(enum gh_family family) {
    return (uint16_t)((unsigned)family << GH_STATE_SIZE_BITS);
}

/* A live block's state, without the size bits. */
GH_INLINE uint16_t gh_live_state(enum gh_family family, bool sampled) {
    return (uint16_t)(gh_family_state(family) | (sampled ? GH_STATE_SAMPLED : 0));
}

GH_INLINE void gh_describe_state(struct gh_block *block, uint16_t state) {
    block->family = (enum gh_family)((state & GH_STATE_FAMILY_MASK) >> GH_STATE_SIZE_BITS);
    block->sampled = state > (GH_STATE_SAMPLED | GH_STATE_SIZE_MASK);
}

GH_INLINE bool gh_block_is_slot(const struct gh_block *block) {
    return block->unit->kind == GH_UNIT_SPAN;
}

#endif
