#include "heap/spans/span.h"

#include "base/clock.h"
#include "base/sys.h"
#include "heap/common/counters.h"
#include "heap/pages/guard.h"
#include "heap/pages/kernel.h"
#include "heap/pages/pages.h"
#include "heap/spans/slot.h"
#include "heap/spans/states.h"

#define RELEASE (gh_heap_books.release)

enum {
    /* A page has a canary in it for any slot that is not much longer than a page. */
    DENSE_SLOT_BYTES = 4608,
    /* A class that has filled this many spans will fill the next. */
    DENSE_FROM_SPANS = 4,
    CACHE_LINE_BYTES = 64,
    /* What a class's first span gives up, so that it has room to start anywhere in a page. */
    COLOUR_BYTES = 2048,
};

static size_t guard_bytes(void) {
    return gh_mode.strict ? gh_page_bytes() : 0;
}

/* A random place for the first slot, within the room that the slots leave. It keeps a slot aligned as its
 * size is, and spreads the first blocks of different classes over the cache. */
static size_t pick_offset(uint32_t random_bits, size_t slot_bytes, size_t spare_bytes) {
    size_t step_bytes = GH_MAX(slot_bytes & -slot_bytes, (size_t)CACHE_LINE_BYTES);
    size_t offset = random_bits % (uint32_t)GH_MIN(spare_bytes + 1, (size_t)GH_UNIT_BYTES);
    /* The first block should not cost two pages. */
    size_t page_bytes = gh_page_bytes();
    size_t in_page = offset & (page_bytes - 1);
    if (in_page + slot_bytes > page_bytes / 2)
        offset -= in_page;
    return gh_align_down(offset, step_bytes);
}

static bool will_be_dense(uint32_t slot_bytes, unsigned others) {
    return others >= DENSE_FROM_SPANS && slot_bytes <= DENSE_SLOT_BYTES;
}

struct gh_unit *gh_span_create(unsigned size_class, unsigned shard, unsigned others,
                               struct gh_random *random) {
    uint32_t slot_bytes = gh_slot_bytes(size_class);
    unsigned units = gh_heap_books.classes[size_class].span_units;
    if (guard_bytes() >= gh_units_to_bytes(units))
        units++;
    size_t room_bytes = gh_units_to_bytes(units) - guard_bytes();
    unsigned slots =
        (uint32_t)(room_bytes - (others == 0 && slot_bytes < COLOUR_BYTES ? COLOUR_BYTES : 0)) / slot_bytes;

    /* Any offset within a unit has a state, so the fast path needs no other bound. */
    uint16_t *states = gh_states_take(GH_MAX(slots, (GH_UNIT_BYTES - 1) / slot_bytes + 1));
    struct gh_extent extent;
    if (!states)
        return NULL;
    if (!gh_pages_take(units, will_be_dense(slot_bytes, others) ? GH_FOR_DENSE_SPAN : GH_FOR_SPAN, &extent)) {
        gh_states_give(states);
        return NULL;
    }
    if (guard_bytes())
        gh_guard_install(extent.base + room_bytes, guard_bytes());

    uint64_t bits = gh_random_next(random);
    struct gh_unit *span = gh_unit_at(extent.base);
    uintptr_t base = extent.base + pick_offset((uint16_t)(bits >> GH_STAMP_VERSION_SHIFT), slot_bytes,
                                               room_bytes - (size_t)slots * slot_bytes);
    GH_STORE(span->stamp, gh_new_stamp(bits));
    span->states = states;
    span->open_groups = gh_low_bits(gh_groups_of(slots));
    span->released_pages = 0;
    span->bin_offset = gh_bin_offset(size_class);
    span->slots = span->free_slots = (uint16_t)slots;
    span->units = (uint8_t)units;
    span->place = GH_PLACE_FULL;
    span->halvings = 0;
    span->is_cut = false;
    GH_STORE(span->shard, (uint8_t)shard);
    for (unsigned i = units; i-- > 0;) {
        span[i].base = base;
        span[i].size_class = (uint8_t)size_class;
        GH_PUBLISH(span[i].kind, i ? GH_UNIT_SPAN_TAIL : GH_UNIT_SPAN);
    }
    if (units == 1 && !gh_mode.quarantine)
        GH_PUBLISH(span->fast_reciprocal, (uint32_t)gh_heap_books.classes[size_class].reciprocal);
    return span;
}

bool gh_span_end_if_empty(struct gh_unit *span) {
    /* The version has moved. So a free that writes its token after this scan will see that, and ask. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    unsigned used = 0;
    for (unsigned first = 0; first < span->slots; first += GH_GROUP_SLOTS) {
        uint64_t in_use = ~gh_free_in_group(span->states + first);
        if (in_use)
            used += gh_count_bits(in_use);
    }
    span->free_slots = (uint16_t)(span->slots - used);
    if (used || span->is_cut)
        return false;
    GH_STORE(span->fast_reciprocal, 0);
    GH_STORE(span->stamp, 0);
    for (unsigned i = 0; i < span->units; i++)
        GH_STORE(span[i].kind, GH_UNIT_WAS_SPAN);
    return true;
}

/* Gives the bytes of its released pages. */
static size_t stop_counting_as_thinned(struct gh_unit *span) {
    size_t bytes = gh_count_bits(span->released_pages) * gh_page_bytes();
    span->released_pages = 0;
    GH_SUBTRACT(RELEASE.thinned_bytes, bytes);
    return bytes;
}

bool gh_span_destroy(struct gh_unit *span, bool may_discard) {
    uintptr_t base = gh_unit_start(span);
    size_t bytes = gh_units_to_bytes(span->units);
    unsigned size_class = span->size_class;
    size_t released_bytes = span->released_pages ? stop_counting_as_thinned(span) : 0;
    gh_states_give(span->states);
    if (guard_bytes() && !gh_guard_abandon(base + bytes - guard_bytes(), guard_bytes()))
        return false;
    /* Whoever takes a dirty unit expects no faults, so one that lost many pages had better lose all. */
    if (may_discard && released_bytes >= bytes / 2 && gh_kernel_discard(base, bytes)) {
        gh_count_release(size_class, bytes - released_bytes);
        GH_ADD(RELEASE.released_bytes, bytes);
        gh_pages_give(base, span->units, GH_CLEAN);
        return true;
    }
    gh_pages_give(base, span->units, GH_USED);
    gh_count_freed(size_class, bytes);
    return false;
}

/* From its first unit to its guard, or to where it was cut. */
static size_t usable_bytes(const struct gh_unit *span) {
    if (!span->is_cut)
        return gh_units_to_bytes(span->units) - guard_bytes();
    return gh_align_up(span->base + (size_t)span->slots * gh_slot_bytes(span->size_class), gh_page_bytes()) -
           gh_unit_start(span);
}

void gh_span_cut(struct gh_unit *span) {
    unsigned used_end = span->slots;
    while (used_end > 1 && GH_LOAD(span->states[used_end - 1]) == 0)
        used_end--;
    size_t slot_bytes = gh_slot_bytes(span->size_class);
    uintptr_t start = gh_unit_start(span), end = start + usable_bytes(span);
    uintptr_t cut = gh_align_up(span->base + used_end * slot_bytes, gh_page_bytes());
    if (gh_mode.strict || cut >= end || !gh_unmap((void *)cut, end - cut))
        return;
    unsigned slots = GH_MIN((unsigned)((cut - span->base) / slot_bytes), span->slots);
    uint64_t gone_pages = span->released_pages & ~gh_low_bits((unsigned)((cut - start) / gh_page_bytes()));
    GH_SUBTRACT(RELEASE.thinned_bytes, gh_count_bits(gone_pages) * gh_page_bytes());
    span->released_pages &= ~gone_pages;
    span->open_groups &= gh_low_bits(gh_groups_of(slots));
    span->free_slots = (uint16_t)(span->free_slots - GH_MIN(span->free_slots, span->slots - slots));
    GH_STORE(span->slots, (uint16_t)slots);
    span->is_cut = true;
}

void gh_span_regain_pages(struct gh_unit *span, unsigned others) {
    /* These pages could have served no other class, so only now can their release be regretted. */
    size_t bytes = stop_counting_as_thinned(span);
    if (gh_spans_are_thinning())
        GH_ADD(RELEASE.released_bytes, bytes);
    GH_ADD(RELEASE.faulted_bytes, bytes);
    if (will_be_dense(gh_slot_bytes(span->size_class), others))
        gh_kernel_populate(gh_unit_start(span), usable_bytes(span));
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

bool gh_span_release_pages(struct gh_unit *span, bool all) {
    unsigned page_shift = gh_lowest_bit(gh_page_bytes());
    uint64_t resident = gh_low_bits((unsigned)(usable_bytes(span) >> page_shift)) & ~span->released_pages;
    uint64_t free_pages = resident & ~pinned_pages(span, page_shift);
    if (!free_pages || (!all && gh_count_bits(free_pages) * 2 < gh_count_bits(resident))) {
        gh_count_skip(span->size_class, free_pages ? GH_SKIP_TOO_FEW_PAGES : GH_SKIP_NO_FREE_PAGE);
        return !free_pages;
    }

    size_t released_bytes = 0;
    while (free_pages) {
        unsigned first = gh_lowest_bit(free_pages);
        /* One call may run across pages that went earlier. */
        uint64_t stretch = (free_pages | span->released_pages) & ~gh_low_bits(first);
        stretch &= ~(stretch + ((uint64_t)1 << first));
        if (!gh_kernel_discard(gh_unit_start(span) + ((size_t)first << page_shift),
                               (size_t)gh_count_bits(stretch) << page_shift))
            break;
        released_bytes += (size_t)gh_count_bits(stretch & free_pages) << page_shift;
        span->released_pages |= stretch;
        free_pages &= ~stretch;
    }
    if (!released_bytes) {
        gh_count_skip(span->size_class, GH_SKIP_REFUSED);
        return true;
    }
    gh_count_release(span->size_class, released_bytes);
    GH_ADD(RELEASE.thinned_bytes, released_bytes);
    GH_STORE(RELEASE.thinned_ms, gh_coarse_ms());
    return true;
}
