#include "cli/probes/fields/uses.h"

#include "cli/common/memory.h"
#include "cli/probes/fields/instructions.h"

#include <dwarf.h>

/* Where the struct was seen in a group. A stack's offsets mean nothing from one function to the next. */
struct places {
    uint64_t *starts;
    size_t count, capacity;
    uint64_t stride_bytes; /* all starts differ by multiples of this */
    bool has_io;           /* of at least the struct's size */
    bool has_other_uses;   /* than copies that might be of whole instances */
    /* These two are for reads and for writes. */
    bool is_copied[2];       /* as plain bytes, with the struct at the copy's other end */
    bool uses_byte_array[2]; /* the struct lies in a global that is declared as none */
};

/* One end of a memcpy that might be of whole instances. */
struct copy {
    const struct gh_counter *counter;
    bool meets_struct;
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
    struct copy *copies;
    size_t copy_count, copy_capacity;
};

enum { MAX_STARTS = 256 };

static const char RAW_BYTES[] = "it is read or written as raw bytes";

static bool is_copy_call(const struct gh_counter *counter) {
    return counter->kind == GH_ACCESS_COPY || counter->kind == GH_ACCESS_ASSIGN;
}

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
    if (places->uses_byte_array[0] && !places->uses_byte_array[1])
        keep_all(inquiry, "it is read from an array of constants");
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

static bool is_scalar(const struct gh_member *member) {
    Dwarf_Die type = member->type;
    return gh_bare_type(&type, false, &type) && !gh_is_aggregate(&type) &&
           dwarf_tag(&type) != DW_TAG_array_type;
}

/* clang makes such a fill or copy anew for each layout. A class that is passed by reference has a copy
 * constructor, which copies each run of plain members at once. */
static bool is_compilers_own(const struct inquiry *inquiry, const struct gh_counter *counter) {
    Dwarf_Die type = inquiry->shape->die;
    return counter->kind == GH_ACCESS_CLEAR ||
           (counter->kind == GH_ACCESS_ASSIGN &&
            gh_attribute_number(&type, DW_AT_calling_convention, 0) == DW_CC_pass_by_reference);
}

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
        if (next > first && counter->kind == GH_ACCESS_COMPARE && is_scalar(&members->items[first]))
            keep_all(inquiry, RAW_BYTES);
        if (overruns)
            gh_keep_after(freedom, start, "accesses run on past its end");
        return;
    }
    bool is_whole = start == 0 && end >= gh_member_end(&members->items[members->count - 1]);
    /* A comparison or a search that ends early does not show how far it might go. */
    if (counter->kind == GH_ACCESS_IO)
        keep_all(inquiry, "its bytes go through a file or a socket");
    else if (counter->kind == GH_ACCESS_COMPARE || counter->kind == GH_ACCESS_TEXT)
        keep_all(inquiry, RAW_BYTES);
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
    if (is_compilers_own(inquiry, counter))
        return;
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
    bool is_copy = is_copy_call(counter) || counter->kind == GH_ACCESS_PLAIN;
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
    if (other == shape)
        keep_all(inquiry, "an index leads from one member to another");
    else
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
                keep_all(inquiry, RAW_BYTES);
            else if (offsets[k] == offsets[i] + width)
                gh_keep_together(freedom, offsets[i], offsets[k] + 1);
        }
    }
}

/* A pointer to a number may be one to the member before, with an index. */
static void heed_bare_pointer(struct inquiry *inquiry, size_t index, uint64_t offset) {
    const struct gh_type_claim *claim = &inquiry->map->typing.claims[index];
    const struct gh_members *members = &inquiry->freedom->members;
    size_t at = gh_member_at(members, offset);
    if (claim->strength >= GH_PROBABLE && !claim->is_local && !gh_has_members(claim->outer.type) && at > 0 &&
        at < members->count && is_scalar(&members->items[at]) &&
        gh_are_like_elements(&members->items[at - 1], &members->items[at]))
        gh_keep_together(inquiry->freedom, gh_member_start(&members->items[at - 1]), offset + 1);
}

/* ---- Bytes that become the struct, or come from it ---- */

static const struct gh_group *group_of(const struct inquiry *inquiry, const struct gh_counter *counter) {
    return &inquiry->counts->groups[counter->group];
}

/* On a stack it is enough that the struct was there at some time. */
static bool meets_struct(const struct inquiry *inquiry, const struct gh_counter *counter) {
    uint64_t offset;
    if (locate(inquiry, (size_t)(counter - inquiry->counts->counters), counter->offset, &offset))
        return true;
    if (group_of(inquiry, counter)->memory != GH_MEMORY_STACK)
        return false;
    struct gh_type *seen =
        gh_cover_at(&inquiry->map->typing.placements[counter->group], counter->address, NULL).part.type;
    return seen != NULL && gh_first_offset_of(gh_shape_of_type(seen), inquiry->shape) != UINT64_MAX;
}

static void note_copy(struct inquiry *inquiry, const struct gh_counter *counter) {
    if (counter->kind == GH_ACCESS_COPY && length_of(counter) % inquiry->shape->size_bytes == 0)
        *GH_APPEND(inquiry->copies, inquiry->copy_count, inquiry->copy_capacity) =
            (struct copy){counter, meets_struct(inquiry, counter)};
    else
        inquiry->by_group[counter->group].has_other_uses = true;
}

/* A queue or a swap gives back the bytes that it took, and a spare copy is never looked at. Any other end of
 * a copy has a layout of its own. */
static void heed_copies(struct inquiry *inquiry) {
    for (size_t i = 0; i < inquiry->copy_count; i++) {
        const struct gh_counter *other = inquiry->copies[i].counter;
        for (size_t k = 0; !inquiry->copies[i].meets_struct && k < inquiry->copy_count; k++) {
            const struct gh_counter *own = inquiry->copies[k].counter;
            if (inquiry->copies[k].meets_struct && own->pc == other->pc && own->is_write != other->is_write)
                inquiry->by_group[other->group].is_copied[other->is_write != 0] = true;
        }
    }
    for (size_t i = 0; i < inquiry->counts->group_count; i++) {
        const struct gh_group *group = &inquiry->counts->groups[i];
        bool is_read = inquiry->by_group[i].is_copied[0], is_written = inquiry->by_group[i].is_copied[1];
        bool is_spare = group->memory == GH_MEMORY_HEAP && !inquiry->by_group[i].has_other_uses &&
                        group->size_bytes % inquiry->shape->size_bytes == 0;
        if (is_read ? !is_written || group->memory == GH_MEMORY_OTHER : is_written && !is_spare)
            keep_all(inquiry, "it is copied to or from raw bytes");
    }
}

/* Whether what last wrote to a place of the stack was input, or a loop over bytes. Counters are made in the
 * order of time. */
static bool reads_stack_buffer(const struct inquiry *inquiry, const struct gh_counter *reader) {
    for (const struct gh_counter *writer = reader; writer-- > inquiry->counts->counters;) {
        if (writer->group != reader->group || !writer->is_write)
            continue;
        const struct gh_spread *spread = gh_spread_of(inquiry->counts, writer);
        bool sweeps = writer->width_bytes == 1 && spread != NULL && spread->stride_bytes == 1 &&
                      spread->lowest == writer->offset;
        uint64_t length = sweeps ? spread->highest - spread->lowest + 1 : length_of(writer);
        if (reader->address - writer->address < length)
            return (sweeps || writer->kind == GH_ACCESS_IO) && length >= inquiry->shape->size_bytes;
    }
    return false;
}

/* For an access to the struct. */
static void heed_home(struct inquiry *inquiry, size_t index) {
    const struct gh_counter *counter = &inquiry->counts->counters[index];
    const struct gh_group *group = group_of(inquiry, counter);
    uint64_t offset;
    const struct gh_global *global =
        gh_global_in(inquiry->map->typing.program, group, counter->offset, &offset);
    if (global != NULL && !gh_has_members(global->type))
        inquiry->by_group[counter->group].uses_byte_array[counter->is_write != 0] = true;
    if (group->memory == GH_MEMORY_STACK && !counter->is_write &&
        gh_struct_used_by(inquiry->map, index, &offset) == inquiry->shape &&
        reads_stack_buffer(inquiry, counter))
        keep_all(inquiry, RAW_BYTES);
}

/* ---- All of it ---- */

static void heed_instruction(struct inquiry *inquiry, size_t index,
                             const struct gh_instruction *instruction) {
    uint64_t offsets[GH_COUNT_OF(instruction->points)];
    size_t count = 0;
    heed_buffers(inquiry, instruction->counter);
    note_copy(inquiry, instruction->counter);
    for (size_t i = 0; i < instruction->point_count; i++) {
        uint64_t at = instruction->points[i].offset;
        heed_extent(inquiry, index, at);
        if (locate(inquiry, index, at, &offsets[count]))
            heed_cast(inquiry, index, offsets[count++]);
    }
    if (count > 0)
        heed_home(inquiry, index);
    if (instruction->counter->kind != GH_ACCESS_PLAIN)
        return;
    heed_walk(inquiry, instruction->counter, offsets, count);
    for (size_t i = 0; i < count; i++)
        heed_bare_pointer(inquiry, index, offsets[i]);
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
    heed_copies(&inquiry);
    for (size_t i = 0; i < counts->group_count; i++) {
        if (inquiry.by_group[i].count > 0)
            heed_group(&inquiry, &counts->groups[i], &inquiry.by_group[i]);
        free(inquiry.by_group[i].starts);
    }
    free(inquiry.by_group);
    free(inquiry.copies);
    free((void *)inquiry.stack_io);
}
