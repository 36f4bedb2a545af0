#include "cli/analysis/mapping_growth.h"

enum { SMALLEST_SHARE = 5 };

struct span {
    const struct gh_history_point *from, *to;
};

struct gh_mapping_growers gh_mapping_growers_of(const struct gh_view *last) {
    /* By what they mapped, since they may hold nothing any more. */
    struct gh_site_groups groups = gh_group_sites(last, GH_BY_ALLOCATED);
    return (struct gh_mapping_growers){last, groups, xcalloc(groups.count, sizeof(unsigned))};
}

void gh_mapping_growers_free(struct gh_mapping_growers *growers) {
    gh_site_groups_free(&growers->groups);
    free(growers->given_for);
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
    const struct gh_view_site *site = grower->site = group->sites[0];
    char *name = gh_site_name(site), *file = site->file ? gh_safe_text(site->file) : NULL;
    grower->subject = file ? xasprintf("%s, mapping files such as %s,", name, file)
                           : xasprintf("%s, in mapped memory,", name);
    free(file);
    free(name);
    const struct gh_frame *own = gh_own_frame(site);
    if (site->file)
        grower->advice =
            "Look for files that are mapped and never unmapped. Closing a file leaves its mapping, and "
            "a garbage collector unmaps one only when it collects the object.";
    else if (own && own->language && strcmp(own->language, "python") == 0)
        grower->advice =
            "Python keeps its small objects in mappings, and this line needed more of them. Look for objects "
            "that it makes and something keeps. If it makes only temporaries, another line's objects took "
            "their places: run with PYTHONMALLOC=malloc, which charges each object to its own line.";
    else
        grower->advice =
            "Follow these mappings to where they should be unmapped. If they are the heap of an "
            "interpreter or a garbage collector, this is the code that needed more of it: look for "
            "objects that it makes and something keeps.";
}

/* A site that holds nothing any more has no rows, and may have been in any part. */
static bool may_be_in(const struct gh_view *last, const struct gh_view_site *site, enum gh_part part) {
    unsigned parts = gh_site_parts(last, &site->totals);
    return parts == 0 || (parts & 1U << part);
}

bool gh_next_mapping_grower(struct gh_mapping_growers *growers, const struct gh_curve *times,
                            const struct gh_history_point *const *points, enum gh_part part,
                            const struct gh_growth *of_part, struct gh_mapping_grower *grower) {
    struct span span = {points[of_part->from], points[of_part->to]};
    struct gh_site_groups *groups = &growers->groups;
    for (struct gh_site_group *group = groups->items; group < groups->items + groups->count; group++) {
        unsigned *given_for = &growers->given_for[group - groups->items];
        if (!group->totals.is_mapping || (*given_for & 1U << part))
            continue;
        double gained_bytes = 0;
        for (size_t i = 0; i < group->site_count; i++)
            gained_bytes +=
                may_be_in(growers->last, group->sites[i], part) ? gain_of(group->sites[i], &span) : 0;
        if (gained_bytes <= (of_part->last_bytes - of_part->first_bytes) / (double)SMALLEST_SHARE)
            continue;
        *grower = (struct gh_mapping_grower){.gained_bytes = gained_bytes};
        if (!grows(group, times, points, grower))
            continue;
        if (*given_for == 0)
            describe(group, &span, grower);
        *given_for |= 1U << part;
        return true;
    }
    return false;
}

static void join(struct gh_trend *trend, const struct gh_mapping_grower *grower) {
    struct gh_finding *finding = &trend->finding;
    const struct gh_curve_point *points = grower->curve.points;
    const struct gh_growth *growth = &grower->growth;
    double gained = growth->last_bytes - growth->first_bytes;
    uint32_t *ids = xcalloc(finding->site_count + grower->site_count, sizeof *ids);
    bool leads = gained > (double)finding->bytes;
    memcpy(ids + (leads ? grower->site_count : 0), finding->site_ids, finding->site_count * sizeof *ids);
    memcpy(ids + (leads ? 0 : finding->site_count), grower->site_ids, grower->site_count * sizeof *ids);
    free(finding->site_ids);
    finding->site_ids = ids;
    finding->site_count += grower->site_count;
    finding->bytes += (uint64_t)gained;
    trend->first_bytes += (uint64_t)growth->first_bytes;
    trend->held_bytes += (uint64_t)points[trend->last_point].bytes;
    trend->bytes_per_ms += gained / (points[growth->to].time_ms - points[growth->from].time_ms);
    free(finding->title);
    finding->title = gh_growth_title(trend->subject, trend->bytes_per_ms, trend->held_bytes);
    finding->evidence =
        reconcat(finding->evidence, finding->evidence, " That is its blocks alone: its mappings rose from ",
                 gh_size_words((uint64_t)growth->first_bytes).text, " to ",
                 gh_size_words((uint64_t)growth->last_bytes).text, ".", NULL);
}

bool gh_join_mapping_grower(struct gh_timeline *timeline, const struct gh_mapping_grower *grower) {
    /* A file that stays mapped needs advice of its own. */
    if (grower->site->file)
        return false;
    char *name = gh_site_name(grower->site);
    struct gh_trend *same = NULL;
    for (size_t i = 0; i < timeline->trend_count && !same; i++)
        if (timeline->trends[i].subject && strcmp(timeline->trends[i].subject, name) == 0)
            same = &timeline->trends[i];
    free(name);
    if (!same)
        return false;
    join(same, grower);
    free(grower->subject);
    free(grower->site_ids);
    return true;
}
