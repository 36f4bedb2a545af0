#include "heap/spans/states.h"

#include "heap/pages/page_map.h"
#include "heap/pages/pages.h"

enum {
    GROUP_BYTES = GH_GROUP_SLOTS * sizeof(uint16_t),
    MAX_GROUPS = GH_SPAN_MAX_SLOTS / GH_GROUP_SLOTS,
    UNIT_GROUPS = GH_UNIT_BYTES / GROUP_BYTES
};

struct gh_lock gh_states_lock;

/* Units that have a free array, by the number of groups in an array, which is a unit's `size_class`. */
static uint32_t with_room[MAX_GROUPS + 1] GH_GUARDED_BY(gh_states_lock);

/* A small heap has many lengths and few arrays of each, so the first arrays share one unit. */
static struct {
    uintptr_t base;
    unsigned used_groups;
    uint16_t first_free[MAX_GROUPS + 1]; /* by length: 1 + the array's first group, or 0 */
    uint16_t next_free[UNIT_GROUPS];
    uint8_t lengths[UNIT_GROUPS];
} mixed GH_GUARDED_BY(gh_states_lock);

static uint16_t *take_mixed(unsigned groups) GH_REQUIRES(gh_states_lock) {
    if (!mixed.base && !(mixed.base = (uintptr_t)gh_metadata_take(1, true)))
        return NULL;
    unsigned at = mixed.used_groups;
    if (mixed.first_free[groups]) {
        at = mixed.first_free[groups] - 1U;
        mixed.first_free[groups] = mixed.next_free[at];
    } else if (at + groups <= UNIT_GROUPS) {
        mixed.used_groups += groups;
        mixed.lengths[at] = (uint8_t)groups;
    } else {
        return NULL;
    }
    return (uint16_t *)(mixed.base + (size_t)at * GROUP_BYTES);
}

static void give_mixed(uintptr_t states) GH_REQUIRES(gh_states_lock) {
    size_t at = (states - mixed.base) / GROUP_BYTES;
    mixed.next_free[at] = mixed.first_free[mixed.lengths[at]];
    mixed.first_free[mixed.lengths[at]] = (uint16_t)(at + 1);
}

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
    gh_lock(&gh_states_lock);
    uint16_t *states = take_mixed(groups);
    if (!states && (with_room[groups] || add_unit(groups))) {
        struct gh_unit *unit = gh_unit_numbered(with_room[groups]);
        states = (uint16_t *)(unit->base + (size_t)gh_lowest_bit(unit->free_arrays) * groups * GROUP_BYTES);
        unit->free_arrays &= unit->free_arrays - 1;
        if (!unit->free_arrays)
            gh_list_remove(&with_room[groups], unit);
    }
    gh_unlock(&gh_states_lock);
    return states;
}

static void give_sorted(const uint16_t *states) GH_REQUIRES(gh_states_lock) {
    struct gh_unit *unit = gh_unit_at((uintptr_t)states);
    unsigned groups = unit->size_class;
    if (!unit->free_arrays)
        gh_list_append(&with_room[groups], unit);
    unit->free_arrays |= (uint64_t)1 << ((unsigned)((uintptr_t)states - unit->base) / (groups * GROUP_BYTES));
    /* The last unit of a length stays: a span that comes and goes would take and give it each time. */
    if (unit->free_arrays == unit->all_arrays && unit->next != gh_unit_number(unit)) {
        gh_list_remove(&with_room[groups], unit);
        gh_metadata_give((void *)unit->base, 1);
    }
}

void gh_states_give(uint16_t *states) {
    gh_lock(&gh_states_lock);
    if ((uintptr_t)states - mixed.base < GH_UNIT_BYTES)
        give_mixed((uintptr_t)states);
    else
        give_sorted(states);
    gh_unlock(&gh_states_lock);
}
