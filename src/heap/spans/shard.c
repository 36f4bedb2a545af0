#include "heap/spans/shard.h"

#include "heap/common/counters.h"
#include "heap/spans/slot.h"
#include "heap/spans/span.h"
#include "heap/spans/states.h"

enum {
    /* A full span is worth a refill again when this share of its slots is free. */
    WORTH_A_REFILL = 8,
    /* Of its spans of a class that are 3/8 free or more, a shard that is in use keeps this many to itself. */
    KEPT_SPANS = 2,
    /* One search for a list to sweep serves this many spans. */
    SPANS_PER_SWEEP = 4,
    /* A flush makes no more than one system call for this many slots. */
    SLOTS_PER_CALL = 16,
};

/* One class in one shard. */
struct shelf {
    uint32_t lists[GH_PLACE_FULL];
    uint32_t counts[GH_PLACE_IN_SWEEP + 1];
    uint32_t stirred_due;
};

static struct shelf shelves[GH_SHARDS][GH_CLASS_COUNT];
static unsigned shards_used = 1;

static struct gh_lock *lock_of(unsigned shard) {
    return &gh_heap_books.shards[shard].lock;
}

unsigned gh_shard_join(void) {
    unsigned best = 0;
    for (unsigned shard = 1; shard < GH_SHARDS && GH_LOAD(gh_heap_books.shards[best].threads) > 0; shard++)
        if (GH_LOAD(gh_heap_books.shards[shard].threads) < GH_LOAD(gh_heap_books.shards[best].threads))
            best = shard;
    GH_ADD(gh_heap_books.shards[best].threads, 1);
    for (unsigned used = GH_LOAD(shards_used); used <= best;)
        if (__atomic_compare_exchange_n(&shards_used, &used, best + 1, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            break;
    return best;
}

void gh_shard_leave(unsigned shard) {
    GH_SUBTRACT(gh_heap_books.shards[shard].threads, 1);
}

/* ---- Places ---- */

static struct shelf *shelf_of(const struct gh_unit *span) {
    return &shelves[span->shard][span->size_class];
}

static unsigned spans_on(const struct shelf *shelf) {
    unsigned count = 0;
    for (unsigned place = 0; place <= GH_PLACE_IN_SWEEP; place++)
        count += shelf->counts[place];
    return count;
}

static void shelve(struct gh_unit *span, enum gh_place place) {
    struct shelf *shelf = shelf_of(span);
    span->place = (uint8_t)place;
    GH_STORE(shelf->counts[place], shelf->counts[place] + 1);
    if (place < GH_PLACE_FULL)
        gh_list_append(&shelf->lists[place], span);
    if (place == GH_PLACE_SPARSE)
        GH_ADD(gh_heap_books.release.sparse_bytes, gh_units_to_bytes(span->units));
}

static void unshelve(struct gh_unit *span) {
    struct shelf *shelf = shelf_of(span);
    GH_ASSERT(shelf->counts[span->place] > 0);
    GH_STORE(shelf->counts[span->place], shelf->counts[span->place] - 1);
    if (span->place < GH_PLACE_FULL)
        gh_list_remove(&shelf->lists[span->place], span);
    if (span->place == GH_PLACE_SPARSE)
        GH_SUBTRACT(gh_heap_books.release.sparse_bytes, gh_units_to_bytes(span->units));
}

static void move(struct gh_unit *span, enum gh_place place) {
    unshelve(span);
    shelve(span, place);
}

static bool is_sparse(const struct gh_unit *span) {
    return span->slots - span->free_slots <= (span->slots * 5 / 8) >> span->halvings;
}

static uint64_t move_version(struct gh_unit *span) {
    uint64_t stamp = span->stamp;
    stamp ^= (stamp ^ (stamp + (UINT64_C(1) << GH_STAMP_VERSION_SHIFT))) & GH_STAMP_VERSION_MASK;
    GH_STORE(span->stamp, stamp);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return stamp;
}

/* ---- Refills ---- */

static unsigned take_slots(struct gh_unit *span, uint64_t salt, struct gh_cached *end, unsigned wanted) {
    uint64_t stamp = move_version(span) ^ salt, groups = span->open_groups;
    uint16_t token = gh_token_of(stamp);
    size_t slot_bytes = gh_slot_bytes(span->size_class);
    struct gh_cached *next = end, *last = end - wanted;
    while (next > last && groups) {
        unsigned first = gh_lowest_bit(groups) * GH_GROUP_SLOTS;
        uint16_t *states = span->states + first;
        uintptr_t base = span->base + first * slot_bytes;
        uint64_t mask = gh_free_in_group(states) & gh_low_bits(span->slots - first);
        if (mask == UINT64_MAX && next - last >= GH_GROUP_SLOTS) {
            for (size_t slot = 0; slot < GH_GROUP_SLOTS; slot++)
                GH_POKE(states[slot], token);
#pragma GCC unroll 8
            for (size_t slot = 0; slot < GH_GROUP_SLOTS; slot++)
                *--next = (struct gh_cached){base + slot * slot_bytes, states + slot, stamp ^ slot};
            mask = 0;
        }
        for (; mask && next > last; mask &= mask - 1) {
            size_t slot = gh_lowest_bit(mask);
            *--next = (struct gh_cached){base + slot * slot_bytes, states + slot, stamp ^ slot};
            GH_POKE(states[slot], token);
        }
        if (!mask)
            groups &= groups - 1;
    }
    unsigned count = (unsigned)(end - next);
    span->open_groups = groups;
    span->free_slots = (uint16_t)(groups ? span->free_slots - GH_MIN(span->free_slots, count) : 0);
    return count;
}

static struct gh_unit *first_on(const struct shelf *shelf, enum gh_place from) {
    for (unsigned place = from; place < GH_PLACE_FULL; place++)
        if (shelf->lists[place])
            return gh_unit_numbered(shelf->lists[place]);
    return NULL;
}

/* The first place from which another shard may take a span of this shelf. */
static enum gh_place spared_from(const struct shelf *shelf, unsigned shard) {
    uint32_t loose = GH_LOAD(shelf->counts[GH_PLACE_SPARSE]) + GH_LOAD(shelf->counts[GH_PLACE_STIRRED]) +
                     GH_LOAD(shelf->counts[GH_PLACE_THINNED]);
    if (loose > KEPT_SPANS)
        return GH_PLACE_SPARSE;
    return (loose || GH_LOAD(shelf->counts[GH_PLACE_PARTIAL])) &&
                   GH_LOAD(gh_heap_books.shards[shard].threads) == 0
               ? GH_PLACE_PARTIAL
               : GH_PLACE_FULL;
}

static struct gh_unit *take_over_span(unsigned shard, unsigned size_class) GH_UNCHECKED_LOCKS {
    struct gh_unit *span = NULL;
    for (unsigned other = 0; other < GH_LOAD(shards_used) && !span; other++) {
        const struct shelf *shelf = &shelves[other][size_class];
        enum gh_place from = other == shard ? GH_PLACE_FULL : spared_from(shelf, other);
        if (from == GH_PLACE_FULL || !gh_try_lock(lock_of(other)))
            continue;
        span = first_on(shelf, from);
        if (span) {
            unshelve(span);
            GH_STORE(span->shard, (uint8_t)shard);
            shelve(span, (enum gh_place)span->place);
        }
        gh_unlock(lock_of(other));
    }
    return span;
}

static struct gh_unit *add_span(struct gh_thread_cache *cache, unsigned shard,
                                unsigned size_class) GH_UNCHECKED_LOCKS {
    unsigned others = spans_on(&shelves[shard][size_class]);
    gh_unlock(lock_of(shard));
    struct gh_unit *span = gh_span_create(size_class, shard, others, &cache->random);
    gh_lock(lock_of(shard));
    if (span)
        shelve(span, GH_PLACE_PARTIAL);
    return span;
}

unsigned gh_spans_take(struct gh_thread_cache *cache, unsigned shard, unsigned size_class,
                       struct gh_cached *end, unsigned wanted) GH_UNCHECKED_LOCKS {
    struct shelf *shelf = &shelves[shard][size_class];
    unsigned count = 0;
    gh_lock(lock_of(shard));
    while (count < wanted) {
        struct gh_unit *span = first_on(shelf, GH_PLACE_PARTIAL);
        /* What is at hand will do, before anything that costs pages. */
        if (count > 0 && (!span || span->released_pages))
            break;
        if (!span && !(span = take_over_span(shard, size_class)) &&
            !(span = add_span(cache, shard, size_class)))
            break;
        if (span->released_pages)
            gh_span_regain_pages(span, spans_on(shelf));
        count += take_slots(span, cache->salt, end - count, wanted - count);
        span->halvings = 0;
        if (!span->open_groups)
            move(span, GH_PLACE_FULL);
        else if (span->place > GH_PLACE_SPARSE || (span->place == GH_PLACE_SPARSE && !is_sparse(span)))
            move(span, GH_PLACE_PARTIAL);
    }
    gh_unlock(lock_of(shard));
    return count;
}

/* ---- Flushes ---- */

/* After slots have come back. A span that ends joins a chain, to be destroyed once the lock is dropped. */
GH_INLINE void review(struct gh_unit *span, uint32_t *ended) {
    if (span->place == GH_PLACE_IN_SWEEP)
        return;
    if (span->free_slots >= span->slots && gh_span_end_if_empty(span)) {
        unshelve(span);
        GH_STORE(span->next, *ended);
        *ended = gh_unit_number(span);
    } else if (is_sparse(span)) {
        if (span->place == GH_PLACE_SPARSE)
            return;
        move(span, GH_PLACE_SPARSE);
        gh_count_freed(span->size_class, (size_t)span->free_slots * gh_slot_bytes(span->size_class));
    } else if (span->halvings > 0) {
        if (span->place != GH_PLACE_STIRRED)
            move(span, GH_PLACE_STIRRED);
    } else if (span->place == GH_PLACE_FULL && span->free_slots > span->slots / WORTH_A_REFILL) {
        move(span, GH_PLACE_PARTIAL);
    }
}

/* Takes back the slots from `slot` on that lie in the same unit, and gives the next. */
GH_INLINE struct gh_cached *put_slots(struct gh_unit *span, struct gh_cached *slot,
                                      const struct gh_cached *end) {
    enum { GROUP_BYTES = GH_GROUP_SLOTS * sizeof(uint16_t) };
    uintptr_t first = slot->address, states = (uintptr_t)span->states;
    const struct gh_cached *start = slot;
    uint64_t groups = 0;
    move_version(span);
    do {
        uint16_t *state = slot->state;
        if (GH_LIKELY(GH_PEEK(*state) == gh_token_of(slot->ticket))) {
            GH_POKE(*state, 0);
            groups |= UINT64_C(1) << (((uintptr_t)state - states) / GROUP_BYTES % 64);
        } else {
            start++;
        }
    } while (++slot < end && (slot->address ^ first) < GH_UNIT_BYTES);
    span->open_groups |= groups;
    span->free_slots = (uint16_t)(span->free_slots + (slot - start));
    return slot;
}

void gh_spans_give(struct gh_cached *slots, unsigned count) GH_UNCHECKED_LOCKS {
    uint32_t ended = 0;
    for (struct gh_cached *end = slots + count, *kept; end > slots; end = kept) {
        unsigned shard = GH_LOAD(gh_span_at(slots->address)->shard);
        kept = slots;
        gh_lock(lock_of(shard));
        for (struct gh_cached *slot = slots; slot < end;) {
            struct gh_unit *span = gh_span_at(slot->address);
            if (GH_LOAD(span->shard) != shard) {
                *kept++ = *slot++;
            } else if (GH_UNLIKELY(!gh_ticket_is_for(slot->ticket, GH_LOAD(span->stamp)))) {
                slot++;
            } else {
                slot = put_slots(span, slot, end);
                review(span, &ended);
            }
        }
        gh_unlock(lock_of(shard));
    }
    for (unsigned calls_left = count / SLOTS_PER_CALL; ended;) {
        struct gh_unit *span = gh_unit_numbered(ended);
        ended = span->next;
        calls_left -= gh_span_destroy(span, calls_left > 0);
    }
}

bool gh_spans_confirm(struct gh_cached slot) GH_UNCHECKED_LOCKS {
    struct gh_unit *span = gh_span_at(slot.address);
    for (;;) {
        unsigned shard = GH_LOAD(span->shard);
        gh_lock(lock_of(shard));
        bool stayed = GH_LOAD(span->shard) == shard;
        bool has_slot = gh_ticket_is_for(slot.ticket, GH_LOAD(span->stamp)) &&
                        GH_LOAD(*slot.state) == gh_token_of(slot.ticket);
        gh_unlock(lock_of(shard));
        if (stayed)
            return has_slot;
    }
}

/* ---- Sweeps ---- */

/* Sweeps the first or last span of a list, and gives its bytes: 0 if there is none. The system calls are made
 * without the lock, while the span is on no list: its slots can come back, but none can leave. */
static size_t sweep(unsigned shard, const struct shelf *shelf, enum gh_place place,
                    bool all) GH_UNCHECKED_LOCKS {
    gh_lock(lock_of(shard));
    if (!shelf->lists[place]) {
        gh_unlock(lock_of(shard));
        return 0;
    }
    /* Under pressure, the one that refills would reach last; otherwise the one that has waited longest. */
    struct gh_unit *span = gh_unit_numbered(shelf->lists[place]);
    span = all ? span : gh_unit_numbered(span->previous);
    unsigned free_slots = span->free_slots, used = span->slots - GH_MIN(free_slots, span->slots);
    size_t bytes = gh_units_to_bytes(span->units);
    move(span, GH_PLACE_IN_SWEEP);
    gh_unlock(lock_of(shard));

    bool is_done = gh_span_release_pages(span, all);

    uint32_t ended = 0;
    gh_lock(lock_of(shard));
    /* It is next looked at when about half of what is left has been freed. */
    while (used > 0 && (unsigned)(span->slots * 5 / 8) >> span->halvings > used * 3 / 4)
        span->halvings++;
    move(span, !is_done ? GH_PLACE_STIRRED : span->released_pages ? GH_PLACE_THINNED : GH_PLACE_PARTIAL);
    if (span->free_slots != free_slots)
        review(span, &ended);
    gh_unlock(lock_of(shard));
    if (ended)
        gh_span_destroy(span, true);
    return bytes;
}

size_t gh_spans_sweep(void) {
    /* From the longest list. */
    unsigned shard = 0, size_class = 0, most = 0;
    for (unsigned other = 0; other < GH_LOAD(shards_used); other++)
        for (unsigned candidate = 1; candidate < GH_CLASS_COUNT; candidate++) {
            unsigned units = GH_LOAD(shelves[other][candidate].counts[GH_PLACE_SPARSE]) *
                             gh_heap_books.classes[candidate].span_units;
            if (units > most) {
                most = units;
                shard = other;
                size_class = candidate;
            }
        }
    if (most == 0)
        return 0;
    const struct shelf *shelf = &shelves[shard][size_class];
    size_t bytes = 0;
    for (unsigned left = GH_MIN(GH_LOAD(shelf->counts[GH_PLACE_SPARSE]) / 4 + 1, (unsigned)SPANS_PER_SWEEP);
         left > 0; left--)
        bytes += sweep(shard, shelf, GH_PLACE_SPARSE, false);
    return GH_MAX(bytes, (size_t)1);
}

bool gh_spans_mark_stirred(void) {
    bool any = false;
    for (unsigned shard = 0; shard < GH_LOAD(shards_used); shard++)
        for (struct shelf *shelf = shelves[shard]; shelf < shelves[shard] + GH_CLASS_COUNT; shelf++) {
            uint32_t count = GH_LOAD(shelf->counts[GH_PLACE_STIRRED]);
            if (count > 0)
                GH_STORE(shelf->stirred_due, count);
            any |= count > 0;
        }
    return any;
}

size_t gh_spans_sweep_stirred(void) {
    for (unsigned shard = 0; shard < GH_LOAD(shards_used); shard++)
        for (struct shelf *shelf = shelves[shard]; shelf < shelves[shard] + GH_CLASS_COUNT; shelf++) {
            /* Two threads may both count the same one off, and then one span more is swept. */
            uint32_t due = GH_LOAD(shelf->stirred_due);
            size_t bytes = due > 0 ? sweep(shard, shelf, GH_PLACE_STIRRED, true) : 0;
            if (due > 0)
                GH_STORE(shelf->stirred_due, bytes ? due - 1 : 0);
            if (bytes)
                return bytes;
        }
    return 0;
}

void gh_spans_sweep_all(void) {
    /* In this order no span is met twice. */
    static const enum gh_place places[] = {GH_PLACE_THINNED, GH_PLACE_PARTIAL, GH_PLACE_STIRRED,
                                           GH_PLACE_SPARSE};
    for (unsigned shard = 0; shard < GH_LOAD(shards_used); shard++)
        for (struct shelf *shelf = shelves[shard]; shelf < shelves[shard] + GH_CLASS_COUNT; shelf++)
            for (size_t i = 0; i < GH_COUNT_OF(places); i++)
                for (unsigned left = GH_LOAD(shelf->counts[places[i]]); left > 0; left--)
                    sweep(shard, shelf, places[i], true);
}

void gh_spans_cut_all(void) GH_UNCHECKED_LOCKS {
    for (unsigned shard = 0; shard < GH_LOAD(shards_used); shard++) {
        gh_lock(lock_of(shard));
        for (const struct shelf *shelf = shelves[shard]; shelf < shelves[shard] + GH_CLASS_COUNT; shelf++)
            for (unsigned place = 0; place < GH_PLACE_FULL; place++)
                for (uint32_t left = shelf->counts[place], at = shelf->lists[place]; left > 0; left--) {
                    gh_span_cut(gh_unit_numbered(at));
                    at = gh_unit_numbered(at)->next;
                }
        gh_unlock(lock_of(shard));
    }
}

#ifdef GH_CHECKED
uint32_t gh_spans_first(unsigned shard, unsigned size_class, enum gh_place place) {
    return shelves[shard][size_class].lists[place];
}
#endif
