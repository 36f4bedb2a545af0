/* The working set in the words and units of EfficiencySanitizer, which its users' scripts read. */
#include "inspect/access_snapshot.h"

struct amount {
    uint64_t number;
    const char *unit;
};

static struct amount size_of(uint64_t bytes) {
    if (bytes > 10 * GH_MIB)
        return (struct amount){bytes / GH_MIB, "MB"};
    if (bytes > 10 * GH_KIB)
        return (struct amount){bytes / GH_KIB, "KB"};
    return (struct amount){bytes, "Bytes"};
}

static struct amount period_of(uint64_t period_ms) {
    if (period_ms > 600000)
        return (struct amount){period_ms / 60000, "min"};
    if (period_ms > 10000)
        return (struct amount){period_ms / 1000, "sec"};
    return (struct amount){period_ms, "ms"};
}

static void print_series(struct gh_printer *printer, int pid, size_t number, const struct gh_series *series,
                         uint64_t line_bytes) {
    struct amount period = period_of(series->period_ms);
    uint64_t first = series->samples - series->count;
    gh_print(printer, "==%d== Samples array #%zu at period %lu %s\n", pid, number, period.number,
             period.unit);
    if (first > 0)
        gh_print(printer, "==%d== (wrapped: the first %lu samples were overwritten)\n", pid, first);
    for (size_t i = 0; i < series->count; i++) {
        struct amount size = size_of(series->lines[i] * line_bytes);
        gh_print(printer, "==%d==#%4lu: %8lu %s (%9lu cache lines)\n", pid, first + i, size.number, size.unit,
                 series->lines[i]);
    }
}

void gh_print_samples(struct gh_printer *printer, int pid, const struct gh_working_set *working_set) {
    uint64_t samples = working_set->series_count > 0 ? working_set->series[0].samples : 0;
    if (working_set->series_count > 0)
        gh_print(printer, "==%d== Total number of samples: %lu\n", pid, samples);
    for (size_t n = 0; n < working_set->series_count; n++)
        print_series(printer, pid, n, &working_set->series[n], working_set->line_bytes);
    if (working_set->missed_periods > GH_MAX(samples / 10, 10U))
        gh_print(printer,
                 "==%d== (the sampler missed %lu periods, so samples cover more time than stated; raise "
                 "sample_freq in ESAN_OPTIONS)\n",
                 pid, working_set->missed_periods);
}

void gh_print_working_set(struct gh_printer *printer, int pid, const struct gh_working_set *working_set) {
    struct amount total = size_of(working_set->total_lines * working_set->line_bytes);
    gh_print(printer, "==%d== EfficiencySanitizer: the total working set size: %lu %s (%lu cache lines)\n",
             pid, total.number, total.unit, working_set->total_lines);
}

/* ---- Fields by offset ---- */

enum { GROUPS_SHOWN = 20, OFFSETS_SHOWN = 1024 };

struct tally {
    uint64_t by_offset[OFFSETS_SHOWN + 1][2]; /* reads and writes; the last has all other offsets */
    uint64_t by_group[];
};

static void tally_counter(const struct gh_field_counts *counts, const struct gh_counter *counter,
                          struct tally *tally) {
    const struct gh_spread *spread = gh_spread_of(counts, counter);
    size_t kind = counter->is_write != 0;
    tally->by_offset[GH_MIN(counter->offset, (uint64_t)OFFSETS_SHOWN)][kind] +=
        counter->count + (spread ? 0 : counter->unseen);
    for (size_t i = 0; spread && i < GH_SPREAD_OFFSETS; i++)
        tally->by_offset[GH_MIN(spread->offsets[i] - 1, (uint64_t)OFFSETS_SHOWN)][kind] += spread->counts[i];
    tally->by_offset[OFFSETS_SHOWN][kind] += spread ? spread->rest + counter->unseen : 0;
}

static void print_group(struct gh_printer *printer, int pid, const struct gh_field_counts *counts,
                        size_t number, struct tally *tally) {
    const struct gh_group *group = &counts->groups[number];
    gh_print(printer, "==%d== %lu blocks of %lu bytes, allocated at %p\n", pid, group->blocks,
             group->size_bytes, (void *)group->frames[0]);
    for (size_t i = 0; i < counts->counter_count; i++)
        if (counts->counters[i].group == number)
            tally_counter(counts, &counts->counters[i], tally);
    for (size_t offset = 0; offset <= OFFSETS_SHOWN; offset++) {
        uint64_t *count = tally->by_offset[offset];
        if (count[0] + count[1] > 0 && offset < OFFSETS_SHOWN)
            gh_print(printer, "==%d==   +%-8zu %12lu reads %12lu writes\n", pid, offset, count[0], count[1]);
        else if (count[0] + count[1] > 0)
            gh_print(printer, "==%d==   elsewhere %12lu reads %12lu writes\n", pid, count[0], count[1]);
        count[0] = count[1] = 0;
    }
}

void gh_print_field_offsets(struct gh_printer *printer, int pid, const struct gh_field_counts *counts) {
    struct gh_buffer buffer = {0};
    if (!gh_buffer_resize(&buffer, sizeof(struct tally) + counts->group_count * sizeof(uint64_t)))
        return;
    struct tally *tally = buffer.data;
    for (size_t i = 0; i < counts->counter_count; i++) {
        const struct gh_counter *counter = &counts->counters[i];
        if (counter->group < counts->group_count && counts->groups[counter->group].memory == GH_MEMORY_HEAP)
            tally->by_group[counter->group] += gh_counter_total(counter, gh_spread_of(counts, counter));
    }
    for (size_t shown = 0; shown < GROUPS_SHOWN && counts->group_count > 0; shown++) {
        size_t busiest = 0;
        for (size_t i = 1; i < counts->group_count; i++)
            busiest = tally->by_group[i] > tally->by_group[busiest] ? i : busiest;
        if (tally->by_group[busiest] < GH_MAX(counts->report_threshold, 1U))
            break;
        tally->by_group[busiest] = 0;
        print_group(printer, pid, counts, busiest, tally);
    }
    gh_buffer_free(&buffer);
}
