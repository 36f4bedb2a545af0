/* The `structs` of a report. */
#include "cli/common/memory.h"
#include "cli/probes/fields/advice.h"

enum { MAX_STRUCTS = 200 };

static json_t *count_json(uint64_t count) {
    return json_integer((json_int_t)GH_MIN(count, (uint64_t)INT64_MAX));
}

static json_t *sites_json(const struct gh_program *program, const struct gh_heat *heat) {
    json_t *sites = json_array();
    for (size_t i = 0; i < GH_HEAT_SOURCES && heat->sources[i].accesses > 0; i++) {
        const struct gh_source_of_heat *source = &heat->sources[i];
        char *text = source->group != NULL ? gh_group_site(program, source->group) : NULL;
        if (source->global != NULL)
            text = concat("global ", source->global->name, NULL);
        else if (source->container != NULL)
            text = concat("inside ", source->container->name, NULL);
        json_t *site = json_string(text);
        bool is_new = true;
        for (size_t earlier = 0; earlier < json_array_size(sites); earlier++)
            is_new &= !json_equal(json_array_get(sites, earlier), site);
        if (is_new)
            json_array_append(sites, site);
        json_decref(site);
        free(text);
    }
    return sites;
}

static void add_fields(json_t *entry, const struct gh_heat *heat, const struct gh_advice *advice) {
    json_t *fields = json_array();
    uint64_t totals[2] = {0};
    for (size_t i = 0; i < heat->shape->field_count; i++) {
        const struct gh_field *field = &heat->shape->fields[i];
        totals[0] += heat->counts[i][0];
        totals[1] += heat->counts[i][1];
        json_array_append_new(
            fields, json_pack("{ss so so so so sb}", "name", field->name, "offset", count_json(field->offset),
                              "size", count_json(field->size_bytes), "reads", count_json(heat->counts[i][0]),
                              "writes", count_json(heat->counts[i][1]), "hot", advice->is_hot[i]));
    }
    json_object_set_new(entry, "reads", count_json(totals[0]));
    json_object_set_new(entry, "writes", count_json(totals[1]));
    json_object_set_new(entry, "fields", fields);
}

static void add_advice(json_t *entry, const struct gh_shape *shape, const struct gh_advice *advice) {
    json_t *order = json_array(), *cold = json_array();
    for (size_t i = 0; i < shape->field_count; i++) {
        const struct gh_field *field = &shape->fields[i];
        if (advice->reorder || advice->split)
            json_array_append_new(order, json_string(shape->fields[advice->order[i]].name));
        if (advice->split && !advice->is_hot[i] && !field->is_fixed)
            json_array_append_new(cold, json_string(field->name));
    }
    bool changes = advice->reorder || advice->split;
    json_object_set_new(entry, "hot_lines", count_json(advice->hot_lines));
    json_object_set_new(entry, "suggested_hot_lines",
                        count_json(changes ? advice->reordered_hot_lines : advice->hot_lines));
    json_object_set_new(entry, "suggested_order", order);
    json_object_set_new(entry, "cold_fields", cold);
    if (advice->split)
        json_object_set_new(entry, "hot_size", count_json(advice->hot_bytes));
}

static void add_note(json_t *entry, const struct gh_heat *heat) {
    char *note = gh_heat_note(heat);
    if (note != NULL)
        json_object_set_new(entry, "note", json_string(note));
    free(note);
}

static json_t *struct_json(const struct gh_program *program, const struct gh_heat *heat) {
    struct gh_advice advice = gh_advise_on(heat);
    json_t *entry =
        json_pack("{ss so ss so so}", "name", heat->shape->name, "size", count_json(heat->shape->size_bytes),
                  "certainty", gh_heat_certainty(heat), "sites", sites_json(program, heat),
                  "fragmentation_ratio", count_json(gh_fragmentation_ratio(heat)));
    add_fields(entry, heat, &advice);
    add_advice(entry, heat->shape, &advice);
    add_note(entry, heat);
    gh_advice_free(&advice);
    return entry;
}

static int compare_by_accesses(const void *left, const void *right) {
    const struct gh_heat *a = *(struct gh_heat *const *)left, *b = *(struct gh_heat *const *)right;
    if (gh_heat_accesses(a) != gh_heat_accesses(b))
        return gh_heat_accesses(a) > gh_heat_accesses(b) ? -1 : 1;
    return strcmp(a->shape->name, b->shape->name);
}

json_t *gh_structs_json(struct gh_types *types, const struct gh_access_snapshot *access, int pid) {
    if (access == NULL || !access->has_fields)
        return NULL;
    const struct gh_field_counts *counts = &access->fields;
    struct gh_program program;
    struct gh_heat_map map = {0};
    gh_program_load(&program, types, counts, pid);
    gh_measure_heat(&program, counts, gh_types_first_use(types), &map);
    if (map.count > 0)
        qsort(map.all, map.count, sizeof(struct gh_heat *), compare_by_accesses);
    json_t *structs = json_array();
    for (size_t i = 0; i < map.count && json_array_size(structs) < MAX_STRUCTS; i++)
        if (gh_heat_is_worth_listing(map.all[i], counts->report_threshold))
            json_array_append_new(structs, struct_json(&program, map.all[i]));
    gh_heat_map_free(&map);
    return structs;
}
