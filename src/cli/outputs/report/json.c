/* The JSON form of a report. docs/json.md lists its keys, which never change their meaning. */
#include "cli/common/memory.h"
#include "cli/outputs/report/report.h"
#include "cli/probes/core/core.h"

#include <math.h>

static void set(json_t *object, const char *key, json_t *value) {
    json_object_set_new_nocheck(object, key, value ? value : json_null());
}

static void set_figure(json_t *object, const char *key, uint64_t figure) {
    set(object, key, gh_json_figure(figure));
}

static void add_heap_lists(json_t *object, const struct gh_heap_snapshot *heap) {
    json_t *classes = json_array(), *cache = json_array();
    for (size_t i = 0; i < heap->class_count; i++)
        if (heap->classes[i].popped || heap->classes[i].releases_attempted)
            json_array_append_new(classes, gh_json_fields(json_object(), gh_class_fields, &heap->classes[i]));
    for (size_t i = 0; i < heap->large.cache_count; i++)
        json_array_append_new(cache,
                              gh_json_fields(json_object(), gh_cached_mapping_fields, &heap->large.cache[i]));
    set(object, "classes", classes);
    set(json_object_get(object, "large"), "cache", cache);
}

static json_t *mappings_json(const struct gh_snapshot *snapshot) {
    json_t *list = snapshot->mapping_row_count ? json_array() : NULL;
    for (size_t i = 0; i < snapshot->mapping_row_count; i++) {
        const struct gh_mapping_row *row = &snapshot->mapping_rows[i];
        json_t *object =
            json_pack("{s:s, s:o}", "part", gh_part_names[row->part].name, "name", gh_json_text(row->name));
        json_array_append_new(list, gh_json_fields(object, gh_mapping_row_fields, row));
    }
    return list;
}

json_t *gh_site_kind_json(const struct gh_site *site) {
    return json_string(site->is_mapping ? "mapping" : "heap");
}

json_t *gh_json_moment(const struct gh_view_moment *moment) {
    if (!moment)
        return json_null();
    json_t *object = json_object();
    set_figure(object, "time_ms", moment->time_ms);
    set(object, "label", gh_json_text(moment->label));
    set(object, "peak", json_boolean(moment->is_peak));
    set(object, "end", json_boolean(moment->is_end));
    set_figure(object, "rss_bytes", moment->total_bytes);
    return object;
}

static json_t *process_json(const struct gh_view_process *process) {
    uint64_t status = process->status >= 0 ? (uint64_t)process->status : GH_UNMEASURED;
    json_t *object = json_object();
    set(object, "pid", json_integer(process->pid));
    set(object, "parent_pid", json_integer(process->parent_pid));
    set(object, "name", gh_json_text(process->name));
    set(object, "command", gh_json_text(process->command));
    set_figure(object, "peak_bytes", process->peak_bytes);
    set_figure(object, "high_water_bytes", process->high_water_bytes);
    set_figure(object, "own_peak_bytes", process->footprint.own_bytes);
    set(object, "ending", json_string(gh_ending_names[process->ending]));
    set_figure(object, "exit_status", process->ending == GH_ENDING_EXIT ? status : GH_UNMEASURED);
    set_figure(object, "signal", process->ending == GH_ENDING_SIGNAL ? status : GH_UNMEASURED);
    set(object, "oom_killed", json_boolean(process->oom_killed));
    set(object, "misused", json_boolean(process->has_crash));
    set_figure(object, "lost_bytes", process->lost_bytes);
    set(object, "unreadable", gh_json_text(process->unreadable));
    return object;
}

static void add_recording(json_t *report, const struct gh_view *view) {
    json_t *marks = view->moment ? json_array() : NULL, *list = view->moment ? json_array() : NULL;
    for (size_t i = 0; i < view->moment_count; i++)
        if (view->moments[i].label)
            json_array_append_new(marks, gh_json_moment(&view->moments[i]));
    size_t count;
    const struct gh_view_process *processes = gh_viewer_processes(view->viewer, &count);
    for (size_t i = 0; list && i < count; i++)
        json_array_append_new(list, process_json(&processes[i]));
    set(report, "moment", gh_json_moment(view->moment));
    set(report, "marks", marks);
    set(report, "processes", list);
}

json_t *gh_findings_json(const struct gh_finding *findings, size_t count) {
    json_t *list = json_array();
    for (size_t at = 0; at < count; at++) {
        const struct gh_finding *finding = &findings[at];
        json_t *object = json_object(), *sites = json_array();
        set(object, "kind", json_string(finding->kind));
        set(object, "pid", json_integer(finding->pid));
        set(object, "title", gh_json_text(finding->title));
        set(object, "evidence", gh_json_text(finding->evidence));
        set(object, "advice", gh_json_text(finding->advice));
        set_figure(object, "bytes", finding->bytes ? finding->bytes : GH_UNMEASURED);
        set_figure(object, "time_ms", finding->time_ms);
        set_figure(object, "site", finding->site_count ? finding->site_ids[0] : GH_UNMEASURED);
        for (size_t i = 0; i < finding->site_count; i++)
            json_array_append_new(sites, json_integer(finding->site_ids[i]));
        set(object, "sites", sites);
        json_array_append_new(list, object);
    }
    return list;
}

json_t *gh_service_json(const struct gh_service *service) {
    json_t *object = gh_json_fields(json_object(), gh_service_tick_fields, &service->sum),
           *members = json_array();
    set_figure(object, "peak_pss_bytes", service->peak_pss_bytes);
    for (const struct gh_service_member *member = service->members;
         member < service->members + service->member_count; member++) {
        json_t *entry = json_object();
        set(entry, "pid", json_integer(member->process->pid));
        set(entry, "command", gh_json_text(member->process->command));
        set_figure(entry, "rss_bytes", member->rss_bytes);
        set_figure(entry, "private_bytes", member->private_bytes);
        set(entry, "growth_bytes_per_second",
            isnan(member->bytes_per_second) ? NULL : json_integer(llround(member->bytes_per_second)));
        json_array_append_new(members, entry);
    }
    set(object, "members", members);
    return object;
}

json_t *gh_snapshot_json(const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    bool has_books = snapshot->books == GH_INSPECT_OK;
    json_t *report = json_object();
    set_figure(report, "format", GH_JSON_FORMAT);
    set(report, "pid", json_integer(snapshot->pid));
    set(report, "name", gh_json_text(snapshot->name));
    set(report, "command", gh_json_text(snapshot->command[0] ? snapshot->command : view->process->command));
    set(report, "library_version",
        gh_json_text(snapshot->library_version[0] ? snapshot->library_version : NULL));
    set(report, "malloc_from", gh_json_text(snapshot->malloc_from[0] ? snapshot->malloc_from : NULL));
    set(report, "malloc_replaced",
        gh_json_text(snapshot->malloc_replaced[0] ? snapshot->malloc_replaced : NULL));
    set(report, "python_unread",
        gh_json_text(snapshot->profile.python_unread[0] ? snapshot->profile.python_unread : NULL));
    set(report, "problem", has_books ? NULL : json_string(gh_inspect_error_names[snapshot->books].name));
    gh_json_fields(report, gh_snapshot_fields, snapshot);
    if (has_books)
        add_heap_lists(json_object_get(report, "heap"), &snapshot->heap);
    for (const struct gh_model_field *field = gh_snapshot_fields; field->column && !has_books; field++)
        if (field->of_library && field->key)
            json_object_setn_new_nocheck(report, field->key, strcspn(field->key, "."), json_null());
    set(report, "mappings", mappings_json(snapshot));
    set(report, "working_set", json_incref(view->working_set));
    set(report, "structs", json_incref(view->structs));
    gh_json_add_scans(report, view);
    return report;
}

static json_t *figures_of_site(const void *view, size_t index, const struct gh_view_site **site) {
    *site = &((const struct gh_view *)view)->sites[index];
    json_t *figures = gh_json_fields(json_object(), gh_site_fields, &(*site)->totals);
    set_figure(figures, "lost_bytes", (*site)->totals.lost_bytes);
    set(figures, "held_by", gh_json_text((*site)->held_by));
    set(figures, "kind", gh_site_kind_json(&(*site)->totals));
    set(figures, "file", gh_json_text((*site)->file));
    return figures;
}

static json_t *core_json(const struct gh_core_facts *core) {
    json_t *object = json_object(), *missing = json_array();
    for (const struct gh_core_gap *gap = core->gaps; gap && gap < core->gaps + core->gap_count; gap++)
        json_array_append_new(missing, json_pack("{s:o, s:o, s:s}", "address", gh_json_figure(gap->start),
                                                 "bytes", gh_json_figure(gap->end - gap->start), "cause",
                                                 gh_gap_name(gap->cause)));
    set(object, "writer", json_string(core->is_from_gcore ? "gcore" : "kernel"));
    set_figure(object, "signal", core->signal ? (uint64_t)core->signal : GH_UNMEASURED);
    set(object, "missing", missing);
    return object;
}

void gh_print_report_json(FILE *out, const struct gh_service *service, const struct gh_view *sites) {
    const struct gh_view *view = service->view;
    json_t *report = gh_snapshot_json(view), *notes = json_array();
    set(report, "service", gh_service_json(service));
    set(report, "finished", view->moment ? json_boolean(service->finished) : NULL);
    json_t *findings = gh_findings_json(service->findings, service->finding_count);
    /* `site` is for looking up in this document's `sites`. */
    for (size_t i = 0; i < service->finding_count; i++) {
        const struct gh_finding *finding = &service->findings[i];
        const struct gh_profile_snapshot *profile = &view->snapshot->profile;
        if (sites != view || finding->pid != view->process->pid || finding->process_id != view->process->id ||
            (finding->site_count && (finding->site_ids[0] >= profile->site_count ||
                                     profile->sites[finding->site_ids[0]].allocated_samples == 0)))
            set(json_array_get(findings, i), "site", NULL);
    }
    set(report, "findings", findings);
    json_t *rows = json_object_get(report, "mappings");
    for (size_t i = 0; i < json_array_size(rows) && sites != view; i++)
        set(json_array_get(rows, i), "site", NULL);
    for (size_t i = 0; i < service->note_count; i++)
        json_array_append_new(notes, gh_json_text(service->notes[i]));
    set(report, "notes", notes);
    set(report, "core", view->core ? core_json(view->core) : NULL);
    add_recording(report, view);
    gh_print_json_with_sites(out, report, gh_view_has_sites(sites) ? figures_of_site : NULL, sites,
                             sites->site_count);
}
