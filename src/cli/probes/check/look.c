#include "cli/probes/check/look.h"

#include "base/sys.h"
#include "cli/probes/blocks/group.h"

#include <unistd.h>

static bool holds_only(const uint8_t *bytes, size_t count, uint8_t value) {
    return count == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0);
}

static size_t canary_bytes_of(const struct gh_checker *checker, const struct gh_block_group *group,
                              uint16_t state) {
    size_t bytes = checker->is_strict ? 2 * GH_CANARY_BYTES : GH_CANARY_BYTES;
    return GH_MIN(bytes, group->slot_bytes - gh_size_in_group(group, state));
}

/* As heap/common/canary.h writes it. */
static uint64_t canary_of(uint64_t stamp, uint32_t slot) {
    return (uint32_t)(stamp ^ slot % GH_GROUP_SLOTS) * UINT64_C(0x100000001);
}

bool gh_slot_looks_sound(const struct gh_checker *checker, const struct gh_block_group *span, uint64_t stamp,
                         uint32_t slot, uint16_t state, const uint8_t *copy) {
    if (!gh_state_is_live(state))
        return !checker->is_strict || holds_only(copy, span->slot_bytes, 0);
    uint64_t canary = canary_of(stamp, slot);
    return memcmp(copy + gh_size_in_group(span, state), &canary, canary_bytes_of(checker, span, state)) == 0;
}

bool gh_is_same_group(const struct gh_checker *checker, const struct gh_block_group *group,
                      const struct gh_unit *unit) {
    struct gh_block_group now;
    return gh_group_describe(&now, &checker->books, unit, gh_align_down(group->base, GH_UNIT_BYTES),
                             group->descriptor) &&
           now.kind == group->kind && now.base == group->base && now.slot_bytes == group->slot_bytes &&
           now.size_bytes == group->size_bytes && now.slots == group->slots &&
           now.states_address == group->states_address;
}

/* Pages that the program has protected can still be read through its `mem` file. */
static bool read_block(const struct gh_checker *checker, uint64_t address, void *copy, size_t bytes) {
    if (gh_source_read(checker->source, address, copy, bytes))
        return true;
    int memory = checker->source->open(checker->source, "mem");
    bool is_read = memory >= 0 && pread(memory, copy, bytes, (off_t)address) == (ssize_t)bytes;
    if (memory >= 0)
        close(memory);
    return is_read;
}

/* ---- Slots, runs and large blocks ---- */

static bool read_books(const struct gh_checker *checker, const struct gh_suspect *suspect,
                       struct gh_unit *unit, uint16_t *state) {
    const struct gh_block_group *group = &suspect->group;
    struct gh_piece pieces[] = {
        {group->descriptor, unit, sizeof *unit},
        {group->states_address + suspect->slot * sizeof *state, state, sizeof *state}};
    return checker->source->read(checker->source, pieces, 2) == 2 && gh_is_same_group(checker, group, unit);
}

/* A free slot may move between a cache and its span. */
static bool is_alike(uint16_t one, uint16_t other) {
    return one == other || (!gh_state_is_live(one) && !gh_state_is_live(other));
}

static enum gh_verdict look_at_block(struct gh_checker *checker, struct gh_suspect *suspect) {
    const struct gh_block_group *group = &suspect->group;
    struct gh_unit before, after;
    uint16_t state;
    if (!read_books(checker, suspect, &before, &state) || !is_alike(state, suspect->state))
        return GH_CHANGED;
    bool is_live = gh_state_is_live(state);
    size_t bytes = is_live ? canary_bytes_of(checker, group, state) : group->slot_bytes;
    bool is_read =
        read_block(checker, suspect->address + gh_size_in_group(group, state), checker->room, bytes);
    if (!read_books(checker, suspect, &after, &state) || !is_alike(state, suspect->state) ||
        (uint32_t)before.stamp != (uint32_t)after.stamp)
        return GH_CHANGED;
    if (!is_read)
        return GH_UNREADABLE;
    suspect->kind = is_live ? GH_DAMAGE_OVERFLOW : GH_DAMAGE_WRITE_AFTER_FREE;
    uint64_t canary = is_live ? canary_of(before.stamp, suspect->slot) : 0;
    if (is_live ? memcmp(checker->room, &canary, bytes) == 0 : holds_only(checker->room, bytes, 0))
        return GH_SOUND;
    suspect->reaches_end = checker->room[bytes - 1] != (uint8_t)(canary >> (bytes - 1) % sizeof canary * 8);
    return GH_BROKEN;
}

/* ---- Guarded blocks ---- */

static bool read_record(const struct gh_checker *checker, const struct gh_suspect *suspect,
                        struct gh_guarded *record) {
    return gh_source_read(checker->source, suspect->group.descriptor, record, sizeof *record) &&
           record->state == suspect->state && record->address == suspect->address &&
           record->size_bytes == suspect->group.size_bytes;
}

static enum gh_verdict look_at_margins(struct gh_checker *checker, struct gh_suspect *suspect) {
    struct gh_guarded record, again;
    if (!read_record(checker, suspect, &record))
        return GH_CHANGED;
    size_t before_bytes = gh_margin_before(&record, gh_page_bytes());
    size_t after_bytes = gh_margin_after(&record, gh_page_bytes());
    uint8_t *before = checker->room, *after = checker->room + GH_MARGIN_BYTES;
    bool is_read = read_block(checker, record.address - before_bytes, before, before_bytes) &&
                   read_block(checker, record.address + record.size_bytes, after, after_bytes);
    if (!read_record(checker, suspect, &again) || again.pattern != record.pattern)
        return GH_CHANGED;
    if (!is_read)
        return GH_UNREADABLE;
    bool has_overflowed = !holds_only(after, after_bytes, record.pattern);
    suspect->kind = has_overflowed ? GH_DAMAGE_OVERFLOW : GH_DAMAGE_UNDERFLOW;
    suspect->site_id = record.allocated_site;
    return has_overflowed || !holds_only(before, before_bytes, record.pattern) ? GH_BROKEN : GH_SOUND;
}

/* ---- Units that a span has left ---- */

static bool is_still_emptied(const struct gh_checker *checker, const struct gh_suspect *suspect,
                             struct gh_unit *unit) {
    return gh_source_read(checker->source, suspect->group.descriptor, unit, sizeof *unit) &&
           unit->kind == GH_UNIT_WAS_SPAN;
}

/* The offset of the first byte that is not zero, or GH_UNIT_BYTES. A guard may have stayed among the pages.
 */
static size_t first_written(struct gh_checker *checker, uint64_t start) {
    size_t page_bytes = gh_page_bytes();
    bool is_read = gh_source_read(checker->source, start, checker->room, GH_UNIT_BYTES);
    for (size_t at = 0; at < GH_UNIT_BYTES; at += page_bytes)
        if ((is_read || gh_source_read(checker->source, start + at, checker->room + at, page_bytes)) &&
            !holds_only(checker->room + at, page_bytes, 0)) {
            while (checker->room[at] == 0)
                at++;
            return at;
        }
    return GH_UNIT_BYTES;
}

static enum gh_verdict look_at_emptied(struct gh_checker *checker, struct gh_suspect *suspect) {
    struct gh_unit unit;
    if (!is_still_emptied(checker, suspect, &unit))
        return GH_CHANGED;
    size_t offset = first_written(checker, suspect->group.base);
    if (offset == GH_UNIT_BYTES)
        return GH_SOUND;
    if (!is_still_emptied(checker, suspect, &unit))
        return GH_CHANGED;
    uint64_t address = suspect->group.base + offset;
    uint64_t slot_bytes =
        unit.size_class < GH_CLASS_COUNT ? checker->books.classes[unit.size_class].slot_bytes : 0;
    suspect->kind = GH_DAMAGE_WRITE_AFTER_FREE;
    suspect->address =
        slot_bytes && address >= unit.base ? address - (address - unit.base) % slot_bytes : address;
    suspect->group.slot_bytes = slot_bytes;
    return GH_BROKEN;
}

enum gh_verdict gh_look_at(struct gh_checker *checker, struct gh_suspect *suspect) {
    if (suspect->group.slots == 0)
        return look_at_emptied(checker, suspect);
    return suspect->group.kind == GH_GROUP_GUARDED ? look_at_margins(checker, suspect)
                                                   : look_at_block(checker, suspect);
}

void gh_look_again(struct gh_checker *checker) {
    size_t kept = 0;
    for (size_t i = 0; i < checker->suspect_count; i++)
        if (gh_look_at(checker, &checker->suspects[i]) == GH_BROKEN)
            checker->suspects[kept++] = checker->suspects[i];
    checker->suspect_count = kept;
}
