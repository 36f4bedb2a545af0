/* The JSON form of a report. docs/json.md lists its keys, which never change their meaning. */
#include "cli/common/memory.h"
#include "cli/outputs/report/report.h"

static void set(json_t *object, const char *key, json_t *value) {
    json_object_set_new_nocheck(object, key, value ? value : json_null());
}

static void set_figure(json_t *object, const char *key, uint64_t figure) {
    set(object, key, gh_json_figure(figure));
}

static json_t *named_figures(const struct gh_name *names, const uint64_t *figures, size_t count) {
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        set_figure(object, names[i].name, figures[i]);
    return object;
}

/* ---- Sites ---- */

static json_t *site_json(const struct gh_site *totals) {
    json_t *object = json_object();
    set_figure(object, "id", totals->id);
    set_figure(object, "live_bytes", totals->live_bytes);
    set_figure(object, "live_blocks", totals->live_blocks);
    set_figure(object, "live_samples", totals->live_samples);
    set_figure(object, "allocated_bytes", totals->allocated_bytes);
    set_figure(object, "allocated_blocks", totals->allocated_blocks);
    set_figure(object, "samples", totals->allocated_samples);
    set_figure(object, "pinned_bytes", totals->pinned_bytes);
    set_figure(object, "cold_bytes", totals->cold_bytes);

    return object;
}

/* ---- The heap ---- */

static json_t *class_json(const struct gh_class_snapshot *class) {
    json_t *object = json_object();
    set_figure(object, "size", class->size_bytes);
    set(object, "is_runs", json_boolean(class->is_runs));
    set_figure(object, "live_blocks", class->live_blocks);
    set_figure(object, "live_bytes", class->live_bytes);
    set_figure(object, "popped", class->popped);
    set_figure(object, "pushed", class->pushed);
    set_figure(object, "total_blocks", class->total_blocks);
    set_figure(object, "mapped_bytes", class->mapped_bytes);
    set_figure(object, "resident_bytes", class->resident_bytes);
    set_figure(object, "pinned_bytes", class->pinned_bytes);
    set_figure(object, "retained_bytes", class->retained_bytes);
    set_figure(object, "releases_attempted", class->releases_attempted);
    set(object, "releases_skipped",
        named_figures(gh_skip_reason_names, class->releases_skipped, GH_SKIP_REASON_COUNT));
    set_figure(object, "released_bytes", class->released_bytes);
    set_figure(object, "last_released_bytes", class->last_released_bytes);
    set_figure(object, "last_release_ms_ago", class->last_release_ms_ago);
    return object;
}

static json_t *large_json(const struct gh_large_snapshot *large) {
    json_t *object = json_object(), *cache = json_array();
    set_figure(object, "live_blocks", large->live_blocks);
    set_figure(object, "live_bytes", large->live_bytes);
    set_figure(object, "most_live_blocks", large->most_live_blocks);
    set_figure(object, "allocations", large->allocations);
    set_figure(object, "frees", large->frees);
    set_figure(object, "cache_hits", large->cache_hits);
    set_figure(object, "cache_lookups", large->cache_lookups);
    set_figure(object, "unmaps_total", large->unmaps_total);
    set(object, "unmaps", named_figures(gh_unmap_reason_names, large->unmaps, GH_UNMAP_REASON_COUNT));
    set_figure(object, "cache_max_count", large->cache_max_count);
    set_figure(object, "cache_max_entry_bytes", large->cache_max_entry_bytes);
    for (size_t i = 0; i < large->cache_count; i++) {
        json_t *entry = json_object();
        set_figure(entry, "bytes", large->cache[i].bytes);
        set_figure(entry, "freed_ms_ago", large->cache[i].freed_ms_ago);
        set(entry, "released", json_boolean(large->cache[i].released));
        json_array_append_new(cache, entry);
    }
    set(object, "cache", cache);
    return object;
}

static json_t *heap_json(const struct gh_heap_snapshot *heap) {
    json_t *object = json_object(), *classes = json_array();
    set_figure(object, "live_bytes", heap->live_bytes);
    set_figure(object, "live_blocks", heap->live_blocks);
    set_figure(object, "mapped_bytes", heap->mapped_bytes);
    set_figure(object, "lock_waits", heap->lock_waits);
    set_figure(object, "quarantined_bytes", heap->quarantined_bytes);
    set_figure(object, "allowance_bytes", heap->allowance_bytes);
    set(object, "release_interval_ms", json_integer(heap->release_interval_ms));
    for (size_t i = 0; i < heap->class_count; i++)
        if (heap->classes[i].popped || heap->classes[i].releases_attempted)
            json_array_append_new(classes, class_json(&heap->classes[i]));
    set(object, "classes", classes);
    set(object, "large", large_json(&heap->large));
    return object;
}

static json_t *depot_json(const struct gh_profile_snapshot *profile) {
    json_t *object = json_object();
    set_figure(object, "stacks", profile->depot_stacks);
    set_figure(object, "bytes", profile->depot_bytes);
    set_figure(object, "dropped", profile->depot_dropped);
    return object;
}

static json_t *sampling_json(const struct gh_profile_snapshot *profile) {
    json_t *object = json_object();
    set_figure(object, "sample_bytes", profile->sample_bytes);
    set_figure(object, "dropped", profile->samples_dropped);
    set_figure(object, "cold_idle_ms", profile->cold_idle_ms);
    return object;
}

/* ---- The process ---- */

static void add_kernel_figures(json_t *report, const struct gh_snapshot *snapshot) {
    json_t *threads = json_object(), *cgroup = json_object(), *rss = json_object();
    set_figure(threads, "live", snapshot->threads_live);
    set_figure(threads, "seen", snapshot->threads_seen);
    set(report, "threads", threads);
    set_figure(report, "swap_bytes", snapshot->swap_bytes);
    set_figure(report, "pss_bytes", snapshot->pss_bytes);
    set_figure(report, "hugetlb_bytes", snapshot->hugetlb_bytes);
    set_figure(cgroup, "limit_bytes", snapshot->cgroup.limit_bytes);
    set_figure(cgroup, "current_bytes", snapshot->cgroup.current_bytes);
    set_figure(cgroup, "oom_kills", snapshot->cgroup.oom_kills);
    set(report, "cgroup", cgroup);
    set_figure(rss, "total", snapshot->rss.total_bytes);
    set(rss, "parts", named_figures(gh_part_names, snapshot->rss.parts, GH_PART_COUNT));
    set_figure(rss, "heap_bytes", snapshot->rss.heap_bytes);
    set_figure(rss, "high_water_bytes", snapshot->rss.high_water_bytes);
    set_figure(rss, "huge_bytes", snapshot->rss.huge_bytes);
    set_figure(rss, "skew_bytes", snapshot->rss.skew_bytes);
    set(report, "rss", rss);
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
    set(object, "ending", json_string(gh_ending_names[process->ending]));
    set_figure(object, "exit_status", process->ending == GH_ENDING_EXIT ? status : GH_UNMEASURED);
    set_figure(object, "signal", process->ending == GH_ENDING_SIGNAL ? status : GH_UNMEASURED);
    set(object, "oom_killed", json_boolean(process->oom_killed));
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

static json_t *findings_json(const struct gh_view *view) {
    size_t count;
    struct gh_finding *findings = gh_view_findings(view, &count);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *object = json_object();
        set(object, "kind", json_string(findings[i].kind));
        set(object, "title", gh_json_text(findings[i].title));
        set(object, "evidence", gh_json_text(findings[i].evidence));
        set(object, "advice", gh_json_text(findings[i].advice));
        set_figure(object, "bytes", findings[i].bytes ? findings[i].bytes : GH_UNMEASURED);
        set_figure(object, "site", findings[i].site ? findings[i].site->totals.id : GH_UNMEASURED);
        json_array_append_new(list, object);
    }
    gh_findings_free(findings, count);
    return list;
}

json_t *gh_report_head_json(const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    bool has_books = snapshot->books == GH_INSPECT_OK;
    json_t *report = json_object();
    set_figure(report, "format", GH_JSON_FORMAT);
    set(report, "pid", json_integer(snapshot->pid));
    set(report, "name", gh_json_text(snapshot->name));
    set(report, "command", gh_json_text(snapshot->command[0] ? snapshot->command : view->process->command));
    set(report, "library_version",
        gh_json_text(snapshot->library_version[0] ? snapshot->library_version : NULL));
    set(report, "problem", has_books ? NULL : json_string(gh_inspect_error_names[snapshot->books].name));
    set_figure(report, "unix_ms", snapshot->unix_ms);
    set_figure(report, "uptime_ms", snapshot->uptime_ms);
    set_figure(report, "deep_age_ms", snapshot->deep_age_ms);
    set_figure(report, "sites_age_ms", snapshot->sites_age_ms);
    set(report, "findings", findings_json(view));
    add_kernel_figures(report, snapshot);
    set(report, "heap", has_books ? heap_json(&snapshot->heap) : NULL);
    set(report, "stack_depot", has_books ? depot_json(&snapshot->profile) : NULL);
    set(report, "sampling", has_books ? sampling_json(&snapshot->profile) : NULL);
    set(report, "working_set", json_incref(view->working_set));
    set(report, "structs", json_incref(view->structs));
    add_recording(report, view);
    return report;
}

static json_t *figures_of_site(const void *view, size_t index, const struct gh_view_site **site) {
    *site = &((const struct gh_view *)view)->sites[index];
    return site_json(&(*site)->totals);
}

void gh_print_report_json(FILE *out, const struct gh_view *view) {
    gh_print_json_with_sites(out, gh_report_head_json(view), gh_view_has_sites(view) ? figures_of_site : NULL,
                             view, view->site_count);
}
