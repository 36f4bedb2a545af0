#include "cli/probes/check/look.h"

#include "cli/common/words.h"
#include "cli/probes/core/core.h"

/* Below this, one read of a span is quicker than one for each canary. */
enum { LARGE_SLOT_BYTES = 4096, QUICK_LOOKS = 3 };

struct tally {
    uint64_t checked_blocks, unread_blocks;
    uint64_t unread_address; /* of one that a core lacks, where that is known */
};

static bool is_full(const struct gh_checker *checker) {
    return checker->suspect_count >= GH_MAX_DAMAGED_BLOCKS;
}

/* ---- Finding suspects ---- */

/* Most of what looks broken in a busy process has changed again by the next look. */
static void examine(struct gh_checker *checker, struct tally *tally, struct gh_suspect suspect) {
    enum gh_verdict verdict = GH_BROKEN;
    for (int look = 0; look < QUICK_LOOKS && verdict == GH_BROKEN; look++)
        verdict = gh_look_at(checker, &suspect);
    if (verdict == GH_BROKEN && !is_full(checker))
        *GH_APPEND(checker->suspects, checker->suspect_count, checker->suspect_capacity) = suspect;
    if (verdict == GH_UNREADABLE && tally->unread_blocks++ == 0)
        tally->unread_address = suspect.address;
    tally->checked_blocks += gh_state_is_live(suspect.state) && (verdict == GH_SOUND || verdict == GH_BROKEN);
}

/* A sealed run or large block has no pages to write to. */
static void examine_slot(struct gh_checker *checker, struct tally *tally, const struct gh_block_group *group,
                         uint32_t slot, uint16_t state) {
    if (gh_state_is_live(state) || (checker->is_strict && group->kind == GH_GROUP_SPAN))
        examine(checker, tally,
                (struct gh_suspect){.address = group->base + slot * group->slot_bytes,
                                    .group = *group,
                                    .slot = slot,
                                    .state = state});
}

/* False if its slots must be read one by one. */
static bool check_span(struct gh_checker *checker, struct tally *tally, const struct gh_block_group *span) {
    uint16_t states[GH_SPAN_MAX_SLOTS];
    struct gh_unit unit;
    struct gh_piece pieces[] = {{span->states_address, states, span->slots * sizeof *states},
                                {span->base, checker->room, span->slots * span->slot_bytes},
                                {span->descriptor, &unit, sizeof unit}};
    if (checker->source->read(checker->source, pieces, GH_COUNT_OF(pieces)) != GH_COUNT_OF(pieces))
        return false;
    if (!gh_is_same_group(checker, span, &unit))
        return true;
    /* Examining a slot takes the room, so all are judged first. */
    bool is_sound[GH_SPAN_MAX_SLOTS];
    for (uint32_t slot = 0; slot < span->slots; slot++)
        is_sound[slot] = gh_slot_looks_sound(checker, span, unit.stamp, slot, states[slot],
                                             checker->room + slot * span->slot_bytes);
    for (uint32_t slot = 0; slot < span->slots; slot++)
        if (is_sound[slot])
            tally->checked_blocks += gh_state_is_live(states[slot]);
        else
            examine_slot(checker, tally, span, slot, states[slot]);
    return true;
}

static void find_suspects(struct gh_checker *checker, struct tally *tally) {
    const struct gh_block_list *list = &checker->list;
    for (size_t i = 0; i < list->group_count && !is_full(checker); i++) {
        const struct gh_block_group *group = &list->groups[i];
        if (group->kind == GH_GROUP_SPAN && group->slot_bytes < LARGE_SLOT_BYTES &&
            check_span(checker, tally, group))
            continue;
        for (uint32_t slot = 0; slot < group->slots; slot++)
            examine_slot(checker, tally, group, slot, list->states[group->first_slot + slot]);
    }
    for (size_t i = 0; checker->is_strict && i < list->emptied_count && !is_full(checker); i++)
        examine(checker, tally,
                (struct gh_suspect){
                    .group = {.base = list->emptied[i].start, .descriptor = list->emptied[i].descriptor}});
}

/* ---- The result ---- */

static uint64_t site_of(const struct gh_checker *checker, const struct gh_snapshot *snapshot,
                        uint64_t address, uint32_t own_site_id) {
    const struct gh_listed_sample *sample = gh_block_sample(&checker->list, address);
    uint64_t id = sample ? sample->site_id : own_site_id;
    return id != 0 && id < snapshot->profile.site_count ? id : GH_UNMEASURED;
}

/* The live block in the slot that has the address. */
static struct gh_neighbour neighbour_at(const struct gh_checker *checker, const struct gh_snapshot *snapshot,
                                        uint64_t address) {
    struct gh_listed_block block;
    if (!gh_block_find(&checker->list, address, &block) || !gh_state_is_live(block.state))
        return GH_NO_NEIGHBOUR;
    return (struct gh_neighbour){block.address, block.size_bytes,
                                 site_of(checker, snapshot, block.address, 0)};
}

static int by_address(const void *left, const void *right) {
    const struct gh_suspect *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* A write that runs on from one block damages each one that it crosses. It leaves no mark on a free slot
 * unless hardening is strict. */
static bool runs_on(const struct gh_checker *checker, const struct gh_suspect *from,
                    const struct gh_suspect *to) {
    uint64_t address = from->address + from->group.slot_bytes;
    for (struct gh_listed_block block; !checker->is_strict && address < to->address &&
                                       gh_block_find(&checker->list, address, &block) &&
                                       !gh_state_is_live(block.state);)
        address = block.address + block.group->slot_bytes;
    return from->reaches_end && address == to->address;
}

static void list_damage(struct gh_damage *damage, struct gh_checker *checker,
                        const struct gh_snapshot *snapshot) {
    if (checker->suspect_count > 0)
        qsort(checker->suspects, checker->suspect_count, sizeof *checker->suspects, by_address);
    damage->damaged_blocks = damage->count = checker->suspect_count;
    damage->blocks = xcalloc(damage->count + 1, sizeof *damage->blocks);
    for (size_t i = 0; i < damage->count; i++) {
        const struct gh_suspect *suspect = &checker->suspects[i];
        bool is_live = gh_state_is_live(suspect->state);
        struct gh_damaged_block *block = &damage->blocks[i];
        *block = (struct gh_damaged_block){
            .kind = suspect->kind,
            .address = suspect->address,
            .size_bytes =
                is_live ? gh_size_in_group(&suspect->group, suspect->state) : suspect->group.slot_bytes,
            .site_id =
                is_live ? site_of(checker, snapshot, suspect->address, suspect->site_id) : GH_UNMEASURED,
            .before = neighbour_at(checker, snapshot, suspect->address - 1),
            .after = neighbour_at(checker, snapshot, suspect->address + suspect->group.slot_bytes),
            .culprit = GH_NO_NEIGHBOUR};
        if (i > 0 && gh_is_measured(block[-1].culprit.address) && runs_on(checker, suspect - 1, suspect))
            block->culprit = block[-1].culprit;
        else if (block->kind == GH_DAMAGE_OVERFLOW)
            block->culprit = (struct gh_neighbour){block->address, block->size_bytes, block->site_id};
    }
}

/* A unit that gcore gave up on reads as a guard would. */
static const struct gh_core_gap *gap_in_emptied(const struct gh_checker *checker,
                                                const struct gh_core_facts *core) {
    for (size_t i = 0; checker->is_strict && i < checker->list.emptied_count; i++) {
        const struct gh_core_gap *gap = gh_core_gap_from(core, checker->list.emptied[i].start);
        if (gap && gap->start < checker->list.emptied[i].start + GH_UNIT_BYTES)
            return gap;
    }
    return NULL;
}

/* To free, or NULL. In a running process, what could not be listed was just changing. */
static char *why_incomplete(const struct gh_checker *checker, const struct tally *tally) {
    const struct gh_core_facts *core = gh_core_facts_of(checker->source);
    const struct gh_core_gap *gap = core ? gh_core_gap_from(core, tally->unread_address) : NULL;
    if (tally->unread_blocks > 0)
        return xasprintf("%s could not be read%s%s", gh_count_of_words(tally->unread_blocks, "block").text,
                         gap ? ", because " : "", gap ? gh_gap_reason(gap->cause) : "");
    if (core && checker->list.unlisted_count > 0)
        return xstrdup("the books of a part of the heap are damaged or not in the core");
    if (core && (gap = gap_in_emptied(checker, core)))
        return xasprintf("some freed memory could not be read, because %s", gh_gap_reason(gap->cause));
    return NULL;
}

static enum gh_inspect_error read_books(struct gh_checker *checker) {
    enum gh_inspect_error error =
        gh_block_list_read(&checker->list, checker->source, checker->root_address, checker->mappings);
    if (!error &&
        (!gh_source_read(checker->source, checker->root_address, &checker->root, sizeof checker->root) ||
         !gh_source_read(checker->source, (uintptr_t)checker->root.heap, &checker->books,
                         sizeof checker->books)))
        error = GH_INSPECT_CORRUPT;
    checker->is_strict = checker->books.canary_bytes > GH_CANARY_BYTES;
    return error;
}

/* Otherwise every block would seem to have changed, and so to be sound. */
static bool is_same_process(const struct gh_checker *checker) {
    struct gh_root root;
    return gh_source_read(checker->source, checker->root_address, &root, sizeof root) &&
           root.magic == GH_ROOT_MAGIC && root.loaded_ns == checker->root.loaded_ns;
}

static struct gh_damage *check(struct gh_checker *checker, const struct gh_snapshot *snapshot) {
    struct tally tally = {0};
    find_suspects(checker, &tally);
    struct gh_damage *damage = xcalloc(1, sizeof *damage);
    char *why = is_full(checker) ? xasprintf("it ended at %d damaged blocks", GH_MAX_DAMAGED_BLOCKS)
                                 : why_incomplete(checker, &tally);
    /* The library's own report needs no second opinion. */
    uint64_t proven_address = snapshot->crash ? snapshot->crash->blocks[GH_VICTIM].address : 0;
    if (!gh_rule_out_threads(checker, proven_address)) {
        free(why);
        why = xasprintf(
            "%s looked damaged, but %s", gh_count_of_words(checker->suspect_count, "block").text,
            checker->source->is_core
                ? "the core lacks the registers that would show whether a thread was changing them"
                : "a thread that may be changing them does not get on; let it run, and check again");
        checker->suspect_count = 0;
    }
    damage->checked_blocks = tally.checked_blocks;
    damage->incomplete = why;
    list_damage(damage, checker, snapshot);
    return damage;
}

struct gh_damage *gh_check_blocks(struct gh_collector *collector, const struct gh_snapshot *snapshot,
                                  enum gh_inspect_error *error) {
    struct gh_checker *checker = aligned_alloc(_Alignof(struct gh_checker), sizeof *checker);
    if (!checker)
        xmalloc_failed(sizeof *checker);
    memset(checker, 0, sizeof *checker);
    checker->source = gh_collector_source(collector);
    checker->mappings = gh_collector_mappings(collector);
    checker->root_address = gh_collector_root_address(collector);
    *error = read_books(checker);
    struct gh_damage *damage = *error ? NULL : check(checker, snapshot);
    if (damage && !is_same_process(checker)) {
        gh_damage_free(damage);
        damage = NULL;
        *error = GH_INSPECT_DEAD;
    }
    gh_block_list_free(&checker->list);
    free(checker->suspects);
    free(checker);
    return damage;
}

void gh_damage_free(struct gh_damage *damage) {
    if (!damage)
        return;
    free((void *)damage->incomplete);
    free(damage->blocks);
    free(damage);
}
