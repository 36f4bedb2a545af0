#include "cli/analysis/mapping_growth.h"

enum { SMALLEST_SHARE = 5 };

struct span {
    const struct gh_history_point *from, *to;
};

struct gh_mapping_growers gh_mapping_growers_of(const struct gh_view *last) {
    /* By what they mapped, since they may hold nothing any more. */
    return (struct gh_mapping_growers){gh_group_sites(last, GH_BY_ALLOCATED)};
}

void gh_mapping_growers_free(struct gh_mapping_growers *growers) {
    gh_site_groups_free(&growers->groups);
}

static double resident_at(const struct gh_history_point *point, const struct gh_view_site *site) {
    return site->totals.id < point->site_count ? (double)point->resident_bytes[site->totals.id] : 0;
}

static double gain_of(const struct gh_view_site *site, const struct span *span) {
    return resident_at(span->to, site) - resident_at(span->from, site);
}

static int largest_gain_first(const void *left, const void *right, void *span) {
    double a = gain_of(*(const struct gh_view_site *const *)left, span);
    double b = gain_of(*(const struct gh_view_site *const *)right, span);
    return (a < b) - (a > b);
}

static bool grows(const struct gh_site_group *group, const struct gh_curve *times,
                  const struct gh_history_point *const *points, struct gh_mapping_grower *grower) {
    grower->curve = *times;
    grower->curve.least_bytes = GH_MIB;
    for (size_t at = 0; at < times->count; at++)
        for (size_t i = 0; i < group->site_count; i++)
            grower->curve.points[at].bytes += resident_at(points[at], group->sites[i]);
    return gh_curve_grows(&grower->curve, &grower->growth);
}

static void describe(struct gh_site_group *group, struct span *span, struct gh_mapping_grower *grower) {
    qsort_r((void *)group->sites, group->site_count, sizeof(void *), largest_gain_first, span);
    grower->site_ids = xcalloc(group->site_count, sizeof *grower->site_ids);
    for (size_t i = 0; i < group->site_count && gain_of(group->sites[i], span) > 0; i++)
        grower->site_ids[grower->site_count++] = group->sites[i]->totals.id;
    const struct gh_view_site *site = group->sites[0];
    char *name = gh_site_name(site), *file = site->file ? gh_safe_text(site->file) : NULL;
    grower->subject = file ? xasprintf("%s, mapping files such as %s,", name, file)
                           : xasprintf("%s, in mapped memory,", name);
    free(file);
    free(name);
    if (site->file)
        grower->advice =
            "Look for files that are mapped and never unmapped. Closing a file leaves its mapping, and "
            "a garbage collector unmaps one only when it collects the object.";
    else
        grower->advice =
            "Follow these mappings to where they should be unmapped. If they are the heap of an "
            "interpreter or a garbage collector, this is the code that needed more of it: look for "
            "objects that it makes and something keeps.";
}

bool gh_next_mapping_grower(struct gh_mapping_growers *growers, const struct gh_curve *times,
                            const struct gh_history_point *const *points, const struct gh_growth *of_part,
                            struct gh_mapping_grower *grower) {
    struct span span = {points[of_part->from], points[of_part->to]};
    struct gh_site_groups *groups = &growers->groups;
    for (struct gh_site_group *group = groups->items; group < groups->items + groups->count; group++) {
        double gained_bytes = 0;
        for (size_t i = 0; i < group->site_count && group->totals.is_mapping; i++)
            gained_bytes += gain_of(group->sites[i], &span);
        if (gained_bytes <= (of_part->last_bytes - of_part->first_bytes) / (double)SMALLEST_SHARE)
            continue;
        *grower = (struct gh_mapping_grower){.gained_bytes = gained_bytes};
        if (!grows(group, times, points, grower))
            continue;
        describe(group, &span, grower);
        group->site_count = 0;
        return true;
    }
    return false;
}
