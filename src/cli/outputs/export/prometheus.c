/* Prometheus's text format. A plain figure's metric is in its row of the model, and the others are in the
 * tables here. A figure that was not measured has no series. */
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/outputs/export/tally.h"
#include "cli/outputs/report/report.h"

#include <inttypes.h>

enum { SITES_PER_METRIC = 20, LONGEST_LABEL_BYTES = 200 };

struct metric;

/* One metric of one process, while it is written. */
struct writer {
    struct gh_bytes *text;
    const struct metric *metric;
    const struct gh_view *view;
    bool is_of_service; /* so it has no labels of a process */
    bool has_heading;
};

struct metric {
    const char *name; /* after glassheap_; its ending tells a counter (_total) and milliseconds (_seconds) */
    void (*write)(struct writer *writer);
    size_t source; /* an offset or a measure, as `write` takes it */
    bool needs_books;
    const char *help;
};

static bool ends_with(const char *name, const char *ending) {
    return strlen(name) >= strlen(ending) && strcmp(name + strlen(name) - strlen(ending), ending) == 0;
}

/* Makes `text` safe and short enough for a label. Two texts that come out equal must be one series. */
static void add_label_value(struct gh_bytes *label, const char *text) {
    char *safe = gh_safe_text(text);
    size_t length = strlen(safe);
    size_t kept = length > LONGEST_LABEL_BYTES ? LONGEST_LABEL_BYTES - strlen("...") : length;
    while ((safe[kept] & 0xc0) == 0x80)
        kept--;
    for (size_t i = 0; i < kept; i++) {
        gh_bytes_add(label, "\\", safe[i] == '\\' || safe[i] == '"');
        gh_bytes_add(label, &safe[i], 1);
    }
    if (kept < length)
        gh_bytes_print(label, "...");
    free(safe);
}

/* Writes a line up to the end of the labels that every series has. */
static void begin_series(struct writer *writer) {
    const struct metric *metric = writer->metric;
    if (!writer->has_heading)
        gh_bytes_print(writer->text, "# HELP glassheap_%s %s\n# TYPE glassheap_%s %s\n", metric->name,
                       metric->help, metric->name, ends_with(metric->name, "_total") ? "counter" : "gauge");
    writer->has_heading = true;
    gh_bytes_print(writer->text, "glassheap_%s", metric->name);
    if (writer->is_of_service)
        return;
    gh_bytes_print(writer->text, "{pid=\"%d\",process=\"", writer->view->snapshot->pid);
    add_label_value(writer->text, writer->view->snapshot->name);
    gh_bytes_print(writer->text, "\"");
}

/* `label` may be NULL. `label_value` is already escaped. */
static void add_series(struct writer *writer, const char *label, const char *label_value, uint64_t figure) {
    if (!gh_is_measured(figure))
        return;
    begin_series(writer);
    if (label)
        gh_bytes_print(writer->text, "%c%s=\"%s\"", writer->is_of_service ? '{' : ',', label, label_value);
    gh_bytes_add(writer->text, "}", label || !writer->is_of_service);
    if (ends_with(writer->metric->name, "_seconds"))
        gh_bytes_print(writer->text, " %" PRIu64 ".%03" PRIu64 "\n", figure / 1000, figure % 1000);
    else
        gh_bytes_print(writer->text, " %" PRIu64 "\n", figure);
}

static uint64_t figure_at(const void *record, size_t offset) {
    uint64_t figure;
    memcpy(&figure, (const char *)record + offset, sizeof figure);
    return figure;
}

static void write_info(struct writer *writer) {
    const struct gh_snapshot *snapshot = writer->view->snapshot;
    begin_series(writer);
    gh_bytes_print(writer->text, ",parent_pid=\"%d\",heap=\"%s\",version=\"", snapshot->parent_pid,
                   gh_inspect_error_names[snapshot->books].name);
    add_label_value(writer->text, snapshot->library_version);
    gh_bytes_print(writer->text, "\"} 1\n");
}

static void write_field(struct writer *writer) {
    add_series(writer, NULL, NULL, figure_at(writer->view->snapshot, writer->metric->source));
}

static void write_parts(struct writer *writer) {
    for (size_t i = 0; i < GH_PART_COUNT; i++)
        add_series(writer, "part", gh_part_names[i].name, writer->view->snapshot->rss.parts[i]);
}

static uint64_t sum_of_classes(const struct gh_heap_snapshot *heap, size_t offset) {
    uint64_t sum = 0;
    for (size_t i = 0; i < heap->class_count; i++) {
        if (!gh_is_measured(figure_at(&heap->classes[i], offset)))
            return GH_UNMEASURED;
        sum += figure_at(&heap->classes[i], offset);
    }
    return sum;
}

static void write_class_sum(struct writer *writer) {
    add_series(writer, NULL, NULL, sum_of_classes(&writer->view->snapshot->heap, writer->metric->source));
}

static void write_skipped(struct writer *writer) {
    for (size_t i = 0; i < GH_SKIP_REASON_COUNT; i++)
        add_series(
            writer, "reason", gh_skip_reason_names[i].name,
            sum_of_classes(&writer->view->snapshot->heap, writer->metric->source + i * sizeof(uint64_t)));
}

static void write_last_release(struct writer *writer) {
    const struct gh_snapshot *snapshot = writer->view->snapshot;
    uint64_t ms_ago = GH_UNMEASURED;
    for (size_t i = 0; i < snapshot->heap.class_count; i++)
        ms_ago = GH_MIN(ms_ago, snapshot->heap.classes[i].last_release_ms_ago);
    if (ms_ago <= snapshot->unix_ms)
        add_series(writer, NULL, NULL, snapshot->unix_ms - ms_ago);
}

static void write_unmaps(struct writer *writer) {
    for (size_t i = 0; i < GH_UNMAP_REASON_COUNT; i++)
        add_series(writer, "reason", gh_unmap_reason_names[i].name,
                   writer->view->snapshot->heap.large.unmaps[i]);
}

/* From the JSON, which is what a recording keeps of an instrumented build. */
static void write_touched(struct writer *writer) {
    const json_t *bytes = json_object_get(writer->view->working_set, "total_bytes");
    if (json_is_integer(bytes))
        add_series(writer, NULL, NULL, (uint64_t)json_integer_value(bytes));
}

static void write_working_set(struct writer *writer) {
    const json_t *all = json_object_get(writer->view->working_set, "series");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *series = json_array_get(all, i), *bytes = json_object_get(series, "bytes");
        char period[32];
        (void)snprintf(period, sizeof period, "%.12g",
                       json_number_value(json_object_get(series, "period_ms")) / 1000);
        if (json_array_size(bytes) > 0)
            add_series(writer, "period", period,
                       (uint64_t)json_integer_value(json_array_get(bytes, json_array_size(bytes) - 1)));
    }
}

/* By function alone, so that a series outlives a rebuild that moves lines. */
static void add_function(struct gh_bytes *label, const struct gh_view_site *site) {
    char *name =
        site->frame_count > 0 ? gh_frame_key(site->frames[site->own_frame]) : xstrdup(GH_NO_STACK_NAME);
    add_label_value(label, name);
    free(name);
}

static void write_sites(struct writer *writer) {
    static const char others[] = "[others]";
    enum gh_measure measure = (enum gh_measure)writer->metric->source;
    if (gh_why_no_profile(writer->view->snapshot) || !gh_view_has_measure(writer->view, measure))
        return;
    /* A counter is the process's own, since what others have of it changes. */
    bool is_counter = ends_with(writer->metric->name, "_total");
    const struct gh_view *view = is_counter && writer->view->whole ? writer->view->whole : writer->view;
    /* The others go with the series of the heap. */
    bool with_mappings = measure == GH_MEASURE_RESIDENT;
    struct gh_tally tally = gh_tally_sites(view, measure, with_mappings, add_function);
    uint64_t others_sum = 0;
    for (size_t i = 0; i < tally.count; i++) {
        if (i < SITES_PER_METRIC && strcmp(tally.entries[i].name, others) != 0)
            add_series(writer, "function", tally.entries[i].name, tally.entries[i].sum);
        else
            others_sum += tally.entries[i].sum;
    }
    /* That sum falls when a function leaves it, which a counter must never do. */
    if (!is_counter)
        add_series(writer, "function", others, others_sum);
    gh_tally_free(&tally);
}

#define CLASSES(write, field) write, offsetof(struct gh_class_snapshot, field), true
#define SITES(measure) write_sites, measure, true

static const struct metric metrics[] = {
    {"process_info", write_info, 0, false, "Always 1. The label heap is ok, or why the heap was not read."},
    {"rss_part_bytes", write_parts, 0, false,
     "Resident memory by part. The parts add up to glassheap_rss_bytes."},

    {"heap_releases_skipped_total", CLASSES(write_skipped, releases_skipped),
     "Attempts that gave nothing back, by reason."},
    {"heap_last_release_timestamp_seconds", write_last_release, 0, true,
     "When free pages were last given back."},
    {"large_unmaps_total", write_unmaps, 0, true, "Large mappings that were unmapped, by reason."},
    {"working_set_bytes", write_working_set, 0, true,
     "Cache lines touched in the last period of that many seconds, in an instrumented build."},
    {"touched_bytes_total", write_touched, 0, true,
     "Distinct cache lines ever touched, in an instrumented build."},

    {"site_resident_bytes", SITES(GH_MEASURE_RESIDENT),
     "Resident bytes by the function that allocated or mapped them, estimated from samples."},
    {"site_live_bytes", SITES(GH_MEASURE_LIVE), "Live bytes by allocating function, estimated from samples."},
    {"site_pinned_bytes", SITES(GH_MEASURE_PINNED),
     "Free bytes that a function's live blocks keep resident, estimated."},
    {"site_cold_bytes", SITES(GH_MEASURE_COLD),
     "Live bytes not touched lately, by allocating function, estimated."},
    {"site_allocated_bytes_total", SITES(GH_MEASURE_ALLOCATED),
     "Bytes ever allocated by a function, estimated."},
};

static const struct metric service_metrics[] = {
    {"service_site_resident_bytes", SITES(GH_MEASURE_RESIDENT),
     "Resident bytes of the service by the function that allocated or mapped them, each page counted once."},
    {"service_site_live_bytes", SITES(GH_MEASURE_LIVE),
     "Live bytes of the service by allocating function, with what was inherited counted once."},
    {"service_site_pinned_bytes", SITES(GH_MEASURE_PINNED),
     "Free bytes that a function's live blocks keep resident in the service."},
};

static void write_metric(struct gh_bytes *text, const struct metric *metric,
                         const struct gh_view *const *views, size_t count) {
    struct writer writer = {.text = text, .metric = metric};
    for (size_t i = 0; i < count; i++) {
        writer.view = views[i];
        if (!metric->needs_books || views[i]->snapshot->books == GH_INSPECT_OK)
            metric->write(&writer);
    }
}

void gh_encode_metrics(struct gh_bytes *text, const struct gh_view *const *views, size_t count) {
    for (const struct gh_model_field *field = gh_snapshot_fields; field->column; field++)
        if (field->metric)
            write_metric(
                text,
                &(struct metric){field->metric, write_field, field->offset, field->of_library, field->help},
                views, count);
    for (const struct gh_model_field *field = gh_class_fields; field->column; field++)
        if (field->metric)
            write_metric(text,
                         &(struct metric){field->metric, write_class_sum, field->offset, true, field->help},
                         views, count);
    for (size_t i = 0; i < GH_COUNT_OF(metrics); i++)
        write_metric(text, &metrics[i], views, count);
}

void gh_encode_service_metrics(struct gh_bytes *text, const struct gh_service_tick *sum,
                               const struct gh_view *sites) {
    for (const struct gh_model_field *field = gh_service_tick_fields; field->column; field++) {
        struct metric metric = {.name = field->metric, .help = field->help};
        if (field->metric)
            add_series(&(struct writer){.text = text, .metric = &metric, .is_of_service = true}, NULL, NULL,
                       gh_figure_in(field, sum));
    }
    for (size_t i = 0; sites && i < GH_COUNT_OF(service_metrics); i++)
        write_sites(&(struct writer){
            .text = text, .metric = &service_metrics[i], .view = sites, .is_of_service = true});
}

int gh_export_prometheus(const struct gh_view *view, const struct gh_service_tick *sum, FILE *out) {
    struct gh_bytes text = {0};
    if (sum)
        gh_encode_service_metrics(&text, sum, view);
    else
        gh_encode_metrics(&text, &view, 1);
    (void)fwrite(text.data, 1, text.length, out);
    free(text.data);
    return GH_EXIT_OK;
}
