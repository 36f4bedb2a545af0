/* The general path: picks slot, run or mapping for a request, and applies the options to it. */
#include "heap/heap.h"

#include "base/options.h"
#include "heap/allowance.h"
#include "heap/arena.h"
#include "heap/block.h"
#include "heap/cache.h"
#include "heap/fast.h"
#include "heap/large.h"
#include "heap/quarantine.h"
#include "heap/release.h"
#include "heap/run.h"
#include "heap/strict.h"

#include <string.h>

/* No address space is this large. Below it, sums of sizes and alignments cannot overflow. */
#define IMPOSSIBLE_BYTES ((size_t)1 << 48)

enum { PATTERN_BYTE = 0xab };

void gh_heap_start(void) {
    struct gh_random random;
    gh_random_seed(&random);
    gh_heap_books.page_map = gh_page_map;
    gh_classes_start();
    gh_arenas_start(&random);
    gh_threads_start(&random);
    gh_cache_start();
    gh_allowance_set_interval(gh_options.release_to_os_interval_ms);
    gh_mode_start();
    GH_PUBLISH(gh_heap_books.started, true);
}

static void wait_while_paused(void) {
    if (GH_UNLIKELY(GH_LOAD(gh_mode.paused))) {
        gh_lock(&gh_threads_lock);
        gh_unlock(&gh_threads_lock);
    }
}

/* ---- Sampling ---- */

static uint64_t draw_gap_bytes(struct gh_thread_heap *heap) {
    return (uint64_t)(gh_random_exponential(&heap->random) * (double)gh_options.sample_bytes) + 1;
}

static size_t draw_whole(struct gh_thread_heap *heap, size_t size_bytes) {
    if (gh_options.sample_bytes == 0)
        return 0;
    size_t charged_bytes = GH_MAX(size_bytes, (size_t)GH_UNIT_BYTES);
    if (heap->bytes_until_sample == 0)
        heap->bytes_until_sample = draw_gap_bytes(heap);
    if (heap->bytes_until_sample > charged_bytes) {
        heap->bytes_until_sample -= charged_bytes;
        return 0;
    }
    heap->bytes_until_sample = 0;
    return charged_bytes;
}

/* The stash and the mask each have a gap of their own, so a slot's chance is the same from either. */
static size_t draw_slot(struct gh_thread_heap *heap, unsigned size_class) {
    struct gh_bin *bin = &heap->bins[size_class];
    uint32_t slot_bytes = gh_slot_bytes(size_class);
    if (gh_stash_has_slot(bin)) {
        if (bin->stash_quota > 0)
            return 0;
        gh_stash_add_quota(bin, gh_draw_unsampled_slots(heap, slot_bytes));
    } else {
        if (bin->until_sample == 0)
            bin->until_sample = 1 + gh_draw_unsampled_slots(heap, slot_bytes);
        if (GH_LIKELY(bin->free_mask || bin->until_sample > 1))
            return 0;
        bin->until_sample = 1 + gh_draw_unsampled_slots(heap, slot_bytes);
    }
    return gh_options.sample_bytes ? slot_bytes : 0;
}

size_t gh_heap_sample_due(const struct gh_request *request) {
    struct gh_thread_heap *heap = gh_thread_enter();
    if (!heap)
        return 0;
    unsigned size_class = gh_class_of(request->size_bytes, request->alignment);
    size_t charged_bytes = size_class ? draw_slot(heap, size_class) : draw_whole(heap, request->size_bytes);
    gh_thread_leave(heap);
    return charged_bytes;
}

size_t gh_heap_resample(struct gh_block *block) {
    /* A slot's chance depends on its class alone, so the first draw still holds. */
    if (gh_block_is_slot(block))
        return block->sampled ? block->room_bytes : 0;
    struct gh_thread_heap *heap = gh_thread_enter();
    size_t charged_bytes = heap ? draw_whole(heap, block->size_bytes) : 0;
    if (heap)
        gh_thread_leave(heap);
    block->sampled = charged_bytes != 0;
    GH_STORE(*block->state,
             (uint16_t)(gh_family_state(block->family) | (block->sampled ? GH_STATE_SAMPLED : 0)));
    return charged_bytes;
}

/* ---- Allocation ---- */

static uint16_t state_for(const struct gh_request *request) {
    return (uint16_t)(gh_family_state(request->family) | (request->sampled ? GH_STATE_SAMPLED : 0));
}

static enum gh_fault allocate_slot(struct gh_thread_heap *heap, struct gh_bin *bin,
                                   const struct gh_request *request, struct gh_block *block) {
    uint16_t state = (uint16_t)(state_for(request) | (request->size_bytes & GH_STATE_SIZE_MASK));
    void *stashed;
    /* A sample comes on top of the quota. */
    if (request->sampled && bin->stash_top != bin->stash)
        gh_stash_add_quota(bin, 1);
    if (bin->stash_top != bin->stash && gh_stash_pop(bin, request->size_bytes, state, &stashed)) {
        block->address = (uintptr_t)stashed;
    } else {
        /* A borrowed heap need not be the one that drew the sample; then this slot is outside any gap. */
        if (!bin->free_mask && !gh_bin_refill(heap, bin, request->sampled || bin->until_sample <= 1))
            return GH_FAULT_NONE;
        unsigned bit =
            gh_mode.strict ? gh_pick_at_random(heap, bin->free_mask) : gh_lowest_bit(bin->free_mask);
        GH_STORE(bin->free_mask, bin->free_mask & ~((uint64_t)1 << bit));
        block->address = bin->base + (size_t)bit * bin->slot_bytes;
        block->room_bytes = bin->slot_bytes;
        if (gh_mode.strict && !gh_slot_is_wiped(block->address, block->room_bytes))
            return GH_FAULT_WRITE_AFTER_FREE;
        gh_bin_hand_out(bin, bit, request->size_bytes, state);
    }
    if (request->zeroed && !gh_mode.strict)
        memset((void *)block->address, 0, request->size_bytes);
    return GH_FAULT_NONE;
}

static enum gh_fault try_to_allocate(struct gh_thread_heap *heap, const struct gh_request *request,
                                     struct gh_block *block) {
    unsigned size_class = request->isolated ? 0 : gh_class_of(request->size_bytes, request->alignment);
    if (GH_LIKELY(size_class))
        return allocate_slot(heap, &heap->bins[size_class], request, block);

    gh_release_tidy(heap);
    struct gh_unit *unit =
        gh_run_serves(request) ? gh_run_allocate(heap, request) : gh_large_allocate(request);
    if (unit) {
        unit->canary_key = gh_canary_key(&heap->random);
        gh_describe_whole(unit, block);
        gh_block_write_canary(block, gh_block_canary(block));
        GH_PUBLISH(unit->state, state_for(request));
    }
    return GH_FAULT_NONE;
}

/* Gives back all that the heap holds in reserve, and tries once more. */
GH_COLD static enum gh_fault allocate_when_short(struct gh_thread_heap *heap,
                                                 const struct gh_request *request, struct gh_block *block) {
    enum gh_fault fault = gh_quarantine_drain(heap, block);
    if (fault)
        return fault;
    gh_cache_evict_all();
    gh_thread_flush(heap, false);
    gh_release_now(false);
    *block = (struct gh_block){0};
    return try_to_allocate(heap, request, block);
}

enum gh_fault gh_heap_allocate(const struct gh_request *request, struct gh_block *block) {
    *block = (struct gh_block){0};
    if (request->size_bytes >= IMPOSSIBLE_BYTES || request->alignment >= IMPOSSIBLE_BYTES)
        return GH_FAULT_NONE;
    wait_while_paused();
    struct gh_thread_heap *heap = gh_thread_enter();
    if (!heap)
        return GH_FAULT_NONE;

    enum gh_fill fill = GH_LOAD(gh_mode.fill);
    struct gh_request filled = *request;
    filled.zeroed |= fill == GH_FILL_ZERO;
    heap->allocations++;
    enum gh_fault fault = try_to_allocate(heap, &filled, block);
    if (GH_UNLIKELY(!block->address))
        fault = allocate_when_short(heap, &filled, block);
    gh_thread_leave(heap);
    if (GH_UNLIKELY(fill == GH_FILL_PATTERN) && !filled.zeroed && block->address && !fault)
        memset((void *)block->address, PATTERN_BYTE, request->size_bytes);
    return fault;
}

/* ---- Free and resize ---- */

enum gh_fault gh_heap_free(struct gh_block *block) {
    wait_while_paused();
    if (gh_mode.quarantine && gh_quarantine_wants(block)) {
        struct gh_thread_heap *heap = gh_thread_borrow();
        enum gh_fault fault = gh_quarantine_put(heap, block);
        if (heap)
            gh_thread_leave(heap);
        return fault;
    }
    if (gh_block_is_slot(block)) {
        gh_free_slot(block->address,
                     &(struct gh_fast_slot){block->unit, block->state, 0, gh_block_canary(block)});
        return GH_FAULT_NONE;
    }
    /* Of two simultaneous frees only one may give the pages back. */
    if (!gh_state_is_live(__atomic_exchange_n(block->state, 0, __ATOMIC_ACQ_REL)))
        return GH_FAULT_FREED;
    if (block->unit->kind == GH_UNIT_RUN)
        gh_run_free(gh_this_heap, block->unit);
    else
        gh_large_free(block->unit, false);
    return GH_FAULT_NONE;
}

static bool resize_slot(struct gh_block *block, size_t size_bytes) {
    if (!gh_slot_suits(block->room_bytes, size_bytes))
        return false;
    GH_STORE(*block->state,
             (uint16_t)(gh_family_state(GH_FAMILY_MALLOC) | (block->sampled ? GH_STATE_SAMPLED : 0) |
                        (size_bytes & GH_STATE_SIZE_MASK)));
    block->size_bytes = size_bytes;
    return true;
}

static bool resize_whole(struct gh_block *block, size_t size_bytes) {
    struct gh_unit *unit = block->unit;
    if (unit->isolated)
        return false;
    struct gh_unit *resized = NULL;
    if (unit->kind == GH_UNIT_LARGE)
        resized = gh_large_resize(unit, size_bytes);
    else if (gh_run_resize(unit, size_bytes))
        resized = unit;
    gh_describe_whole(resized ? resized : unit, block);
    return resized != NULL;
}

bool gh_heap_resize(struct gh_block *block, size_t size_bytes) {
    if (size_bytes >= IMPOSSIBLE_BYTES)
        return false;
    wait_while_paused();
    size_t old_bytes = block->size_bytes;
    /* The old canary must not become part of the block, for the program to read. */
    gh_block_write_canary(block, 0);
    bool resized = gh_block_is_slot(block) ? resize_slot(block, size_bytes) : resize_whole(block, size_bytes);
    gh_block_write_canary(block, gh_block_canary(block));
    if (!resized)
        return false;
    block->family = GH_FAMILY_MALLOC;
    enum gh_fill fill = GH_LOAD(gh_mode.fill);
    if (fill != GH_FILL_NONE && size_bytes > old_bytes)
        memset((void *)(block->address + old_bytes), fill == GH_FILL_ZERO ? 0 : PATTERN_BYTE,
               size_bytes - old_bytes);
    return true;
}
