#include "cli/common/json.h"
#include "cli/common/message.h"
#include "cli/probes/fields/fields.h"
#include "cli/probes/misses/misses.h"

static json_int_t bytes_of(uint64_t lines, uint64_t line_bytes) {
    uint64_t bytes = lines * line_bytes;
    return (json_int_t)bytes;
}

static json_t *series_json(const struct gh_series *series, uint64_t line_bytes) {
    json_t *bytes = json_array();
    for (size_t i = 0; i < series->count; i++)
        json_array_append_new(bytes, json_integer(bytes_of(series->lines[i], line_bytes)));
    return json_pack("{sI so sb sI}", "period_ms", (json_int_t)series->period_ms, "bytes", bytes, "wrapped",
                     series->samples > series->count, "samples", (json_int_t)series->samples);
}

json_t *gh_working_set_json(const struct gh_access_snapshot *access, json_t *miss_sites) {
    if (access == NULL)
        return NULL;
    const struct gh_working_set *set = &access->working_set;
    json_t *series = json_array();
    for (size_t n = 0; n < set->series_count; n++)
        json_array_append_new(series, series_json(&set->series[n], set->line_bytes));
    json_t *working_set = json_pack("{sI sI sI so}", "granularity", (json_int_t)set->line_bytes,
                                    "total_bytes", bytes_of(set->total_lines, set->line_bytes),
                                    "missed_periods", (json_int_t)set->missed_periods, "series", series);
    gh_add_misses(working_set, &access->miss_curve, miss_sites);
    return working_set;
}

static void print_series(FILE *out, const json_t *series) {
    const json_t *bytes = json_object_get(series, "bytes");
    size_t count = json_array_size(bytes);
    uint64_t last = 0, sum = 0, most = 0;
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        last = (uint64_t)json_integer_value(json_array_get(bytes, i));
        sum += last;
        most = GH_MAX(most, last);
    }
    char period[GH_DURATION_TEXT], sizes[3][GH_SIZE_TEXT];
    fprintf(
        out, "  %-12s %10s %10s %10s %8zu%s\n", gh_format_duration(period, gh_number_at(series, "period_ms")),
        gh_format_size(sizes[0], sum / count), gh_format_size(sizes[1], most), gh_format_size(sizes[2], last),
        count, json_is_true(json_object_get(series, "wrapped")) ? " (the latest)" : "");
}

void gh_print_working_set_summary(FILE *out, const json_t *working_set) {
    if (!json_is_object(working_set))
        return;
    char total[GH_SIZE_TEXT];
    fprintf(out, "Working set: %s touched over the whole run, in lines of %llu bytes\n",
            gh_format_size(total, gh_number_at(working_set, "total_bytes")),
            (unsigned long long)gh_number_at(working_set, "granularity"));
    const json_t *series = json_object_get(working_set, "series");
    if (json_array_size(json_object_get(json_array_get(series, 0), "bytes")) > 0)
        fprintf(out, "\n  %-12s %10s %10s %10s %8s\n", "within", "mean", "most", "last", "samples");
    for (size_t n = 0; n < json_array_size(series); n++)
        print_series(out, json_array_get(series, n));
    if (json_is_object(json_object_get(working_set, "misses")))
        fputc('\n', out);
    gh_print_misses(out, working_set);
}
