#include "heap/span.h"

#include "base/sys.h"
#include "heap/allowance.h"
#include "heap/canary.h"
#include "heap/classes.h"
#include "heap/guard.h"
#include "heap/mode.h"
#include "heap/page_map.h"
#include "heap/states.h"
#include "heap/supply.h"

enum {
    /* A thread's first spans of a class are young: they have few states, and expose their slots page by page.
     */
    YOUNG_SPANS = 2,
    FIRST_SPAN_SLOTS = 128,
    /* A page has a canary in it for any slot that is not much longer than a page. */
    DENSE_SLOT_BYTES = 4608,
    /* A class that has filled this many spans will fill the next. */
    DENSE_FROM_SPANS = 8,
    CACHE_LINE_BYTES = 64,
};

static size_t guard_bytes(void) {
    return gh_mode.strict ? gh_page_bytes() : 0;
}

/* A random place for the first slot, within the room that the slots leave. It keeps a slot aligned as its
 * size is, and spreads the first blocks of different classes over the cache. */
static size_t pick_offset(struct gh_random *random, size_t slot_bytes, size_t spare_bytes) {
    size_t step_bytes = GH_MAX(slot_bytes & -slot_bytes, (size_t)CACHE_LINE_BYTES);
    size_t offset = gh_random_next(random) % GH_MIN(spare_bytes + 1, (size_t)GH_UNIT_BYTES);
    /* The first block should not cost two pages. */
    size_t page_bytes = gh_page_bytes();
    size_t in_page = offset & (page_bytes - 1);
    if (in_page + slot_bytes > page_bytes / 2)
        offset -= in_page;
    return gh_align_down(offset, step_bytes);
}

static bool will_be_dense(uint32_t slot_bytes, unsigned earlier) {
    return earlier >= DENSE_FROM_SPANS && slot_bytes <= DENSE_SLOT_BYTES;
}

struct gh_unit *gh_span_create(struct gh_thread_heap *heap, unsigned size_class, unsigned earlier) {
    uint32_t slot_bytes = gh_slot_bytes(size_class);
    unsigned units = gh_heap_books.classes[size_class].span_units;
    if (guard_bytes() >= gh_units_to_bytes(units))
        units++;
    size_t room_bytes = gh_units_to_bytes(units) - guard_bytes();
    unsigned slots = (uint32_t)room_bytes / slot_bytes;
    bool young = earlier < YOUNG_SPANS;
    if (young)
        slots = GH_MIN(slots, (unsigned)FIRST_SPAN_SLOTS << (2 * earlier));

    uint16_t *states = gh_states_take(slots);
    struct gh_extent extent;
    if (!states)
        return NULL;
    if (!gh_supply_take(units, will_be_dense(slot_bytes, earlier), &extent)) {
        gh_states_give(states);
        return NULL;
    }
    if (guard_bytes())
        gh_guard_install(extent.base + room_bytes, guard_bytes());

    struct gh_unit *span = gh_unit_at(extent.base);
    uintptr_t base =
        extent.base + pick_offset(&heap->random, slot_bytes, room_bytes - (size_t)slots * slot_bytes);
    span->states = states;
    span->released_pages = 0;
    span->reciprocal = UINT32_MAX / slot_bytes + 1;
    bool fast = units == 1 && !gh_mode.quarantine;
    span->fast_bytes = (uint16_t)(fast ? (slots - 1) * slot_bytes + 1 : 0);
    span->slots = (uint16_t)slots;
    GH_STORE(span->taken, GH_LOAD(span->remote_freed));
    GH_STORE(span->review_at, -1);
    GH_STORE(span->exposed, (uint16_t)(young && !gh_mode.strict ? 0 : slots));
    span->canary_key = gh_canary_key(&heap->random);
    span->units = (uint8_t)units;
    span->place = GH_PLACE_CURRENT;
    for (unsigned i = units; i-- > 0;) {
        span[i].base = base;
        span[i].size_class = (uint8_t)size_class;
        GH_PUBLISH(span[i].kind, i ? GH_UNIT_SPAN_TAIL : GH_UNIT_SPAN);
    }
    GH_PUBLISH(span->owner, &heap->owner);
    return span;
}

void gh_span_regain_pages(struct gh_unit *span, unsigned earlier) {
    size_t page_bytes = gh_page_bytes();
    uint64_t pages = span->released_pages;
    span->released_pages = 0;
    gh_allowance_note_refilled(gh_units_to_bytes(span->units));
    gh_supply_note_regained(gh_count_bits(pages) * page_bytes);
    /* A young span has pages that no slot lies on. */
    uint32_t slot_bytes = gh_slot_bytes(span->size_class);
    if (will_be_dense(slot_bytes, earlier) && span->exposed == span->slots)
        gh_advise((void *)gh_align_down(span->base, page_bytes),
                  gh_align_up(span->base % page_bytes + (size_t)span->slots * slot_bytes, page_bytes),
                  GH_MADV_POPULATE_WRITE);
}

void gh_span_destroy(struct gh_unit *span) {
    struct gh_extent extent = gh_dirty_extent(gh_unit_start(span), span->units);
    span->fast_bytes = 0;
    for (unsigned i = 0; i < extent.units; i++)
        GH_STORE(span[i].kind, GH_UNIT_WAS_SPAN);
    gh_states_give(span->states);
    if (guard_bytes() &&
        !gh_guard_abandon(extent.base + gh_units_to_bytes(extent.units) - guard_bytes(), guard_bytes()))
        return;
    /* Whoever takes a dirty unit expects no faults, so one that lost many pages had better lose all. */
    size_t released_bytes = gh_count_bits(span->released_pages) * gh_page_bytes();
    size_t bytes = gh_units_to_bytes(extent.units);
    if (released_bytes >= bytes / 2 && gh_advise((void *)extent.base, bytes, MADV_DONTNEED)) {
        extent.dirty = 0;
        gh_count_release(span->size_class, bytes - released_bytes);
        gh_allowance_note_released(bytes);
    }
    gh_supply_give(&extent, span->size_class);
}

int gh_span_recount(struct gh_unit *span) {
    /* The count first: frees that go on meanwhile then make it seem too high, never too low. */
    int counted = gh_span_used(span);
    int in_use = 0;
    for (unsigned first = 0; first < span->slots; first += GH_GROUP_SLOTS) {
        uint64_t used = ~gh_free_in_group(span->states + first);
        if (used)
            in_use += (int)gh_count_bits(used);
    }
    if (in_use > counted)
        GH_SUBTRACT(span->remote_freed, (uint16_t)(in_use - counted));
    return in_use;
}

/* Bit n is set if a slot in use lies on the span's nth page. */
static uint64_t pinned_pages(const struct gh_unit *span, unsigned page_shift) {
    size_t slot_bytes = gh_slot_bytes(span->size_class);
    size_t offset = span->base - gh_unit_start(span);
    uint64_t pinned = 0;
    for (unsigned first = 0; first < span->slots; first += GH_GROUP_SLOTS) {
        for (uint64_t used = ~gh_free_in_group(span->states + first); used;) {
            size_t start = offset + (first + gh_lowest_bit(used)) * slot_bytes;
            unsigned end_page = (unsigned)((start + slot_bytes - 1) >> page_shift) + 1;
            pinned |= gh_low_bits(end_page) & ~gh_low_bits((unsigned)(start >> page_shift));
            /* Go on with the first slot that reaches into the next page. */
            unsigned next_slot = (uint32_t)(((size_t)end_page << page_shift) - offset) / (uint32_t)slot_bytes;
            used &= ~gh_low_bits(next_slot - first);
        }
    }
    return pinned;
}

void gh_span_release_pages(struct gh_unit *span, bool all) {
    unsigned page_shift = gh_lowest_bit(gh_page_bytes());
    /* What lies around a young span's slots may be resident too, from the unit's earlier use. */
    uint64_t resident =
        gh_low_bits((unsigned)((gh_units_to_bytes(span->units) - guard_bytes()) >> page_shift)) &
        ~span->released_pages;
    uint64_t free_pages = resident & ~pinned_pages(span, page_shift);
    if (!free_pages || (!all && gh_count_bits(free_pages) * 4 < gh_count_bits(resident))) {
        gh_count_skip(span->size_class, free_pages ? GH_SKIP_TOO_FEW_PAGES : GH_SKIP_NO_FREE_PAGE);
        return;
    }

    size_t released_bytes = 0;
    while (free_pages) {
        unsigned first = gh_lowest_bit(free_pages);
        /* One call may run across pages that went earlier. */
        uint64_t stretch = (free_pages | span->released_pages) & ~gh_low_bits(first);
        stretch &= ~(stretch + ((uint64_t)1 << first));
        if (!gh_advise((void *)(gh_unit_start(span) + ((size_t)first << page_shift)),
                       (size_t)gh_count_bits(stretch) << page_shift, MADV_DONTNEED))
            break;
        released_bytes += (size_t)gh_count_bits(stretch & free_pages) << page_shift;
        span->released_pages |= stretch;
        free_pages &= ~stretch;
    }
    if (!released_bytes) {
        gh_count_skip(span->size_class, GH_SKIP_REFUSED);
        return;
    }
    gh_count_release(span->size_class, released_bytes);
    gh_allowance_note_thinned();
}
