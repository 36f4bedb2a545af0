/* The whole-heap validator of test builds: every book against the others, and every canary. */
#include "heap/heap.h"

#ifdef GH_CHECKED

#include "base/sys.h"
#include "heap/block.h"
#include "heap/cache/threads.h"
#include "heap/pages/arena.h"
#include "heap/pages/bitmap.h"
#include "heap/pages/guarded.h"
#include "heap/spans/shard.h"
#include "heap/spans/states.h"

#define REQUIRE(condition)     \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)
#define REQUIRE_VALID(call)           \
    do {                              \
        const char *problem = (call); \
        if (problem)                  \
            return problem;           \
    } while (0)

/* What the walk over the arenas finds. The lists and caches take from it, and nothing may be left over. */
struct totals {
    uint64_t listed_spans, cached_slots, held_units, sparse_bytes, live_bytes, guarded_blocks;
    bool has_orphans; /* a fork may have caught their threads with slots or units in hand */
};

static bool has_bit(const struct gh_zone *zone, enum gh_unit_set set, uintptr_t address) {
    unsigned at = (uint32_t)address >> GH_UNIT_SHIFT;
    return zone->words[at / 64][set] >> at % 64 & 1;
}

static const char *validate_span(struct gh_unit *span, struct totals *totals) {
    REQUIRE(span->shard < GH_SHARDS && span->size_class > 0 && span->size_class < GH_CLASS_COUNT);
    size_t slot_bytes = gh_slot_bytes(span->size_class);
    REQUIRE(span->base + span->slots * slot_bytes <= gh_unit_start(span) + gh_units_to_bytes(span->units));
    REQUIRE(gh_unit_at((uintptr_t)span->states)->kind == GH_UNIT_STATES);
    for (unsigned i = 1; i < span->units; i++)
        REQUIRE(span[i].kind == GH_UNIT_SPAN_TAIL && span[i].base == span->base);

    unsigned free_slots = 0;
    for (unsigned slot = 0; slot < gh_groups_of(span->slots) * GH_GROUP_SLOTS; slot++) {
        struct gh_block block;
        uint16_t state = gh_describe_slot(span, slot, &block);
        if (slot >= span->slots) {
            REQUIRE(state == 0);
        } else if (state == 0) {
            REQUIRE(span->open_groups >> slot / GH_GROUP_SLOTS & 1);
            free_slots++;
        } else if (gh_state_is_live(state)) {
            REQUIRE(gh_slot_can_hold(slot_bytes, block.size_bytes) && gh_heap_canary_is_intact(&block));
            totals->live_bytes += block.size_bytes;
        } else {
            REQUIRE(state == GH_STATE_QUARANTINED || (state & GH_STATE_TOKEN));
            totals->cached_slots += state != GH_STATE_QUARANTINED;
        }
    }
    REQUIRE(span->free_slots == free_slots &&
            (free_slots < span->slots || span->is_cut || totals->has_orphans));
    totals->listed_spans += span->place < GH_PLACE_FULL;
    totals->sparse_bytes += span->place == GH_PLACE_SPARSE ? gh_units_to_bytes(span->units) : 0;
    return NULL;
}

static const char *validate_whole(struct gh_unit *unit, struct totals *totals) {
    struct gh_block block;
    uint16_t state = gh_describe_whole(unit, &block);
    REQUIRE(unit->fast_reciprocal == 0);
    REQUIRE(block.size_bytes + (unit->kind == GH_UNIT_RUN ? GH_CANARY_BYTES : 0) <= block.room_bytes);
    REQUIRE(gh_state_is_live(state) ? gh_heap_canary_is_intact(&block) : state == GH_STATE_QUARANTINED);
    totals->live_bytes += gh_state_is_live(state) ? block.size_bytes : 0;
    return NULL;
}

static const char *validate_contents(const struct gh_arena *arena, struct totals *totals) {
    const struct gh_zone *zone = gh_pool_zone(&gh_heap_books.blocks, arena->base);
    struct gh_unit *units = gh_unit_at(arena->base);
    for (unsigned at = arena->first_unit; at < arena->end_unit;) {
        struct gh_unit *unit = &units[at];
        uintptr_t address = arena->base + gh_units_to_bytes(at);
        if (unit->kind != GH_UNIT_SPAN && unit->kind != GH_UNIT_RUN) {
            REQUIRE(unit->fast_reciprocal == 0 && unit->kind != GH_UNIT_SPAN_TAIL);
            totals->held_units += !has_bit(zone, GH_FREE, address);
            at++;
            continue;
        }
        for (unsigned i = 0; i < unit->units; i++)
            REQUIRE(!has_bit(zone, GH_FREE, address + gh_units_to_bytes(i)));
        REQUIRE(at + unit->units <= arena->committed_end);
        REQUIRE_VALID(unit->kind == GH_UNIT_SPAN ? validate_span(unit, totals)
                                                 : validate_whole(unit, totals));
        at += unit->units;
    }
    return NULL;
}

static const char *validate_pool(const struct gh_pool *pool) {
    uint64_t arenas = 0, all_units = 0, units[GH_UNIT_SETS] = {0};
    for (const struct gh_arena *arena = pool->arenas; arena; arena = arena->next) {
        const struct gh_zone *zone = gh_pool_zone(pool, arena->base);
        unsigned start = (uint32_t)arena->base >> GH_UNIT_SHIFT, end = start + GH_ARENA_UNITS;
        for (unsigned word = start / 64; word < end / 64; word++) {
            const uint64_t *words = zone->words[word];
            REQUIRE((words[GH_DIRTY] & ~words[GH_FREE]) == 0 && (words[GH_FIRM] & ~words[GH_DIRTY]) == 0);
            for (unsigned set = 0; set < GH_UNIT_SETS; set++)
                units[set] += gh_count_bits(words[set]);
        }
        REQUIRE(gh_bitmap_next(zone, GH_DIRTY, start + arena->committed_end, end, true) == end);
        for (unsigned set = GH_FREE; set <= GH_DIRTY; set++) {
            unsigned longest = zone->longest[set][start / GH_ARENA_UNITS];
            REQUIRE(longest >= GH_LONG_UNITS || gh_bitmap_search(zone, set, start, end, longest + 1) == end);
        }
        arenas++;
        all_units += (unsigned)(arena->end_unit - arena->first_unit);
    }
    REQUIRE(arenas == pool->arena_count && units[GH_DIRTY] == pool->dirty_units &&
            units[GH_FIRM] == pool->firm_units);
    REQUIRE(units[GH_FREE] + pool->used_units == all_units);
    return NULL;
}

static const char *validate_list(unsigned shard, unsigned size_class, enum gh_place place,
                                 struct totals *totals) {
    uint32_t first = gh_spans_first(shard, size_class, place);
    for (uint32_t number = first; number;) {
        const struct gh_unit *span = gh_unit_numbered(number);
        REQUIRE(span->kind == GH_UNIT_SPAN && span->shard == shard && span->size_class == size_class);
        REQUIRE(span->place == place && gh_unit_numbered(span->next)->previous == number);
        REQUIRE(totals->listed_spans-- > 0);
        number = span->next == first ? 0 : span->next;
    }
    return NULL;
}

static const char *validate_cache(struct gh_thread_cache *cache, struct totals *totals) {
    REQUIRE(cache->self == cache && !cache->hand_place && !cache->is_contested);
    REQUIRE(gh_cache_is_in_use[cache->index] || cache->state == GH_CACHE_TAKEN);
    totals->held_units -= gh_spare_units(cache);
    for (unsigned size_class = 1; size_class < GH_CLASS_COUNT && cache->state != GH_CACHE_TAKEN;
         size_class++) {
        const struct gh_bin *bin = &cache->bins[size_class];
        REQUIRE(bin->floor <= bin->top && bin->top <= bin->limit);
        for (const struct gh_cached *slot = bin->floor; slot < bin->top; slot++) {
            struct gh_block block;
            REQUIRE(gh_heap_find(slot->address, &block) == GH_FAULT_FREED && block.state == slot->state);
            REQUIRE(block.unit->size_class == size_class && (uint32_t)block.canary == (uint32_t)slot->ticket);
            REQUIRE(*slot->state == gh_token_of(block.stamp ^ cache->salt));
            REQUIRE(*slot->state == gh_token_of(slot->ticket) && totals->cached_slots-- > 0);
        }
    }
    return NULL;
}

static const char *validate_large(struct totals *totals) {
    const struct gh_large_books *large = &gh_heap_books.large;
    uint32_t number = large->live;
    uint64_t mapping_bytes = 0, own_bytes = 0;
    for (uint32_t left = large->listed; left > 0; left--) {
        struct gh_unit *unit = gh_unit_numbered(number);
        REQUIRE(unit->kind == GH_UNIT_LARGE);
        REQUIRE_VALID(validate_whole(unit, totals));
        mapping_bytes += unit->mapping_bytes;
        if (unit->unmap_reason == GH_UNMAP_REASON_COUNT)
            totals->held_units -=
                gh_align_up(unit->mapping_bytes + 2 * gh_page_bytes(), GH_UNIT_BYTES) / GH_UNIT_BYTES;
        else
            own_bytes += unit->mapping_bytes;
        number = unit->next;
    }
    REQUIRE(number == large->live && large->listed == large->allocations - large->frees);
    REQUIRE(mapping_bytes == large->allocated_bytes - large->freed_bytes);
    REQUIRE(own_bytes == large->own_mapping_bytes && large->cache_count <= large->cache_max_count);
    return NULL;
}

static void count_guarded(const struct gh_block *block, void *context) {
    struct totals *totals = context;
    totals->live_bytes += block->size_bytes;
    totals->guarded_blocks += block->size_bytes > 0 && gh_heap_canary_is_intact(block);
}

const char *gh_heap_validate(void) {
    const struct gh_thread_books *threads = &gh_heap_books.threads;
    struct totals totals = {.has_orphans = gh_threads_were_orphaned()};
    REQUIRE_VALID(validate_pool(&gh_heap_books.blocks));
    REQUIRE_VALID(validate_pool(&gh_heap_books.metadata));
    for (const struct gh_arena *arena = gh_heap_books.blocks.arenas; arena; arena = arena->next)
        REQUIRE_VALID(validate_contents(arena, &totals));
    for (unsigned shard = 0; shard < GH_SHARDS; shard++)
        for (unsigned size_class = 1; size_class < GH_CLASS_COUNT; size_class++)
            for (unsigned place = 0; place < GH_PLACE_FULL; place++)
                REQUIRE_VALID(validate_list(shard, size_class, place, &totals));
    REQUIRE_VALID(validate_large(&totals));
    gh_guarded_iterate(count_guarded, &totals);
    REQUIRE(totals.guarded_blocks == gh_heap_books.guarded.live_blocks);
    REQUIRE(totals.sparse_bytes == gh_heap_books.release.sparse_bytes && totals.listed_spans == 0);
    for (uint32_t index = 0; index < threads->cache_count; index++)
        if (threads->caches[index] && !gh_cache_is_orphan(threads->caches[index]))
            REQUIRE_VALID(validate_cache(threads->caches[index], &totals));
    if (totals.has_orphans)
        return NULL;
    REQUIRE(totals.cached_slots == 0 && totals.live_bytes == gh_threads_live_bytes());
    /* Units are lost, never reused, if the kernel refuses to make them accessible again. */
    REQUIRE(totals.held_units == 0 || ((int64_t)totals.held_units > 0 && gh_sys_has_failed));
    return NULL;
}

#endif
