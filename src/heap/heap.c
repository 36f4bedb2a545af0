/* The general path: picks slot, run or large block for a request, and applies the options to it. */
#include "heap/heap.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/block.h"
#include "heap/cache/quarantine.h"
#include "heap/common/counters.h"
#include "heap/fast.h"
#include "heap/pages/arena.h"
#include "heap/pages/guarded.h"
#include "heap/pages/kernel.h"
#include "heap/pages/large.h"
#include "heap/pages/large_cache.h"
#include "heap/pages/pages.h"
#include "heap/pages/run.h"
#include "heap/release.h"
#include "heap/spans/shard.h"

#include <string.h>

/* No address space is this large. Below it, sums of sizes and alignments cannot overflow. */
#define IMPOSSIBLE_BYTES ((size_t)1 << 48)

enum { PATTERN_BYTE = 0xab };

static void after_thread_exit(void) {
    gh_release_step(0);
}

void gh_heap_start(void) {
    struct gh_random random;
    gh_random_seed(&random);
    gh_heap_books.page_map = gh_page_map;
    gh_classes_start();
    gh_caches_start();
    gh_threads_start(&random, after_thread_exit);
    gh_large_cache_start();
    gh_release_set_interval(gh_options.release_to_os_interval_ms);
    gh_mode_start();
    gh_arenas_start(&random);
    if (gh_mode.strict || gh_options.guard_bytes)
        gh_guarded_start(&random);
    GH_PUBLISH(gh_heap_books.started, true);
}

/* ---- Around each call ---- */

/* The caller's cache, locked and open, or NULL if there is no memory for one. */
GH_INLINE struct gh_thread_cache *enter(bool may_attach) {
    if (GH_UNLIKELY(GH_LOAD(gh_mode.paused))) {
        gh_lock(&gh_heap_books.threads.lock);
        gh_unlock(&gh_heap_books.threads.lock);
    }
    struct gh_thread_cache *cache = gh_thread_cache(may_attach);
    if (GH_LIKELY(cache))
        gh_cache_enter(cache);
    return cache;
}

/* Counts the call and the change in live bytes, and does the call's share of release. */
GH_INLINE void leave(struct gh_thread_cache *cache, int64_t change_bytes, size_t block_bytes) {
    if (GH_UNLIKELY(!cache)) {
        GH_ADD(gh_heap_books.threads.retired_live_bytes, change_bytes);
        gh_release_step(block_bytes);
        return;
    }
    GH_POKE(cache->live_bytes, cache->live_bytes + change_bytes);
    bool is_due = gh_cache_count_call(cache);
    gh_cache_leave(cache);
    if (is_due)
        gh_release_tick(cache);
    if ((!is_due || block_bytes) && gh_release_step(block_bytes))
        gh_release_urge(cache, true);
}

void *gh_heap_tick(void *result) {
    gh_release_tick(gh_this_cache);
    return result;
}

/* ---- Allocation ---- */

/* With the cache's lock. GH_NOT_POPPED only if there is no memory. */
GH_INLINE enum gh_pop pop_or_refill(struct gh_thread_cache *cache, unsigned size_class, size_t size_bytes,
                                    uint16_t state, uintptr_t *address) {
    struct gh_bin *bin = &cache->bins[size_class];
    for (;;) {
        if (bin->top == bin->floor) {
            if (!gh_cache_refill(cache, size_class))
                return GH_NOT_POPPED;
            /* The pops that follow count no calls. */
            GH_POKE(cache->calls_left, cache->calls_left - (int32_t)(bin->top - bin->floor - 1));
        }
        enum gh_pop result =
            gh_bin_pop(cache, bin, size_bytes, (uint16_t)(state | (size_bytes & GH_STATE_SIZE_MASK)),
                       gh_mode.strict ? GH_STRICT : GH_PLAIN, address);
        if (GH_LIKELY(result != GH_NOT_POPPED))
            return result;
    }
}

void *gh_heap_allocate_slot(unsigned size_class, size_t size_bytes, enum gh_family family) {
    size_class = gh_serving_class(size_class, size_bytes);
    struct gh_thread_cache *cache = gh_this_cache;
    struct gh_bin *bin = &cache->bins[size_class];
    if (!GH_PEEK(gh_mode.plain) || gh_bin_sample_is_due(bin) || cache->hand_place)
        return NULL;
    uintptr_t address = 0;
    uint16_t state = (uint16_t)(gh_family_state(family) | (size_bytes & GH_STATE_SIZE_MASK));
    enum gh_pop result = gh_mode.strict ? gh_bin_pop(cache, bin, size_bytes, state, GH_STRICT, &address)
                                        : gh_bin_pop(cache, bin, size_bytes, state, GH_PLAIN, &address);
    if (result == GH_POPPED)
        return (void *)address;
    if (result == GH_NOT_POPPED) {
        gh_cache_enter(cache);
        result = pop_or_refill(cache, size_class, size_bytes, state, &address);
        leave(cache, 0, 0);
    }
    if (result == GH_NOT_WIPED)
        GH_STORE(gh_quarantine_damaged, address);
    return result == GH_POPPED ? (void *)address : NULL;
}

static void allocate_slot(struct gh_thread_cache *cache, unsigned size_class,
                          const struct gh_request *request, struct gh_block *block) {
    uintptr_t address = 0;
    enum gh_pop result = pop_or_refill(cache, size_class, request->size_bytes,
                                       gh_live_state(request->family, request->sampled), &address);
    if (result == GH_NOT_WIPED)
        GH_STORE(gh_quarantine_damaged, address);
    if (result != GH_POPPED)
        return;
    block->address = address;
    cache->bins[size_class].sample_at += request->ends_gap;
    if (request->zeroed && !gh_mode.strict)
        memset((void *)address, 0, request->size_bytes);
}

static struct gh_unit *allocate_run(struct gh_thread_cache *cache, unsigned units,
                                    const struct gh_request *request) {
    struct gh_extent extent;
    if (!gh_cache_take_spare(cache, units, &extent) && !gh_pages_take(units, GH_FOR_RUN, &extent))
        return NULL;
    GH_POKE(cache->bins[GH_RUN_CLASS].popped, cache->bins[GH_RUN_CLASS].popped + 1);
    return gh_run_make(&extent, request);
}

static void allocate_whole(struct gh_thread_cache *cache, const struct gh_request *request,
                           struct gh_block *block) {
    unsigned units = gh_run_units(request);
    struct gh_unit *unit = units ? allocate_run(cache, units, request) : gh_large_allocate(request);
    if (!unit)
        return;
    cache->allocations++;
    GH_POKE(cache->live_bytes, cache->live_bytes + (int64_t)request->size_bytes);
    GH_STORE(unit->stamp, gh_canary_key(gh_random_next(&cache->random)));
    gh_describe_whole(unit, block);
    gh_block_write_canary(block, (uint32_t)block->canary);
    GH_PUBLISH(unit->state, gh_live_state(request->family, request->sampled));
}

static void try_to_allocate(const struct gh_request *request, struct gh_block *block) {
    struct gh_thread_cache *cache = enter(true);
    if (!cache)
        return;
    unsigned size_class = request->isolated ? 0 : gh_class_for(request);
    if (GH_UNLIKELY(request->guard) && gh_guarded_allocate(request, block)) {
        cache->allocations++;
        leave(cache, (int64_t)request->size_bytes, 0);
        return;
    }
    if (size_class)
        allocate_slot(cache, size_class, request, block);
    else
        allocate_whole(cache, request, block);
    leave(cache, 0, size_class || !block->address ? 0 : request->size_bytes);
}

/* Gives back all that the heap holds in reserve, and tries once more. */
GH_COLD static void allocate_when_short(const struct gh_request *request, struct gh_block *block) {
    struct gh_thread_cache *cache = enter(true);
    if (cache) {
        gh_quarantine_drain(cache);
        gh_cache_leave(cache);
    }
    gh_pages_empty_cache();
    gh_release_now(GH_PURGE_CACHES);
    gh_pages_unmap_top();
    try_to_allocate(request, block);
}

/* Whichever call comes next reports a slot that was written to while it was free. */
GH_INLINE enum gh_fault fault_if_damaged(struct gh_block *block) {
    uintptr_t address = GH_LOAD(gh_quarantine_damaged);
    if (GH_LIKELY(!address))
        return GH_FAULT_NONE;
    gh_heap_find(address, block);
    return GH_FAULT_WRITE_AFTER_FREE;
}

enum gh_fault gh_heap_allocate(const struct gh_request *request, struct gh_block *block) {
    block->address = 0;
    block->unit = NULL;
    if (request->size_bytes >= IMPOSSIBLE_BYTES || request->alignment >= IMPOSSIBLE_BYTES)
        return GH_FAULT_NONE;
    enum gh_fill fill = GH_LOAD(gh_mode.fill);
    struct gh_request filled = *request;
    filled.zeroed |= fill == GH_FILL_ZERO;
    try_to_allocate(&filled, block);
    if (GH_UNLIKELY(!block->address) && !GH_LOAD(gh_quarantine_damaged)) {
        filled.outgrown_bytes = 0;
        allocate_when_short(&filled, block);
    }
    if (GH_UNLIKELY(fill == GH_FILL_PATTERN) && !filled.zeroed && block->address)
        memset((void *)block->address, PATTERN_BYTE, request->size_bytes);
    return fault_if_damaged(block);
}

/* ---- Free ---- */

static bool free_slot(struct gh_thread_cache *cache, const struct gh_block *block) {
    struct gh_cached slot = gh_cached_of(block, cache ? cache->salt : 0);
    unsigned size_class = block->unit->size_class;
    gh_canary_write(block->address + block->size_bytes, 0);
    if (!gh_slot_claim(block, slot) && !gh_spans_confirm(slot))
        return false;
    if (GH_LIKELY(cache))
        gh_cache_put(cache, size_class, slot);
    else
        gh_spans_give(&slot, 1);
    return true;
}

static bool free_whole(struct gh_thread_cache *cache, const struct gh_block *block) {
    struct gh_unit *unit = block->unit;
    /* Of two simultaneous frees only one may give the pages back. */
    if (!gh_state_is_live(__atomic_exchange_n(block->state, 0, __ATOMIC_ACQ_REL)) ||
        GH_LOAD(unit->stamp) != block->stamp)
        return false;
    if (unit->kind == GH_UNIT_LARGE) {
        gh_large_free(unit);
    } else if (gh_run_retire(unit)) {
        /* Not before, since the program may have left its pages read-only. */
        gh_block_write_canary(block, 0);
        if (!cache || !gh_cache_keep_spare(cache, block->address, unit->units)) {
            gh_pages_give(block->address, unit->units, GH_USED);
            gh_count_freed(GH_RUN_CLASS, block->room_bytes);
        }
    }
    return true;
}

enum gh_fault gh_heap_free(struct gh_block *block) {
    struct gh_thread_cache *cache = enter(false);
    if (GH_UNLIKELY(gh_guarded_record(block))) {
        bool was_live = gh_guarded_free(block);
        leave(cache, -(int64_t)block->size_bytes, 0);
        return was_live ? fault_if_damaged(block) : GH_FAULT_FREED;
    }
    bool is_slot = gh_block_is_slot(block);
    bool freed = gh_mode.quarantine && gh_quarantine_wants(block) ? gh_quarantine_put(cache, block)
                 : is_slot                                        ? free_slot(cache, block)
                                                                  : free_whole(cache, block);
    leave(cache, -(int64_t)block->size_bytes, is_slot ? 0 : block->room_bytes);
    return freed ? fault_if_damaged(block) : GH_FAULT_FREED;
}

enum gh_fault gh_heap_finish_free(struct gh_block *block) {
    struct gh_thread_cache *cache = gh_this_cache;
    if (GH_LIKELY(!cache->is_contested)) {
        gh_release_tick(cache);
        return GH_FAULT_NONE;
    }
    cache->is_contested = false;
    struct gh_cached slot = cache->in_hand;
    unsigned size_class = gh_span_at(slot.address)->size_class;
    if (!gh_spans_confirm(slot)) {
        *block = (struct gh_block){.address = slot.address, .room_bytes = gh_slot_bytes(size_class)};
        return GH_FAULT_FREED;
    }
    gh_cache_enter(cache);
    gh_cache_put(cache, size_class, slot);
    leave(cache, 0, 0);
    return GH_FAULT_NONE;
}

/* ---- Resize ---- */

void gh_heap_copy_out(const struct gh_block *block, void *copy, size_t bytes) {
    /* Unless they would be kept for reuse anyway, the old pages must not add to the peak. */
    size_t done_bytes = 0;
    if (bytes > GH_LOAD(gh_heap_books.allowance_bytes) && block->unit->kind == GH_UNIT_LARGE) {
        uintptr_t kept = gh_align_up(block->address, gh_page_bytes());
        for (uintptr_t end;
             (end = gh_align_down(kept, GH_HUGE_BYTES) + GH_HUGE_BYTES) <= block->address + bytes;
             kept = end) {
            memcpy((char *)copy + done_bytes, (char *)block->address + done_bytes,
                   end - block->address - done_bytes);
            done_bytes = end - block->address;
            gh_kernel_discard(kept, end - kept);
        }
    }
    memcpy((char *)copy + done_bytes, (char *)block->address + done_bytes, bytes - done_bytes);
}

static bool resize_whole(struct gh_block *block, size_t size_bytes) {
    struct gh_unit *unit = block->unit;
    if (unit->isolated)
        return false;
    gh_block_write_canary(block, 0);
    struct gh_unit *resized = NULL;
    if (unit->kind == GH_UNIT_LARGE)
        resized = gh_large_resize(unit, size_bytes);
    else if (gh_run_resize(unit, size_bytes))
        resized = unit;
    gh_describe_whole(resized ? resized : unit, block);
    gh_block_write_canary(block, (uint32_t)block->canary);
    return resized != NULL;
}

bool gh_heap_resize(struct gh_block *block, size_t size_bytes) {
    bool is_slot = gh_block_is_slot(block);
    if (size_bytes >= IMPOSSIBLE_BYTES || gh_guarded_record(block) ||
        (is_slot && (!gh_slot_suits(block->room_bytes, size_bytes) ||
                     size_bytes + gh_heap_books.canary_bytes > block->room_bytes)))
        return false;
    size_t old_bytes = block->size_bytes;
    struct gh_thread_cache *cache = enter(true);
    if (is_slot) {
        gh_block_write_canary(block, 0);
        gh_resize_slot(block, size_bytes);
        block->size_bytes = size_bytes;
        gh_block_write_canary(block, (uint32_t)block->canary);
    }
    bool resized = is_slot || resize_whole(block, size_bytes);
    leave(cache, (int64_t)(block->size_bytes - old_bytes),
          is_slot ? 0 : GH_MAX(old_bytes, block->size_bytes));
    if (!resized)
        return false;
    block->family = GH_FAMILY_MALLOC;
    enum gh_fill fill = GH_LOAD(gh_mode.fill);
    if (fill != GH_FILL_NONE && size_bytes > old_bytes)
        memset((void *)(block->address + old_bytes), fill == GH_FILL_ZERO ? 0 : PATTERN_BYTE,
               size_bytes - old_bytes);
    return true;
}
