#include "cli/probes/fields/instructions.h"

#include <stdlib.h>

/* Adds `count` to the points, in proportion to `weights` and without a loss. */
static void share_out(struct gh_point *points, const uint64_t *weights, size_t point_count, uint64_t count) {
    uint64_t weight_left = 0;
    for (size_t i = 0; i < point_count; i++)
        weight_left += weights[i];
    for (size_t i = 0; i < point_count && weight_left >= weights[i] && weight_left > 0; i++) {
        uint64_t share = (uint64_t)(__extension__(unsigned __int128) count * weights[i] / weight_left);
        points[i].count += share;
        count -= share;
        weight_left -= weights[i];
    }
    points[0].count += count;
}

static size_t point_at(struct gh_instruction *instruction, uint64_t offset) {
    size_t i = 0;
    while (i < instruction->point_count && instruction->points[i].offset != offset)
        i++;
    if (i == instruction->point_count)
        instruction->points[instruction->point_count++].offset = offset;
    return i;
}

void gh_read_instruction(const struct gh_field_counts *counts, const struct gh_counter *counter,
                         struct gh_instruction *instruction) {
    const struct gh_spread *spread = gh_spread_of(counts, counter);
    *instruction = (struct gh_instruction){.counter = counter,
                                           .spread = spread,
                                           .total = gh_counter_total(counter, spread) + counter->unseen,
                                           .point_count = 1,
                                           .points = {{counter->offset, counter->count}}};
    uint64_t weights[GH_COUNT_OF(instruction->points)] = {0};
    for (size_t i = 0; spread != NULL && i < GH_SPREAD_OFFSETS; i++)
        if (spread->offsets[i] != 0)
            instruction->points[point_at(instruction, spread->offsets[i] - 1)].count += spread->counts[i];
    for (size_t i = 0; spread != NULL && i < GH_SPREAD_SAMPLES; i++)
        if (spread->samples[i] != 0)
            weights[point_at(instruction, spread->samples[i] - 1)]++;
    share_out(instruction->points, weights, instruction->point_count, spread != NULL ? spread->rest : 0);
    for (size_t i = 0; i < instruction->point_count; i++)
        weights[i] = instruction->points[i].count;
    share_out(instruction->points, weights, instruction->point_count, counter->unseen);
}

const struct gh_group *gh_counter_group(const struct gh_field_counts *counts,
                                        const struct gh_counter *counter) {
    bool has_counts = gh_counter_total(counter, gh_spread_of(counts, counter)) > 0;
    return has_counts && counter->group < counts->group_count ? &counts->groups[counter->group] : NULL;
}

static int compare_bursts(const void *left, const void *right) {
    const struct gh_burst *a = *(const struct gh_burst *const *)left,
                          *b = *(const struct gh_burst *const *)right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return (a->window > b->window) - (a->window < b->window);
}

void gh_read_bursts(const struct gh_field_counts *counts, struct gh_bursts *bursts) {
    const struct gh_burst *sorted[GH_MAX_BURSTS];
    *bursts = (struct gh_bursts){0};
    for (size_t i = 0; i < GH_MIN(counts->burst_count, (size_t)GH_MAX_BURSTS); i++)
        if (counts->bursts[i].count > 0)
            sorted[bursts->count++] = &counts->bursts[i];
    qsort((void *)sorted, bursts->count, sizeof(struct gh_burst *), compare_bursts);
    for (size_t i = 0; i < bursts->count; i++) {
        const struct gh_burst *burst = sorted[i];
        bursts->items[i] = (struct gh_burst_view){
            .accesses = burst->accesses,
            .count = GH_MIN(burst->count, (uint32_t)GH_BURST_ACCESSES),
            .is_first = burst->window == 1,
            .continues =
                i > 0 && sorted[i - 1]->thread == burst->thread && sorted[i - 1]->window + 1 == burst->window,
        };
        bursts->accesses += bursts->items[i].count;
    }
    bursts->run_accesses = GH_MAX(counts->accesses, bursts->accesses);
}
