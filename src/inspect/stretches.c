#include "inspect/stretches.h"

#include "inspect/snapshot.h"

/* What a busy target may touch between smaps and our look. */
#define SLACK_BYTES (256 * GH_KIB)

static uint64_t length_of(const struct gh_stretch *stretch) {
    return stretch->end - stretch->start;
}

static uint64_t look_at(struct gh_residency *residency, const struct gh_mapping *mapping,
                        const struct gh_stretch *stretch) {
    if (mapping->kind == GH_MAPPING_ANONYMOUS || residency->method == GH_RESIDENCY_SCAN ||
        residency->method == GH_RESIDENCY_RANGES)
        return gh_resident_bytes(residency, stretch->start, stretch->end);
    /* Of a file's pages, pagemap's entries and mincore do not tell which count for this process. */
    double share = (double)mapping->resident_bytes / (double)(mapping->end - mapping->start);
    return (uint64_t)(share * (double)length_of(stretch));
}

/* 0 if it is not remembered. */
static uint64_t recall(const struct gh_buffer *last, const struct gh_stretch *stretch) {
    size_t rank = gh_buffer_rank(last, sizeof *stretch, stretch->start);
    const struct gh_stretch *known = rank > 0 ? (const struct gh_stretch *)last->data + rank - 1 : NULL;
    return known && known->start == stretch->start && known->end == stretch->end ? known->resident_bytes : 0;
}

/* Gives their sum. */
static uint64_t measure_all(const struct gh_buffer *last, struct gh_residency *residency,
                            const struct gh_mapping *mapping, struct gh_stretch *stretches, size_t count,
                            const struct gh_stretch *left_out, bool *has_recalled) {
    uint64_t sum = 0;
    for (struct gh_stretch *stretch = stretches; stretch < stretches + count; stretch++) {
        stretch->resident_bytes = last ? recall(last, stretch) : 0;
        *has_recalled |= stretch->resident_bytes != 0;
        if (stretch->resident_bytes == 0 && stretch != left_out)
            stretch->resident_bytes = look_at(residency, mapping, stretch);
        sum += stretch->resident_bytes;
    }
    return sum;
}

/* Without memory they are only looked at again. */
static void remember(struct gh_buffer *next, const struct gh_stretch *stretches, size_t count) {
    for (const struct gh_stretch *stretch = stretches; stretch < stretches + count; stretch++) {
        bool is_nearly_full = stretch->resident_bytes >= length_of(stretch) - length_of(stretch) / 16;
        struct gh_stretch *copy = is_nearly_full ? gh_buffer_extend(next, sizeof *copy) : NULL;
        if (copy)
            *copy = *stretch;
    }
}

/* Brings the sum as near to the wanted one as this stretch can, and gives it. */
static uint64_t absorb(struct gh_stretch *stretch, uint64_t sum, uint64_t wanted_bytes) {
    uint64_t others = sum - stretch->resident_bytes;
    stretch->resident_bytes = GH_MIN(gh_minus_or_zero(wanted_bytes, others), length_of(stretch));
    return others + stretch->resident_bytes;
}

void gh_stretches_measure(struct gh_stretch_memory *memory, struct gh_residency *residency,
                          const struct gh_mapping *mapping, struct gh_stretch *stretches, size_t count) {
    uint64_t length = mapping->end - mapping->start, rss_bytes = mapping->resident_bytes, covered_bytes = 0;
    struct gh_stretch *longest = stretches;
    for (size_t i = 0; i < count; i++) {
        stretches[i].resident_bytes = rss_bytes ? length_of(&stretches[i]) : 0;
        covered_bytes += length_of(&stretches[i]);
        longest = length_of(&stretches[i]) > length_of(longest) ? &stretches[i] : longest;
    }
    if (count == 0 || rss_bytes == 0 || rss_bytes >= length)
        return;
    bool is_covered = covered_bytes == length, is_most = is_covered && length_of(longest) > length / 2;
    bool may_recall = is_covered && !is_most, has_recalled = false;
    uint64_t sum = measure_all(may_recall ? &memory->last : NULL, residency, mapping, stretches, count,
                               is_most ? longest : NULL, &has_recalled);
    if (has_recalled && (sum < rss_bytes || sum > rss_bytes + SLACK_BYTES))
        sum = measure_all(NULL, residency, mapping, stretches, count, NULL, &has_recalled);
    if (may_recall)
        remember(&memory->next, stretches, count);
    uint64_t wanted_bytes = is_covered ? rss_bytes : mapping->programs_bytes;
    sum = absorb(longest, sum, wanted_bytes);
    for (size_t i = 0; i < count && sum != wanted_bytes; i++)
        sum = absorb(&stretches[i], sum, wanted_bytes);
}

void gh_stretches_end_reading(struct gh_stretch_memory *memory) {
    *memory = (struct gh_stretch_memory){.last = memory->next, .next = memory->last};
    memory->next.used_bytes = 0;
}
