#include "cli/probes/fields/replay.h"

#include "cli/common/memory.h"

#include <math.h>

enum {
    WARMING_DIVISOR = 4,
    MAX_TRACED_LINES = 1 << 23, /* long copies would otherwise make each replay take minutes */
    CANARY_BYTES = 4,           /* a slot of the heap has these behind the block, and is a multiple of */
    SLOT_STEP_BYTES = 16,
};

/* Addresses that no process has, for instances that move. */
#define HOT_PARTS ((uint64_t)1 << 56)
#define COLD_PARTS ((uint64_t)1 << 57)

/* ---- The trace ---- */

static void add_to_shares(struct gh_trace *trace, const struct gh_traced_access *access, bool is_measured) {
    uint64_t offset = access->offset;
    for (const struct gh_shape *shape = access->shape; shape != NULL; shape = gh_step_in(shape, &offset)) {
        if (shape->index >= trace->share_capacity)
            trace->shares = (struct gh_struct_share **)gh_grow((void *)trace->shares, &trace->share_capacity,
                                                               shape->index + 1, sizeof(void *));
        if (trace->shares[shape->index] == NULL)
            trace->shares[shape->index] = xcalloc(1, sizeof(struct gh_struct_share));
        trace->shares[shape->index]->misses += is_measured ? access->misses : 0;
        trace->shares[shape->index]->starts[(access->address - offset) % GH_CACHE_LINE_BYTES]++;
    }
}

static struct gh_traced_access type_access(const struct gh_field_counts *counts,
                                           const struct gh_heat_map *map,
                                           const struct gh_burst_access *seen) {
    struct gh_traced_access access = {
        .address = seen->address, .bytes = (uint16_t)GH_MAX((unsigned)seen->bytes, 1U), .group = UINT32_MAX};
    if (seen->counter >= counts->counter_count)
        return access;
    const struct gh_counter *counter = &counts->counters[seen->counter];
    const struct gh_group *group = gh_counter_group(counts, counter);
    if (group == NULL)
        return access;
    uint64_t offset = group->memory == GH_MEMORY_OTHER ? access.address : seen->offset;
    access.group = counter->group;
    access.shape = gh_struct_at(map, seen->counter, offset, &offset);
    access.offset = (uint32_t)GH_MIN(offset, (uint64_t)GH_ELSEWHERE - 1);
    return access;
}

void gh_trace_load(struct gh_trace *trace, const struct gh_field_counts *counts,
                   const struct gh_heat_map *map) {
    struct gh_bursts bursts;
    gh_read_bursts(counts, &bursts);
    *trace = (struct gh_trace){.accesses = xcalloc(bursts.accesses + 1, sizeof *trace->accesses),
                               .run_accesses = bursts.run_accesses,
                               .counts = counts};
    struct gh_cache_model cache = {0};
    uint64_t measured = 0, misses = 0;
    for (size_t i = 0; i < bursts.count; i++) {
        const struct gh_burst_view *burst = &bursts.items[i];
        size_t count = 0;
        for (size_t lines = 0; count < burst->count && lines < MAX_TRACED_LINES / bursts.count; count++)
            lines += 1 + (size_t)burst->accesses[count].bytes / GH_CACHE_LINE_BYTES;
        size_t warming = burst->is_first || burst->continues ? 0 : count / WARMING_DIVISOR;
        struct gh_stretch *stretch = &trace->stretches[trace->stretch_count++];
        *stretch = (struct gh_stretch){trace->count, trace->count + warming, trace->count + count,
                                       burst->is_first, 0};
        if (stretch->is_cold)
            cache = (struct gh_cache_model){0};
        for (size_t k = 0; k < count; k++) {
            struct gh_traced_access *access = &trace->accesses[trace->count++];
            *access = type_access(counts, map, &burst->accesses[k]);
            access->misses = (uint16_t)gh_cache_access(&cache, access->address, access->bytes);
            stretch->misses += k >= warming ? access->misses : 0;
            add_to_shares(trace, access, k >= warming);
        }
        measured += count - warming;
        misses += stretch->misses;
    }
    trace->scale = (double)bursts.run_accesses / (double)GH_MAX(measured, 1U);
    trace->run_misses = (uint64_t)((double)misses * trace->scale);
}

void gh_trace_free(struct gh_trace *trace) {
    for (size_t i = 0; i < trace->share_capacity; i++)
        free(trace->shares[i]);
    free((void *)trace->shares);
    free(trace->accesses);
}

const struct gh_struct_share *gh_share_of(const struct gh_trace *trace, const struct gh_shape *shape) {
    static const struct gh_struct_share none;
    bool has_share = shape->die.addr != NULL && shape->index < trace->share_capacity &&
                     trace->shares[shape->index] != NULL;
    return has_share ? trace->shares[shape->index] : &none;
}

/* ---- One struct's accesses ---- */

static int compare_numbers(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void sort_instances(struct gh_subject *subject) {
    size_t count = subject->instance_count, gap_count = 0;
    uint64_t *starts = subject->starts, *gaps = xcalloc(count + 1, sizeof *gaps);
    if (count > 0)
        qsort(starts, count, sizeof *starts, compare_numbers);
    subject->instance_count = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || starts[i] != starts[subject->instance_count - 1])
            starts[subject->instance_count++] = starts[i];
    for (size_t i = 1; i < subject->instance_count; i++)
        if (starts[i] - starts[i - 1] >= subject->members->size_bytes)
            gaps[gap_count++] = starts[i] - starts[i - 1];
    /* The bursts skip many instances, so the usual distance is among the shortest. */
    qsort(gaps, gap_count, sizeof *gaps, compare_numbers);
    subject->stride_bytes = GH_MAX(gaps[gap_count / 16], subject->members->size_bytes);
    free(gaps);
}

static uint32_t offset_by_address(const struct gh_subject *subject, uint64_t address) {
    size_t low = 0, high = subject->instance_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (subject->starts[middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t offset = low > 0 ? address - subject->starts[low - 1] : UINT64_MAX;
    return offset < subject->members->size_bytes ? (uint32_t)offset : GH_ELSEWHERE;
}

/* Code that was handed a pointer to one member knows nothing of the struct, and its accesses move all the
 * same. They are found by address, in the groups that hold the struct. */
struct gh_subject gh_subject_of(const struct gh_trace *trace, const struct gh_shape *shape,
                                const struct gh_members *members) {
    struct gh_subject subject = {trace, members, xcalloc(trace->count + 1, sizeof(uint32_t)), NULL, 0, 0};
    bool *holds_it = xcalloc(trace->counts->group_count + 1, sizeof *holds_it);
    size_t capacity = 0;
    for (size_t i = 0; i < trace->count; i++) {
        const struct gh_traced_access *access = &trace->accesses[i];
        uint64_t offset;
        bool is_inside = gh_offset_in_struct(access->shape, access->offset, shape, &offset);
        subject.offsets[i] = is_inside ? (uint32_t)offset : GH_ELSEWHERE;
        if (!is_inside)
            continue;
        holds_it[access->group] = trace->counts->groups[access->group].memory != GH_MEMORY_STACK;
        uint64_t start = access->address - offset;
        if (subject.instance_count == 0 || subject.starts[subject.instance_count - 1] != start)
            *GH_APPEND(subject.starts, subject.instance_count, capacity) = start;
    }
    sort_instances(&subject);
    for (size_t i = 0; i < trace->count; i++) {
        const struct gh_traced_access *access = &trace->accesses[i];
        if (subject.offsets[i] == GH_ELSEWHERE && access->group != UINT32_MAX && holds_it[access->group])
            subject.offsets[i] = offset_by_address(&subject, access->address);
    }
    free(holds_it);
    return subject;
}

void gh_subject_free(struct gh_subject *subject) {
    free(subject->offsets);
    free(subject->starts);
}

/* ---- Another layout ---- */

struct replay {
    const struct gh_subject *subject;
    const struct gh_new_layout *layout;
    uint64_t hot_stride_bytes, cold_stride_bytes;
    struct gh_cache_model cache;
};

static uint64_t slot_bytes(uint64_t size_bytes) {
    return gh_align_up(size_bytes + CANARY_BYTES, SLOT_STEP_BYTES);
}

static uint64_t stride_for(const struct gh_subject *subject, uint64_t size_bytes) {
    uint64_t old_bytes = subject->members->size_bytes;
    if (subject->stride_bytes < slot_bytes(old_bytes))
        return subject->stride_bytes - old_bytes + size_bytes;
    return subject->stride_bytes - slot_bytes(old_bytes) + slot_bytes(size_bytes);
}

/* Neighbours stay neighbours. An array keeps its first element's place in a line. */
static uint64_t moved(const struct gh_subject *subject, uint64_t start, uint64_t stride_bytes,
                      uint64_t area) {
    uint64_t lowest = subject->starts[0];
    if (stride_bytes == subject->stride_bytes && area == HOT_PARTS)
        return start;
    return area + lowest % GH_CACHE_LINE_BYTES + (start - lowest) / subject->stride_bytes * stride_bytes;
}

static unsigned replay_access(struct replay *replay, const struct gh_traced_access *access, uint64_t offset) {
    const struct gh_subject *subject = replay->subject;
    const struct gh_new_layout *layout = replay->layout;
    const struct gh_members *members = subject->members;
    uint64_t start = access->address - offset;
    uint64_t hot = moved(subject, start, replay->hot_stride_bytes, HOT_PARTS);
    size_t index = gh_member_at(members, offset);
    if (offset == 0 && access->bytes >= members->size_bytes) {
        uint64_t count = access->bytes / members->size_bytes;
        unsigned misses = gh_cache_access(&replay->cache, hot, count * layout->size_bytes);
        if (layout->is_split_off != NULL)
            misses +=
                gh_cache_access(&replay->cache, moved(subject, start, replay->cold_stride_bytes, COLD_PARTS),
                                count * layout->cold_bytes);
        return misses;
    }
    if (index == members->count)
        return gh_cache_access(&replay->cache, hot + offset, access->bytes);
    offset = offset - gh_member_start(&members->items[index]) + layout->first_bits[index] / 8;
    if (layout->is_split_off == NULL || !layout->is_split_off[index])
        return gh_cache_access(&replay->cache, hot + offset, access->bytes);
    unsigned misses =
        layout->has_pointer ? gh_cache_access(&replay->cache, hot + layout->size_bytes - 1, 1) : 0;
    uint64_t cold = moved(subject, start, replay->cold_stride_bytes, COLD_PARTS);
    return misses + gh_cache_access(&replay->cache, cold + offset, access->bytes);
}

static struct gh_saving replay_with(const struct gh_subject *subject, const struct gh_new_layout *layout,
                                    uint64_t hot_stride_bytes) {
    const struct gh_trace *trace = subject->trace;
    struct replay replay = {.subject = subject,
                            .layout = layout,
                            .hot_stride_bytes = hot_stride_bytes,
                            .cold_stride_bytes =
                                layout->has_pointer ? slot_bytes(layout->cold_bytes) : layout->cold_bytes};
    double sum = 0, squares = 0, count = (double)trace->stretch_count;
    for (size_t i = 0; i < trace->stretch_count; i++) {
        const struct gh_stretch *stretch = &trace->stretches[i];
        double saved = (double)stretch->misses;
        if (stretch->is_cold)
            replay.cache = (struct gh_cache_model){0};
        for (size_t at = stretch->start; at < stretch->end; at++) {
            const struct gh_traced_access *access = &trace->accesses[at];
            unsigned misses = subject->offsets[at] == GH_ELSEWHERE
                                  ? gh_cache_access(&replay.cache, access->address, access->bytes)
                                  : replay_access(&replay, access, subject->offsets[at]);
            saved -= at >= stretch->measured ? misses : 0;
        }
        sum += saved;
        squares += saved * saved;
    }
    /* The bursts are a sample of the run's windows, drawn without putting any back. */
    double unseen = GH_MAX(1 - 1 / trace->scale, 0.0);
    double variance = count > 1 ? (squares - sum * sum / count) / (count - 1) * count * unseen : 0;
    return (struct gh_saving){sum * trace->scale, sqrt(GH_MAX(variance, 0.0)) * trace->scale};
}

struct gh_saving gh_saving_of(const struct gh_subject *subject, const struct gh_new_layout *layout) {
    uint64_t stride_bytes = stride_for(subject, layout->size_bytes);
    struct gh_saving saving = replay_with(subject, layout, stride_bytes);
    if (layout->is_split_off != NULL || stride_bytes == subject->stride_bytes)
        return saving;
    struct gh_saving in_place = replay_with(subject, layout, subject->stride_bytes);
    return in_place.misses < saving.misses ? in_place : saving;
}
