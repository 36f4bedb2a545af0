#include "cli/probes/fields/uses.h"

#include "cli/common/memory.h"
#include "cli/probes/fields/instructions.h"

/* Where the struct was seen in a group. A stack's offsets mean nothing from one function to the next. */
struct places {
    uint64_t *starts;
    size_t count, capacity;
    uint64_t stride_bytes; /* all starts differ by multiples of this */
    bool has_io;           /* of at least the struct's size */
};

struct inquiry {
    const struct gh_field_counts *counts;
    const struct gh_heat_map *map;
    const struct gh_heat *heat;
    const struct gh_shape *shape;
    struct gh_freedom *freedom;
    struct places *by_group;
    const struct gh_counter **stack_io;
    size_t stack_io_count, stack_io_capacity;
};

enum { MAX_STARTS = 256 };

static uint64_t length_of(const struct gh_counter *counter) {
    return GH_MAX(GH_MAX(counter->longest_bytes, (uint64_t)counter->width_bytes), 1U);
}

static void keep_all(struct inquiry *inquiry, const char *why) {
    gh_keep_before(inquiry->freedom, GH_WHOLE_STRUCT, "%s", why);
}

/* ---- Where the instances are ---- */

static bool is_typed_at(const struct inquiry *inquiry, size_t index, uint64_t group_offset,
                        uint64_t *offset) {
    const struct gh_shape *outermost = gh_struct_at(inquiry->map, index, group_offset, offset);
    return gh_offset_in_struct(outermost, *offset, inquiry->shape, offset);
}

static void add_start(struct places *places, uint64_t start) {
    for (size_t i = 0; i < places->count; i++)
        if (places->starts[i] == start)
            return;
    if (places->count > 0)
        places->stride_bytes = gh_common_divisor(places->stride_bytes, GH_MAX(start, places->starts[0]) -
                                                                           GH_MIN(start, places->starts[0]));
    if (places->count < MAX_STARTS)
        *GH_APPEND(places->starts, places->count, places->capacity) = start;
}

static void find_places(struct inquiry *inquiry, size_t index, const struct gh_instruction *instruction) {
    const struct gh_counter *counter = instruction->counter;
    struct places *places = &inquiry->by_group[counter->group];
    bool is_stack = inquiry->counts->groups[counter->group].memory == GH_MEMORY_STACK;
    if (counter->kind == GH_ACCESS_IO && length_of(counter) >= inquiry->shape->size_bytes) {
        places->has_io = true;
        if (is_stack)
            *GH_APPEND(inquiry->stack_io, inquiry->stack_io_count, inquiry->stack_io_capacity) = counter;
    }
    for (size_t i = 0; i < instruction->point_count && !is_stack; i++) {
        uint64_t offset, at = instruction->points[i].offset;
        if (is_typed_at(inquiry, index, at, &offset) && offset <= at)
            add_start(places, at - offset);
    }
}

/* The offset in the struct of a byte of the group, from where instances were seen. */
static bool locate_byte(const struct inquiry *inquiry, uint32_t group, uint64_t group_offset,
                        uint64_t *offset) {
    const struct places *places = &inquiry->by_group[group];
    uint64_t size_bytes = inquiry->shape->size_bytes, stride = places->stride_bytes;
    for (size_t i = 0; i < places->count; i++) {
        *offset = group_offset - places->starts[i];
        if (*offset < size_bytes)
            return true;
    }
    if (stride < size_bytes || inquiry->counts->groups[group].memory != GH_MEMORY_HEAP)
        return false;
    *offset = (group_offset % stride + stride - places->starts[0] % stride) % stride;
    return *offset < size_bytes;
}

/* The same for the start of an access, whatever type the instruction took it for. */
static bool locate(const struct inquiry *inquiry, size_t index, uint64_t group_offset, uint64_t *offset) {
    return is_typed_at(inquiry, index, group_offset, offset) ||
           locate_byte(inquiry, inquiry->counts->counters[index].group, group_offset, offset);
}

/* ---- Blocks ---- */

static bool is_instrumented(const struct gh_field_counts *counts, uintptr_t pc) {
    for (size_t i = 0; i < counts->module_count; i++)
        if (pc >= counts->modules[i].start && pc < counts->modules[i].end)
            return true;
    return false;
}

static bool has_unwritten_field(const struct gh_heat *heat) {
    for (size_t i = 0; i < heat->shape->field_count; i++)
        if (heat->counts[i][0] > 0 && heat->counts[i][1] == 0)
            return true;
    return false;
}

static void heed_group(struct inquiry *inquiry, const struct gh_group *group, const struct places *places) {
    uint64_t lowest = UINT64_MAX, size_bytes = inquiry->shape->size_bytes;
    for (size_t i = 0; i < places->count; i++)
        lowest = GH_MIN(lowest, places->starts[i]);
    if (group->memory == GH_MEMORY_OTHER)
        keep_all(inquiry, "it lies in mapped memory, which a file or another process may share");
    if (group->memory != GH_MEMORY_HEAP)
        return;
    if (!is_instrumented(inquiry->counts, group->frames[0]) && has_unwritten_field(inquiry->heat))
        keep_all(inquiry, "code that is not instrumented allocates and fills it");
    /* The member at the cut stays too, since the size may be its offset. */
    if (lowest < group->size_bytes && group->size_bytes - lowest < size_bytes)
        gh_keep_before(inquiry->freedom, group->size_bytes - lowest + 1,
                       "some blocks hold only %lu bytes of it", group->size_bytes - lowest);
    if (group->size_bytes % size_bytes != 0 && lowest == 0)
        inquiry->freedom->can_split = false;
}

/* ---- Accesses ---- */

/* `end` may lie beyond the struct. */
static void heed_range(struct inquiry *inquiry, const struct gh_counter *counter, uint64_t start,
                       uint64_t end) {
    struct gh_freedom *freedom = inquiry->freedom;
    const struct gh_members *members = &freedom->members;
    size_t first = 0, next;
    while (first < members->count && gh_member_end(&members->items[first]) <= start)
        first++;
    for (next = first; next < members->count && gh_member_start(&members->items[next]) < end;)
        next++;
    bool overruns = next > first && next == members->count && end > members->size_bytes;
    if (next - first < 2) {
        if (overruns)
            gh_keep_after(freedom, start, "accesses run on past its end");
        return;
    }
    bool is_whole = start == 0 && end >= gh_member_end(&members->items[members->count - 1]);
    if (counter->kind == GH_ACCESS_IO)
        keep_all(inquiry, "its bytes go through a file or a socket");
    else if (counter->kind == GH_ACCESS_COMPARE || counter->kind == GH_ACCESS_TEXT)
        gh_keep_before(freedom, end, "it is read or written as raw bytes");
    else if (is_whole)
        freedom->can_split &= counter->kind == GH_ACCESS_FILL;
    else if (counter->kind == GH_ACCESS_PLAIN || counter->kind == GH_ACCESS_ATOMIC)
        gh_keep_together(freedom, start, end);
    else if (start == 0) /* the length may be the next member's offset */
        gh_keep_before(freedom, next < members->count ? gh_member_start(&members->items[next]) + 1 : end,
                       "a copy or fill covers only its start");
    else if (next == members->count)
        gh_keep_after(freedom, start, "a copy or fill covers only its end");
    else
        gh_keep_together(freedom, start, gh_member_start(&members->items[next]) + 1);
}

/* A range may start before an instance, and end in another. */
static void heed_extent(struct inquiry *inquiry, size_t index, uint64_t at) {
    const struct gh_counter *counter = &inquiry->counts->counters[index];
    const struct places *places = &inquiry->by_group[counter->group];
    uint64_t length = length_of(counter), offset;
    if (locate(inquiry, index, at, &offset))
        heed_range(inquiry, counter, offset, offset + length);
    if (length > 1 && locate_byte(inquiry, counter->group, at + length - 1, &offset) && offset < length - 1)
        heed_range(inquiry, counter, 0, offset + 1);
    if (counter->kind != GH_ACCESS_IO)
        return;
    for (size_t i = 0; i < places->count; i++)
        if (places->starts[i] - at < length)
            heed_range(inquiry, counter, 0, length - (places->starts[i] - at));
    const struct gh_shape *outermost = gh_struct_at(inquiry->map, index, at, &offset);
    uint64_t inside = gh_first_offset_of(outermost, inquiry->shape);
    if (inside != UINT64_MAX && inside - offset < length)
        heed_range(inquiry, counter, 0, length - (inside - offset));
}

/* A copy of the struct, on its way to or from a file, need never be touched under its own type. */
static void heed_buffers(struct inquiry *inquiry, const struct gh_counter *counter) {
    uint64_t size_bytes = inquiry->shape->size_bytes;
    bool is_stack = inquiry->counts->groups[counter->group].memory == GH_MEMORY_STACK;
    bool is_copy = counter->kind == GH_ACCESS_COPY || counter->kind == GH_ACCESS_PLAIN;
    if (length_of(counter) != size_bytes && !(is_copy && length_of(counter) % size_bytes == 0))
        return;
    bool meets_io = counter->kind == GH_ACCESS_IO;
    meets_io |= is_copy && !is_stack && inquiry->by_group[counter->group].has_io;
    for (size_t i = 0; is_copy && is_stack && i < inquiry->stack_io_count; i++)
        meets_io |= counter->address - inquiry->stack_io[i]->address < length_of(inquiry->stack_io[i]);
    if (meets_io)
        keep_all(inquiry, "what may be a copy of it goes through a file or a socket");
}

/* Whether `part` lies in `whole` so that the two offsets mean one field. */
static bool lies_in(const struct gh_shape *part, uint64_t part_offset, const struct gh_shape *whole,
                    uint64_t whole_offset) {
    uint64_t offset;
    return gh_offset_in_struct(whole, whole_offset, part, &offset) &&
           gh_field_at(part, offset) == gh_field_at(part, part_offset);
}

/* The fields of a base are adopted, so it is not found among the parts. */
static bool is_inherited(const struct gh_shape *shape, uint64_t offset) {
    for (; shape != NULL; shape = gh_step_in(shape, &offset)) {
        const struct gh_field *field = gh_field_at(shape, offset);
        if (field != NULL && field->is_fixed)
            return true;
    }
    return false;
}

static void heed_cast(struct inquiry *inquiry, size_t index, uint64_t offset) {
    uint64_t other_offset;
    const struct gh_shape *shape = inquiry->shape,
                          *other = gh_struct_used_by(inquiry->map, index, &other_offset);
    if (other == NULL || lies_in(shape, offset, other, other_offset) ||
        lies_in(other, other_offset, shape, offset) || is_inherited(shape, offset) ||
        is_inherited(other, other_offset))
        return;
    /* A container's insides, within one member, rely on nothing around them. */
    const struct gh_member *member = &inquiry->freedom->members.items[GH_MIN(
        gh_member_at(&inquiry->freedom->members, offset), inquiry->freedom->members.count - 1)];
    const struct gh_field *last = &other->fields[other->field_count - 1];
    uint64_t end = offset + GH_MAX(last->offset + last->size_bytes, other_offset + 1) - other_offset;
    if (other_offset < offset && offset - other_offset >= gh_member_start(member) &&
        end <= gh_member_end(member))
        return;
    gh_keep_before(inquiry->freedom, end, "its memory is also used as %s", other->name);
}

/* Whether code that knows the struct might make that access. */
static bool fits(const struct gh_shape *shape, uint64_t offset, uint64_t width_bytes) {
    const struct gh_field *field = gh_field_at(shape, offset);
    if (field == NULL || field->is_opaque)
        return field != NULL;
    uint64_t within = (offset - field->offset) % field->element_bytes;
    if (field->inner != NULL)
        return fits(field->inner, within, width_bytes);
    return within == 0 && width_bytes >= field->element_bytes;
}

/* One instruction that meets several members may be walking over them. */
static void heed_walk(struct inquiry *inquiry, const struct gh_counter *counter, const uint64_t *offsets,
                      size_t count) {
    struct gh_freedom *freedom = inquiry->freedom;
    uint64_t width = counter->width_bytes;
    for (size_t i = 0; i < count; i++) {
        size_t member = gh_member_at(&freedom->members, offsets[i]);
        for (size_t k = 0; k < count; k++) {
            if (gh_member_at(&freedom->members, offsets[k]) == member)
                continue;
            if (!fits(inquiry->shape, offsets[i], width))
                keep_all(inquiry, "it is read or written as raw bytes");
            else if (offsets[k] == offsets[i] + width)
                gh_keep_together(freedom, offsets[i], offsets[k] + 1);
        }
    }
}

static void heed_instruction(struct inquiry *inquiry, size_t index,
                             const struct gh_instruction *instruction) {
    uint64_t offsets[GH_COUNT_OF(instruction->points)];
    size_t count = 0;
    heed_buffers(inquiry, instruction->counter);
    for (size_t i = 0; i < instruction->point_count; i++) {
        uint64_t at = instruction->points[i].offset;
        heed_extent(inquiry, index, at);
        if (locate(inquiry, index, at, &offsets[count]))
            heed_cast(inquiry, index, offsets[count++]);
    }
    if (instruction->counter->kind == GH_ACCESS_PLAIN)
        heed_walk(inquiry, instruction->counter, offsets, count);
}

static void for_instructions(struct inquiry *inquiry,
                             void (*action)(struct inquiry *, size_t, const struct gh_instruction *)) {
    const struct gh_field_counts *counts = inquiry->counts;
    for (size_t i = 0; i < counts->counter_count && gh_can_reorder(inquiry->freedom); i++) {
        struct gh_instruction instruction;
        if (gh_counter_group(counts, &counts->counters[i]) == NULL)
            continue;
        gh_read_instruction(counts, &counts->counters[i], &instruction);
        action(inquiry, i, &instruction);
    }
}

void gh_heed_uses(const struct gh_field_counts *counts, const struct gh_heat_map *map,
                  const struct gh_heat *heat, struct gh_freedom *freedom) {
    struct inquiry inquiry = {.counts = counts,
                              .map = map,
                              .heat = heat,
                              .shape = heat->shape,
                              .freedom = freedom,
                              .by_group = xcalloc(counts->group_count + 1, sizeof(struct places))};
    if (counts->dropped_accesses > 0)
        keep_all(&inquiry, "the tables filled up, so some of its uses are unknown");
    for_instructions(&inquiry, find_places);
    for_instructions(&inquiry, heed_instruction);
    for (size_t i = 0; i < counts->group_count; i++) {
        if (inquiry.by_group[i].count > 0)
            heed_group(&inquiry, &counts->groups[i], &inquiry.by_group[i]);
        free(inquiry.by_group[i].starts);
    }
    free(inquiry.by_group);
    free((void *)inquiry.stack_io);
}
