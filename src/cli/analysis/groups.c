#include "cli/analysis/groups.h"

#include "cli/common/memory.h"
#include "cli/common/words.h"

uint64_t gh_site_weight(const struct gh_site *totals, enum gh_weight weight) {
    const uint64_t weights[] = {[GH_BY_RESIDENT] = gh_site_held_bytes(totals),
                                [GH_BY_LIVE] = totals->is_mapping ? 0 : totals->live_bytes,
                                [GH_BY_PINNED] = totals->pinned_bytes,
                                [GH_BY_COLD] = totals->cold_bytes,
                                [GH_BY_ALLOCATED] = totals->allocated_bytes};
    return gh_or_zero(weights[weight]);
}

unsigned gh_site_parts(const struct gh_view *view, const struct gh_site *site) {
    const struct gh_snapshot *snapshot = view->snapshot;
    unsigned parts = 0;
    for (size_t i = 0; site->is_mapping && i < snapshot->mapping_row_count; i++)
        if (snapshot->mapping_rows[i].site_id == site->id)
            parts |= 1U << snapshot->mapping_rows[i].part;
    return parts;
}

static int compare_numbers(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int compare_texts(const char *a, const char *b) {
    return a == b ? 0 : strcmp(a ? a : "", b ? b : "");
}

int gh_compare_own_frames(const struct gh_view_site *left, const struct gh_view_site *right) {
    const struct gh_frame *a = gh_own_frame(left), *b = gh_own_frame(right);
    if (left->totals.is_mapping != right->totals.is_mapping)
        return left->totals.is_mapping ? 1 : -1;
    if (a == b || !a || !b)
        return compare_numbers(a != NULL, b != NULL);
    int order = compare_numbers(a->line, b->line);
    order = order ? order : compare_texts(a->function, b->function);
    order = order ? order : compare_texts(a->file, b->file);
    order = order ? order : compare_texts(a->module, b->module);
    return order || a->function ? order : compare_numbers(a->address, b->address);
}

static int heavier_first(const struct gh_site *a, const struct gh_site *b, const enum gh_weight *weight) {
    int order = compare_numbers(gh_site_weight(b, *weight), gh_site_weight(a, *weight));
    return order ? order : compare_numbers(a->id, b->id);
}

static int order_members(const void *left, const void *right, void *weight) {
    const struct gh_view_site *a = *(const struct gh_view_site *const *)left;
    const struct gh_view_site *b = *(const struct gh_view_site *const *)right;
    int order = gh_compare_own_frames(a, b);
    return order ? order : heavier_first(&a->totals, &b->totals, weight);
}

static int order_groups(const void *left, const void *right, void *weight) {
    const struct gh_site_group *a = left, *b = right;
    return heavier_first(&a->totals, &b->totals, weight);
}

static void add_measured(uint64_t *sum, uint64_t figure) {
    if (gh_is_measured(figure))
        *sum = gh_or_zero(*sum) + figure;
}

void gh_site_add(struct gh_site *sum, const struct gh_site *site) {
    if (gh_is_measured(sum->resident_bytes) || gh_is_measured(site->resident_bytes))
        sum->resident_bytes = gh_site_held_bytes(sum) + gh_site_held_bytes(site);
    add_measured(&sum->pss_bytes, site->pss_bytes);
    sum->live_bytes += site->live_bytes;
    sum->live_blocks += site->live_blocks;
    sum->live_samples += site->live_samples;
    sum->allocated_bytes += site->allocated_bytes;
    sum->allocated_blocks += site->allocated_blocks;
    sum->allocated_samples += site->allocated_samples;
    add_measured(&sum->pinned_bytes, site->pinned_bytes);
    add_measured(&sum->cold_bytes, site->cold_bytes);
    add_measured(&sum->lost_bytes, site->lost_bytes);
    add_measured(&sum->inherited_bytes, site->inherited_bytes);
}

struct gh_site_groups gh_group_sites(const struct gh_view *view, enum gh_weight weight) {
    struct gh_site_groups groups = {.items = xcalloc(view->site_count, sizeof *groups.items),
                                    .members = xcalloc(view->site_count, sizeof(struct gh_view_site *))};
    for (size_t i = 0; i < view->site_count; i++)
        groups.members[i] = &view->sites[i];
    qsort_r(groups.members, view->site_count, sizeof(struct gh_view_site *), order_members, &weight);

    struct gh_site_group *group = NULL;
    for (size_t i = 0; i < view->site_count; i++) {
        const struct gh_view_site *site = groups.members[i];
        uint64_t bytes = gh_site_weight(&site->totals, weight);
        groups.total_bytes += bytes;
        if (group && gh_compare_own_frames(group->sites[0], site) == 0) {
            gh_site_add(&group->totals, &site->totals);
            group->site_count++;
        } else if (bytes > 0) {
            group = &groups.items[groups.count++];
            *group =
                (struct gh_site_group){.totals = site->totals, .sites = &groups.members[i], .site_count = 1};
        }
    }
    qsort_r(groups.items, groups.count, sizeof *groups.items, order_groups, &weight);
    return groups;
}

void gh_site_groups_free(struct gh_site_groups *groups) {
    free(groups->items);
    free(groups->members);
}
