#include "cli/probes/fields/advice.h"

#include "cli/common/memory.h"

enum {
    LINE_BYTES = 64,
    HOT_DIVISOR = 10,        /* a hot field has at least this fraction of the hottest one's accesses */
    SPLIT_MIN_BYTES = 32,    /* a smaller struct gains less than the pointer to its cold part costs */
    SPLIT_MIN_INSTANCES = 64 /* fewer stay in the cache anyway */
};

uint64_t gh_fragmentation_ratio(const struct gh_heat *heat) {
    uint64_t ratio = 0;
    for (size_t i = 1; i < heat->shape->field_count; i++) {
        uint64_t a = gh_field_accesses(heat, i - 1), b = gh_field_accesses(heat, i);
        ratio += GH_MAX(a, b) / GH_MAX(GH_MIN(a, b), 1U);
    }
    return ratio;
}

/* Per line, so that a long array does not make every scalar look cold. */
static uint64_t density(const struct gh_heat *heat, size_t field) {
    uint64_t lines = GH_MAX((heat->shape->fields[field].size_bytes + LINE_BYTES - 1) / LINE_BYTES, 1U);
    return (gh_field_accesses(heat, field) + lines - 1) / lines;
}

static void find_hot_fields(const struct gh_heat *heat, bool *is_hot) {
    uint64_t highest = 0;
    for (size_t i = 0; i < heat->shape->field_count; i++)
        highest = GH_MAX(highest, density(heat, i));
    for (size_t i = 0; i < heat->shape->field_count; i++)
        is_hot[i] = density(heat, i) > 0 && density(heat, i) >= highest / HOT_DIVISOR;
}

enum rank { FIXED, HOT, HOT_AND_LONG, COLD, TAIL };

static enum rank rank_of(const struct gh_field *field, bool is_hot) {
    if (field->is_fixed || field->is_tail)
        return field->is_fixed ? FIXED : TAIL;
    if (!is_hot)
        return COLD;
    return field->size_bytes > LINE_BYTES ? HOT_AND_LONG : HOT;
}

struct ordering {
    const struct gh_shape *shape;
    const bool *is_hot;
};

/* Within a rank the strictest alignment comes first, which leaves the least padding. */
static int compare_fields(const void *left, const void *right, void *context) {
    const struct ordering *ordering = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    const struct gh_field *fields = ordering->shape->fields;
    enum rank rank = rank_of(&fields[a], ordering->is_hot[a]),
              other = rank_of(&fields[b], ordering->is_hot[b]);
    if (rank != other)
        return rank < other ? -1 : 1;
    if (rank != FIXED && fields[a].alignment != fields[b].alignment)
        return fields[a].alignment > fields[b].alignment ? -1 : 1;
    return (a > b) - (a < b);
}

struct coverage {
    uint64_t lines, next_line;
};

/* Fields come by rising offset. */
static void cover(struct coverage *coverage, uint64_t offset, uint64_t bytes) {
    uint64_t first = GH_MAX(offset / LINE_BYTES, coverage->next_line);
    uint64_t end = (offset + GH_MAX(bytes, 1U) - 1) / LINE_BYTES + 1;
    coverage->lines += end > first ? end - first : 0;
    coverage->next_line = GH_MAX(coverage->next_line, end);
}

static void count_lines(const struct gh_shape *shape, struct gh_advice *advice) {
    struct coverage now = {0}, reordered = {0};
    uint64_t end = 0, hot_alignment = 1;
    for (size_t i = 0; i < shape->field_count; i++) {
        if (advice->is_hot[i])
            cover(&now, shape->fields[i].offset, shape->fields[i].size_bytes);
        const struct gh_field *field = &shape->fields[advice->order[i]];
        uint64_t offset = field->is_fixed ? field->offset : gh_align_up(end, field->alignment);
        end = offset + field->size_bytes;
        if (advice->is_hot[advice->order[i]])
            cover(&reordered, offset, field->size_bytes);
        if (advice->is_hot[advice->order[i]] || field->is_fixed) {
            hot_alignment = GH_MAX(hot_alignment, field->alignment);
            advice->hot_bytes = gh_align_up(end, hot_alignment);
        }
    }
    advice->hot_lines = now.lines;
    advice->reordered_hot_lines = reordered.lines;
}

static bool is_worth_splitting(const struct gh_heat *heat, const struct gh_advice *advice) {
    uint64_t accesses[2] = {0};
    for (size_t i = 0; i < heat->shape->field_count; i++)
        accesses[advice->is_hot[i]] += gh_field_accesses(heat, i);
    return heat->shape->size_bytes >= SPLIT_MIN_BYTES && advice->hot_bytes <= heat->shape->size_bytes / 2 &&
           heat->instances >= SPLIT_MIN_INSTANCES && accesses[false] <= accesses[true] / HOT_DIVISOR;
}

struct gh_advice gh_advise_on(const struct gh_heat *heat) {
    const struct gh_shape *shape = heat->shape;
    struct gh_advice advice = {.is_hot = xcalloc(shape->field_count, sizeof(bool)),
                               .order = xcalloc(shape->field_count, sizeof(size_t))};
    find_hot_fields(heat, advice.is_hot);
    for (size_t i = 0; i < shape->field_count; i++)
        advice.order[i] = i;
    qsort_r(advice.order, shape->field_count, sizeof(size_t), compare_fields,
            &(struct ordering){shape, advice.is_hot});
    count_lines(shape, &advice);

    bool can_change = heat->note == NULL && !gh_is_standard_name(shape->name);
    advice.reorder = can_change && advice.reordered_hot_lines < advice.hot_lines;
    advice.split = can_change && is_worth_splitting(heat, &advice);
    return advice;
}

void gh_advice_free(struct gh_advice *advice) {
    free(advice->is_hot);
    free(advice->order);
}
