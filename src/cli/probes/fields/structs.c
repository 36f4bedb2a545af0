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

/* To two decimals, and an integer if it is whole. */
static json_t *lines_json(double lines) {
    uint64_t hundredths = (uint64_t)(lines * 100 + 0.5);
    return hundredths % 100 == 0 ? count_json(hundredths / 100) : json_real((double)hundredths / 100);
}

static json_t *share_json(uint64_t part, uint64_t whole) {
    return json_real((double)part / (double)GH_MAX(whole, 1U));
}

static void add_advice(json_t *entry, const struct gh_shape *shape, const struct gh_advice *advice,
                       uint64_t program_misses) {
    json_t *order = json_array(), *cold = json_array();
    for (size_t i = 0; i < shape->field_count; i++) {
        if (advice->saved_misses > 0)
            json_array_append_new(order, json_string(shape->fields[advice->order[i]].name));
        if (advice->is_split_off[i])
            json_array_append_new(cold, json_string(shape->fields[i].name));
    }
    json_object_set_new(entry, "cache",
                        json_pack("{si si si}", "size", GH_CACHE_BYTES, "ways", GH_CACHE_WAYS, "line_size",
                                  GH_CACHE_LINE_BYTES));
    json_object_set_new(entry, "misses", count_json(advice->misses));
    json_object_set_new(entry, "program_misses", count_json(program_misses));
    json_object_set_new(entry, "hot_lines", lines_json(advice->hot_lines));
    json_object_set_new(entry, "suggested_hot_lines", lines_json(advice->reordered_hot_lines));
    json_object_set_new(entry, "suggested_order", order);
    json_object_set_new(entry, "declaration",
                        advice->declaration != NULL ? json_incref(advice->declaration) : json_array());
    json_object_set_new(entry, "saved_misses", count_json(advice->saved_misses));
    json_object_set_new(entry, "saved_share", share_json(advice->saved_misses, program_misses));
    if (advice->caution != NULL)
        json_object_set_new(entry, "caution", json_string(advice->caution));
    json_object_set_new(entry, "cold_fields", cold);
    json_object_set_new(entry, "split_saved_misses", count_json(advice->split_saved_misses));
    json_object_set_new(entry, "split_saved_share", share_json(advice->split_saved_misses, program_misses));
    if (advice->split_saved_misses > 0) {
        json_object_set_new(entry, "hot_size", count_json(advice->hot_bytes));
        json_object_set_new(entry, "split_pointer", json_boolean(advice->needs_pointer));
    }
    json_object_set(entry, "kept", advice->kept);
}

static void add_note(json_t *entry, const struct gh_heat *heat) {
    char *note = gh_heat_note(heat);
    if (note != NULL)
        json_object_set_new(entry, "note", json_string(note));
    free(note);
}

static json_t *struct_json(struct gh_adviser *adviser, const struct gh_heat *heat) {
    struct gh_advice advice = gh_advise_on(adviser, heat);
    json_t *entry =
        json_pack("{ss so ss so so}", "name", heat->shape->name, "size", count_json(heat->shape->size_bytes),
                  "certainty", gh_heat_certainty(heat), "sites", sites_json(adviser->program, heat),
                  "fragmentation_ratio", count_json(gh_fragmentation_ratio(heat)));
    json_object_set_new(entry, "instances", count_json(heat->instances));
    add_fields(entry, heat, &advice);
    add_advice(entry, heat->shape, &advice, adviser->trace.run_misses);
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

/* What the first suggestion saves, which is the order if there is one. */
static json_int_t saving_of(const json_t *entry) {
    json_int_t saved = json_integer_value(json_object_get(entry, "saved_misses"));
    return saved > 0 ? saved : json_integer_value(json_object_get(entry, "split_saved_misses"));
}

/* Behind those that save as much. */
static void insert_by_saving(json_t *structs, json_t *entry) {
    size_t at = json_array_size(structs);
    while (at > 0 && saving_of(json_array_get(structs, at - 1)) < saving_of(entry))
        at--;
    json_array_insert_new(structs, at, entry);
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
    struct gh_adviser adviser;
    gh_adviser_open(&adviser, &program, counts, &map);
    json_t *structs = json_array();
    for (size_t i = 0; i < map.count && json_array_size(structs) < MAX_STRUCTS; i++)
        if (gh_heat_is_worth_listing(map.all[i], counts->report_threshold))
            insert_by_saving(structs, struct_json(&adviser, map.all[i]));
    gh_adviser_close(&adviser);
    gh_heat_map_free(&map);
    return structs;
}
