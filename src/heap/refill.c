/* The refill of a bin's free mask: a cursor passes over the current span's groups, and at its end the span is
 * passed over again, exposed further, or exchanged. */
#include "heap/slot.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/classes.h"
#include "heap/release.h"
#include "heap/stash.h"
#include "heap/states.h"

enum {
    NEVER_SAMPLED = 1 << 30,
    /* A thread that keeps to its current spans looks at the clock only this often. */
    PASSES_PER_TIDY = 1024,
    /* A busy class exposes enough slots for a refill to find this many, as far as the bytes allow. */
    BUSY_SLOTS = 32,
    BUSY_BYTES = 32 * 1024,
    BLOCKS_PER_BUSY_SLOT = 512,
};

uint32_t gh_draw_unsampled_slots(struct gh_thread_heap *heap, uint32_t slot_bytes) {
    if (gh_options.sample_bytes <= 1)
        return gh_options.sample_bytes ? 0 : NEVER_SAMPLED;
    double gap = gh_random_exponential(&heap->random) * (double)gh_options.sample_bytes / slot_bytes;
    return gap < (double)NEVER_SAMPLED ? (uint32_t)gap : NEVER_SAMPLED;
}

GH_NOINLINE static uint64_t keep_lowest_bits(uint64_t mask, unsigned count) {
    uint64_t rest = mask;
    while (count--)
        rest &= rest - 1;
    return mask ^ rest;
}

/* Moves the cursor to the next group that has free slots, and loads up to `limit` of them. Gives how many. */
GH_INLINE unsigned load_next_group(struct gh_bin *bin, struct gh_unit *span, unsigned limit) {
    unsigned exposed = span->exposed;
    for (unsigned group = bin->next_group; group * GH_GROUP_SLOTS < exposed; group++) {
        unsigned first = group * GH_GROUP_SLOTS;
        uint64_t mask = gh_free_in_group(span->states + first) & gh_low_bits(exposed - first);
        if (!mask)
            continue;
        unsigned count = gh_count_bits(mask);
        bin->next_group = (uint8_t)(group + 1);
        if (GH_UNLIKELY(count > limit)) {
            count = limit;
            mask = keep_lowest_bits(mask, limit);
            bin->next_group = (uint8_t)group;
        }
        bin->base = span->base + (size_t)first * bin->slot_bytes;
        bin->states = span->states + first;
        /* In this order, a child forked in between counts too many slots as used, never too few. */
        GH_PUBLISH(span->taken, (uint16_t)(span->taken + count));
        GH_PUBLISH(bin->handed, bin->handed + count);
        GH_PUBLISH(bin->free_mask, mask);
        return count;
    }
    return 0;
}

/* Exposes the slots that end on the next page, or the next slot. */
static void expose_more(struct gh_bin *bin, struct gh_unit *span) {
    unsigned exposed = span->exposed;
    uintptr_t end = gh_align_up(span->base + (size_t)(exposed + 1) * bin->slot_bytes, gh_page_bytes());
    GH_STORE(span->exposed,
             (uint16_t)GH_MIN((uint32_t)(end - span->base) / bin->slot_bytes, (uint32_t)span->slots));
    bin->next_group = (uint8_t)(exposed / GH_GROUP_SLOTS);
}

/* At the end of a pass: false if the span is too full for another. */
static bool start_pass(struct gh_bin *bin, struct gh_unit *span) {
    int exposed = span->exposed;
    int free_slots = exposed - gh_span_used(span);
    bool worth_a_scan = free_slots >= GH_MAX(exposed / GH_WORTH_A_SCAN, 1);
    if (exposed < span->slots) {
        bool busy = free_slots < BUSY_SLOTS && (int64_t)free_slots * bin->slot_bytes < BUSY_BYTES &&
                    free_slots < (int64_t)(bin->handed / BLOCKS_PER_BUSY_SLOT);
        if (!worth_a_scan || busy) {
            expose_more(bin, span);
            return true;
        }
    }
    bin->next_group = 0;
    return worth_a_scan;
}

static bool exchange_span(struct gh_thread_heap *heap, struct gh_bin *bin) {
    unsigned size_class = (unsigned)(bin - heap->bins);
    if (bin->span && bin->credit < UINT16_MAX)
        bin->credit++;
    gh_span_give_up(heap, bin);
    gh_release_tidy(heap);
    struct gh_unit *span = gh_span_reuse(heap, size_class);
    if (!span) {
        span = gh_span_create(heap, size_class, bin->spans_made);
        if (!span)
            return false;
        bin->spans_made += bin->spans_made < UINT8_MAX;
    } else if (span->released_pages) {
        gh_span_regain_pages(span, bin->spans_made);
    }
    bin->slot_bytes = gh_slot_bytes(size_class);
    bin->canary_key = span->canary_key;
    bin->next_group = 0;
    GH_PUBLISH(bin->span, span);
    return true;
}

GH_NOINLINE static unsigned load_after_pass(struct gh_thread_heap *heap, struct gh_bin *bin, unsigned limit) {
    if (GH_UNLIKELY(++heap->passes % PASSES_PER_TIDY == 0))
        gh_release_tidy(heap);
    for (;;) {
        if (!(bin->span && start_pass(bin, bin->span)) && !exchange_span(heap, bin))
            return 0;
        unsigned count = load_next_group(bin, bin->span, limit);
        if (GH_LIKELY(count)) {
            gh_stash_open_if_busy(heap, bin);
            return count;
        }
        /* The count promised free slots that the states deny, as after a double free that went unnoticed. */
        if (bin->span->exposed)
            gh_span_recount(bin->span);
    }
}

bool gh_bin_refill(struct gh_thread_heap *heap, struct gh_bin *bin, bool for_sample) {
    GH_ASSERT(bin->free_mask == 0 && (for_sample || bin->until_sample > 1));
    unsigned limit = for_sample ? 1 : bin->until_sample - 1;
    unsigned count = GH_LIKELY(bin->span) ? load_next_group(bin, bin->span, limit) : 0;
    if (!count)
        count = load_after_pass(heap, bin, limit);
    if (!for_sample)
        bin->until_sample -= count;
    return count != 0;
}
