#include "cli/probes/fields/typing.h"

#include "cli/common/memory.h"
#include "cli/probes/fields/naming.h"

static bool is_call(const struct gh_counter *counter) {
    return counter->kind != GH_ACCESS_PLAIN && counter->kind != GH_ACCESS_ATOMIC;
}

static bool names_field(const struct gh_type_claim *claim) {
    return claim->strength >= GH_GUESSED && gh_has_members(claim->outer.type);
}

/* A stack's offsets count from a different place in each function, so there the addresses are compared. */
static uint64_t position_of(const struct gh_group *group, const struct gh_counter *counter, uint64_t offset) {
    return group->memory == GH_MEMORY_STACK ? counter->address + (offset - counter->offset) : offset;
}

/* ---- Claims and placements ---- */

static int compare_by_code(const void *left, const void *right) {
    const struct gh_counter *a = *(const struct gh_counter *const *)left,
                            *b = *(const struct gh_counter *const *)right;
    if (a->pc != b->pc)
        return a->pc < b->pc ? -1 : 1;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->width_bytes > b->width_bytes) - (a->width_bytes < b->width_bytes);
}

/* `counters` are those of one instruction. */
static bool has_several_offsets(const struct gh_field_counts *counts, const struct gh_counter **counters,
                                size_t count) {
    const struct gh_counter *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (counts->groups[counters[i]->group].memory != GH_MEMORY_HEAP || counters[i]->spread != 0)
            continue;
        if (first != NULL && first->offset != counters[i]->offset)
            return true;
        first = counters[i];
    }
    return false;
}

static void find_claims(struct gh_typing *typing) {
    const struct gh_field_counts *counts = typing->counts;
    const struct gh_counter **sorted = xcalloc(counts->counter_count + 1, sizeof(struct gh_counter *));
    size_t count = 0;
    for (size_t i = 0; i < counts->counter_count; i++)
        if (gh_counter_group(counts, &counts->counters[i]) != NULL)
            sorted[count++] = &counts->counters[i];
    qsort(sorted, count, sizeof(struct gh_counter *), compare_by_code);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct gh_counter *counter = sorted[first];
        while (end < count && sorted[end]->pc == counter->pc && sorted[end]->key == counter->key)
            end++;
        struct gh_operand operand = {
            counter->pc, GH_MAX(counter->width_bytes, (uint16_t)1), counter->is_write != 0,
            first > 0 && sorted[first - 1]->pc == counter->pc && !sorted[first - 1]->is_write};
        struct gh_type_claim claim = gh_program_claim(typing->program, operand);
        bool wanders = has_several_offsets(counts, sorted + first, end - first);
        for (size_t i = first; i < end; i++) {
            typing->claims[sorted[i] - counts->counters] = claim;
            typing->wanders[sorted[i] - counts->counters] = wanders;
        }
    }
    free(sorted);
}

/* The code has a pointer to a struct, but not the stride with which it moves. The run may show one that fits.
 */
static void place_by_stride(struct gh_placements *placements, const struct gh_instruction *instruction,
                            struct gh_type *type, const struct gh_group *group) {
    uint64_t size_bytes = type->size_bytes, offset = instruction->counter->offset;
    if (group->memory != GH_MEMORY_HEAP || instruction->spread == NULL ||
        instruction->spread->stride_bytes % size_bytes != 0 || group->size_bytes % size_bytes != 0 ||
        gh_fit_of(type, offset % size_bytes, instruction->counter->width_bytes) != GH_FITS_EXACTLY)
        return;
    for (size_t i = 0; i < instruction->point_count; i++)
        gh_add_placement(
            placements,
            (struct gh_placement){type, instruction->points[i].offset / size_bytes * size_bytes, false});
}

static void place_counter(struct gh_typing *typing, const struct gh_counter *counter,
                          const struct gh_group *group) {
    const struct gh_type_claim *claim = &typing->claims[counter - typing->counts->counters];
    struct gh_placements *placements = &typing->placements[counter->group];
    struct gh_spot spot = claim->outer;

    if (!gh_has_members(spot.type) || claim->is_indexed || claim->is_piece)
        return;
    struct gh_instruction instruction;
    gh_read_instruction(typing->counts, counter, &instruction);
    if (claim->strength == GH_CLAIMS_NO_FIELD)
        place_by_stride(placements, &instruction, spot.type, group);
    size_t count = claim->strength < GH_PROBABLE      ? 0
                   : group->memory == GH_MEMORY_STACK ? 1
                                                      : instruction.point_count;
    for (size_t i = 0; i < count; i++) {
        uint64_t position = position_of(group, counter, instruction.points[i].offset);
        if (position >= spot.offset)
            gh_add_placement(placements, (struct gh_placement){spot.type, position - spot.offset,
                                                               claim->strength == GH_PROVEN});
    }
}

/* Counters are made in the order of time, so their first accesses are a history of the stack. */
static void follow_stack(struct gh_typing *typing, const struct gh_counter *counter,
                         struct gh_placements *living) {
    size_t index = (size_t)(counter - typing->counts->counters);
    const struct gh_type_claim *claim = &typing->claims[index];
    bool places =
        names_field(claim) && claim->strength >= GH_PROBABLE && !claim->is_indexed && !claim->is_piece;
    struct gh_placement placement = {claim->outer.type, counter->address - claim->outer.offset,
                                     claim->strength == GH_PROVEN};
    gh_move_on_stack(living, counter->address - counter->offset, places ? &placement : NULL, claim->is_local);
    typing->on_stack[index] =
        gh_cover_at(living, counter->address, names_field(claim) ? &claim->outer : NULL);
}

/* An allocator behind many wrappers puts text and numbers in one group with a struct of their size. Accesses
 * that have no struct of their own and make no sense for that one give this away. */
static bool is_foreign(const struct gh_typing *typing, const struct gh_counter *counter) {
    const struct gh_placements *placements = &typing->placements[counter->group];
    const struct gh_type_claim *claim = &typing->claims[counter - typing->counts->counters];
    if (placements->whole.type == NULL || gh_has_members(claim->outer.type) ||
        typing->counts->groups[counter->group].blocks < 2)
        return false;
    struct gh_spot spot = gh_cover_at(placements, counter->offset, NULL).part;
    const struct gh_spread *spread = gh_spread_of(typing->counts, counter);
    if (spot.type == NULL)
        return false;
    enum gh_fit fit = gh_fit_of(spot.type, spot.offset, counter->width_bytes);
    if (counter->kind == GH_ACCESS_TEXT)
        return fit < GH_FITS_BYTES;
    if (claim->strength == GH_CLAIMS_NOTHING)
        return false;
    if (is_call(counter))
        return claim->outer.type->size_bytes == 1 && fit != GH_FITS_BYTES &&
               counter->longest_bytes % spot.type->size_bytes != 0;
    if (fit < GH_FITS_BYTES)
        return claim->outer.type->size_bytes == 1;
    /* One pointer may serve a few fields, but it does not sweep them all. */
    return spread != NULL && spread->stride_bytes == counter->width_bytes &&
           !gh_is_in_array(spot.type, spot.offset, spread->stride_bytes) &&
           spread->highest - spread->lowest + counter->width_bytes >= spot.type->size_bytes &&
           spot.type->size_bytes > counter->width_bytes;
}

struct gh_typing gh_type_accesses(const struct gh_program *program, const struct gh_field_counts *counts,
                                  bool explains) {
    struct gh_typing typing = {program,
                               counts,
                               xcalloc(counts->counter_count + 1, sizeof *typing.claims),
                               xcalloc(counts->counter_count + 1, sizeof *typing.wanders),
                               xcalloc(counts->group_count + 1, sizeof *typing.placements),
                               xcalloc(counts->counter_count + 1, sizeof *typing.on_stack),
                               xcalloc(counts->group_count + 1, sizeof *typing.is_named)};
    struct gh_placements living = {0};
    find_claims(&typing);
    for (size_t i = 0; i < counts->counter_count; i++) {
        const struct gh_group *group = gh_counter_group(counts, &counts->counters[i]);
        if (group != NULL)
            place_counter(&typing, &counts->counters[i], group);
        if (group != NULL && group->memory == GH_MEMORY_STACK)
            follow_stack(&typing, &counts->counters[i], &living);
    }
    free(living.items);
    struct gh_named_types named = {0};
    gh_read_named_types(program, explains, &named);
    for (size_t i = 0; i < counts->group_count; i++) {
        const struct gh_group *group = &counts->groups[i];
        struct gh_type *type =
            group->memory == GH_MEMORY_HEAP ? gh_type_named_for(program, &named, group) : NULL;
        gh_settle_placements(&typing.placements[i], group);
        if (type != NULL)
            gh_place_named(&typing.placements[i], type, group);
        typing.is_named[i] = type != NULL;
    }
    gh_named_types_free(&named);
    for (size_t i = 0; i < counts->counter_count; i++) {
        const struct gh_counter *counter = &counts->counters[i];
        if (gh_counter_group(counts, counter) != NULL && !typing.is_named[counter->group] &&
            is_foreign(&typing, counter)) {
            typing.placements[counter->group].is_mixed = true;
            typing.placements[counter->group].whole.is_proven = false;
        }
    }
    return typing;
}

void gh_typing_free(struct gh_typing *typing) {
    for (size_t i = 0; typing->placements != NULL && i < typing->counts->group_count; i++)
        free(typing->placements[i].items);
    free(typing->claims);
    free(typing->wanders);
    free(typing->placements);
    free(typing->on_stack);
    free(typing->is_named);
}

/* ---- One access ---- */

/* A global's declared type, or else what was placed there. */
static struct gh_cover cover_of(const struct gh_typing *typing, const struct gh_counter *counter,
                                uint64_t offset, const struct gh_type_claim *claim,
                                const struct gh_global **global) {
    const struct gh_group *group = &typing->counts->groups[counter->group];
    struct gh_cover cover = {.is_sure = true};
    if (group->memory == GH_MEMORY_STACK)
        return offset == counter->offset ? typing->on_stack[counter - typing->counts->counters]
                                         : (struct gh_cover){0};
    *global = gh_global_in(typing->program, group, offset, &cover.part.offset);
    if (*global == NULL || !gh_has_members((*global)->type))
        return gh_cover_at(&typing->placements[counter->group], position_of(group, counter, offset),
                           names_field(claim) ? &claim->outer : NULL);
    for (cover.part.type = (*global)->type; cover.part.type->kind == GH_ARRAY; cover.repeats = true) {
        cover.part.type = cover.part.type->element;
        cover.part.offset %= cover.part.type->size_bytes;
    }
    return cover;
}

/* Whether the code's struct is a header with which the cover's struct or a member of it begins, as in C's
 * idiom for inheritance. */
static bool is_header_of(const struct gh_cover *cover, struct gh_spot header, uint64_t width_bytes) {
    return cover->is_sure && cover->part.offset >= header.offset &&
           header.type->size_bytes < cover->part.type->size_bytes &&
           gh_fit_of(cover->part.type, cover->part.offset, width_bytes) ==
               gh_fit_of(header.type, header.offset, width_bytes);
}

/* The code names a struct. Gives false if the run contradicts a claim that was not proven. */
static bool mean_by_claim(const struct gh_type_claim *claim, const struct gh_cover *cover,
                          uint64_t width_bytes, struct gh_meaning *meaning) {
    struct gh_spot outer = claim->outer, inner = claim->inner;
    uint64_t seen = cover->part.offset;
    bool is_part = cover->part.type != NULL && gh_offset_in_part(cover->part.type, &seen, outer.type);
    if (is_part && claim->is_indexed && cover->is_sure) {
        inner.offset = outer.offset = seen;
        if (!gh_offset_in_part(outer.type, &inner.offset, inner.type))
            inner = claim->inner;
    }
    is_part &= seen == outer.offset || claim->is_indexed;
    bool is_header = !is_part && cover->part.type != NULL && is_header_of(cover, outer, width_bytes);
    if (claim->strength == GH_GUESSED && cover->part.type != NULL && !is_part)
        return false;
    bool is_sure = claim->strength == GH_PROVEN || (is_part && cover->is_sure);
    enum gh_certainty certainty = is_sure ? GH_TYPE_CERTAIN : GH_TYPE_LIKELY;
    struct gh_typed_spot around = meaning->outer;
    meaning->outer = (struct gh_typed_spot){outer, certainty, true};
    meaning->inner = (struct gh_typed_spot){inner, certainty, true};
    meaning->repeats = (is_part && cover->repeats) || width_bytes % outer.type->size_bytes == 0;
    if (cover->part.type == NULL || (is_part && gh_same_type(cover->part.type, outer.type)))
        return true;
    bool is_in_bytes = !is_part && cover->is_sure && gh_spot_holds(cover->part, outer) == GH_HOLDS_IN_BYTES;
    if (!is_part && !is_in_bytes && gh_spot_holds(outer, cover->part) == GH_HOLDS_NOT)
        meaning->alias = cover->part.type;
    if (is_part || is_header || is_in_bytes) {
        meaning->inner = is_part ? meaning->inner : meaning->outer;
        meaning->outer = around;
        meaning->repeats = cover->repeats;
    }
    return true;
}

/* Where blocks hold several things, or one after another, only an access that looks like a field's is taken
 * for one. */
static bool suits(const struct gh_cover *cover, const struct gh_type_claim *claim,
                  const struct gh_counter *counter) {
    enum gh_fit fit = gh_fit_of(cover->part.type, cover->part.offset, counter->width_bytes);
    if (cover->is_sure || (claim->strength == GH_CLAIMS_NO_FIELD && !claim->is_local))
        return true;
    bool is_text = claim->strength != GH_CLAIMS_NOTHING && claim->outer.type->size_bytes == 1;
    if (claim->is_local)
        return false;
    if (is_call(counter) && !is_text && cover->part.offset == 0 &&
        counter->width_bytes == cover->part.type->size_bytes)
        return true;
    return fit == GH_FITS_BYTES || (fit == GH_FITS_EXACTLY && !is_call(counter));
}

/* A struct that was at that address of the stack at some time, and that the access would suit. */
static struct gh_type *rival_on_stack(const struct gh_typing *typing, const struct gh_counter *counter,
                                      uint64_t offset, const struct gh_type *counted) {
    const struct gh_type_claim *claim = &typing->claims[counter - typing->counts->counters];
    const struct gh_group *group = &typing->counts->groups[counter->group];
    if (group->memory != GH_MEMORY_STACK || claim->is_local)
        return NULL;
    struct gh_cover cover =
        gh_cover_at(&typing->placements[counter->group], position_of(group, counter, offset),
                    names_field(claim) ? &claim->outer : NULL);
    if (cover.part.type == NULL || (counted != NULL && counted->size_bytes >= cover.part.type->size_bytes))
        return NULL;
    bool would_suit = names_field(claim) ? gh_spot_holds(cover.part, claim->outer) == GH_HOLDS_AS_PART
                                         : suits(&cover, claim, counter);
    return would_suit ? cover.part.type : NULL;
}

struct gh_meaning gh_meaning_of(const struct gh_typing *typing, const struct gh_counter *counter,
                                uint64_t offset) {
    const struct gh_type_claim *claim = &typing->claims[counter - typing->counts->counters];
    const struct gh_group *group = &typing->counts->groups[counter->group];
    struct gh_meaning meaning = {0};
    struct gh_cover cover = cover_of(typing, counter, offset, claim, &meaning.global);
    bool is_named = typing->is_named[counter->group] && cover.is_sure;
    meaning.outer = (struct gh_typed_spot){cover.part,
                                           is_named        ? GH_TYPE_NAMED
                                           : cover.is_sure ? GH_TYPE_CERTAIN
                                                           : GH_TYPE_LIKELY,
                                           claim->is_fixed};
    meaning.repeats = cover.repeats;
    meaning.alias = cover.rival;
    /* No struct starts before its block, and a guess at an array needs a block that could be one. */
    bool is_possible =
        names_field(claim) &&
        (claim->strength == GH_PROVEN ||
         !gh_rules_out(&typing->placements[counter->group], claim->outer.type)) &&
        (group->memory != GH_MEMORY_HEAP || claim->is_indexed || offset >= claim->outer.offset) &&
        (group->memory != GH_MEMORY_HEAP || claim->strength != GH_GUESSED || cover.part.type != NULL ||
         (group->size_bytes % claim->outer.type->size_bytes == 0 &&
          offset % claim->outer.type->size_bytes == claim->outer.offset));
    /* The frame's own variables are all known, and what others placed there was at another time. */
    if (claim->is_local && is_possible && claim->strength == GH_PROVEN)
        cover = (struct gh_cover){0};
    bool is_overruled =
        is_named && is_possible && gh_spot_holds(cover.part, claim->outer) != GH_HOLDS_AS_PART;
    if (is_possible && !is_overruled && mean_by_claim(claim, &cover, counter->width_bytes, &meaning)) {
        if (is_named && gh_same_type(meaning.outer.part.type, cover.part.type))
            meaning.outer.certainty = GH_TYPE_NAMED;
        meaning.doubt = meaning.outer.is_from_code ? NULL : cover.rival;
    } else if (cover.part.type != NULL && suits(&cover, claim, counter) &&
               !(typing->placements[counter->group].is_mixed && is_foreign(typing, counter))) {
        meaning.alias = NULL;
        meaning.doubt = cover.rival;
    } else {
        meaning =
            (struct gh_meaning){.doubt = claim->strength == GH_CLAIMS_NO_FIELD ? claim->outer.type : NULL};
        if (typing->placements[counter->group].is_mixed)
            meaning.doubt = cover.part.type;
    }
    /* Which of its two types the code has for a header is the optimiser's choice, so it always counts in
     * both. */
    const struct gh_placement *header = &typing->placements[counter->group].header;
    struct gh_spot in_header = {header->type, offset - header->start};
    if (header->type != NULL && meaning.alias == NULL && meaning.outer.part.type != NULL &&
        in_header.offset < header->type->size_bytes &&
        gh_fit_of(header->type, in_header.offset, counter->width_bytes) == GH_FITS_EXACTLY &&
        is_header_of(&cover, in_header, counter->width_bytes))
        meaning.header = (struct gh_typed_spot){in_header, GH_TYPE_CERTAIN, false};
    if (meaning.doubt == NULL)
        meaning.doubt = rival_on_stack(typing, counter, offset, meaning.outer.part.type);
    return meaning;
}

bool gh_points_are_exact(const struct gh_typing *typing, const struct gh_instruction *instruction) {
    const struct gh_spread *spread = instruction->spread;
    if (instruction->counter->is_sampled || spread == NULL || spread->rest == 0)
        return !instruction->counter->is_sampled;
    struct gh_meaning low = gh_meaning_of(typing, instruction->counter, spread->lowest),
                      high = gh_meaning_of(typing, instruction->counter, spread->highest);
    struct gh_spot first = low.outer.part, last = high.outer.part;
    if (first.type == NULL || first.type != last.type || low.global != high.global)
        return false;
    if (low.repeats && spread->stride_bytes % first.type->size_bytes == 0)
        return true;
    const struct gh_shape *shape = gh_shape_of_type(first.type);
    return shape != NULL && last.offset - first.offset == spread->highest - spread->lowest &&
           gh_field_at(shape, first.offset) == gh_field_at(shape, last.offset) &&
           gh_is_in_array(first.type, first.offset, spread->stride_bytes) &&
           gh_is_in_array(first.type, last.offset, spread->stride_bytes);
}
