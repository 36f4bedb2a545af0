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

void gh_print_working_set(struct gh_printer *printer, int pid, const struct gh_working_set *working_set) {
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
    struct amount total = size_of(working_set->total_lines * working_set->line_bytes);
    gh_print(printer, "==%d== EfficiencySanitizer: the total working set size: %lu %s (%lu cache lines)\n",
             pid, total.number, total.unit, working_set->total_lines);
}
