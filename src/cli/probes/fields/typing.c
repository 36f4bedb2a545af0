#include "cli/probes/fields/typing.h"

#include "cli/common/memory.h"

/* Shares of a group's accesses. Compilers narrow and widen a few, so even the right type may not fit all. */
static const double FITS_ENOUGH = 0.9, FITS_WELL = 0.98;
enum { POINTER_STEPS = 3 };

static bool has_tail(const struct gh_shape *shape) {
    return shape->fields[shape->field_count - 1].is_tail;
}

bool gh_offset_within(const struct gh_placement *placement, uint64_t block_offset, uint64_t *offset) {
    if (placement->shape == NULL || block_offset < placement->start)
        return false;
    *offset = block_offset - placement->start;
    if (placement->repeats)
        *offset %= placement->shape->size_bytes;
    return *offset < placement->shape->size_bytes || has_tail(placement->shape);
}

/* Whether every block of the group has room for a whole number of them from `start` on. */
static bool divides(const struct gh_shape *shape, const struct gh_group *group, uint64_t start) {
    return !has_tail(shape) && group->size_bytes > start &&
           (group->size_bytes - start) % shape->size_bytes == 0 &&
           group->size_step_bytes % shape->size_bytes == 0;
}

static bool fills(const struct gh_shape *shape, const struct gh_group *group) {
    return shape->size_bytes == group->size_bytes && group->size_step_bytes == 0;
}

struct gh_placement gh_place_named(struct gh_shape *shape, const struct gh_group *group) {
    return (struct gh_placement){shape, 0, divides(shape, group, 0)};
}

/* An instruction that wanders over several fields of an element is no evidence for that element type. */
static bool keeps_to_a_field(const struct gh_placement *placement, const struct gh_instruction *instruction) {
    uint64_t offset;
    if (instruction->spread == NULL || instruction->spread->stride_bytes % placement->shape->size_bytes == 0)
        return true;
    const struct gh_field *field = gh_offset_within(placement, instruction->counter->offset, &offset)
                                       ? gh_field_at(placement->shape, offset)
                                       : NULL;
    return field != NULL &&
           (field->is_opaque || field->inner != NULL || field->size_bytes != field->element_bytes);
}

static double share_that_fits(const struct gh_placement *placement, const struct gh_group_use *use,
                              bool strictly) {
    uint64_t fitting = 0, offset;
    for (size_t i = 0; i < use->count; i++) {
        const struct gh_instruction *instruction = &use->instructions[i];
        if (strictly && !keeps_to_a_field(placement, instruction))
            continue;
        for (size_t p = 0; p < instruction->point_count; p++)
            if (gh_offset_within(placement, instruction->points[p].offset, &offset) &&
                gh_access_fits(placement->shape, offset, instruction->counter->width_bytes))
                fitting += instruction->points[p].count;
    }
    return (double)fitting / (double)use->total;
}

/* ---- Proof: variables that pointed into a block ---- */

/* Where in the block the variable pointed when the counter was made. */
static bool pointed_at(const struct gh_variable *variable, const struct gh_counter *counter,
                       uint64_t *offset) {
    uint64_t place = (uint64_t)variable->place;
    if (variable->whereabouts == GH_ABOVE_FRAME_POINTER)
        place += counter->frame_bytes;
    if (variable->whereabouts != GH_IN_REGISTER)
        place = GH_FIRST_STACK_PLACE + place / sizeof(void *);
    else if (place >= GH_FIRST_STACK_PLACE)
        return false;
    for (size_t i = 0; i < GH_COUNTER_POINTERS && counter->pointers[i].place != 0; i++) {
        *offset = counter->pointers[i].offset + (uint64_t)variable->addend;
        if (counter->pointers[i].place == place)
            return (int64_t)*offset >= 0;
    }
    return false;
}

bool gh_type_instruction(const struct gh_program *program, const struct gh_instruction *instruction,
                         struct gh_placement *placement) {
    const struct gh_counter *counter = instruction->counter;
    const struct gh_scope *scope = gh_scope_at(program, counter->pc);
    *placement = (struct gh_placement){0};
    for (size_t i = 0; i < scope->variable_count; i++) {
        struct gh_placement seen = {.shape = scope->variables[i].shape};
        uint64_t offset;
        if (seen.shape != NULL && pointed_at(&scope->variables[i], counter, &seen.start) &&
            gh_offset_within(&seen, counter->offset, &offset) &&
            gh_access_fits(seen.shape, offset, counter->width_bytes) &&
            (placement->shape == NULL || seen.start > placement->start))
            *placement = seen;
    }
    return placement->shape != NULL;
}

struct ballot {
    struct candidate {
        struct gh_placement placement;
        uint64_t votes;
    } *items;
    size_t count, capacity;
    bool saw_scalars, saw_structs;
};

static void vote(struct ballot *ballot, struct gh_placement placement) {
    for (size_t i = 0; i < ballot->count; i++) {
        const struct gh_placement *known = &ballot->items[i].placement;
        if (known->shape == placement.shape && known->start == placement.start &&
            known->repeats == placement.repeats) {
            ballot->items[i].votes++;
            return;
        }
    }
    *GH_APPEND(ballot->items, ballot->count, ballot->capacity) = (struct candidate){placement, 1};
}

static void collect_votes(const struct gh_program *program, const struct gh_group *group,
                          const struct gh_instruction *instruction, struct ballot *ballot) {
    const struct gh_counter *counter = instruction->counter;
    const struct gh_scope *scope = gh_scope_at(program, counter->pc);
    for (size_t i = 0; i < scope->variable_count; i++) {
        struct gh_shape *shape = scope->variables[i].shape;
        uint64_t offset;
        if (!pointed_at(&scope->variables[i], counter, &offset))
            continue;
        ballot->saw_scalars |= shape == NULL && offset == 0;
        if (shape == NULL)
            continue;
        ballot->saw_structs = true;
        /* What comes before the first is a header, such as the count that new[] keeps. */
        uint64_t start = offset % shape->size_bytes;
        /* A pointer to a later element proves an array only if the instruction walks along it: it could as
         * well be to a member of something larger, such as the value in a tree's node. */
        bool walks =
            instruction->spread != NULL && instruction->spread->stride_bytes % shape->size_bytes == 0;
        if (divides(shape, group, start) && (offset == start || walks))
            vote(ballot, (struct gh_placement){shape, start, true});
        if (offset == 0 && (shape->size_bytes < group->size_bytes || has_tail(shape)))
            vote(ballot, (struct gh_placement){shape, 0, false});
    }
}

/* A struct that starts with another, as a class with its base, fits no worse, and says more. */
static bool is_better(const struct candidate *a, double a_share, const struct candidate *b, double b_share) {
    if (a_share != b_share)
        return a_share > b_share;
    if (a->placement.shape->size_bytes != b->placement.shape->size_bytes)
        return a->placement.shape->size_bytes > b->placement.shape->size_bytes;
    return a->votes > b->votes;
}

/* Gives the share of the accesses that the winner explains. */
static double elect(const struct ballot *ballot, const struct gh_group_use *use,
                    struct gh_placement *winner) {
    const struct candidate *best = NULL;
    double best_share = 0;
    for (size_t i = 0; i < ballot->count; i++) {
        const struct candidate *candidate = &ballot->items[i];
        double share = share_that_fits(&candidate->placement, use, false);
        if (fills(candidate->placement.shape, use->group))
            share += 1; /* the size itself is evidence, and no smaller struct can beat it */
        else if (candidate->placement.repeats && share < FITS_ENOUGH)
            continue;
        if (best == NULL || is_better(candidate, share, best, best_share)) {
            best = candidate;
            best_share = share;
        }
    }
    if (best != NULL)
        *winner = best->placement;
    return best_share;
}

/* ---- Inference: structs that the code could reach ---- */

static void visit(const struct gh_shape_list *found, uint64_t search, struct gh_shape_list *queue) {
    for (size_t i = 0; found != NULL && i < found->count; i++) {
        if (found->items[i]->visit != search)
            *GH_APPEND(queue->items, queue->count, queue->capacity) = found->items[i];
        found->items[i]->visit = search;
    }
}

/* Notes the structs among `shapes` that fit. One that fills the block beats arrays of smaller ones. */
static void try_shapes(struct gh_shape *const *shapes, size_t count, const struct gh_group_use *use,
                       struct gh_typing *typing) {
    for (int only_filling = 1; only_filling >= 0 && typing->rival_count == 0; only_filling--) {
        for (size_t i = 0; i < count && typing->rival_count < GH_RIVALS_SHOWN; i++) {
            struct gh_placement placement = {shapes[i], 0, true};
            if (fills(shapes[i], use->group) != only_filling || !divides(shapes[i], use->group, 0) ||
                shapes[i]->field_count < 2 || share_that_fits(&placement, use, true) < FITS_WELL)
                continue;
            typing->rivals[typing->rival_count++] = shapes[i];
            typing->placement = placement;
        }
    }
}

/* The nearest structs first: those that variables point to, then those that their members point to. */
static struct gh_typing infer(const struct gh_program *program, const struct gh_group_use *use) {
    static uint64_t search;
    struct gh_typing typing = {0};
    struct gh_shape_list queue = {0};
    search++;
    for (size_t i = 0; i < use->count; i++)
        visit(&gh_scope_at(program, use->instructions[i].counter->pc)->pointees, search, &queue);
    for (size_t i = 0; i < GH_GROUP_FRAMES; i++)
        visit(&gh_scope_at(program, use->group->frames[i])->pointees, search, &queue);
    visit(gh_global_pointees(program, use->instructions[0].counter->pc), search, &queue);
    for (size_t step = 0, first = 0; step < POINTER_STEPS && typing.rival_count == 0 && first < queue.count;
         step++) {
        size_t end = queue.count;
        try_shapes(queue.items + first, end - first, use, &typing);
        for (; first < end; first++)
            visit(gh_pointees_of(program->shapes, queue.items[first]), search, &queue);
    }
    free(queue.items);
    if (typing.rival_count == 1)
        typing.certainty = GH_TYPE_LIKELY;
    else
        typing.placement.shape = NULL;
    return typing;
}

struct gh_typing gh_type_group(const struct gh_program *program, const struct gh_group_use *use) {
    struct ballot ballot = {0};
    struct gh_typing proven = {.certainty = GH_TYPE_CERTAIN};
    for (size_t i = 0; i < use->count; i++)
        collect_votes(program, use->group, &use->instructions[i], &ballot);
    double share = elect(&ballot, use, &proven.placement);
    free(ballot.items);
    if (share >= FITS_ENOUGH)
        return proven;
    if (ballot.saw_scalars && !ballot.saw_structs)
        return (struct gh_typing){.holds_scalars = true};
    struct gh_typing inferred = infer(program, use);
    return inferred.certainty == GH_TYPE_UNKNOWN && proven.placement.shape != NULL ? proven : inferred;
}
