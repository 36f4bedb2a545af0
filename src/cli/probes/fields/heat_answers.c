/* What the report and the advice ask of a heat map. */
#include "cli/common/memory.h"
#include "cli/probes/fields/heat.h"

enum { MAX_NESTING = 48 };

/* Goes into arrays, unions and the C++ library's structs. `wanted` may have no type. */
static const struct gh_shape *first_own_struct(struct gh_spot part, struct gh_spot wanted, uint64_t *offset) {
    for (int nesting = 0; nesting < MAX_NESTING && part.type != NULL && gh_has_members(part.type);
         nesting++) {
        const struct gh_shape *shape = gh_shape_of_type(part.type);
        if (shape != NULL && !gh_is_standard_name(shape->name)) {
            *offset = part.offset;
            return shape;
        }
        size_t count;
        const struct gh_type_member *members = gh_members_of(part.type, &count);
        struct gh_spot next = {0};
        if (part.type->kind == GH_ARRAY)
            next = (struct gh_spot){part.type->element, part.offset % part.type->element->size_bytes};
        for (size_t i = 0; i < count; i++) {
            struct gh_spot member = {members[i].type, part.offset - members[i].offset};
            if (gh_member_covers(part.type, &members[i], part.offset) &&
                (next.type == NULL ||
                 (wanted.type != NULL && gh_spot_holds(member, wanted) == GH_HOLDS_AS_PART)))
                next = member;
        }
        part = next;
    }
    return NULL;
}

static bool is_counted(const struct gh_field_counts *counts, size_t counter) {
    return counter < counts->counter_count && gh_counter_group(counts, &counts->counters[counter]) != NULL;
}

const struct gh_shape *gh_struct_at(const struct gh_heat_map *map, size_t counter, uint64_t group_offset,
                                    uint64_t *offset) {
    if (!is_counted(map->typing.counts, counter))
        return NULL;
    struct gh_meaning meaning =
        gh_meaning_of(&map->typing, &map->typing.counts->counters[counter], group_offset);
    const struct gh_shape *shape = first_own_struct(meaning.outer.part, meaning.inner.part, offset);
    return shape != NULL ? shape : first_own_struct(meaning.inner.part, meaning.inner.part, offset);
}

const struct gh_shape *gh_struct_used_by(const struct gh_heat_map *map, size_t counter, uint64_t *offset) {
    if (!is_counted(map->typing.counts, counter) || map->typing.claims[counter].strength < GH_GUESSED)
        return NULL;
    const struct gh_type_claim *claim = &map->typing.claims[counter];
    const struct gh_shape *shape = first_own_struct(claim->inner, claim->inner, offset);
    return shape != NULL ? shape : first_own_struct(claim->outer, claim->inner, offset);
}

uint64_t gh_heat_accesses(const struct gh_heat *heat) {
    uint64_t total = 0;
    for (size_t i = 0; i < GH_COUNT_OF(heat->by_certainty); i++)
        total += heat->by_certainty[i];
    return total;
}

/* A member with one field, or with no name for its type, says nothing that its container's row does not. One
 * that is only bytes is a buffer. */
bool gh_heat_is_worth_listing(const struct gh_heat *heat, uint64_t threshold) {
    return gh_heat_accesses(heat) >= GH_MAX(threshold, 1U) &&
           !(heat->note == NULL && heat->shape->field_count == 1 && heat->shape->fields->is_opaque) &&
           !(heat->sources[0].container != NULL &&
             (heat->shape->field_count < 2 || heat->shape->name[0] == '('));
}

const char *gh_heat_certainty(const struct gh_heat *heat) {
    if (heat->by_certainty[GH_TYPE_UNKNOWN] > 0)
        return "unknown";
    if (heat->by_certainty[GH_TYPE_NAMED] > 0)
        return "named";
    bool is_exact = heat->estimated == 0 && !heat->is_doubted && !heat->lacks_dropped &&
                    !heat->shape->has_unhooked_instance && !heat->shape->is_virtual_base;
    return is_exact && heat->by_certainty[GH_TYPE_LIKELY] == 0 ? "certain" : "likely";
}

static char *add_sentence(char *note, const char *sentence) {
    return note != NULL ? reconcat(note, note, " ", sentence, NULL) : xstrdup(sentence);
}

static char *add_share(char *note, const struct gh_heat *heat, uint64_t accesses, const char *what) {
    if (accesses == 0)
        return note;
    double percent = 100 * (double)accesses / (double)gh_heat_accesses(heat);
    char *sentence = percent < 1 ? xasprintf("Under 1%% of its accesses %s.", what)
                                 : xasprintf("%.0f%% of its accesses %s.", percent, what);
    note = add_sentence(note, sentence);
    free(sentence);
    return note;
}

char *gh_heat_note(const struct gh_heat *heat) {
    char *note = heat->note != NULL ? xstrdup(heat->note) : NULL;
    note = add_share(note, heat, heat->by_certainty[GH_TYPE_LIKELY], "may have been to something else");
    note = add_share(note, heat, heat->estimated, "are estimated from samples");
    if (heat->is_doubted)
        note = add_sentence(note, "Some accesses that may have been to it are not counted.");
    if (heat->shape->has_unhooked_instance)
        note = add_sentence(
            note, "A local variable or a constant of this type is not counted under gcc; clang counts it.");
    if (heat->shape->is_virtual_base)
        note = add_sentence(
            note, "As a virtual base, it may lack accesses that were made through a derived class.");
    if (heat->lacks_dropped)
        note = add_sentence(note,
                            "The counts may be low: the tables filled up. Build fewer files with --fields.");
    return note;
}
