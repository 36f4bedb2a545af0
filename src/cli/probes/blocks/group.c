#include "cli/probes/blocks/group.h"

#include "base/sys.h"

#define HIGHEST_ADDRESS ((uint64_t)GH_LEAF_COUNT << GH_LEAF_SHIFT)

static bool describe_span(struct gh_block_group *group, const struct gh_heap_books *books,
                          const struct gh_unit *span, uint64_t end, uint64_t descriptor) {
    if (span->units > GH_SPAN_MAX_UNITS || span->size_class < 1 || span->size_class >= GH_CLASS_COUNT)
        return false;
    uint64_t slot_bytes = books->classes[span->size_class].slot_bytes;
    if (slot_bytes == 0 || slot_bytes % GH_MIN_ALIGNMENT != 0 || span->slots < 1 ||
        span->slots > GH_SPAN_MAX_SLOTS || span->slots * slot_bytes > end - span->base)
        return false;
    *group = (struct gh_block_group){.base = span->base,
                                     .slot_bytes = slot_bytes,
                                     .descriptor = descriptor,
                                     .states_address = (uintptr_t)span->states,
                                     .slots = span->slots,
                                     .reciprocal = (uint32_t)((UINT64_C(1) << 32) / slot_bytes),
                                     .kind = GH_GROUP_SPAN};
    return true;
}

bool gh_group_describe(struct gh_block_group *group, const struct gh_heap_books *books,
                       const struct gh_unit *unit, uint64_t start, uint64_t descriptor) {
    bool is_large = unit->kind == GH_UNIT_LARGE;
    if (!is_large && unit->kind != GH_UNIT_SPAN && unit->kind != GH_UNIT_RUN)
        return false;
    uint64_t end =
        is_large ? unit->mapping + unit->mapping_bytes : start + (uint64_t)unit->units * GH_UNIT_BYTES;
    if (unit->base < start || unit->base >= end || end > HIGHEST_ADDRESS)
        return false;
    if (unit->kind == GH_UNIT_SPAN)
        return describe_span(group, books, unit, end, descriptor);
    /* A run may end early, at a guard. */
    if (!is_large && unit->mapping > unit->base && unit->mapping < end)
        end = unit->mapping;
    *group = (struct gh_block_group){.base = unit->base,
                                     .slot_bytes = end - unit->base,
                                     .size_bytes = unit->size_bytes,
                                     .descriptor = descriptor,
                                     .states_address = descriptor + offsetof(struct gh_unit, state),
                                     .slots = 1,
                                     .kind = is_large ? GH_GROUP_LARGE : GH_GROUP_RUN};
    return unit->size_bytes <= group->slot_bytes;
}

bool gh_group_describe_guarded(struct gh_block_group *group, const struct gh_guarded *record,
                               uint64_t descriptor) {
    uint64_t room_bytes = record->size_bytes + gh_margin_after(record, gh_page_bytes());
    *group = (struct gh_block_group){.base = record->address,
                                     .slot_bytes = GH_MAX(room_bytes, UINT64_C(1)),
                                     .size_bytes = record->size_bytes,
                                     .descriptor = descriptor,
                                     .states_address = descriptor + offsetof(struct gh_guarded, state),
                                     .slots = 1,
                                     .kind = GH_GROUP_GUARDED};
    return record->address != 0 && record->address < HIGHEST_ADDRESS &&
           record->size_bytes < HIGHEST_ADDRESS && group->slot_bytes <= HIGHEST_ADDRESS - record->address;
}
