#include "cli/probes/fields/advice.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/fields/declaration.h"
#include "cli/probes/fields/ordering.h"
#include "cli/probes/fields/uses.h"

#include <dwarf.h>

enum {
    HOT_DIVISOR = 10, /* a hot field has at least this fraction of the hottest one's accesses */
    MIN_INSTANCES = 16,
    /* A change must save all three. */
    MIN_SAVED_MISSES = 1000,
    MIN_SAVED_PERCENT = 2,
    ACCESSES_PER_SAVED_MISS = 2000,
    SPLIT_EXTRA_PERCENT = 10, /* beyond a new order, since a split changes code too */
};

uint64_t gh_fragmentation_ratio(const struct gh_heat *heat) {
    uint64_t ratio = 0;
    for (size_t i = 1; i < heat->shape->field_count; i++) {
        uint64_t a = gh_field_accesses(heat, i - 1), b = gh_field_accesses(heat, i);
        ratio += GH_MAX(a, b) / GH_MAX(GH_MIN(a, b), 1U);
    }
    return ratio;
}

void gh_adviser_open(struct gh_adviser *adviser, const struct gh_program *program,
                     const struct gh_field_counts *counts, const struct gh_heat_map *map) {
    *adviser = (struct gh_adviser){.program = program, .counts = counts, .map = map};
    gh_trace_load(&adviser->trace, counts, map);
}

void gh_adviser_close(struct gh_adviser *adviser) {
    gh_trace_free(&adviser->trace);
    gh_relatives_close(adviser->relatives);
}

static double least_saving(const struct gh_trace *trace) {
    uint64_t least = GH_MAX(trace->run_misses / 100 * MIN_SAVED_PERCENT, (uint64_t)MIN_SAVED_MISSES);
    return (double)GH_MAX(least, trace->run_accesses / ACCESSES_PER_SAVED_MISS);
}

/* A saving that rests on a few bursts may be far smaller in the run. */
static bool pays(const struct gh_trace *trace, struct gh_saving saving) {
    return saving.misses >= least_saving(trace) && saving.misses >= 2 * saving.standard_error;
}

/* ---- Hot fields ---- */

/* Per line, so that a long array does not make every scalar look cold. */
static uint64_t density(const struct gh_heat *heat, size_t field) {
    uint64_t bytes = GH_MAX(heat->shape->fields[field].size_bytes, 1U);
    uint64_t lines = (bytes + GH_CACHE_LINE_BYTES - 1) / GH_CACHE_LINE_BYTES;
    uint64_t accesses = gh_field_accesses(heat, field);
    /* A sweep over whole structs favours no field. */
    return (accesses - GH_MIN(accesses, heat->swept) + lines - 1) / lines;
}

static void find_hot_fields(const struct gh_heat *heat, bool *is_hot) {
    uint64_t highest = 0;
    for (size_t i = 0; i < heat->shape->field_count; i++)
        highest = GH_MAX(highest, density(heat, i));
    for (size_t i = 0; i < heat->shape->field_count; i++)
        is_hot[i] = density(heat, i) > 0 && density(heat, i) >= highest / HOT_DIVISOR;
}

/* `order` has the fields by rising `offsets`. Without a burst to tell, instances start on a line. */
static double hot_lines(const struct gh_shape *shape, const struct gh_struct_share *share, const bool *is_hot,
                        const size_t *order, const uint64_t *offsets) {
    double sum = 0, weights = 0;
    for (uint64_t start = GH_CACHE_LINE_BYTES; start-- > 0;) {
        double weight = start == 0 && weights == 0 ? 1 : (double)share->starts[start];
        uint64_t lines = 0, next_line = 0;
        for (size_t i = 0; i < shape->field_count && weight > 0; i++) {
            uint64_t offset = start + offsets[order[i]],
                     bytes = GH_MAX(shape->fields[order[i]].size_bytes, 1U);
            uint64_t first = GH_MAX(offset / GH_CACHE_LINE_BYTES, next_line);
            uint64_t end = (offset + bytes - 1) / GH_CACHE_LINE_BYTES + 1;
            if (is_hot[order[i]] && end > first) {
                lines += end - first;
                next_line = end;
            }
        }
        sum += weight * (double)lines;
        weights += weight;
    }
    return sum / weights;
}

/* ---- A new order ---- */

struct study {
    const struct gh_heat *heat;
    const struct gh_shape *shape;
    struct gh_freedom freedom;
    struct gh_subject subject;
    size_t *order; /* of the members */
    uint64_t *first_bits;
    uint64_t *offsets; /* of the fields */
};

/* A flexible array lies in no member's bytes, and belongs to the last. */
static size_t member_of_field(const struct study *study, size_t field) {
    const struct gh_members *members = &study->freedom.members;
    return GH_MIN(gh_member_at(members, study->shape->fields[field].offset), members->count - 1);
}

static const char *caution_for(const struct gh_shape *shape) {
    Dwarf_Die type = shape->die;
    return gh_is_cxx(&type) ? "Members are constructed in this order. Keep `mutable` and defaults, and check "
                              "the initialisers."
                            : "Initialisers that do not name the fields must follow the new order.";
}

static void suggest_order(struct study *study, struct gh_advice *advice) {
    const struct gh_members *members = &study->freedom.members;
    struct gh_saving saving = gh_find_order(&study->subject, &study->freedom, study->order);
    if (!pays(study->subject.trace, saving))
        return;
    advice->saved_misses = (uint64_t)saving.misses;
    advice->declaration = gh_declaration_json(study->shape, members, study->order);
    advice->caution = caution_for(study->shape);
    gh_lay_out(members, study->order, members->count, study->first_bits);
    for (size_t i = 0; i < study->shape->field_count; i++) {
        size_t member = member_of_field(study, i), at = i;
        study->offsets[i] += study->first_bits[member] / 8 - gh_member_start(&members->items[member]);
        for (; at > 0 && study->offsets[advice->order[at - 1]] > study->offsets[i]; at--)
            advice->order[at] = advice->order[at - 1];
        advice->order[at] = i;
    }
}

/* ---- A split ---- */

static void find_cold_members(const struct study *study, const bool *is_hot, bool *is_cold) {
    const struct gh_freedom *freedom = &study->freedom;
    size_t count = freedom->members.count;
    for (size_t i = freedom->first; i < count; i++)
        is_cold[i] = true;
    for (size_t i = 0; i < study->shape->field_count; i++)
        is_cold[member_of_field(study, i)] &= !is_hot[i];
    for (size_t i = 1; i < count; i++)
        is_cold[i] &= !freedom->follows[i] || is_cold[i - 1];
    for (size_t i = count - 1; i > 0; i--)
        is_cold[i - 1] &= !freedom->follows[i] || is_cold[i];
}

static uint64_t lay_out_part(struct study *study, const bool *is_cold, bool cold) {
    const struct gh_members *members = &study->freedom.members;
    size_t *order = xcalloc(members->count, sizeof *order), count = 0;
    for (size_t i = 0; i < members->count; i++)
        if (is_cold[i] == cold)
            order[count++] = i;
    uint64_t size_bytes = gh_lay_out(members, order, count, study->first_bits);
    free(order);
    return size_bytes;
}

static void suggest_split(struct study *study, struct gh_advice *advice) {
    const struct gh_trace *trace = study->subject.trace;
    bool *is_cold = xcalloc(study->freedom.members.count, sizeof *is_cold);
    find_cold_members(study, advice->is_hot, is_cold);
    struct gh_new_layout layout = {.first_bits = study->first_bits,
                                   .size_bytes = lay_out_part(study, is_cold, false),
                                   .is_split_off = is_cold,
                                   .cold_bytes = lay_out_part(study, is_cold, true),
                                   .has_pointer = !gh_lies_in_arrays(&study->subject)};
    if (layout.has_pointer)
        layout.size_bytes = gh_align_up(layout.size_bytes, sizeof(void *)) + sizeof(void *);
    struct gh_saving saving = {0};
    if (layout.size_bytes <= study->shape->size_bytes / 2 && layout.cold_bytes > 0)
        saving = gh_saving_of(&study->subject, &layout);
    double extra = saving.misses - (double)advice->saved_misses;
    if (pays(trace, saving) && extra * 100 >= (double)(trace->run_misses * SPLIT_EXTRA_PERCENT)) {
        advice->split_saved_misses = (uint64_t)saving.misses;
        advice->hot_bytes = layout.size_bytes;
        advice->needs_pointer = layout.has_pointer;
        for (size_t i = 0; i < study->shape->field_count; i++)
            advice->is_split_off[i] = is_cold[member_of_field(study, i)];
    }
    free(is_cold);
}

/* ---- All of it ---- */

/* The longest only. That bit-fields stay together needs no telling. */
static void explain_run(const struct study *study, json_t *kept) {
    const struct gh_freedom *freedom = &study->freedom;
    const struct gh_field *fields = study->shape->fields;
    size_t longest = 0, longest_start = 0;
    for (size_t i = 1, start = 0; i < study->shape->field_count; i++) {
        size_t member = member_of_field(study, i);
        if (!freedom->follows[member])
            start = i;
        else if (!freedom->members.items[member].is_bit_field && i - start > longest) {
            longest = i - start;
            longest_start = start;
        }
    }
    if (longest > 0 && freedom->why_first == NULL && freedom->why_end == NULL)
        json_array_append_new(
            kept, json_sprintf("The fields from %s to %s stay together: code may treat them as one "
                               "stretch of memory.",
                               fields[longest_start].name, fields[longest_start + longest].name));
}

static void explain_kept(const struct study *study, json_t *kept) {
    const struct gh_freedom *freedom = &study->freedom;
    const char *last_of_start = NULL, *first_of_end = NULL;
    for (size_t i = 0; i < study->shape->field_count; i++) {
        if (member_of_field(study, i) < freedom->first)
            last_of_start = study->shape->fields[i].name;
        if (member_of_field(study, i) >= freedom->end && first_of_end == NULL)
            first_of_end = study->shape->fields[i].name;
    }
    if (freedom->why_first != NULL && !gh_can_reorder(freedom))
        json_array_append_new(kept, json_sprintf("The layout stays: %s.", freedom->why_first));
    else if (freedom->why_first != NULL && last_of_start != NULL)
        json_array_append_new(
            kept, json_sprintf("The fields up to %s stay: %s.", last_of_start, freedom->why_first));
    if (freedom->why_end != NULL && first_of_end != NULL && freedom->first < freedom->members.count)
        json_array_append_new(
            kept, json_sprintf("The fields from %s on stay: %s.", first_of_end, freedom->why_end));
}

static void study_struct(struct gh_adviser *adviser, struct study *study, struct gh_advice *advice) {
    struct gh_freedom *freedom = &study->freedom;
    *freedom = gh_freedom_of(adviser->program->shapes, study->shape);
    if (gh_can_reorder(freedom))
        gh_heed_uses(adviser->counts, adviser->map, study->heat, freedom);
    if (gh_can_reorder(freedom) && adviser->relatives == NULL)
        adviser->relatives = gh_relatives_open(adviser->program);
    if (gh_can_reorder(freedom))
        gh_heed_relatives(adviser->relatives, study->shape, freedom);
    if (freedom->members.count > 0) {
        explain_kept(study, advice->kept);
        explain_run(study, advice->kept);
    }
    if (gh_can_reorder(freedom))
        study->subject = gh_subject_of(&adviser->trace, study->shape, &freedom->members);
    if (study->subject.instance_count >= MIN_INSTANCES) {
        study->order = xcalloc(freedom->members.count, sizeof *study->order);
        study->first_bits = xcalloc(freedom->members.count, sizeof *study->first_bits);
        suggest_order(study, advice);
        if (freedom->can_split)
            suggest_split(study, advice);
    }
    free(study->order);
    free(study->first_bits);
    gh_subject_free(&study->subject);
    gh_freedom_free(freedom);
}

struct gh_advice gh_advise_on(struct gh_adviser *adviser, const struct gh_heat *heat) {
    const struct gh_shape *shape = heat->shape;
    const struct gh_struct_share *share = gh_share_of(&adviser->trace, shape);
    struct gh_advice advice = {.is_hot = xcalloc(shape->field_count, sizeof(bool)),
                               .misses = (uint64_t)((double)share->misses * adviser->trace.scale),
                               .kept = json_array(),
                               .order = xcalloc(shape->field_count, sizeof(size_t)),
                               .is_split_off = xcalloc(shape->field_count, sizeof(bool))};
    struct study study = {
        .heat = heat, .shape = shape, .offsets = xcalloc(shape->field_count, sizeof(uint64_t))};
    for (size_t i = 0; i < shape->field_count; i++) {
        advice.order[i] = i;
        study.offsets[i] = shape->fields[i].offset;
    }
    find_hot_fields(heat, advice.is_hot);
    advice.hot_lines = hot_lines(shape, share, advice.is_hot, advice.order, study.offsets);
    if ((double)advice.misses >= least_saving(&adviser->trace) && shape->size_bytes > GH_CACHE_LINE_BYTES)
        study_struct(adviser, &study, &advice);
    advice.reordered_hot_lines = hot_lines(shape, share, advice.is_hot, advice.order, study.offsets);
    free(study.offsets);
    return advice;
}

void gh_advice_free(struct gh_advice *advice) {
    free(advice->is_hot);
    free(advice->order);
    free(advice->is_split_off);
    json_decref(advice->kept);
    json_decref(advice->declaration);
}
