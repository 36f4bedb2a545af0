/* Sums sites over processes. A forked worker holds every block that its parent had, so the same stack shows
 * the same bytes in each of them. */
#include "cli/analysis/fleet.h"
#include "cli/analysis/groups.h"
#include "cli/analysis/service.h"
#include "cli/analysis/viewer.h"
#include "cli/common/bytes.h"

enum { MOST_SUMMED = 256 };

/* One stack, over the views so far. */
struct ledger {
    struct gh_view_site merged;
    uint64_t most_live_bytes; /* in any one process: so much of what another inherited has been counted */
    uint32_t first_id;        /* in the first process that has it */
};

static uint64_t scaled(uint64_t figure, double share) {
    return gh_is_measured(figure) ? (uint64_t)((double)figure * share + 0.5) : figure;
}

/* Its parent, or failing that an older child of that parent. */
static const struct gh_view *nearest_kin(const struct gh_view *const *views, size_t index) {
    const struct gh_view *kin = NULL;
    pid_t parent = views[index]->snapshot->parent_pid;
    for (size_t i = index; i-- > 0;) {
        if (views[i]->snapshot->pid == parent)
            return views[i];
        kin = views[i]->snapshot->parent_pid == parent && views[i]->snapshot->is_forked ? views[i] : kin;
    }
    return kin;
}

/* A child's counts of allocations go on from its parent's. Those are taken from the reading nearest to the
 * fork, and only once, so that what the parent allocates later takes nothing from the child. */
static void recall_fork(const struct gh_view *view, const struct gh_view *kin) {
    struct gh_timeline *timeline = &view->viewer->timeline;
    if (timeline->at_fork || !kin || !view->snapshot->is_forked || !gh_view_has_sites(view) ||
        !gh_view_has_sites(kin))
        return;
    struct gh_snapshot *loaded = NULL;
    if (kin->moment) {
        size_t then = gh_nearest_moment(&kin->viewer->timeline, view->process->first_ms);
        loaded = gh_recording_load(kin->viewer->recording, (uint64_t)kin->moments[then].id);
    }
    const struct gh_profile_snapshot *profile = loaded ? &loaded->profile : &kin->snapshot->profile;
    timeline->at_fork_count = GH_MIN(profile->site_count, view->snapshot->profile.site_count);
    timeline->at_fork = xcalloc(timeline->at_fork_count, sizeof *timeline->at_fork);
    for (size_t id = 0; id < timeline->at_fork_count; id++) {
        const struct gh_site *theirs = &profile->sites[id], *own = &view->snapshot->profile.sites[id];
        const struct gh_site *lower = theirs->allocated_bytes < own->allocated_bytes ? theirs : own;
        timeline->at_fork[id] =
            (struct gh_allocated){lower->allocated_bytes, lower->allocated_blocks, lower->allocated_samples};
    }
    gh_recording_free_snapshot(loaded);
}

static struct gh_site without_what_is_counted(struct gh_site site, const struct gh_view *view,
                                              const struct ledger *ledger) {
    uint64_t counted_bytes = GH_MIN(gh_or_zero(site.inherited_bytes), ledger->most_live_bytes);
    double share = counted_bytes ? 1 - (double)GH_MIN(counted_bytes, site.live_bytes) /
                                           (double)GH_MAX(site.live_bytes, 1U)
                                 : 1;
    site.live_bytes = gh_minus_or_zero(site.live_bytes, counted_bytes);
    site.inherited_bytes -= counted_bytes;
    site.live_blocks = scaled(site.live_blocks, share);
    site.live_samples = scaled(site.live_samples, share);
    site.resident_bytes = site.is_mapping ? site.resident_bytes : scaled(site.resident_bytes, share);
    site.pinned_bytes = scaled(site.pinned_bytes, share);
    site.lost_bytes = scaled(site.lost_bytes, share);
    site.cold_bytes = scaled(site.cold_bytes, share);
    /* A stack that is older than the fork has the same id on both sides of it. */
    const struct gh_timeline *timeline = &view->viewer->timeline;
    if (site.id < timeline->at_fork_count && (counted_bytes > 0 || site.id == ledger->first_id)) {
        const struct gh_allocated *before = &timeline->at_fork[site.id];
        site.allocated_bytes = GH_MAX(gh_minus_or_zero(site.allocated_bytes, before->bytes), site.live_bytes);
        site.allocated_blocks =
            GH_MAX(gh_minus_or_zero(site.allocated_blocks, before->blocks), site.live_blocks);
        site.allocated_samples =
            GH_MAX(gh_minus_or_zero(site.allocated_samples, before->samples), site.live_samples);
    }
    return site;
}

/* Processes share the pages of mappings in many ways besides fork, and the kernel knows how. */
static struct gh_site with_its_share(struct gh_site site) {
    if (site.is_mapping && gh_is_measured(site.pss_bytes))
        site.resident_bytes = site.pss_bytes;
    return site;
}

struct gh_summed gh_sum_views(const struct gh_view *const *views, size_t count) {
    struct gh_summed summed = {.views = (const struct gh_view **)xcalloc(count, sizeof(void *)),
                               .count = count,
                               .merged = *views[0],
                               .copies = xcalloc(count, sizeof *summed.copies)};
    struct gh_key_table stacks = {0};
    size_t ledger_count = 0, ledger_capacity = 0;
    struct ledger *ledgers = gh_grow(NULL, &ledger_capacity, 1, sizeof *ledgers);
    for (size_t i = 0; i < count; i++) {
        const struct gh_view *view = views[i];
        struct gh_view_site *sites = xcalloc(view->site_count, sizeof *sites);
        size_t kept = 0;
        recall_fork(view, nearest_kin(views, i));
        for (const struct gh_view_site *site = view->sites; site < view->sites + view->site_count; site++) {
            size_t index = gh_key_index(&stacks, site->frame_count ? (const void *)site->frames : "",
                                        site->frame_count * sizeof(void *));
            struct gh_view_site own = *site;
            own.totals = count > 1 ? with_its_share(own.totals) : own.totals;
            if (index == ledger_count) {
                *GH_APPEND(ledgers, ledger_count, ledger_capacity) = (struct ledger){own, 0, site->totals.id};
                ledgers[index].merged.totals.id = (uint32_t)index + 1;
            } else {
                own.totals = without_what_is_counted(own.totals, view, &ledgers[index]);
                gh_site_add(&ledgers[index].merged.totals, &own.totals);
            }
            ledgers[index].most_live_bytes = GH_MAX(ledgers[index].most_live_bytes, site->totals.live_bytes);
            if (gh_site_held_bytes(&own.totals) != 0 || own.totals.allocated_bytes != 0 ||
                own.totals.allocated_samples != 0)
                sites[kept++] = own;
        }
        summed.copies[i] = *view;
        summed.copies[i].whole = view;
        summed.copies[i].sites = sites;
        summed.copies[i].site_count = kept;
        summed.views[i] = &summed.copies[i];
        if (!gh_view_has_sites(&summed.merged))
            summed.merged = *view;
    }
    struct gh_view_site *merged = xcalloc(ledger_count, sizeof *merged);
    for (size_t i = 0; i < ledger_count; i++)
        merged[i] = ledgers[i].merged;
    qsort(merged, ledger_count, sizeof *merged, gh_most_resident_first);
    summed.merged.sites = merged;
    summed.merged.site_count = ledger_count;
    free(ledgers);
    gh_key_table_free(&stacks);
    return summed;
}

static int by_id(const void *left, const void *right) {
    int64_t a = (*(const struct gh_view *const *)left)->process->id,
            b = (*(const struct gh_view *const *)right)->process->id;
    return (a > b) - (a < b);
}

static int highest_first(const void *left, const void *right) {
    uint64_t a = gh_or_zero((*(const struct gh_view_process *const *)left)->peak_bytes);
    uint64_t b = gh_or_zero((*(const struct gh_view_process *const *)right)->peak_bytes);
    return (a < b) - (a > b);
}

struct gh_summed gh_sum_service(const struct gh_service *service, bool at_peaks) {
    const struct gh_viewer *viewer = service->view->viewer;
    const struct gh_view *views[MOST_SUMMED + 1] = {service->view};
    size_t count = viewer->live ? 1 : 0, viewer_count = 0;
    for (size_t i = 0; viewer->live && i < viewer->tree->count && count < MOST_SUMMED; i++)
        if (viewer->tree->members[i].view)
            views[count++] = viewer->tree->members[i].view;

    size_t listed_count = at_peaks ? viewer->process_count : service->member_count;
    const struct gh_view_process **listed =
        (const struct gh_view_process **)xcalloc(listed_count, sizeof(void *));
    for (size_t i = 0; i < listed_count; i++)
        listed[i] = at_peaks ? &viewer->processes[i] : service->members[i].process;
    qsort((void *)listed, listed_count, sizeof(void *), highest_first);
    struct gh_viewer **viewers = (struct gh_viewer **)xcalloc(MOST_SUMMED, sizeof(void *));
    for (size_t i = 0; viewer->recording && i < GH_MIN(listed_count, (size_t)MOST_SUMMED); i++) {
        struct gh_viewer *other = viewers[viewer_count++] = gh_viewer_borrow(viewer);
        struct gh_view_error error;
        gh_recorded_select(other, listed[i]);
        views[count] = gh_viewer_load(
            other, listed[i],
            at_peaks ? GH_VIEW_PEAK : gh_nearest_moment(&other->timeline, service->sum.time_ms), &error);
        count += views[count] != NULL;
    }
    free((void *)listed);
    if (viewer->recording)
        qsort((void *)views, count, sizeof(void *), by_id);
    if (count == 0)
        views[count++] = service->view;
    struct gh_summed summed = gh_sum_views(views, count);
    summed.viewers = viewers;
    summed.viewer_count = viewer_count;
    return summed;
}

void gh_summed_free(struct gh_summed *summed) {
    for (size_t i = 0; i < summed->count; i++)
        free((void *)summed->copies[i].sites);
    for (size_t i = 0; i < summed->viewer_count; i++)
        gh_viewer_close(summed->viewers[i]);
    free((void *)summed->merged.sites);
    free((void *)summed->views);
    free((void *)summed->viewers);
    free(summed->copies);
}
