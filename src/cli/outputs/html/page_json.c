#include "cli/outputs/html/page_json.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/outputs/report/report.h"

/* A chart has about this many columns of pixels. */
enum { MOST_TICK_GROUPS = 800, MOST_MARKS = 200 };

json_t *gh_page_text(const char *text) {
    if (text == NULL)
        return json_null();
    char *safe = gh_safe_text(text);
    json_t *json = json_string(safe);
    free(safe);
    return json;
}

static json_t *names_json(const struct gh_name *names, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{ss ss ss}", "name", names[i].name, "label", names[i].label,
                                              "meaning", names[i].meaning));
    return list;
}

json_t *gh_page_json(const struct gh_viewer *viewer) {
    const char *path = gh_viewer_path(viewer);
    json_t *page = json_pack("{ss si}", "version", GH_VERSION, "heap_part_count", GH_HEAP_PART_COUNT);
    json_object_set_new(page, "recording", gh_page_text(path != NULL ? lbasename(path) : NULL));
    json_object_set_new(page, "parts", names_json(gh_part_names, GH_PART_COUNT));
    json_object_set_new(page, "skip_reasons", names_json(gh_skip_reason_names, GH_SKIP_REASON_COUNT));
    json_object_set_new(page, "unmap_reasons", names_json(gh_unmap_reason_names, GH_UNMAP_REASON_COUNT));
    return page;
}

/* Of the sums that share a column of the chart, the highest. */
static json_t *service_ticks_json(const struct gh_service *service) {
    json_t *list = json_array();
    size_t stride = service->tick_count / MOST_TICK_GROUPS + 1;
    for (size_t start = 0; start < service->tick_count; start += stride) {
        const struct gh_service_tick *best = &service->ticks[start];
        for (size_t i = start; i < GH_MIN(start + stride, service->tick_count); i++)
            best = service->ticks[i].pss_bytes + 1 > best->pss_bytes + 1 ? &service->ticks[i] : best;
        json_array_append_new(list, json_pack("[o o o]", gh_json_figure(best->time_ms),
                                              gh_json_figure(best->pss_bytes),
                                              gh_json_figure(best->cgroup.current_bytes)));
    }
    return list;
}

json_t *gh_page_service_json(const struct gh_service *service) {
    json_t *json = gh_service_json(service), *notes = json_array();
    for (size_t i = 0; i < service->member_count; i++) {
        json_t *member = json_array_get(json_object_get(json, "members"), i);
        json_object_set_new(member, "command", gh_page_text(service->members[i].process->command));
        json_object_set_new(member, "is_master",
                            json_boolean(gh_is_master(service, service->members[i].process)));
        json_object_set_new(member, "process", json_integer(service->members[i].process->id));
    }
    for (size_t i = 0; i < service->note_count; i++)
        json_array_append_new(notes, gh_page_text(service->notes[i]));
    json_object_set_new(json, "notes", notes);
    json_object_set_new(json, "name", gh_page_text(service->name));
    json_object_set_new(json, "is_tree", json_boolean(service->is_tree));
    json_object_set_new(json, "is_undecided", json_boolean(service->is_undecided));
    json_object_set_new(json, "ticks", service_ticks_json(service));
    json_object_set_new(json, "findings", gh_page_findings_json(service->findings, service->finding_count));
    return json;
}

static json_t *ending_json(const struct gh_view_process *process) {
    if (process->oom_killed)
        return json_string("The kernel killed it for lack of memory.");
    switch (process->ending) {
    case GH_ENDING_EXIT:
        return process->status < 0 ? json_string("It exited.")
                                   : json_sprintf("It exited with status %d.", process->status);
    case GH_ENDING_SIGNAL:
        return json_sprintf("Signal %d (%s) ended it.", process->status, strsignal(process->status));
    case GH_ENDING_EXEC:
        return json_string("It went on to run another program.");
    case GH_ENDING_RUNNING:
        return json_string("It was still running when it was last read.");
    default:
        return json_string("");
    }
}

json_t *gh_page_process_json(const struct gh_view_process *process) {
    json_t *json = json_pack("{si sn s[] s[] si}", "pid", process->pid, "ticks", "marks", "moments",
                             "marks_left_out", 0);
    json_object_set_new(json, "id", json_integer(process->id));
    json_object_set_new(json, "name", gh_page_text(process->name));
    json_object_set_new(json, "command", gh_page_text(process->command));
    json_object_set_new(json, "peak_bytes", gh_json_figure(gh_known_peak(process)));
    json_object_set_new(json, "ending", ending_json(process));
    json_object_set_new(json, "problem", gh_page_text(process->unreadable));
    return json;
}

static void append_tick(json_t *ticks, const struct gh_tick *tick) {
    json_array_append_new(json_object_get(ticks, "time_ms"), gh_json_figure(tick->time_ms));
    json_array_append_new(json_object_get(ticks, "total_bytes"), gh_json_figure(tick->rss.total_bytes));
    json_array_append_new(json_object_get(ticks, "heap_bytes"), gh_json_figure(tick->rss.heap_bytes));
    json_array_append_new(json_object_get(ticks, "threads"), gh_json_figure(tick->threads_live));
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        json_array_append_new(json_array_get(json_object_get(ticks, "parts"), part),
                              gh_json_figure(tick->rss.parts[part]));
}

/* Of ticks that share a column of the chart, keeps the first and the last of the process, the lowest, the
 * highest, and the last that splits the heap. */
static void append_tick_group(json_t *ticks, const struct gh_view *view, size_t start, size_t end) {
    size_t lowest = start;
    size_t highest = start;
    size_t deep = SIZE_MAX;
    for (size_t i = start; i < end; i++) {
        if (view->ticks[i].rss.total_bytes < view->ticks[lowest].rss.total_bytes)
            lowest = i;
        if (view->ticks[i].rss.total_bytes > view->ticks[highest].rss.total_bytes)
            highest = i;
        if (gh_is_measured(view->ticks[i].rss.parts[GH_PART_HEAP_LIVE]))
            deep = i;
    }
    for (size_t i = start; i < end; i++) {
        if (i == 0 || i == view->tick_count - 1 || i == lowest || i == highest || i == deep)
            append_tick(ticks, &view->ticks[i]);
    }
}

static json_t *ticks_json(const struct gh_view *view) {
    if (view->tick_count == 0)
        return json_null();
    json_t *ticks =
        json_pack("{s[] s[] s[] s[] s[]}", "time_ms", "total_bytes", "heap_bytes", "threads", "parts");
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        json_array_append_new(json_object_get(ticks, "parts"), json_array());
    uint64_t group_ms =
        (view->ticks[view->tick_count - 1].time_ms - view->ticks[0].time_ms) / MOST_TICK_GROUPS;
    size_t start = 0;
    for (size_t end = 1; end <= view->tick_count; end++) {
        if (end == view->tick_count || view->ticks[end].time_ms - view->ticks[start].time_ms > group_ms) {
            append_tick_group(ticks, view, start, end);
            start = end;
        }
    }
    return ticks;
}

void gh_page_set_history(json_t *process, const struct gh_view *view) {
    json_object_set_new(process, "ticks", ticks_json(view));
    size_t marks = 0;
    for (size_t i = 0; i < view->moment_count; i++)
        marks += view->moments[i].label != NULL;
    size_t stride = marks / MOST_MARKS + 1;
    size_t seen = 0;
    for (size_t i = 0; i < view->moment_count; i++) {
        const struct gh_view_moment *moment = &view->moments[i];
        if (moment->label != NULL && seen++ % stride == 0)
            json_array_append_new(json_object_get(process, "marks"),
                                  json_pack("{so so}", "time_ms", gh_json_figure(moment->time_ms), "label",
                                            gh_page_text(moment->label)));
    }
}
