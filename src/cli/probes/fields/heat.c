#include "cli/probes/fields/heat.h"

#include "cli/common/memory.h"
#include "cli/probes/fields/naming.h"

/* What is being counted, and for whom. */
struct touch {
    struct gh_heat_map *map;
    enum gh_certainty certainty;
    uint64_t count;
    bool is_write, is_estimated;
    struct gh_source_of_heat source;
    uint64_t instances; /* that the source holds */
};

static struct gh_heat *new_heat(struct gh_heat_map *map, const struct gh_shape *shape) {
    struct gh_heat *heat = xcalloc(1, sizeof *heat);
    heat->shape = shape;
    heat->counts = xcalloc(shape->field_count, sizeof *heat->counts);
    *GH_APPEND(map->all, map->count, map->capacity) = heat;
    return heat;
}

static struct gh_heat *heat_of(struct gh_heat_map *map, const struct gh_shape *shape) {
    map->by_shape = gh_grow(map->by_shape, &map->shape_capacity, shape->index + 1, sizeof(struct gh_heat *));
    if (map->by_shape[shape->index] == NULL)
        map->by_shape[shape->index] = new_heat(map, shape);
    return map->by_shape[shape->index];
}

/* The last place is for whichever source is being counted now; it moves up when it passes the one before. */
static void note_source(struct gh_heat *heat, const struct touch *touch) {
    struct gh_source_of_heat *sources = heat->sources;
    size_t at = 0;
    while (at < GH_COUNT_OF(heat->sources) &&
           (sources[at].group != touch->source.group || sources[at].global != touch->source.global ||
            sources[at].container != touch->source.container))
        at++;
    if (at == GH_COUNT_OF(heat->sources)) {
        sources[--at] = touch->source;
        heat->instances += touch->instances;
    }
    sources[at].accesses += touch->count;
    for (; at > 0 && sources[at].accesses > sources[at - 1].accesses; at--) {
        struct gh_source_of_heat passed = sources[at - 1];
        sources[at - 1] = sources[at];
        sources[at] = passed;
    }
}

static void touch_elements(const struct touch *touch, const struct gh_shape *shape, uint64_t offset,
                           uint64_t bytes);

/* An access counts once for each field that it overlaps, and again within a field that is a struct. */
static void touch_fields(const struct touch *touch, struct gh_heat *heat, uint64_t offset, uint64_t bytes) {
    const struct gh_shape *shape = heat->shape;
    for (size_t i = 0; i < shape->field_count && shape->fields[i].offset < offset + bytes; i++) {
        const struct gh_field *field = &shape->fields[i];
        uint64_t start = GH_MAX(offset, field->offset);
        uint64_t end =
            field->is_tail ? offset + bytes : GH_MIN(offset + bytes, field->offset + field->size_bytes);
        if (start >= end)
            continue;
        heat->counts[i][touch->is_write] += touch->count;
        heat->by_certainty[touch->certainty] += touch->count;
        heat->estimated += touch->is_estimated ? touch->count : 0;
        note_source(heat, touch);
        if (field->inner == NULL)
            continue;
        struct touch inner = *touch;
        inner.source = (struct gh_source_of_heat){.container = shape};
        inner.instances *= field->size_bytes / field->element_bytes;
        touch_elements(&inner, field->inner, start - field->offset, end - start);
    }
}

/* A wide access may run on from one element of an array into the next. */
static void touch_elements(const struct touch *touch, const struct gh_shape *shape, uint64_t offset,
                           uint64_t bytes) {
    struct gh_heat *heat = heat_of(touch->map, shape);
    for (offset %= shape->size_bytes; bytes > 0; offset = 0) {
        uint64_t part_bytes = GH_MIN(bytes, shape->size_bytes - offset);
        touch_fields(touch, heat, offset, part_bytes);
        bytes -= part_bytes;
    }
}

/* The offsets that were counted one by one speak for the rest if all must lie in the same field. */
static bool is_estimated(const struct gh_placement *placement, const struct gh_instruction *instruction) {
    const struct gh_spread *spread = instruction->spread;
    if (spread == NULL || spread->rest == 0 ||
        (placement->repeats && spread->stride_bytes % placement->shape->size_bytes == 0))
        return false;
    uint64_t lowest, highest;
    if (!gh_offset_within(placement, spread->lowest, &lowest) ||
        !gh_offset_within(placement, spread->highest, &highest))
        return true;
    const struct gh_field *field = gh_field_at(placement->shape, lowest);
    return field == NULL || field != gh_field_at(placement->shape, highest) ||
           (field->size_bytes == field->element_bytes && field->inner == NULL && !field->is_opaque);
}

static void touch_point(struct touch *touch, const struct gh_placement *placement,
                        const struct gh_instruction *instruction, const struct gh_point *point) {
    uint64_t offset, width_bytes = GH_MIN(instruction->counter->width_bytes, (uint16_t)GH_MAX_WIDTH_BYTES);
    if (placement->shape == NULL || point->count == 0 || !gh_offset_within(placement, point->offset, &offset))
        return;
    touch->count = point->count;
    touch->is_write = instruction->counter->is_write != 0;
    if (placement->repeats)
        touch_elements(touch, placement->shape, offset, width_bytes);
    else
        touch_fields(touch, heat_of(touch->map, placement->shape), offset, width_bytes);
}

/* ---- Globals ---- */

static void measure_globals(const struct gh_program *program, const struct gh_group_use *use,
                            struct gh_heat_map *map) {
    uintptr_t start = use->group->global_start;
    for (size_t i = 0; i < use->count; i++) {
        const struct gh_instruction *instruction = &use->instructions[i];
        const struct gh_spread *spread = instruction->spread;
        for (size_t p = 0; p < instruction->point_count; p++) {
            struct gh_point point = {.count = instruction->points[p].count};
            const struct gh_global *global =
                gh_global_at(program, start + instruction->points[p].offset, &point.offset);
            if (global == NULL)
                continue;
            struct touch touch = {.map = map,
                                  .certainty = GH_TYPE_CERTAIN,
                                  .source.global = global,
                                  .instances = global->size_bytes / global->shape->size_bytes};
            /* The instruction's range of offsets, as offsets in this variable. */
            uint64_t shift = point.offset - instruction->points[p].offset;
            struct gh_spread moved = spread != NULL ? *spread : (struct gh_spread){0};
            moved.lowest += shift;
            moved.highest += shift;
            struct gh_placement placement = {global->shape, 0, true};
            touch.is_estimated =
                moved.rest > 0 && (moved.lowest > moved.highest || moved.highest >= global->size_bytes ||
                                   is_estimated(&placement, &(struct gh_instruction){.spread = &moved}));
            touch_point(&touch, &placement, instruction, &point);
        }
    }
}

/* ---- Blocks ---- */

/* Counts an instruction towards the struct that its own variables name, as in a pool or a list node's
 * storage. */
static bool measure_alone(const struct gh_program *program, const struct gh_instruction *instruction,
                          const struct gh_shape *already_counted, struct touch touch) {
    struct gh_placement placement;
    if (!gh_type_instruction(program, instruction, &placement) || placement.shape == already_counted)
        return false;
    touch.certainty = GH_TYPE_CERTAIN;
    touch.is_estimated = false;
    touch_point(&touch, &placement, instruction,
                &(struct gh_point){instruction->counter->offset, instruction->total});
    return true;
}

static bool is_in_known_field(const struct gh_placement *placement, uint64_t block_offset) {
    uint64_t offset;
    if (!gh_offset_within(placement, block_offset, &offset))
        return false;
    const struct gh_field *field = gh_field_at(placement->shape, offset);
    for (; field != NULL && field->inner != NULL; field = gh_field_at(field->inner, offset))
        offset = (offset - field->offset) % field->element_bytes;
    return field == NULL || !field->is_opaque;
}

static bool is_same_layout(const struct gh_shape *a, const struct gh_shape *b) {
    bool is_same = a->size_bytes == b->size_bytes && a->field_count == b->field_count;
    for (size_t i = 0; is_same && i < a->field_count; i++)
        is_same =
            a->fields[i].offset == b->fields[i].offset && a->fields[i].size_bytes == b->fields[i].size_bytes;
    return is_same;
}

/* Groups that differ only in their outer frames are shown as one. Takes `shape`. */
static struct gh_heat *heat_of_unknown(struct gh_heat_map *map, struct gh_shape *shape,
                                       const struct gh_group *group) {
    for (size_t i = 0; i < map->count; i++) {
        struct gh_heat *heat = map->all[i];
        const struct gh_group *other = heat->sources[0].group;
        if (heat->note != NULL && other != NULL && other->frames[0] == group->frames[0] &&
            is_same_layout(heat->shape, shape)) {
            gh_shape_free(shape);
            return heat;
        }
    }
    *GH_APPEND(map->made_up.items, map->made_up.count, map->made_up.capacity) = shape;
    return new_heat(map, shape);
}

static void measure_unknown(const struct gh_program *program, const struct gh_group_use *use,
                            const struct gh_typing *typing, struct touch touch) {
    struct gh_shape *shape = gh_make_up_shape(use);
    if (shape == NULL)
        return;
    struct gh_heat *heat = heat_of_unknown(touch.map, shape, use->group);
    if (heat->note == NULL)
        heat->note = gh_explain_unknown(program, use, typing);
    for (size_t i = 0; i < use->count; i++) {
        const struct gh_instruction *instruction = &use->instructions[i];
        touch.is_write = instruction->counter->is_write != 0;
        for (size_t p = 0; p < instruction->point_count; p++) {
            touch.count = instruction->points[p].count;
            touch_fields(&touch, heat, instruction->points[p].offset % heat->shape->size_bytes,
                         instruction->counter->width_bytes);
        }
    }
}

/* Below this many accesses a group is not worth a stand-in, of which a program could need very many. */
static bool is_worth_showing(const struct gh_group_use *use, uint64_t untyped, uint64_t threshold) {
    return untyped > use->total / 2 && untyped >= threshold / 16;
}

static void measure_blocks(const struct gh_program *program, const struct gh_group_use *use,
                           struct gh_shape *named, uint64_t threshold, struct gh_heat_map *map) {
    const struct gh_group *group = use->group;
    struct gh_typing typing = {.certainty = GH_TYPE_NAMED};
    if (named != NULL)
        typing.placement = gh_place_named(named, group);
    else
        typing = gh_type_group(program, use);
    const struct gh_placement *placement = &typing.placement;
    struct touch touch = {
        .map = map, .certainty = typing.certainty, .source.group = group, .instances = group->blocks};
    if (placement->shape != NULL && placement->repeats)
        touch.instances *= group->size_bytes / placement->shape->size_bytes;

    uint64_t untyped = 0;
    for (size_t i = 0; i < use->count; i++) {
        const struct gh_instruction *instruction = &use->instructions[i];
        touch.is_estimated = placement->shape != NULL && is_estimated(placement, instruction);
        for (size_t p = 0; p < instruction->point_count; p++)
            touch_point(&touch, placement, instruction, &instruction->points[p]);
        if (!is_in_known_field(placement, instruction->counter->offset) &&
            !measure_alone(program, instruction, placement->shape, touch))
            untyped += instruction->total;
    }
    if (placement->shape == NULL && !typing.holds_scalars && is_worth_showing(use, untyped, threshold))
        measure_unknown(program, use, &typing, touch);
}

/* ---- All groups ---- */

static int compare_by_group(const void *left, const void *right) {
    const struct gh_counter *a = *(const struct gh_counter *const *)left,
                            *b = *(const struct gh_counter *const *)right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a > b) - (a < b);
}

void gh_measure_heat(const struct gh_program *program, const struct gh_field_counts *counts, bool explains,
                     struct gh_heat_map *map) {
    const struct gh_counter **sorted = xcalloc(counts->counter_count + 1, sizeof(struct gh_counter *));
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < counts->counter_count; i++)
        if (counts->counters[i].count > 0 && counts->counters[i].width_bytes <= GH_MAX_WIDTH_BYTES &&
            counts->counters[i].group < counts->group_count)
            sorted[count++] = &counts->counters[i];
    qsort(sorted, count, sizeof(struct gh_counter *), compare_by_group);

    struct gh_named_types named = {0};
    struct gh_instruction *instructions = NULL;
    gh_read_named_types(program, explains, &named);
    for (size_t next = 0; next < count;) {
        uint32_t number = sorted[next]->group;
        struct gh_group_use use = {.group = &counts->groups[number]};
        for (; next < count && sorted[next]->group == number; next++) {
            struct gh_instruction *instruction = GH_APPEND(instructions, use.count, capacity);
            gh_read_instruction(counts, sorted[next], instruction);
            use.total += instruction->total;
        }
        use.instructions = instructions;
        if (use.group->memory == GH_MEMORY_GLOBAL)
            measure_globals(program, &use, map);
        else if (use.group->memory == GH_MEMORY_HEAP)
            measure_blocks(program, &use, gh_type_named_for(program, &named, use.group),
                           counts->report_threshold, map);
    }
    gh_named_types_free(&named);
    free(instructions);
    free(sorted);
}

void gh_heat_map_free(struct gh_heat_map *map) {
    for (size_t i = 0; i < map->count; i++) {
        free(map->all[i]->counts);
        free(map->all[i]->note);
        free(map->all[i]);
    }
    for (size_t i = 0; i < map->made_up.count; i++)
        gh_shape_free(map->made_up.items[i]);
    free(map->made_up.items);
    free(map->all);
    free(map->by_shape);
}
