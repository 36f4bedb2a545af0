#include "heap/cache/quarantine.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/cache/cache.h"
#include "heap/cache/history.h"
#include "heap/pages/guard.h"
#include "heap/pages/kernel.h"
#include "heap/pages/large.h"
#include "heap/pages/pages.h"
#include "heap/pages/run.h"
#include "heap/spans/shard.h"

#include <string.h>

enum {
    /* Small enough that a slot is still in the processor's cache when it is checked. */
    STRICT_HELD_BYTES = 64 << 10,
    /* Past this a block is checked even if it must still wait for allocations, ... */
    STRICT_CHECKED_BYTES = 1 << 20,
    /* ... and past this it leaves anyway. */
    STRICT_OVERFLOW_BYTES = 16 << 20,
    /* A slot is also checked before this many later frees, while the thread's history still has its calls. */
    MOST_UNCHECKED = GH_HISTORY_CALLS / 3,
    /* A block without pages holds only addresses, and counts as this much whatever its size. */
    SEALED_BYTES = 32 << 10,

    CAP_BYTES = 24 << 20,
    CREDIT_BYTES = 64 << 10, /* the step in which a queue draws on the cap */
    COMMON_BYTES = 8 << 20,
    LEAST_UNITS = 2,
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
    uint32_t units, capacity;
    uint32_t oldest, count;
    uint32_t checked;       /* the oldest this many were found intact while they waited */
    size_t bytes;           /* of all that are held */
    size_t unchecked_bytes; /* by their full size, of those after the checked ones */
    size_t budget_bytes, credit_bytes;
    struct held held[];
};

struct gh_lock gh_quarantine_lock;
uintptr_t gh_quarantine_damaged;

static struct gh_quarantine *common GH_GUARDED_BY(gh_quarantine_lock);
static uint64_t drawn_bytes; /* the sum of the credits */
static uint32_t queues;      /* of caches */

bool gh_quarantine_wants(const struct gh_block *block) {
    return gh_mode.strict || (gh_block_is_slot(block) && block->size_bytes > 0 &&
                              (int64_t)block->size_bytes <= gh_options.quarantine_max_chunk_size);
}

/* What Scudo's options ask for, if `share` queues divide the shared part. */
static size_t asked_bytes(uint32_t own, uint32_t share) {
    return (size_t)GH_MAX(gh_options.thread_local_quarantine_size_kb, 0) * GH_KIB * own +
           (size_t)GH_MAX(gh_options.quarantine_size_kb, 0) * GH_KIB / share;
}

static size_t budget_bytes(void) {
    return asked_bytes(1, 1) ? asked_bytes(1, GH_MAX(GH_LOAD(queues), 1U)) : STRICT_HELD_BYTES;
}

/* ---- A queue ---- */

static struct gh_quarantine *create(size_t budget) {
    size_t wanted_units = budget / GH_MIN_ALIGNMENT * sizeof(struct held) / GH_UNIT_BYTES;
    unsigned units = (unsigned)GH_MIN(GH_MAX(wanted_units, (size_t)LEAST_UNITS), (size_t)GH_RUN_MAX_UNITS);
    struct gh_quarantine *queue = gh_metadata_take(units, false);
    if (queue)
        *queue = (struct gh_quarantine){
            .units = units,
            .capacity = (uint32_t)((gh_units_to_bytes(units) - sizeof *queue) / sizeof(struct held)),
            .budget_bytes = budget};
    return queue;
}

static struct held *nth(struct gh_quarantine *queue, uint32_t n) {
    uint32_t index = queue->oldest + n;
    return &queue->held[index < queue->capacity ? index : index - queue->capacity];
}

static size_t held_bytes(struct held held) {
    return held.seal < SEALED ? held.bytes : SEALED_BYTES;
}

GH_INLINE void append(struct gh_quarantine *queue, struct held held) {
    GH_ASSERT(queue->count < queue->capacity);
    *nth(queue, queue->count++) = held;
    queue->bytes += held_bytes(held);
    queue->unchecked_bytes += held.bytes;
}

GH_INLINE struct held remove_oldest(struct gh_quarantine *queue) {
    struct held held = queue->held[queue->oldest];
    if (GH_UNLIKELY(++queue->oldest == queue->capacity)) {
        queue->oldest = 0;
        queue->budget_bytes = budget_bytes();
    }
    queue->count--;
    queue->bytes -= held_bytes(held);
    if (GH_UNLIKELY(queue->checked))
        queue->checked--;
    else
        queue->unchecked_bytes -= held.bytes;
    return held;
}

/* ---- A block ---- */

GH_NOINLINE static enum seal seal(const struct gh_block *block) {
    if (block->unit->kind == GH_UNIT_LARGE) {
        if (gh_large_seal(block->unit))
            return SEALED;
        memset((void *)block->address, 0, block->size_bytes);
        return OPEN;
    }
    /* Now, since later these would undo the guard. */
    uintptr_t end = gh_run_unguard(block->unit) ? block->address + block->room_bytes : block->unit->mapping;
    if (block->unit->resets && gh_kernel_reset(block->address, block->room_bytes))
        block->unit->resets = false;
    bool clean = gh_pages_clear(block->address, end) && !block->unit->mapping;
    return gh_guard_install(block->address, block->room_bytes) && clean ? SEALED_AND_CLEAN : SEALED;
}

GH_INLINE bool is_intact(struct held held) {
    if (held.seal != SLOT || !gh_mode.strict || GH_LIKELY(gh_slot_is_wiped(held.address, held.bytes)))
        return true;
    GH_STORE(gh_quarantine_damaged, held.address);
    return false;
}

GH_NOINLINE static void let_whole_go(struct held held) {
    struct gh_unit *unit = gh_unit_at(held.address);
    if (unit->kind == GH_UNIT_LARGE)
        gh_large_free(unit);
    else if (gh_run_retire(unit) && gh_guard_leave(held.address, gh_units_to_bytes(unit->units)))
        gh_pages_give(held.address, unit->units, held.seal == SEALED_AND_CLEAN ? GH_CLEAN : GH_USED);
}

/* A slot goes into the cache, or without one into its span. */
GH_INLINE void let_go(struct gh_thread_cache *cache, struct held held) {
    if (GH_UNLIKELY(held.seal != SLOT)) {
        let_whole_go(held);
    } else if (is_intact(held)) {
        struct gh_unit *span = gh_span_at(held.address);
        size_t index = gh_slot_at(span->size_class, held.address - span->base);
        struct gh_cached slot = {held.address, &span->states[index],
                                 gh_canary_of_slot(GH_LOAD(span->stamp), index) ^ (cache ? cache->salt : 0)};
        GH_STORE(*slot.state, gh_token_of(slot.ticket));
        if (cache)
            gh_cache_put(cache, span->size_class, slot);
        else
            gh_spans_give(&slot, 1);
    }
}

/* ---- The common queue ---- */

GH_NOINLINE static void hold_in_common(struct held held) {
    if (!is_intact(held))
        return;
    size_t limit_bytes = gh_mode.strict ? COMMON_BYTES : asked_bytes(1, 1);
    gh_lock(&gh_quarantine_lock);
    if (common || (common = create(0))) {
        append(common, held);
        while (common->count == common->capacity || common->bytes > limit_bytes)
            let_go(NULL, remove_oldest(common));
    } else {
        let_go(NULL, held);
    }
    gh_unlock(&gh_quarantine_lock);
}

/* ---- A cache's queue ---- */

static size_t cap_bytes(void) {
    return GH_MAX((size_t)CAP_BYTES, 2 * asked_bytes(GH_LOAD(queues), 1));
}

bool gh_quarantine_is_crowded(void) {
    return gh_mode.quarantine && GH_LOAD(drawn_bytes) > cap_bytes() / 2;
}

static void set_credit(struct gh_quarantine *queue, size_t bytes) {
    GH_ADD(drawn_bytes, bytes - queue->credit_bytes);
    queue->credit_bytes = bytes;
}

GH_NOINLINE static void settle_credit(struct gh_quarantine *queue) {
    size_t needed_bytes = gh_align_up(queue->bytes + CREDIT_BYTES / 2, CREDIT_BYTES);
    if (needed_bytes < queue->credit_bytes ||
        GH_LOAD(drawn_bytes) + needed_bytes - queue->credit_bytes <= cap_bytes())
        set_credit(queue, needed_bytes);
    while (queue->bytes > queue->credit_bytes)
        hold_in_common(remove_oldest(queue));
}

GH_INLINE bool oldest_may_go(const struct gh_quarantine *queue, uint16_t allocations) {
    if (queue->count == queue->capacity)
        return true;
    if (queue->bytes <= queue->budget_bytes)
        return false;
    struct held oldest = queue->held[queue->oldest];
    return (uint16_t)(allocations - oldest.allocations) >= GH_STRICT_ALLOCATIONS || !gh_mode.strict ||
           queue->bytes - held_bytes(oldest) >= STRICT_OVERFLOW_BYTES;
}

/* Checks the blocks that must still wait for allocations, although much has been freed since. */
GH_NOINLINE static void check_waiting(struct gh_quarantine *queue) {
    size_t check_at_bytes = GH_MAX(queue->budget_bytes, (size_t)STRICT_CHECKED_BYTES);
    while (queue->checked < queue->count) {
        struct held held = *nth(queue, queue->checked);
        if (queue->unchecked_bytes - held.bytes < check_at_bytes)
            break;
        queue->checked++;
        queue->unchecked_bytes -= held.bytes;
        is_intact(held);
    }
}

GH_NOINLINE static void check_while_remembered(struct gh_quarantine *queue) {
    enum { BATCH = 128 };
    for (uint32_t end = queue->checked + BATCH; queue->checked < end; queue->checked++) {
        struct held held = *nth(queue, queue->checked);
        queue->unchecked_bytes -= held.bytes;
        is_intact(held);
    }
}

GH_INLINE void hold(struct gh_thread_cache *cache, struct held held) {
    /* More than one, so that the queue shrinks again after a burst of frees. */
    enum { MOST_LEAVING = 64, LOOK_AHEAD = 4 };
    struct gh_quarantine *queue = cache->quarantine;
    held.allocations = (uint16_t)cache->allocations;
    append(queue, held);
    for (unsigned left = MOST_LEAVING; left > 0 && oldest_may_go(queue, held.allocations); left--) {
        if (queue->count > LOOK_AHEAD)
            __builtin_prefetch((const void *)nth(queue, LOOK_AHEAD)->address);
        let_go(cache, remove_oldest(queue));
    }
    if (GH_UNLIKELY(queue->credit_bytes - queue->bytes > 4 * (size_t)CREDIT_BYTES))
        settle_credit(queue);
    if (GH_UNLIKELY(queue->unchecked_bytes > STRICT_CHECKED_BYTES))
        check_waiting(queue);
    if (GH_UNLIKELY(queue->count - queue->checked > MOST_UNCHECKED) && gh_mode.strict)
        check_while_remembered(queue);
}

static bool open_queue(struct gh_thread_cache *cache) {
    GH_ADD(queues, 1);
    cache->quarantine = create(budget_bytes());
    if (!cache->quarantine)
        GH_SUBTRACT(queues, 1);
    return cache->quarantine != NULL;
}

/* Of two simultaneous frees only one may queue the block, and only while its span is the same. */
GH_INLINE bool claim(const struct gh_block *block) {
    uint16_t state = GH_LOAD(*block->state);
    if (gh_libc_never_had_threads())
        GH_STORE(*block->state, GH_STATE_QUARANTINED);
    else
        state = __atomic_exchange_n(block->state, GH_STATE_QUARANTINED, __ATOMIC_SEQ_CST);
    return gh_state_is_live(state) && gh_ticket_is_for(block->stamp, GH_LOAD(block->unit->stamp));
}

bool gh_quarantine_put(struct gh_thread_cache *cache, const struct gh_block *block) {
    bool is_slot = gh_block_is_slot(block);
    if (!claim(block))
        return false;
    struct held held = {.address = block->address,
                        .bytes = (uint32_t)GH_MIN(block->room_bytes, (size_t)UINT32_MAX)};
    if (!is_slot)
        held.seal = (uint16_t)seal(block);
    else if (gh_mode.strict)
        memset((void *)block->address, 0, block->room_bytes);
    else
        gh_canary_write(block->address + block->size_bytes, 0);
    if (GH_LIKELY(cache && (cache->quarantine || open_queue(cache))))
        hold(cache, held);
    else
        hold_in_common(held);
    return true;
}

void gh_quarantine_abandon(struct gh_thread_cache *cache) {
    struct gh_quarantine *queue = cache->quarantine;
    if (!queue)
        return;
    /* First, so that a child forked meanwhile may lose the queue but cannot give it back twice. */
    __atomic_store_n(&cache->quarantine, NULL, __ATOMIC_SEQ_CST);
    set_credit(queue, 0);
    GH_SUBTRACT(queues, 1);
    gh_metadata_give(queue, queue->units);
}

void gh_quarantine_hand_over(struct gh_thread_cache *cache) {
    while (cache->quarantine && cache->quarantine->count)
        hold_in_common(remove_oldest(cache->quarantine));
    gh_quarantine_abandon(cache);
}

void gh_quarantine_drain(struct gh_thread_cache *cache) {
    while (cache->quarantine && cache->quarantine->count)
        let_go(NULL, remove_oldest(cache->quarantine));
    gh_lock(&gh_quarantine_lock);
    while (common && common->count)
        let_go(NULL, remove_oldest(common));
    gh_unlock(&gh_quarantine_lock);
}
