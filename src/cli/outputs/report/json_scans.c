/* The keys of the JSON that come from reading blocks, and `crash`. */
#include "cli/analysis/scans.h"
#include "cli/common/memory.h"
#include "cli/outputs/report/report.h"

static json_t *with_site_name(json_t *object, const struct gh_view *view, uint64_t site_id) {
    const struct gh_view_site *site = gh_view_site(view, site_id);
    char *name = site && site->frame_count ? gh_site_name(site) : NULL;
    json_object_set_new(object, "site_name", gh_json_text(name));
    free(name);
    return object;
}

static json_t *leaks_json(const struct gh_view *scanned) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    json_t *object = gh_json_fields(json_object(), gh_leaks_fields, leaks), *groups = json_array();
    for (size_t i = 0; i < leaks->group_count; i++) {
        json_t *group = gh_json_fields(json_object(), gh_lost_group_fields, &leaks->groups[i]);
        json_array_append_new(groups, with_site_name(group, scanned, leaks->groups[i].site_id));
    }
    json_object_set_new(object, "moment", gh_json_moment(scanned->moment));
    json_object_set_new(object, "groups", groups);
    return object;
}

static json_t *holders_json(const struct gh_view *scanned) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    json_t *lists[GH_MAX_HOLDER_DEPTH + 1] = {json_array()};
    size_t depth = 0;
    for (size_t i = 0; i < leaks->holder_count; i++) {
        const struct gh_holder *holder = &leaks->holders[i];
        depth = GH_MIN(GH_MIN(depth, (size_t)holder->depth), (size_t)GH_MAX_HOLDER_DEPTH - 1);
        json_t *object = gh_json_fields(json_object(), gh_holder_fields, holder);
        json_array_append_new(lists[depth], with_site_name(object, scanned, holder->site_id));
        lists[++depth] = json_array();
        json_object_set_new(object, "children", lists[depth]);
    }
    return lists[0];
}

static json_t *neighbour_json(const struct gh_view *view, const struct gh_neighbour *block) {
    if (!gh_is_measured(block->address))
        return json_null();
    return with_site_name(json_pack("{s:o, s:o, s:o}", "address", gh_json_figure(block->address), "size",
                                    gh_json_figure(block->size_bytes), "site",
                                    gh_json_figure(block->site_id)),
                          view, block->site_id);
}

/* An empty list would say that nothing is damaged. */
static json_t *damaged_json(const struct gh_view *view) {
    const struct gh_damage *damage = view->snapshot->damage;
    if (damage->count == 0 && damage->incomplete)
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < damage->count; i++) {
        json_t *block = gh_json_fields(json_object(), gh_damaged_block_fields, &damage->blocks[i]);
        json_object_set_new(block, "before", neighbour_json(view, &damage->blocks[i].before));
        json_object_set_new(block, "after", neighbour_json(view, &damage->blocks[i].after));
        json_object_set_new(block, "culprit", neighbour_json(view, &damage->blocks[i].culprit));
        json_array_append_new(list, with_site_name(block, view, damage->blocks[i].site_id));
    }
    return list;
}

static json_t *crash_json(const struct gh_view_crash *crash) {
    json_t *object = gh_json_fields(json_object(), gh_crash_fields, &crash->facts);
    for (size_t i = 0; i < GH_CRASH_STACK_COUNT; i++) {
        json_t *frames = json_array();
        for (size_t at = 0; at < crash->stacks[i].frame_count; at++)
            json_array_append_new(frames, gh_frame_json(crash->stacks[i].frames[at]));
        json_object_set_new(object, gh_crash_stack_names[i], frames);
    }
    return object;
}

void gh_json_add_scans(json_t *report, const struct gh_view *view) {
    const struct gh_damage *damage = view->snapshot->damage;
    json_object_set_new(report, "leaks", view->scanned ? leaks_json(view->scanned) : json_null());
    json_object_set_new(report, "holders", view->scanned ? holders_json(view->scanned) : json_null());
    json_object_set_new(report, "check",
                        damage ? gh_json_fields(json_object(), gh_damage_fields, damage) : json_null());
    json_object_set_new(report, "damaged", damage ? damaged_json(view) : json_null());
    json_object_set_new(report, "crash", view->crash ? crash_json(view->crash) : json_null());
}
