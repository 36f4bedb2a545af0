#include "cli/probes/fields/heat.h"

#include "cli/common/memory.h"
#include "cli/probes/fields/naming.h"

enum { MAX_NESTING = 48, MAX_PARTS = 1 << 12, RECENT_PLACES = 64, MAX_ALIASES = 64 };

/* One access being counted, on its way into the parts of a struct. */
struct touch {
    struct gh_heat_map *map;
    const struct gh_meaning *meaning;
    uint64_t count;
    bool is_write, points_are_exact;
    bool is_sweep, has_sampled_lengths;
    enum gh_certainty certainty;
    bool is_estimated;
    struct gh_source_of_heat source;
    struct gh_shape *cast; /* the struct as which the code accesses this one */
    int nesting;
    struct progress {
        int parts;
        bool has_reached_inner;
    } *progress;
};

static struct gh_heat *new_heat(struct gh_heat_map *map, const struct gh_shape *shape) {
    struct gh_heat *heat = xcalloc(1, sizeof *heat);
    heat->shape = shape;
    heat->counts = xcalloc(shape->field_count, sizeof *heat->counts);
    *GH_APPEND(map->all, map->count, map->capacity) = heat;
    return heat;
}

/* NULL unless it is a struct that the programmer can change. */
static struct gh_shape *own_shape(struct gh_type *type) {
    struct gh_shape *shape = type != NULL ? gh_shape_of_type(type) : NULL;
    return shape != NULL && !gh_is_standard_name(shape->name) ? shape : NULL;
}

static struct gh_heat *heat_of(struct gh_heat_map *map, const struct gh_shape *shape) {
    map->by_shape = gh_grow(map->by_shape, &map->shape_capacity, shape->index + 1, sizeof(struct gh_heat *));
    if (map->by_shape[shape->index] == NULL)
        map->by_shape[shape->index] = new_heat(map, shape);
    return map->by_shape[shape->index];
}

static void doubt_shape(void *map, struct gh_shape *shape) {
    if (!gh_is_standard_name(shape->name))
        heat_of(map, shape)->is_doubted = true;
}

/* Also the structs within it. `type` may be NULL. */
static void doubt(struct gh_heat_map *map, struct gh_type *type) {
    if (type != NULL)
        gh_visit_structs(type, 0, type->size_bytes, doubt_shape, map);
}

static void add_alias(struct gh_heat_map *map, struct gh_shape *shape, struct gh_shape *alias) {
    if (shape == NULL || alias == NULL || shape == alias)
        return;
    struct gh_shape_list *aliases = &heat_of(map, shape)->aliases;
    for (size_t i = 0; i < aliases->count; i++)
        if (aliases->items[i] == alias)
            return;
    if (aliases->count < MAX_ALIASES)
        *GH_APPEND(aliases->items, aliases->count, aliases->capacity) = alias;
}

/* ---- Counting ---- */

/* Groups are counted one after another, so a place that is known is among the last. */
static void note_place(struct gh_heat *heat, const struct touch *touch) {
    const struct gh_source_of_heat *source = &touch->source;
    struct gh_source_of_heat *place = NULL;
    for (size_t i = heat->place_count; place == NULL && i-- > 0 && heat->place_count - i <= RECENT_PLACES;)
        if (heat->places[i].group == source->group && heat->places[i].global == source->global &&
            heat->places[i].container == source->container)
            place = &heat->places[i];
    if (place == NULL)
        *(place = GH_APPEND(heat->places, heat->place_count, heat->place_capacity)) = *source;
    place->accesses += touch->count;
    place->instances = GH_MAX(place->instances, source->instances);
}

/* An access counts once for each field that it overlaps. */
static void touch_fields(const struct touch *touch, struct gh_heat *heat, uint64_t offset, uint64_t bytes) {
    const struct gh_shape *shape = heat->shape;
    heat->swept += touch->is_sweep ? touch->count : 0;
    for (size_t i = 0; i < shape->field_count && shape->fields[i].offset < offset + bytes; i++) {
        const struct gh_field *field = &shape->fields[i];
        if (!field->is_tail && offset >= field->offset + field->size_bytes)
            continue;
        heat->counts[i][touch->is_write] += touch->count;
        heat->by_certainty[touch->certainty] += touch->count;
        heat->estimated += touch->is_estimated ? touch->count : 0;
        note_place(heat, touch);
    }
}

static void take_on(struct touch *touch, const struct gh_typed_spot *typed) {
    touch->certainty = typed->certainty;
    touch->is_estimated = touch->has_sampled_lengths || (!typed->is_from_code && !touch->points_are_exact);
}

static const char *field_name_at(struct gh_type *type, uint64_t offset) {
    const struct gh_shape *shape = gh_shape_of_type(type);
    const struct gh_field *field = shape != NULL ? gh_field_at(shape, offset) : NULL;
    return field != NULL ? field->name : "";
}

/* The member of a union that holds the code's own struct, or else the one that fits best. Of several that
 * fit, the first is taken only if they share the field. */
static const struct gh_type_member *member_in_use(struct touch *touch, struct gh_type *type, uint64_t offset,
                                                  uint64_t bytes) {
    const struct gh_spot *inner = &touch->meaning->inner.part;
    size_t count;
    const struct gh_type_member *members = gh_members_of(type, &count), *best = NULL;
    enum gh_fit best_fit = GH_FITS_NOT;
    bool is_shared = true;
    for (size_t i = 0; i < count; i++) {
        if (inner->type != NULL && !touch->progress->has_reached_inner &&
            gh_spot_holds((struct gh_spot){members[i].type, offset}, *inner) == GH_HOLDS_AS_PART)
            return &members[i];
        best_fit = GH_MAX(best_fit, gh_fit_of(members[i].type, offset, bytes));
    }
    for (size_t i = 0; i < count && best_fit != GH_FITS_NOT; i++) {
        if (gh_fit_of(members[i].type, offset, bytes) != best_fit)
            continue;
        if (best == NULL) {
            best = &members[i];
        } else {
            touch->certainty = GH_MIN(touch->certainty, (enum gh_certainty)GH_TYPE_LIKELY);
            gh_visit_structs(best->type, offset, bytes, doubt_shape, touch->map);
            gh_visit_structs(members[i].type, offset, bytes, doubt_shape, touch->map);
            is_shared &=
                strcmp(field_name_at(best->type, offset), field_name_at(members[i].type, offset)) == 0;
        }
    }
    return is_shared ? best : NULL;
}

static void touch_type(struct touch touch, struct gh_type *type, uint64_t offset, uint64_t bytes,
                       bool is_listed);

static void touch_elements(const struct touch *touch, struct gh_type *type, uint64_t offset, uint64_t bytes) {
    for (offset %= type->size_bytes; bytes > 0; offset = 0) {
        if (touch->progress->parts > MAX_PARTS || touch->nesting >= MAX_NESTING) {
            doubt(touch->map, type);
            return;
        }
        uint64_t part_bytes = GH_MIN(bytes, type->size_bytes - offset);
        touch_type(*touch, type, offset, part_bytes, true);
        bytes -= part_bytes;
    }
}

/* A struct inside another counts in both. One without a name of its own, as a member, is not `is_listed`. */
static void touch_type(struct touch touch, struct gh_type *type, uint64_t offset, uint64_t bytes,
                       bool is_listed) {
    if (!gh_has_members(type) || ++touch.nesting > MAX_NESTING || ++touch.progress->parts > MAX_PARTS)
        return;
    if (type->kind == GH_ARRAY) {
        touch.source.instances *= GH_MAX(type->size_bytes / type->element->size_bytes, 1U);
        touch_elements(&touch, type->element, offset, bytes);
        return;
    }
    const struct gh_typed_spot *inner = &touch.meaning->inner;
    if (touch.nesting > 1 && gh_same_type(type, inner->part.type))
        take_on(&touch, inner);
    touch.progress->has_reached_inner |= gh_same_type(type, inner->part.type);
    struct gh_shape *shape = is_listed ? own_shape(type) : NULL;
    if (shape != NULL) {
        touch_fields(&touch, heat_of(touch.map, shape), offset, bytes);
        touch.source.container = shape;
        add_alias(touch.map, shape, touch.cast);
        add_alias(touch.map, touch.cast, shape);
    }
    size_t count;
    const struct gh_type_member *members = gh_members_of(type, &count);
    const struct gh_type_member *only =
        type->kind == GH_UNION ? member_in_use(&touch, type, offset, bytes) : NULL;
    for (const struct gh_type_member *member = members; member < members + count; member++) {
        uint64_t start = GH_MAX(offset, member->offset), end = offset + bytes;
        if ((type->kind == GH_UNION && member != only) || start >= end ||
            !gh_member_covers(type, member, start))
            continue;
        if (!gh_member_covers(type, member, end - 1))
            end = member->offset + member->size_bytes;
        touch_type(touch, member->type, start - member->offset, end - start, !member->is_unnamed);
    }
}

static uint64_t instances_of(const struct gh_typing *typing, const struct gh_instruction *instruction,
                             const struct gh_meaning *meaning, struct gh_type *type) {
    const struct gh_group *group = &typing->counts->groups[instruction->counter->group];
    const struct gh_placements *placements = &typing->placements[instruction->counter->group];
    const struct gh_spread *spread = instruction->spread;
    if (meaning->global != NULL && gh_has_members(meaning->global->type) && type == meaning->outer.part.type)
        return GH_MAX(meaning->global->size_bytes / type->size_bytes, 1U);
    if (placements->whole.type != NULL && (type == meaning->outer.part.type || meaning->alias != NULL)) {
        uint64_t all = placements->repeats ? gh_group_total_bytes(group) / placements->whole.type->size_bytes
                                           : group->blocks;
        /* Any other type with that header is a sibling, which these blocks are not. */
        bool is_sibling = placements->header.type != NULL && !gh_same_type(type, placements->header.type) &&
                          gh_holding_of(placements->whole.type, 0, type) == GH_HOLDS_NOT &&
                          !gh_same_type(type, placements->whole.type);
        return is_sibling ? 0 : all;
    }
    /* In an arena: as many as this instruction may have reached. */
    uint64_t reached = 1;
    if (spread != NULL && group->memory != GH_MEMORY_STACK)
        reached =
            spread->rest == 0
                ? instruction->point_count
                : (spread->highest - spread->lowest) / GH_MAX(spread->stride_bytes, type->size_bytes) + 1;
    return GH_MIN(reached * GH_MAX(group->blocks, 1U), instruction->total);
}

static void touch_point(struct touch touch, const struct gh_instruction *instruction,
                        const struct gh_meaning *meaning, uint64_t bytes) {
    const struct gh_spot *outer = &meaning->outer.part, *inner = &meaning->inner.part;
    struct progress progress = {0};
    touch.meaning = meaning;
    touch.progress = &progress;
    touch.source.global = meaning->global;
    touch.source.instances = instances_of(&touch.map->typing, instruction, meaning, outer->type);
    if (meaning->alias != NULL && meaning->alias == outer->type && inner->type != NULL)
        touch.cast = own_shape(inner->type);
    take_on(&touch, &meaning->outer);
    if (meaning->repeats && !gh_has_tail(outer->type))
        touch_elements(&touch, outer->type, outer->offset, bytes);
    else
        touch_type(touch, outer->type, outer->offset, bytes, true);
    if (inner->type != NULL && !progress.has_reached_inner) {
        touch.cast = NULL;
        touch.source.instances = instances_of(&touch.map->typing, instruction, meaning, inner->type);
        take_on(&touch, &meaning->inner);
        touch_type(touch, inner->type, inner->offset, bytes, true);
    }
    if (meaning->header.part.type != NULL && !gh_same_type(meaning->header.part.type, inner->type)) {
        touch.source.instances = instances_of(&touch.map->typing, instruction, meaning, outer->type);
        take_on(&touch, &meaning->header);
        touch_type(touch, meaning->header.part.type, meaning->header.part.offset, bytes, true);
    }
}

/* The long copies of an instruction share a counter, which has only the longest length and their sum. They
 * count if they are of whole structs, or stay within one field. */
static void touch_long(struct touch touch, const struct gh_instruction *instruction,
                       const struct gh_meaning *meaning, uint64_t earlier) {
    const struct gh_counter *counter = instruction->counter;
    struct gh_spot spot = meaning->outer.part;
    uint64_t longest = counter->longest_bytes, size_bytes = GH_MAX(spot.type->size_bytes, 1U);
    uint64_t sum = counter->long_bytes + counter->unseen * longest;
    const struct gh_shape *shape = gh_shape_of_type(spot.type);
    const struct gh_field *field = shape != NULL ? gh_field_at(shape, spot.offset) : NULL;
    if (field != NULL && field->inner == NULL && field == gh_field_at(shape, spot.offset + longest - 1)) {
        touch_point(touch, instruction, meaning, counter->width_bytes);
    } else if (sum == instruction->total * longest &&
               longest <= size_bytes - GH_MIN(spot.offset, size_bytes)) {
        touch_point(touch, instruction, meaning, longest);
    } else if (spot.offset == 0 && longest % size_bytes == 0 && sum % size_bytes == 0 &&
               !gh_has_tail(spot.type)) {
        touch.is_sweep = true;
        touch.has_sampled_lengths = counter->is_sampled;
        uint64_t each = sum / size_bytes / instruction->total;
        touch.count = touch.count * each + (earlier == 0 ? sum / size_bytes % instruction->total : 0);
        touch_point(touch, instruction, meaning, size_bytes);
    } else {
        doubt(touch.map, spot.type);
    }
}

/* Gives the number of accesses that were to a struct. */
static uint64_t measure_instruction(struct gh_heat_map *map, const struct gh_instruction *instruction) {
    const struct gh_counter *counter = instruction->counter;
    const struct gh_type_claim *claim = &map->typing.claims[counter - map->typing.counts->counters];
    struct touch touch = {.map = map,
                          .is_write = counter->is_write != 0,
                          .points_are_exact = gh_points_are_exact(&map->typing, instruction),
                          .source.group = &map->typing.counts->groups[counter->group]};
    uint64_t typed = 0;
    for (size_t i = 0; i < instruction->point_count; i++) {
        struct gh_meaning meaning = gh_meaning_of(&map->typing, counter, instruction->points[i].offset);
        doubt(map, meaning.doubt);
        if (meaning.alias != NULL) {
            add_alias(map, own_shape(claim->outer.type), own_shape(meaning.alias));
            add_alias(map, own_shape(meaning.alias), own_shape(claim->outer.type));
        }
        touch.count = instruction->points[i].count;
        if (meaning.outer.part.type == NULL || touch.count == 0)
            continue;
        if (counter->width_bytes <= GH_MAX_WIDTH_BYTES)
            touch_point(touch, instruction, &meaning, counter->width_bytes);
        else
            touch_long(touch, instruction, &meaning, typed);
        typed += touch.count;
    }
    return typed;
}

/* ---- Blocks of an unknown type ---- */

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
        if (heat->note != NULL && heat->place_count > 0 &&
            heat->places->group->frames[0] == group->frames[0] && is_same_layout(heat->shape, shape)) {
            gh_shape_free(shape);
            return heat;
        }
    }
    *GH_APPEND(map->made_up.items, map->made_up.count, map->made_up.capacity) = shape;
    return new_heat(map, shape);
}

static void measure_unknown(struct gh_heat_map *map, const struct gh_group_use *use) {
    struct gh_shape *shape = gh_make_up_shape(use);
    if (shape == NULL)
        return;
    struct gh_heat *heat = heat_of_unknown(map, shape, use->group);
    struct touch touch = {.map = map, .source = {.group = use->group, .instances = use->group->blocks}};
    if (heat->note == NULL)
        heat->note = gh_explain_unknown(map->typing.program, use);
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

/* Text and numbers are reached through pointers to them, by string functions, or at offsets that follow their
 * length. */
static bool may_be_to_unknown_struct(const struct gh_typing *typing,
                                     const struct gh_instruction *instruction) {
    const struct gh_counter *counter = instruction->counter;
    size_t index = (size_t)(counter - typing->counts->counters);
    return typing->claims[index].strength == GH_CLAIMS_NOTHING && !typing->wanders[index] &&
           (counter->kind == GH_ACCESS_PLAIN || counter->kind == GH_ACCESS_ATOMIC) &&
           (instruction->spread == NULL || instruction->spread->stride_bytes > counter->width_bytes);
}

/* ---- All groups ---- */

static int compare_by_group(const void *left, const void *right) {
    const struct gh_counter *a = *(const struct gh_counter *const *)left,
                            *b = *(const struct gh_counter *const *)right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a > b) - (a < b);
}

static void measure_group(struct gh_heat_map *map, const struct gh_counter **counters, size_t count) {
    const struct gh_field_counts *counts = map->typing.counts;
    struct gh_group_use unknown = {.group = &counts->groups[counters[0]->group]};
    struct gh_instruction instruction, *instructions = NULL;
    uint64_t total = 0;
    size_t capacity = 0;
    for (size_t i = 0; i < count; i++) {
        gh_read_instruction(counts, counters[i], &instruction);
        total += instruction.total;
        if (measure_instruction(map, &instruction) == 0 && unknown.group->memory == GH_MEMORY_HEAP &&
            may_be_to_unknown_struct(&map->typing, &instruction)) {
            *GH_APPEND(instructions, unknown.count, capacity) = instruction;
            unknown.total += instruction.total;
        }
    }
    unknown.instructions = instructions;
    /* A quiet group is not worth a stand-in, of which a program could need very many. */
    if (unknown.total > total / 2 && unknown.total >= counts->report_threshold / 16)
        measure_unknown(map, &unknown);
    free(instructions);
}

static int compare_by_container(const void *left, const void *right) {
    const struct gh_source_of_heat *a = left, *b = right;
    size_t first = a->container != NULL ? a->container->index + 1 : 0;
    size_t second = b->container != NULL ? b->container->index + 1 : 0;
    return (first > second) - (first < second);
}

/* Code that is handed a member sees as a struct of its own what other code sees in its container. */
static void discount_members(struct gh_heat *heat) {
    for (size_t i = 0; i < heat->place_count; i++) {
        struct gh_source_of_heat *alone = &heat->places[i];
        size_t first = i - GH_MIN(i, (size_t)RECENT_PLACES),
               end = GH_MIN(i + RECENT_PLACES, heat->place_count);
        for (size_t k = first; k < end && alone->container == NULL; k++) {
            const struct gh_source_of_heat *held = &heat->places[k];
            if (held->container != NULL && held->group == alone->group && held->global == alone->global)
                alone->instances -= GH_MIN(alone->instances, held->instances);
        }
    }
}

static void find_busiest_sources(struct gh_heat *heat) {
    discount_members(heat);
    if (heat->place_count > 0)
        qsort(heat->places, heat->place_count, sizeof *heat->places, compare_by_container);
    for (size_t i = 0; i < heat->place_count;) {
        struct gh_source_of_heat source = heat->places[i++];
        for (; source.container != NULL && i < heat->place_count &&
               heat->places[i].container == source.container;
             i++) {
            source.accesses += heat->places[i].accesses;
            source.instances += heat->places[i].instances;
        }
        source.global = source.container == NULL ? source.global : NULL;
        source.group = source.container == NULL && source.global == NULL ? source.group : NULL;
        heat->instances += source.instances;
        for (size_t at = 0; at < GH_HEAT_SOURCES; at++) {
            if (source.accesses > heat->sources[at].accesses) {
                struct gh_source_of_heat passed = heat->sources[at];
                heat->sources[at] = source;
                source = passed;
            }
        }
    }
}

static bool has_heat(const void *context, const struct gh_shape *shape) {
    const struct gh_heat_map *map = context;
    return shape->index < map->shape_capacity && map->by_shape[shape->index] != NULL;
}

void gh_measure_heat(const struct gh_program *program, const struct gh_field_counts *counts, bool explains,
                     struct gh_heat_map *map) {
    map->typing = gh_type_accesses(program, counts, explains);
    const struct gh_counter **sorted = xcalloc(counts->counter_count + 1, sizeof(struct gh_counter *));
    size_t count = 0;
    for (size_t i = 0; i < counts->counter_count; i++)
        if (gh_counter_group(counts, &counts->counters[i]) != NULL)
            sorted[count++] = &counts->counters[i];
    qsort(sorted, count, sizeof(struct gh_counter *), compare_by_group);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sorted[end]->group == sorted[first]->group)
            end++;
        measure_group(map, sorted + first, end - first);
    }
    gh_program_find_unhooked(program, has_heat, map);
    for (size_t i = 0; i < map->count; i++) {
        find_busiest_sources(map->all[i]);
        map->all[i]->lacks_dropped = counts->dropped_accesses > 0;
    }
    free(sorted);
}

void gh_heat_map_free(struct gh_heat_map *map) {
    for (size_t i = 0; i < map->count; i++) {
        free(map->all[i]->counts);
        free(map->all[i]->note);
        free(map->all[i]->aliases.items);
        free(map->all[i]->places);
        free(map->all[i]);
    }
    for (size_t i = 0; i < map->made_up.count; i++)
        gh_shape_free(map->made_up.items[i]);
    free(map->made_up.items);
    free(map->all);
    free(map->by_shape);
    gh_typing_free(&map->typing);
}
