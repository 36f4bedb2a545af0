/* The stash: a short stack, in each busy bin, of slots that the thread freed last. A program that frees and
 * allocates in turn gets back memory that is still in the processor's cache, and moves no span.
 *
 * It lies in the thread heap, not in the blocks. A stashed slot has a state of its own, so a second free of
 * it is caught and no refill takes it; its span counts it as used. Only a span's owner stashes its slots, and
 * an entry is honoured only if the state still agrees, so two simultaneous frees cannot hand a slot out
 * twice. */
#ifndef GH_HEAP_STASH_H
#define GH_HEAP_STASH_H

#include "heap/canary.h"

/* Gives the bin a stash, if it has handed out enough to deserve one. */
void gh_stash_open_if_busy(struct gh_thread_heap *heap, struct gh_bin *bin);
/* Frees every stashed slot into its span. */
void gh_stash_flush(struct gh_thread_heap *heap, struct gh_bin *bin);
/* Drops the entries on top that a simultaneous free has overtaken, and says whether any is left. */
bool gh_stash_has_slot(struct gh_bin *bin);

void gh_stash_add_quota(struct gh_bin *bin, uint32_t slots);

/* It has no family and is never 0 or GH_STATE_QUARANTINED. Its random bits keep an entry that was overtaken
 * from matching a slot of a later span, which may have been given the same array of states. */
GH_INLINE uint16_t gh_stashed_state(uint32_t canary) {
    return canary & GH_STATE_SIZE_MASK;
}

GH_INLINE bool gh_stashed_is_good(const struct gh_stashed *entry) {
    return GH_PEEK(*entry->state) == gh_stashed_state(entry->canary);
}

GH_INLINE bool gh_stash_push(struct gh_bin *bin, uintptr_t address, uint16_t *state, uint32_t canary) {
    struct gh_stashed *top = bin->stash_top;
    if (top == bin->stash_end)
        return false;
    top->address = address;
    top->state = state;
    top->canary = canary;
    GH_STORE(*state, gh_stashed_state(canary));
    /* Last, so that a child forked meanwhile finds whole entries. */
    GH_PUBLISH(bin->stash_top, top + 1);
    return true;
}

/* From a stash that is not empty. False if a sample is due, or the entry is no longer good. */
GH_INLINE bool gh_stash_pop(struct gh_bin *bin, size_t size_bytes, uint16_t state, void **block) {
    struct gh_stashed *top = bin->stash_top - 1;
    uint16_t *slot_state = top->state;
    uint32_t quota;
    if (GH_UNLIKELY(!gh_stashed_is_good(top) || __builtin_sub_overflow(bin->stash_quota, 1U, &quota)))
        return false;
    uintptr_t address = top->address;
    uint32_t canary = top->canary;
    bin->stash_quota = quota;
    bin->stash_top = top;
    GH_STORE(*slot_state, state);
    gh_canary_write(address + size_bytes, canary);
    *block = (void *)address;
    return true;
}

#endif
