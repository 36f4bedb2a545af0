/* One moment of the page: the JSON report, and the sites in columns. */
#include "cli/outputs/html/page_json.h"

#include "cli/common/words.h"
#include "cli/outputs/report/report.h"

#include <stdlib.h>

static uint64_t site_figure(const struct gh_view_site *site, size_t offset) {
    return *(const uint64_t *)((const char *)&site->totals + offset);
}

static json_t *column_json(const struct gh_view *view, size_t offset) {
    size_t measured = 0;
    while (measured < view->site_count && !gh_is_measured(site_figure(&view->sites[measured], offset)))
        measured++;
    if (measured == view->site_count)
        return json_null();
    json_t *column = json_array();
    bool is_resident = offset == offsetof(struct gh_site, resident_bytes);
    for (const struct gh_view_site *site = view->sites; site < view->sites + view->site_count; site++)
        json_array_append_new(column, gh_json_figure(is_resident ? gh_site_held_bytes(&site->totals)
                                                                 : site_figure(site, offset)));
    return column;
}

static json_t *maps_json(const struct gh_view *view) {
    bool has_mappings = false;
    for (size_t i = 0; i < view->site_count; i++)
        has_mappings |= view->sites[i].totals.is_mapping;
    if (!has_mappings)
        return json_null();
    json_t *column = json_array();
    for (const struct gh_view_site *site = view->sites; site < view->sites + view->site_count; site++)
        json_array_append_new(column, gh_page_text(site->totals.is_mapping && !site->file ? "" : site->file));
    return column;
}

static json_t *sites_json(const struct gh_view *view, struct gh_stack_tree *tree) {
    json_t *ids = json_array();
    json_t *nodes = json_array();
    json_t *own_frames = json_array();
    for (size_t i = 0; i < view->site_count; i++) {
        json_array_append_new(ids, json_integer(view->sites[i].totals.id));
        json_array_append_new(nodes, json_integer(gh_stack_tree_add(tree, &view->sites[i])));
        json_array_append_new(own_frames, gh_json_figure(view->sites[i].own_frame));
    }
    json_t *sites = json_pack("{so so so so}", "id", ids, "node", nodes, "own_frame", own_frames, "maps",
                              maps_json(view));
    for (const struct gh_model_field *field = gh_site_fields; field->column; field++)
        if (field->key && field->type == GH_FIELD_FIGURE)
            json_object_set_new(sites, field->key, column_json(view, field->offset));
    json_object_set_new(sites, "lost_bytes", column_json(view, offsetof(struct gh_site, lost_bytes)));
    return sites;
}

enum { ADVISED_SITES = 10 };

json_t *gh_page_findings_json(const struct gh_finding *findings, size_t count) {
    json_t *list = gh_findings_json(findings, count);
    for (size_t i = 0; i < count; i++) {
        json_object_set_new(json_array_get(list, i), "process", json_integer(findings[i].process_id));
        json_object_set_new(json_array_get(list, i), "moment", json_integer(findings[i].moment_id));
    }
    return list;
}

json_t *gh_page_moment_json(const struct gh_view *view, struct gh_stack_tree *tree) {
    const struct gh_view_moment now = {.time_ms = gh_or_zero(view->snapshot->uptime_ms)};
    const struct gh_view_moment *moment = view->moment != NULL ? view->moment : &now;
    json_t *json = json_pack("{sb sb}", "is_peak", moment->is_peak, "is_end", moment->is_end);
    json_object_set_new(json, "time_ms", gh_json_figure(moment->time_ms));
    json_object_set_new(json, "label", gh_page_text(moment->label));
    json_object_set_new(json, "sites", sites_json(view, tree));
    json_t *report = gh_snapshot_json(view), *rows = json_object_get(report, "mappings");
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(json_array_get(rows, i), "name",
                            gh_page_text(view->snapshot->mapping_rows[i].name));
    json_object_set_new(json, "report", report);
    json_object_set_new(json, "id", json_integer(moment->id));
    size_t count = 0;
    struct gh_finding *findings = gh_view_findings(view, &count);
    json_object_set_new(json, "findings", gh_page_findings_json(findings, count));
    gh_findings_free(findings, count);
    char *advice = gh_missing_names_advice(view, ADVISED_SITES);
    json_object_set_new(json, "names_advice", gh_page_text(advice));
    free(advice);
    return json;
}
