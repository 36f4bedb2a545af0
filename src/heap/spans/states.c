#include "heap/spans/states.h"

#include "heap/pages/page_map.h"
#include "heap/pages/pages.h"

enum { GROUP_BYTES = GH_GROUP_SLOTS * sizeof(uint16_t), MAX_GROUPS = GH_SPAN_MAX_SLOTS / GH_GROUP_SLOTS };

struct gh_lock gh_states_lock;

/* Units that have a free array, by the number of groups in an array, which is a unit's `size_class`. */
static uint32_t with_room[MAX_GROUPS + 1] GH_GUARDED_BY(gh_states_lock);

static bool add_unit(unsigned groups) GH_REQUIRES(gh_states_lock) {
    uintptr_t base = (uintptr_t)gh_metadata_take(1, true);
    if (!base)
        return false;
    struct gh_unit *unit = gh_unit_at(base);
    unit->base = base;
    unit->size_class = (uint8_t)groups;
    unit->all_arrays = unit->free_arrays = gh_low_bits(GH_UNIT_BYTES / (groups * GROUP_BYTES));
    gh_list_append(&with_room[groups], unit);
    return true;
}

uint16_t *gh_states_take(unsigned slots) {
    unsigned groups = gh_groups_of(slots);
    uint16_t *states = NULL;
    gh_lock(&gh_states_lock);
    if (with_room[groups] || add_unit(groups)) {
        struct gh_unit *unit = gh_unit_numbered(with_room[groups]);
        states = (uint16_t *)(unit->base + (size_t)gh_lowest_bit(unit->free_arrays) * groups * GROUP_BYTES);
        unit->free_arrays &= unit->free_arrays - 1;
        if (!unit->free_arrays)
            gh_list_remove(&with_room[groups], unit);
    }
    gh_unlock(&gh_states_lock);
    return states;
}

void gh_states_give(uint16_t *states) {
    struct gh_unit *unit = gh_unit_at((uintptr_t)states);
    unsigned groups = unit->size_class;
    gh_lock(&gh_states_lock);
    if (!unit->free_arrays)
        gh_list_append(&with_room[groups], unit);
    unit->free_arrays |= (uint64_t)1 << ((unsigned)((uintptr_t)states - unit->base) / (groups * GROUP_BYTES));
    /* The last unit of a length stays: a span that comes and goes would take and give it each time. */
    if (unit->free_arrays == unit->all_arrays && unit->next != gh_unit_number(unit)) {
        gh_list_remove(&with_room[groups], unit);
        gh_metadata_give((void *)unit->base, 1);
    }
    gh_unlock(&gh_states_lock);
}
