#include "heap/stash.h"

#include "heap/mode.h"
#include "heap/page_map.h"
#include "heap/slot.h"

enum {
    /* A thread that uses a class lightly pays nothing for a stash. */
    BUSY_BLOCKS = 512,
    MAX_ENTRIES = 24,
    MIN_ENTRIES = 3,
    MAX_BYTES = 96 * 1024,
};
_Static_assert(sizeof(struct gh_thread_heap) + GH_CLASS_COUNT * MAX_ENTRIES * sizeof(struct gh_stashed) <=
                   GH_UNIT_BYTES,
               "a thread heap and its stashes are one unit");

void gh_stash_open_if_busy(struct gh_thread_heap *heap, struct gh_bin *bin) {
    /* Quick reuse is what a quarantine is there to prevent. */
    if (bin->stash || bin->handed < BUSY_BLOCKS || gh_mode.quarantine)
        return;
    uint32_t entries =
        GH_MIN(GH_MAX(MAX_BYTES / bin->slot_bytes, (uint32_t)MIN_ENTRIES), (uint32_t)MAX_ENTRIES);
    struct gh_stashed *stash = (struct gh_stashed *)(heap + 1) + heap->stash_entries;
    heap->stash_entries += entries;
    gh_stash_add_quota(bin, gh_draw_unsampled_slots(heap, bin->slot_bytes));
    bin->stash = bin->stash_top = stash;
    GH_PUBLISH(bin->stash_end, stash + entries);
}

bool gh_stash_has_slot(struct gh_bin *bin) {
    while (bin->stash_top != bin->stash && !gh_stashed_is_good(bin->stash_top - 1))
        bin->stash_top--;
    return bin->stash_top != bin->stash;
}

void gh_stash_add_quota(struct gh_bin *bin, uint32_t slots) {
    GH_STORE(bin->handed, bin->handed + slots);
    GH_STORE(bin->stash_quota, bin->stash_quota + slots);
}

void gh_stash_flush(struct gh_thread_heap *heap, struct gh_bin *bin) {
    while (gh_stash_has_slot(bin)) {
        const struct gh_stashed *entry = --bin->stash_top;
        struct gh_unit *span = gh_span_at(entry->address);
        GH_PUBLISH(*entry->state, 0);
        if (GH_LOAD(span->owner) == &heap->owner)
            gh_count_own_free(span);
        else
            gh_count_frees(span, 1);
    }
}
