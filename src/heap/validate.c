/* The whole-heap validator of test builds: every book against the others, and every canary. */
#include "heap/heap.h"

#ifdef GH_CHECKED

#include "heap/bitmap.h"
#include "heap/block.h"
#include "heap/classes.h"
#include "heap/mode.h"
#include "heap/owner.h"
#include "heap/page_map.h"
#include "heap/stash.h"
#include "heap/states.h"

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
#define EACH_HEAP(heap) \
    for (struct gh_thread_heap * (heap) = gh_heap_books.thread_heaps; (heap); (heap) = (heap)->next)

struct totals {
    size_t listed_spans, current_spans, stashed_slots, spare_units, sparse_bytes;
};

static bool has_bit(const uint64_t *bits, unsigned at) {
    return gh_bitmap_get(bits, at, 1) != 0;
}

/* Slots that the span counts as used although their state is 0. */
static int spoken_for(const struct gh_unit *span) {
    int slots = 0;
    EACH_HEAP(heap) {
        const struct gh_bin *bin = &heap->bins[span->size_class];
        slots += bin->span == span ? (int)gh_count_bits(bin->free_mask) : 0;
        slots += bin->pending_span == gh_unit_number(span) ? bin->pending_frees : 0;
    }
    return slots;
}

static unsigned spares_at(uint32_t number) {
    unsigned spares = 0;
    EACH_HEAP(heap) {
        for (unsigned i = 0; i < GH_SPARE_MAX_UNITS; i++)
            spares += heap->spare_runs[i] && number - heap->spare_runs[i] <= i;
    }
    return spares;
}

static const char *validate_span(struct gh_unit *span, struct totals *totals) {
    REQUIRE(span->owner && span->size_class > 0 && span->size_class < GH_CLASS_COUNT);
    size_t slot_bytes = gh_slot_bytes(span->size_class);
    REQUIRE(span->exposed <= span->slots);
    REQUIRE(span->base + span->slots * slot_bytes <= gh_unit_start(span) + gh_units_to_bytes(span->units));
    REQUIRE(gh_unit_at((uintptr_t)span->states)->kind == GH_UNIT_STATES);
    for (unsigned i = 1; i < span->units; i++)
        REQUIRE(span[i].kind == GH_UNIT_SPAN_TAIL && span[i].base == span->base);

    int in_use = 0;
    for (unsigned slot = 0; slot < gh_groups_of(span->slots) * GH_GROUP_SLOTS; slot++) {
        struct gh_block block;
        if (span->states[slot] == 0)
            continue;
        REQUIRE(slot < span->exposed);
        uint16_t state = gh_describe_slot(span, slot, &block);
        in_use++;
        bool stashed = state == gh_stashed_state(gh_block_canary(&block));
        totals->stashed_slots += stashed;
        if (gh_state_is_live(state))
            REQUIRE(gh_slot_can_hold(slot_bytes, block.size_bytes) && gh_heap_canary_is_intact(&block));
        else
            REQUIRE(stashed || state == GH_STATE_QUARANTINED);
    }
    REQUIRE(gh_span_used(span) == in_use + spoken_for(span));
    REQUIRE(span->place == GH_PLACE_CURRENT || gh_span_used(span) > 0);
    REQUIRE(span->owner != &gh_nobody || span->place == GH_PLACE_CROWDED);
    totals->current_spans += span->place == GH_PLACE_CURRENT;
    totals->listed_spans += span->place >= GH_PLACE_PARTIAL;
    totals->sparse_bytes += span->place == GH_PLACE_SPARSE ? gh_units_to_bytes(span->units) : 0;
    return NULL;
}

static const char *validate_whole(struct gh_unit *unit) {
    struct gh_block block;
    uint16_t state = gh_describe_whole(unit, &block);
    REQUIRE(unit->fast_bytes == 0 && !unit->owner);
    REQUIRE(block.size_bytes + (unit->kind == GH_UNIT_RUN ? GH_CANARY_BYTES : 0) <= block.room_bytes);
    REQUIRE(gh_state_is_live(state) ? gh_heap_canary_is_intact(&block) : state == GH_STATE_QUARANTINED);
    return NULL;
}

static const char *validate_contents(const struct gh_arena *arena, struct totals *totals) {
    struct gh_unit *units = gh_unit_at(arena->base);
    for (unsigned at = 0; at < GH_ARENA_UNITS;) {
        struct gh_unit *unit = &units[at];
        if (unit->kind != GH_UNIT_SPAN && unit->kind != GH_UNIT_RUN) {
            REQUIRE(unit->fast_bytes == 0 && !unit->owner && unit->kind != GH_UNIT_SPAN_TAIL);
            REQUIRE(!has_bit(arena->run_tails, at) || unit->kind == GH_UNIT_RUN_TAIL);
            unsigned spares = spares_at((uint32_t)(arena->base >> GH_UNIT_SHIFT) + at);
            totals->spare_units += spares;
            /* Units are lost, never reused, if the kernel refuses to remove a guard from them. */
            REQUIRE(has_bit(arena->sets[GH_FREE].bits, at) + spares == 1 || gh_mode.strict);
            at++;
            continue;
        }
        REQUIRE(at + unit->units <= arena->committed_units);
        REQUIRE(gh_bitmap_get(arena->sets[GH_FREE].bits, at, unit->units) == 0);
        REQUIRE_VALID(unit->kind == GH_UNIT_SPAN ? validate_span(unit, totals) : validate_whole(unit));
        at += unit->units;
    }
    return NULL;
}

static const char *validate_pool(const struct gh_pool *pool, unsigned units_each) {
    uint64_t arenas = 0, used_units = 0, dirty_units = 0;
    for (const struct gh_arena *arena = pool->arenas; arena; arena = arena->next) {
        unsigned free_units = 0;
        for (unsigned i = 0; i < GH_ARENA_UNITS / 64; i++) {
            REQUIRE((arena->sets[GH_DIRTY].bits[i] & ~arena->sets[GH_FREE].bits[i]) == 0);
            free_units += gh_count_bits(arena->sets[GH_FREE].bits[i]);
            dirty_units += gh_count_bits(arena->sets[GH_DIRTY].bits[i]);
        }
        REQUIRE(arena->used_units + free_units == units_each);
        for (unsigned set = 0; set < GH_UNIT_SETS; set++) {
            unsigned longest = arena->sets[set].longest;
            REQUIRE(longest == 0 || pool->sets[set].nonempty >> (longest - 1) & 1);
            REQUIRE(longest == GH_RUN_MAX_UNITS ||
                    gh_bitmap_search(arena->sets[set].bits, longest + 1) == GH_ARENA_UNITS);
        }
        arenas++;
        used_units += arena->used_units;
    }
    REQUIRE(arenas == pool->arena_count && used_units == pool->used_units &&
            dirty_units == pool->dirty_units);
    return NULL;
}

/* These two take from the totals what they find, so that nothing may be left over. */
static const char *validate_lists(const struct gh_owner *owner, struct totals *totals) {
    for (unsigned size_class = 0; size_class < GH_CLASS_COUNT; size_class++) {
        uint32_t first = owner->partial[size_class];
        REQUIRE(!first || !owner->parked);
        for (uint32_t number = first; number;) {
            const struct gh_unit *span = gh_unit_numbered(number);
            REQUIRE(span->kind == GH_UNIT_SPAN && span->owner == owner && span->size_class == size_class);
            REQUIRE(span->place >= GH_PLACE_PARTIAL && gh_unit_numbered(span->next)->previous == number);
            REQUIRE(totals->listed_spans-- > 0);
            number = span->next == first ? 0 : span->next;
        }
    }
    return NULL;
}

static const char *validate_bin(const struct gh_thread_heap *heap, const struct gh_bin *bin,
                                struct totals *totals) {
    if (bin->span) {
        REQUIRE(!heap->owner.parked && bin->span->owner == &heap->owner &&
                bin->span->place == GH_PLACE_CURRENT);
        REQUIRE(totals->current_spans-- > 0);
    }
    REQUIRE(!bin->free_mask || (bin->span && (bin->free_mask & ~gh_free_in_group(bin->states)) == 0));
    REQUIRE(bin->stash <= bin->stash_top && bin->stash_top <= bin->stash_end);
    for (const struct gh_stashed *entry = bin->stash; entry < bin->stash_top; entry++) {
        struct gh_block block;
        REQUIRE(gh_heap_find(entry->address, &block) == GH_FAULT_FREED && block.state == entry->state);
        REQUIRE(gh_stashed_is_good(entry) && entry->canary == gh_block_canary(&block));
        REQUIRE(totals->stashed_slots-- > 0);
    }
    return NULL;
}

static const char *validate_large(void) {
    const struct gh_large_books *large = &gh_heap_books.large;
    uint32_t number = large->live;
    uint64_t live_bytes = 0, dirty_bytes = 0;
    for (uint32_t left = large->listed; left > 0; left--) {
        struct gh_unit *unit = gh_unit_numbered(number);
        REQUIRE(unit->kind == GH_UNIT_LARGE);
        REQUIRE_VALID(validate_whole(unit));
        live_bytes += unit->mapping_bytes;
        number = unit->next;
    }
    REQUIRE(number == large->live && large->listed == large->allocations - large->frees);
    REQUIRE(live_bytes == large->allocated_bytes - large->freed_bytes);
    for (uint32_t i = 0; i < large->cache_count; i++)
        dirty_bytes += large->cache[i].released ? 0 : large->cache[i].mapping_bytes;
    REQUIRE(large->cache_count <= large->cache_max_count && dirty_bytes == large->cache_dirty_bytes);
    return NULL;
}

const char *gh_heap_validate(void) {
    struct totals totals = {0};
    REQUIRE_VALID(validate_pool(&gh_heap_books.blocks, GH_ARENA_UNITS));
    REQUIRE_VALID(validate_pool(&gh_heap_books.metadata, GH_ARENA_UNITS - 2));
    for (const struct gh_arena *arena = gh_heap_books.blocks.arenas; arena; arena = arena->next)
        REQUIRE_VALID(validate_contents(arena, &totals));
    REQUIRE_VALID(validate_lists(&gh_heap_books.shared, &totals));
    EACH_HEAP(heap) {
        REQUIRE_VALID(validate_lists(&heap->owner, &totals));
        REQUIRE(!heap->owner.parked || gh_spare_units(heap) == 0);
        totals.spare_units -= gh_spare_units(heap);
        for (unsigned size_class = 0; size_class < GH_CLASS_COUNT; size_class++)
            REQUIRE_VALID(validate_bin(heap, &heap->bins[size_class], &totals));
    }
    REQUIRE(totals.listed_spans == 0 && totals.current_spans == 0 && totals.stashed_slots == 0);
    REQUIRE(totals.spare_units == 0 && totals.sparse_bytes == gh_sparse_bytes());
    return validate_large();
}

#endif
