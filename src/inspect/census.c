#include "inspect/census.h"

#include "base/sys.h"

#include <string.h>

/* Each thread may be caught writing one descriptor. More senseless ones than this in an arena are damage. */
enum { MAX_SENSELESS_UNITS = 64 };
enum { LANES = 8 };

/* What the live slots put on one page. */
struct page_use {
    uint32_t blocks, slot_bytes, live_bytes;
    uint32_t blocks_begun; /* of `blocks`, those that start on the page */
};

static uint32_t slot_bytes_of(const struct gh_census *census, const struct gh_unit *span) {
    return census->reader->books.classes[span->size_class].slot_bytes;
}

/* A damaged state may claim more than its slot has. */
static uint32_t live_bytes_of(uint16_t state, uint32_t slot_bytes) {
    return GH_MIN(gh_state_size(state, slot_bytes), slot_bytes);
}

/* The loops over LANES states have no branch, so that compilers make vector instructions of them. */
static struct page_use measure_slots(const uint16_t *states, size_t count, uint32_t slot_bytes) {
    struct page_use use = {0};
    uint16_t blocks[LANES] = {0}, spare_bytes[LANES] = {0};
    uint16_t most_spare_bytes = (uint16_t)GH_MIN(slot_bytes, (uint32_t)UINT16_MAX);
    size_t slot = 0;
    for (; slot + LANES <= count; slot += LANES)
        for (size_t lane = 0; lane < LANES; lane++) {
            uint16_t state = states[slot + lane];
            uint16_t spare = (uint16_t)(slot_bytes - gh_state_size(state, slot_bytes));
            uint16_t is_live = gh_state_is_live(state);
            blocks[lane] += is_live;
            spare_bytes[lane] += (uint16_t)(spare * (is_live & (spare <= most_spare_bytes)));
        }
    for (size_t lane = 0; lane < LANES; lane++) {
        use.blocks += blocks[lane];
        use.live_bytes -= spare_bytes[lane];
    }
    use.live_bytes += use.blocks * slot_bytes;
    for (; slot < count; slot++) {
        uint32_t is_live = gh_state_is_live(states[slot]);
        use.blocks += is_live;
        use.live_bytes += is_live * live_bytes_of(states[slot], slot_bytes);
    }
    return use;
}

static uint32_t count_quarantined(const uint16_t *states, size_t count) {
    uint16_t sums[LANES] = {0};
    uint32_t quarantined = 0;
    size_t slot = 0;
    for (; slot + LANES <= count; slot += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += states[slot + lane] == GH_STATE_QUARANTINED;
    for (size_t lane = 0; lane < LANES; lane++)
        quarantined += sums[lane];
    for (; slot < count; slot++)
        quarantined += states[slot] == GH_STATE_QUARANTINED;
    return quarantined;
}

/* For the bytes from `low` to `high`, counted from the first slot. */
static struct page_use measure_page(const uint16_t *states, uint32_t slot_bytes, uint32_t low,
                                    uint32_t high) {
    uint32_t first = low / slot_bytes;
    uint32_t last = (high - 1) / slot_bytes;
    struct page_use use = measure_slots(states + first, last - first + 1, slot_bytes);
    use.slot_bytes = use.blocks * slot_bytes;
    use.blocks_begun = use.blocks;
    /* Take off what the two outer slots have on other pages. */
    if (gh_state_is_live(states[first])) {
        uint32_t before_bytes = low - first * slot_bytes;
        use.slot_bytes -= before_bytes;
        use.live_bytes -= GH_MIN(before_bytes, live_bytes_of(states[first], slot_bytes));
        use.blocks_begun -= before_bytes > 0;
    }
    if (gh_state_is_live(states[last])) {
        uint32_t within_bytes = high - last * slot_bytes;
        use.slot_bytes -= slot_bytes - within_bytes;
        use.live_bytes -= (uint32_t)gh_minus_or_zero(live_bytes_of(states[last], slot_bytes), within_bytes);
    }
    return use;
}

static void add_mapped(struct gh_class_snapshot *figures, uint64_t start, uint64_t bytes, uint64_t blocks) {
    figures->mapped_bytes += bytes;
    figures->total_blocks += blocks;
    if (figures->region == 0 || start < figures->region)
        figures->region = start;
}

/* `figures` is NULL for memory of no class. */
static void add_retained(struct gh_census *census, struct gh_class_snapshot *figures, uint64_t bytes) {
    census->parts[GH_PART_HEAP_RETAINED] += bytes;
    if (figures) {
        figures->resident_bytes += bytes;
        figures->retained_bytes += bytes;
    }
}

static void count_span(struct gh_census *census, size_t index, const uint16_t *states) {
    const struct gh_unit *unit = &census->units[index];
    struct gh_class_snapshot *figures = gh_class_of(census->heap, unit->size_class);
    struct gh_pinned_span span = {.start = census->arena_base + index * GH_UNIT_BYTES,
                                  .units = unit->units,
                                  .slot_bytes = slot_bytes_of(census, unit),
                                  .size_class = unit->size_class,
                                  .page_shift = census->page_shift};
    const bool *resident = &census->resident[index * GH_UNIT_BYTES >> census->page_shift];
    uint32_t page_bytes = UINT32_C(1) << census->page_shift;
    uint64_t slots_end = unit->base + (uint64_t)unit->slots * span.slot_bytes;
    add_mapped(figures, span.start, (uint64_t)span.units * GH_UNIT_BYTES, unit->slots);

    uint64_t pinned_before = figures->pinned_bytes;
    for (size_t page = 0; page < span.units * GH_UNIT_BYTES >> census->page_shift; page++) {
        uint64_t low = GH_MAX(span.start + page * page_bytes, unit->base);
        uint64_t high = GH_MIN(span.start + (page + 1) * page_bytes, slots_end);
        struct page_use use = {0};
        if (low < high)
            use = measure_page(states, span.slot_bytes, (uint32_t)(low - unit->base),
                               (uint32_t)(high - unit->base));
        figures->live_blocks += use.blocks_begun;
        figures->live_bytes += use.live_bytes;
        if (resident[page] && use.blocks == 0) {
            add_retained(census, figures, page_bytes);
        } else if (resident[page]) {
            census->parts[GH_PART_HEAP_LIVE] += use.live_bytes;
            census->parts[GH_PART_HEAP_ROUNDING] += use.slot_bytes - use.live_bytes;
            figures->resident_bytes += page_bytes;
            figures->pinned_bytes += page_bytes - use.slot_bytes;
            span.share_bytes[page] = (double)(page_bytes - use.slot_bytes) / use.blocks;
        }
    }
    census->parts[GH_PART_HEAP_PINNED] += figures->pinned_bytes - pinned_before;
    if (census->pins && figures->pinned_bytes > pinned_before)
        gh_pins_share(census->pins, &span);

    census->heap->quarantined_bytes += (uint64_t)count_quarantined(states, unit->slots) * span.slot_bytes;
}

static void count_batch(struct gh_census *census) {
    census->unread_spans += gh_source_gather(census->reader->source, census->pieces, census->batch_spans);
    for (size_t i = 0; i < census->batch_spans; i++)
        count_span(census, census->batch[i], census->pieces[i].copy);
    census->batch_spans = census->batch_states = 0;
}

static void add_to_batch(struct gh_census *census, size_t index) {
    const struct gh_unit *span = &census->units[index];
    if (census->batch_spans == GH_CENSUS_BATCH_SPANS ||
        census->batch_states + span->slots > GH_CENSUS_BATCH_STATES)
        count_batch(census);
    census->batch[census->batch_spans] = (uint16_t)index;
    census->pieces[census->batch_spans++] = (struct gh_piece){
        (uintptr_t)span->states, &census->states[census->batch_states], span->slots * sizeof(uint16_t)};
    census->batch_states += span->slots;
}

/* The resident bytes of any range of the present arena. */
static uint64_t resident_in_arena(const struct gh_census *census, uint64_t start, uint64_t end) {
    uint64_t page_bytes = UINT64_C(1) << census->page_shift;
    uint64_t bytes = 0;
    for (uint64_t page = gh_align_down(start, page_bytes); census->residency && page < end;
         page += page_bytes)
        if (census->resident[(page - census->arena_base) >> census->page_shift])
            bytes += GH_MIN(page + page_bytes, end) - GH_MAX(page, start);
    return bytes;
}

/* A block with pages of its own: a run or a large one. */
static void add_block(struct gh_census *census, uint64_t live_bytes, uint64_t other_bytes, bool isolated) {
    census->parts[GH_PART_HEAP_LIVE] += live_bytes;
    census->parts[isolated ? GH_PART_PROFILER : GH_PART_HEAP_ROUNDING] += other_bytes;
}

static void count_run(struct gh_census *census, const struct gh_unit *run, uint64_t start, uint64_t end) {
    struct gh_class_snapshot *figures = gh_class_of(census->heap, GH_RUN_CLASS);
    uint64_t resident_bytes = resident_in_arena(census, start, end);
    add_mapped(figures, start, end - start, 1);
    if (!gh_state_is_live(run->state)) {
        census->heap->quarantined_bytes += run->state == GH_STATE_QUARANTINED ? end - start : 0;
        add_retained(census, figures, resident_bytes);
        return;
    }
    uint64_t live_bytes = resident_in_arena(census, run->base, run->base + run->size_bytes);
    figures->live_blocks++;
    figures->live_bytes += run->size_bytes;
    figures->resident_bytes += resident_bytes;
    add_block(census, live_bytes, resident_bytes - live_bytes, *(const unsigned char *)&run->isolated != 0);
}

static bool has_slots(const struct gh_unit *unit) {
    return unit->size_class >= 1 && unit->size_class < GH_CLASS_COUNT;
}

/* A switch, so that the compiler notices a kind that is added. */
static bool is_known_kind(const struct gh_unit *unit) {
    switch ((enum gh_unit_kind)unit->kind) {
    case GH_UNIT_NONE:
    case GH_UNIT_SPAN:
    case GH_UNIT_SPAN_TAIL:
    case GH_UNIT_RUN:
    case GH_UNIT_LARGE:
    case GH_UNIT_STATES:
    case GH_UNIT_WAS_SPAN:
    case GH_UNIT_WAS_BLOCK:
        return true;
    }
    return false;
}

/* The last large block that has pages in the range, or NULL. */
static const struct gh_large_block *large_block_in(const struct gh_census *census, uint64_t start,
                                                   uint64_t end) {
    const struct gh_buffer *list = &census->reader->large_blocks;
    const struct gh_large_block *blocks = list->data;
    size_t rank = gh_buffer_rank(list, sizeof *blocks, end - 1);
    return rank > 0 && blocks[rank - 1].mapping + blocks[rank - 1].mapping_bytes > start ? &blocks[rank - 1]
                                                                                         : NULL;
}

/* Leaves out the pages of a large block, which are counted with it. */
static void count_free_unit(struct gh_census *census, const struct gh_unit *unit, uint64_t start) {
    unsigned size_class = unit->kind == GH_UNIT_WAS_SPAN && has_slots(unit) ? unit->size_class : GH_RUN_CLASS;
    uint64_t end = start + GH_UNIT_BYTES, bytes = resident_in_arena(census, start, end);
    const struct gh_large_block *block = bytes ? large_block_in(census, start, end) : NULL;
    if (block)
        bytes -= resident_in_arena(census, GH_MAX(start, block->mapping),
                                   GH_MIN(end, block->mapping + block->mapping_bytes));
    add_retained(census, gh_class_of(census->heap, size_class), bytes);
}

static bool can_read_states(const struct gh_heap_reader *reader, const struct gh_unit *span) {
    if (!reader->source->is_direct)
        return true;
    const struct gh_arena_place *arenas = reader->metadata_arenas.data;
    uintptr_t states = (uintptr_t)span->states;
    size_t rank = gh_buffer_rank(&reader->metadata_arenas, sizeof *arenas, states);
    return rank > 0 && states >= arenas[rank - 1].start && states < arenas[rank - 1].committed_end &&
           span->slots * sizeof(uint16_t) <= arenas[rank - 1].committed_end - states;
}

/* Whether a span's or a run's descriptor stays within its own units. */
static bool makes_sense(const struct gh_census *census, size_t index) {
    const struct gh_unit *unit = &census->units[index];
    uint64_t start = census->arena_base + index * GH_UNIT_BYTES;
    uint64_t end = start + (uint64_t)unit->units * GH_UNIT_BYTES;
    if (index + unit->units > GH_ARENA_UNITS || unit->base < start || unit->base >= end)
        return false;
    if (unit->kind == GH_UNIT_RUN)
        return unit->size_bytes <= end - unit->base;
    return unit->units <= GH_SPAN_MAX_UNITS && has_slots(unit) && unit->slots >= 1 &&
           unit->slots <= GH_SPAN_MAX_SLOTS && slot_bytes_of(census, unit) > 0 &&
           (uint64_t)unit->slots * slot_bytes_of(census, unit) <= end - unit->base &&
           can_read_states(census->reader, unit);
}

static bool count_arena(struct gh_census *census, const struct gh_arena_place *place) {
    uint64_t base = place->base;
    if (!gh_heap_read_units(census->reader, base >> GH_UNIT_SHIFT, census->units, GH_ARENA_UNITS))
        return false;
    census->arena_base = base;
    if (census->residency)
        gh_resident_pages(census->residency, base, base + GH_ARENA_BYTES, census->resident);
    size_t senseless = 0;
    for (size_t index = (place->start - base) / GH_UNIT_BYTES; index < (place->end - base) / GH_UNIT_BYTES;) {
        const struct gh_unit *unit = &census->units[index];
        uint64_t start = base + index * GH_UNIT_BYTES;
        bool is_used = unit->kind == GH_UNIT_SPAN || unit->kind == GH_UNIT_RUN;
        bool has_sense = is_used ? makes_sense(census, index) : is_known_kind(unit);
        /* A large block on the list may have been freed since, and its units used again. */
        if (!is_used || !has_sense ||
            large_block_in(census, start, start + (uint64_t)unit->units * GH_UNIT_BYTES)) {
            senseless += !has_sense;
            count_free_unit(census, unit, start);
            index++;
            continue;
        }
        if (census->pins)
            gh_pins_measure_units(census->pins, start, unit->units,
                                  &census->resident[index * GH_UNIT_BYTES >> census->page_shift],
                                  census->page_shift);
        if (unit->kind == GH_UNIT_SPAN)
            add_to_batch(census, index);
        else
            count_run(census, unit, start, start + (uint64_t)unit->units * GH_UNIT_BYTES);
        index += unit->units;
    }
    count_batch(census);
    return senseless <= MAX_SENSELESS_UNITS;
}

static uint64_t resident_outside(const struct gh_census *census, uint64_t start, uint64_t end) {
    return census->residency ? gh_resident_bytes(census->residency, start, end) : 0;
}

static void count_large(struct gh_census *census, const struct gh_large_block *block) {
    uint64_t end = block->mapping + block->mapping_bytes;
    uint64_t block_end = block->base + block->size_bytes;
    if (!gh_state_is_live(block->state)) {
        census->heap->quarantined_bytes += block->state == GH_STATE_QUARANTINED ? block->mapping_bytes : 0;
        add_retained(census, NULL, resident_outside(census, block->mapping, end));
        return;
    }
    census->heap->live_blocks++;
    census->heap->live_bytes += block->size_bytes;
    uint64_t resident_bytes = resident_outside(census, block->base, block_end);
    if (census->pins)
        gh_pins_measure_block(census->pins, block->base, resident_bytes);
    add_block(census, resident_bytes,
              resident_outside(census, block->mapping, block->base) +
                  resident_outside(census, block_end, end),
              block->isolated);
}

/* Records mostly follow one another in memory, so the residency of a whole stretch is read at a time. */
static uint64_t resident_in_guarded(struct gh_census *census, uint64_t start, uint64_t end) {
    uint64_t base = gh_align_down(start, GH_HUGE_BYTES);
    bool is_next = base == census->guarded_base;
    census->guarded_base = base;
    if (!census->residency || end > base + GH_HUGE_BYTES || (base != census->arena_base && !is_next))
        return resident_outside(census, start, end);
    if (base != census->arena_base)
        gh_resident_pages(census->residency, base, base + GH_HUGE_BYTES, census->resident);
    census->arena_base = base;
    return resident_in_arena(census, start, end);
}

static void count_guarded(const struct gh_guarded *block, void *context) {
    struct gh_census *census = context;
    census->heap->live_blocks++;
    census->heap->live_bytes += block->size_bytes;
    if (block->size_bytes == 0)
        return;
    uint64_t end = block->address + block->size_bytes;
    uint64_t all_bytes = resident_in_guarded(census, gh_align_down(block->address, gh_page_bytes()),
                                             gh_align_up(end, gh_page_bytes()));
    uint64_t live_bytes = all_bytes == gh_align_up(block->size_bytes, gh_page_bytes())
                              ? block->size_bytes
                              : resident_in_guarded(census, block->address, end);
    if (census->pins)
        gh_pins_measure_block(census->pins, block->address, live_bytes);
    add_block(census, live_bytes, gh_minus_or_zero(all_bytes, live_bytes), false);
    const struct gh_guarded_range *holes = &census->reader->books.guarded.areas[GH_AREA_HOLES];
    if (block->address - holes->start < holes->bytes)
        census->spare_bytes = gh_minus_or_zero(census->spare_bytes, all_bytes);
}

static void begin(struct gh_census *census) {
    struct gh_heap_snapshot *heap = census->heap;
    const struct gh_heap_books *books = &census->reader->books;
    memset(census->parts, 0, sizeof census->parts);
    memset(heap->classes, 0, sizeof heap->classes);
    heap->live_bytes = heap->live_blocks = heap->quarantined_bytes = 0;
    heap->mapped_bytes = gh_mapped_bytes(books);
    census->page_shift = gh_lowest_bit(gh_page_bytes());
    census->batch_spans = census->batch_states = census->unread_spans = 0;
}

static void finish(struct gh_census *census) {
    struct gh_heap_snapshot *heap = census->heap;
    for (size_t i = 0; i < GH_COUNT_OF(heap->classes); i++) {
        struct gh_class_snapshot *figures = &heap->classes[i];
        heap->live_bytes += figures->live_bytes;
        heap->live_blocks += figures->live_blocks;
        if (!census->residency)
            figures->resident_bytes = figures->pinned_bytes = figures->retained_bytes = GH_UNMEASURED;
    }
}

enum gh_inspect_error gh_census_take(struct gh_census *census) {
    const struct gh_heap_reader *reader = census->reader;
    begin(census);
    const struct gh_large_block *blocks = reader->large_blocks.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(reader->large_blocks, struct gh_large_block); i++)
        count_large(census, &blocks[i]);
    census->arena_base = census->guarded_base = 0;
    const struct gh_guarded_range *holes = &reader->books.guarded.areas[GH_AREA_HOLES];
    census->spare_bytes = resident_outside(census, holes->start, holes->start + holes->bytes);
    if (!gh_heap_each_guarded(census->reader, count_guarded, census))
        return GH_INSPECT_CORRUPT;
    add_retained(census, NULL, census->spare_bytes);
    const struct gh_arena_place *arenas = reader->arenas.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(reader->arenas, struct gh_arena_place); i++)
        if (!count_arena(census, &arenas[i]))
            return GH_INSPECT_CORRUPT;
    finish(census);
    /* In a running process, those spans have ended. */
    return census->unread_spans > 0 && reader->source->is_core ? GH_INSPECT_CORRUPT : GH_INSPECT_OK;
}
