/* Slots: the one function that validates a pointer to one, and the tickets by which a cache holds one.
 *
 * A free makes no atomic read-modify-write, so two simultaneous frees of one block may both pass the check.
 * Two things keep the slot from being handed out twice:
 *
 *   Each writes its own cache's *token* into the state, and an entry of a cache counts only while the state
 *   still holds that token. The later write wins, and the other entry is dropped.
 *
 *   A free may stall between its check and that write, while the other one's slot goes back to the span, and
 *   the span perhaps ends. So whoever changes states under the shard's lock first moves the span's *version*,
 *   and a free that sees it moved after its write asks under that lock whether it still has the slot.
 *
 * A span's stamp is its canary key, its version and 13 random bits for tokens. tests/model/slots.pml has spin
 * check the protocol, and names the two further coincidences that it does not survive. */
#ifndef GH_HEAP_SPANS_SLOT_H
#define GH_HEAP_SPANS_SLOT_H

#include "heap/common/canary.h"
#include "heap/common/mode.h"
#include "heap/pages/page_map.h"

enum { GH_STAMP_VERSION_SHIFT = 32, GH_STAMP_TOKEN_SHIFT = 48 };
#define GH_STAMP_VERSION_MASK (UINT64_C(0xffff) << GH_STAMP_VERSION_SHIFT)

GH_INLINE uint64_t gh_new_stamp(uint64_t random_bits) {
    uint64_t token = GH_STATE_TOKEN | (random_bits >> GH_STAMP_TOKEN_SHIFT & GH_STATE_SIZE_MASK);
    return token << GH_STAMP_TOKEN_SHIFT | gh_canary_key(random_bits);
}

GH_INLINE uint64_t gh_salt_of(uint32_t cache_index) {
    return (uint64_t)(cache_index & GH_STATE_SIZE_MASK) << GH_STAMP_TOKEN_SHIFT;
}

GH_INLINE uint16_t gh_token_of(uint64_t ticket) {
    return (uint16_t)(ticket >> GH_STAMP_TOKEN_SHIFT);
}

/* Whether a ticket is for a slot of the span that has this stamp now. */
GH_INLINE bool gh_ticket_is_for(uint64_t ticket, uint64_t stamp) {
    return (uint32_t)(ticket ^ stamp) < GH_GROUP_SLOTS;
}

/* For the slot of that number, in any state, which it gives. */
GH_INLINE uint16_t gh_describe_slot(struct gh_unit *span, size_t slot, struct gh_block *block) {
    uint32_t slot_bytes = gh_slot_bytes(span->size_class);
    block->unit = span;
    block->stamp = GH_ACQUIRE(span->stamp);
    block->canary = gh_canary_of_slot(block->stamp, slot);
    block->address = span->base + slot * slot_bytes;
    block->room_bytes = slot_bytes;
    block->state = &span->states[slot];
    uint16_t state = GH_LOAD(*block->state);
    gh_describe_state(block, state);
    block->size_bytes = gh_state_is_live(state) ? gh_state_size(state, slot_bytes) : 0;
    return state;
}

/* Which slots gh_slot_find accepts. */
enum gh_reach {
    GH_FAST_SLOTS, /* of the given family, unsampled, in a span of one unit, and while the gate is open */
    GH_ALL_SLOTS,
};

/* True if a live slot starts at the address. It reads no block. Under GH_FAST_SLOTS it leaves `room_bytes`
 * out. */
GH_INLINE bool gh_slot_find(uintptr_t address, enum gh_reach reach, enum gh_family family,
                            struct gh_block *block) {
    if (GH_UNLIKELY(reach == GH_FAST_SLOTS && address >= GH_PEEK(gh_mode.fast_end)))
        return false;
    struct gh_leaf *leaf =
        reach == GH_FAST_SLOTS ? GH_PEEK(gh_page_map[address >> GH_LEAF_SHIFT]) : gh_leaf_find(address);
    if (GH_UNLIKELY(!leaf))
        return false;
    struct gh_unit *span = gh_unit_in(leaf, address);
    GH_OPAQUE(span);
    if (reach == GH_ALL_SLOTS) {
        uint8_t kind = GH_ACQUIRE(span->kind);
        if (kind != GH_UNIT_SPAN && kind != GH_UNIT_SPAN_TAIL)
            return false;
        span = gh_unit_in(leaf, span->base);
    }
    block->unit = span;
    block->address = address;
    block->stamp = GH_ACQUIRE(span->stamp);
    size_t slot;
    if (reach == GH_FAST_SLOTS) {
        /* The high half is the slot, and the low half is small only on a slot boundary. An address before the
         * first slot wraps round to beyond the last. */
        uint64_t reciprocal = GH_PEEK(span->fast_reciprocal);
        GH_OPAQUE(reciprocal);
        uint64_t product = (uint16_t)(address - span->base) * reciprocal;
        if (GH_UNLIKELY((uint32_t)product >= (uint32_t)reciprocal))
            return false;
        slot = product >> 32;
    } else {
        block->room_bytes = gh_slot_bytes(span->size_class);
        slot = gh_slot_at(span->size_class, address - span->base);
        if (slot >= span->slots || address != span->base + slot * block->room_bytes)
            return false;
    }
    block->canary = gh_canary_of_slot(block->stamp, slot);
    block->state = &span->states[slot];
    uint16_t state = GH_LOAD(*block->state);
    if (reach == GH_ALL_SLOTS) {
        gh_describe_state(block, state);
        block->size_bytes = gh_state_size(state, (uint32_t)block->room_bytes);
        return gh_state_is_live(state);
    }
    block->family = family;
    block->sampled = false;
    block->size_bytes = (size_t)state - gh_family_state(family);
    return GH_LIKELY(block->size_bytes <= GH_STATE_SIZE_MASK);
}

GH_INLINE bool gh_slot_is_intact(const struct gh_block *block) {
    return gh_canary_read(block->address + block->size_bytes) == (uint32_t)block->canary;
}

GH_INLINE struct gh_cached gh_cached_of(const struct gh_block *block, uint64_t salt) {
    return (struct gh_cached){block->address, block->state, block->canary ^ salt};
}

/* Frees a slot that was found, into the caller's hand. False if the caller must ask gh_spans_confirm. */
GH_INLINE bool gh_slot_claim(const struct gh_block *block, struct gh_cached slot) {
    GH_STORE(*slot.state, gh_token_of(slot.ticket));
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return GH_LIKELY(GH_PEEK(block->unit->stamp) == block->stamp);
}

GH_INLINE bool gh_slot_is_wiped(uintptr_t address, size_t slot_bytes) {
    typedef uint64_t pair __attribute__((vector_size(16)));
    const pair *pairs = (const pair *)address;
    size_t last = slot_bytes / sizeof(pair) - 1;
    /* Most slots are 64 bytes or less, and get by without a loop whose length the processor must guess. */
    pair any = pairs[0] | pairs[last / 2] | pairs[(last + 1) / 2] | pairs[last];
    if (last > 3)
        for (size_t i = 1; i < last; i += 2)
            any |= pairs[i] | pairs[i + 1];
    return (any[0] | any[1]) == 0;
}

#endif
