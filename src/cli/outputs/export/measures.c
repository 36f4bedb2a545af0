#include "cli/outputs/export/export.h"

const char *const gh_measure_names[GH_MEASURE_COUNT] = {
    [GH_MEASURE_RESIDENT] = "resident",  [GH_MEASURE_LIVE] = "live",
    [GH_MEASURE_PINNED] = "pinned",      [GH_MEASURE_COLD] = "cold",
    [GH_MEASURE_LOST] = "lost",          [GH_MEASURE_ALLOCATED] = "allocated",
    [GH_MEASURE_LIVE_BLOCKS] = "blocks", [GH_MEASURE_ALLOCATED_BLOCKS] = "allocations",
};

uint64_t gh_site_measure(const struct gh_view_site *site, enum gh_measure measure) {
    const struct gh_site *totals = &site->totals;
    const uint64_t figures[GH_MEASURE_COUNT] = {
        [GH_MEASURE_RESIDENT] = totals->resident_bytes,
        [GH_MEASURE_LIVE] = totals->live_bytes,
        [GH_MEASURE_PINNED] = totals->pinned_bytes,
        [GH_MEASURE_COLD] = totals->cold_bytes,
        [GH_MEASURE_LOST] = totals->lost_bytes,
        [GH_MEASURE_ALLOCATED] = totals->allocated_bytes,
        [GH_MEASURE_LIVE_BLOCKS] = totals->live_blocks,
        [GH_MEASURE_ALLOCATED_BLOCKS] = totals->allocated_blocks,
    };
    return figures[measure];
}

uint64_t gh_exported_measure(const struct gh_view_site *site, enum gh_measure measure) {
    bool is_mapping = site->totals.is_mapping;
    if (measure == GH_MEASURE_RESIDENT || (is_mapping && measure == GH_MEASURE_LIVE))
        return gh_site_held_bytes(&site->totals);
    if (is_mapping && (measure == GH_MEASURE_ALLOCATED || measure == GH_MEASURE_ALLOCATED_BLOCKS))
        return 0;
    return gh_site_measure(site, measure);
}

bool gh_view_has_measure(const struct gh_view *view, enum gh_measure measure) {
    for (size_t i = 0; i < view->site_count; i++)
        if (gh_is_measured(gh_site_measure(&view->sites[i], measure)))
            return true;
    /* A profile that has no samples yet keeps the shape that it will have. */
    return view->site_count == 0 && measure != GH_MEASURE_COLD && measure != GH_MEASURE_LOST;
}

const char *gh_why_no_profile(const struct gh_snapshot *snapshot) {
    if (snapshot->books != GH_INSPECT_OK)
        return gh_inspect_error_names[snapshot->books].meaning;
    if (snapshot->profile.sample_bytes == 0)
        return "it runs with sample_bytes=0, so it has no heap profile; start it without that option";
    return NULL;
}
