/* Explains an out-of-memory kill: what the cgroup was charged for, who was allocating, and what went unseen.
 */
#include "cli/analysis/findings.h"

#define LEAST_BYTES (4 * GH_MIB)
enum { LATELY_MS = 2000 };

char *gh_charge_words(const struct gh_cgroup *cgroup) {
    if (!gh_is_measured(cgroup->anonymous_bytes))
        return xstrdup("");
    return xasprintf("%s for processes, %s of page cache, %s of tmpfs and shared memory, %s for the kernel",
                     gh_size_words(cgroup->anonymous_bytes).text,
                     gh_size_words(cgroup->page_cache_bytes).text, gh_size_words(cgroup->tmpfs_bytes).text,
                     gh_size_words(cgroup->kernel_bytes).text);
}

/* The kernel drops such pages before it kills. */
static bool is_page_cache(const struct gh_view *last, const struct gh_site *site) {
    return gh_site_parts(last, site) == 1U << GH_PART_FILES;
}

static uint64_t sampled_bytes(const struct gh_view *last, const struct gh_history_point *point) {
    uint64_t bytes = 0;
    for (const struct gh_view_site *site = last->sites; site < last->sites + last->site_count; site++)
        if (site->totals.id < point->site_count && !is_page_cache(last, &site->totals))
            bytes += point->resident_bytes[site->totals.id];
    return bytes;
}

/* The heap, and the parts in which mappings take memory that the kernel cannot drop. */
static uint64_t allocated_part(const struct gh_rss *rss) {
    return gh_or_zero(rss->heap_bytes) + gh_or_zero(rss->parts[GH_PART_OTHER_ANONYMOUS]) +
           gh_or_zero(rss->parts[GH_PART_SHARED]);
}

/* The latest point at which that was clearly smaller, provided that it was still rising when the sites
 * were last read. Otherwise the last code to allocate may have finished long before. */
static const struct gh_history_point *before_last_rise(const struct gh_view *last) {
    const struct gh_timeline *timeline = &last->viewer->timeline;
    const struct gh_history_point *end = &timeline->history[timeline->history_count - 1];
    if (last->tick_count == 0)
        return NULL;
    const struct gh_tick *before = NULL, *then = NULL;
    for (const struct gh_tick *tick = last->ticks;
         tick < last->ticks + last->tick_count && tick->time_ms <= end->time_ms + 1; tick++) {
        before = !before || tick->time_ms + LATELY_MS <= end->time_ms ? tick : before;
        then = tick;
    }
    if (!then || allocated_part(&then->rss) < allocated_part(&before->rss) + GH_MIB)
        return NULL;
    uint64_t end_bytes = sampled_bytes(last, end);
    for (size_t i = timeline->history_count - 1; i-- > 0;)
        if (sampled_bytes(last, &timeline->history[i]) + LEAST_BYTES <= end_bytes)
            return &timeline->history[i];
    return NULL;
}

/* Leaves the stacks that gained in the group that gained most, and gives that group, or NULL. */
static const struct gh_site_group *find_gainer(const struct gh_view *last, struct gh_site_groups *groups,
                                               const struct gh_history_point *before, uint64_t *most_bytes) {
    const struct gh_site_group *best = NULL;
    for (struct gh_site_group *group = groups->items; before && group < groups->items + groups->count;
         group++) {
        uint64_t gained_bytes = 0;
        size_t kept = 0;
        for (size_t i = 0; i < group->site_count; i++) {
            const struct gh_site *site = &group->sites[i]->totals;
            if (is_page_cache(last, site))
                continue;
            uint64_t bytes =
                gh_minus_or_zero(gh_site_held_bytes(site),
                                 site->id < before->site_count ? before->resident_bytes[site->id] : 0);
            gained_bytes += bytes;
            if (bytes > 0)
                group->sites[kept++] = group->sites[i];
        }
        group->site_count = kept;
        if (gained_bytes > *most_bytes) {
            best = group;
            *most_bytes = gained_bytes;
        }
    }
    return best;
}

/* By the kernel's mark for the process, or by the room that the group still had. */
static uint64_t unseen_bytes(const struct gh_view *last) {
    const struct gh_cgroup *cgroup = &last->snapshot->cgroup;
    const struct gh_timeline *timeline = &last->viewer->timeline;
    uint64_t seen_bytes = last->snapshot->rss.total_bytes;
    for (size_t i = 0; i < last->tick_count &&
                       last->ticks[i].time_ms <= timeline->history[timeline->history_count - 1].time_ms + 1;
         i++)
        seen_bytes = last->ticks[i].rss.total_bytes;
    uint64_t since_bytes = gh_minus_or_zero(last->snapshot->rss.total_bytes, seen_bytes);
    uint64_t by_mark =
        gh_minus_or_zero(gh_or_zero(last->process->high_water_bytes), gh_or_zero(last->process->peak_bytes));
    uint64_t by_room =
        gh_minus_or_zero(gh_or_zero(cgroup->limit_bytes),
                         gh_minus_or_zero(cgroup->current_bytes, gh_or_zero(cgroup->page_cache_bytes)));
    return since_bytes + GH_MAX(by_mark, cgroup->throttles ? 0 : by_room);
}

void gh_find_kill(const struct gh_view *last) {
    if (!last->process->oom_killed)
        return;
    const struct gh_cgroup *cgroup = &last->snapshot->cgroup;
    const struct gh_history_point *before = before_last_rise(last);
    struct gh_site_groups groups = gh_group_sites(last, GH_BY_RESIDENT);
    uint64_t gained_bytes = 0;
    const struct gh_site_group *gainer = find_gainer(last, &groups, before, &gained_bytes);
    bool is_tmpfs = gh_or_zero(cgroup->tmpfs_bytes) > gh_or_zero(cgroup->current_bytes) / 2;
    char *name = gainer ? gh_site_name(gainer->sites[0]) : NULL, *charge = gh_charge_words(cgroup);
    char *cause = gainer ? xasprintf("; the last code seen allocating was %s", name) : xstrdup("");
    char *evidence = gainer ? xasprintf("That had gained %s since %s. ", gh_size_words(gained_bytes).text,
                                        gh_duration_words(before->time_ms).text)
                            : xstrdup("");
    char *group = xasprintf(
        "At the last reading it had %s resident, and its cgroup was charged %s%s%s%s%s. Another %s came "
        "after that, unseen.",
        gh_size_words(last->snapshot->rss.total_bytes).text, gh_size_words(cgroup->current_bytes).text,
        gh_is_measured(cgroup->limit_bytes) ? " of its " : "",
        gh_is_measured(cgroup->limit_bytes) ? gh_size_words(cgroup->limit_bytes).text : "",
        *charge ? ": " : "", charge, gh_size_words(unseen_bytes(last)).text);
    struct gh_timeline *timeline = &last->viewer->timeline;
    *GH_APPEND(timeline->trends, timeline->trend_count, timeline->trend_capacity) = (struct gh_trend){
        .finding = gh_finding_at(
            last, gainer, GH_BY_RESIDENT,
            (struct gh_finding){
                .kind = "out_of_memory",
                .title = xasprintf(
                    "The kernel killed it for lack of memory%s%s.",
                    is_tmpfs ? ", with most of the cgroup's charge in tmpfs and shared memory" : "", cause),
                .evidence = concat(evidence, group,
                                   last->process->ending == GH_ENDING_GONE
                                       ? " The kernel does not say whom it kills: this process was the first "
                                         "to go when it counted a kill."
                                       : "",
                                   NULL),
                .advice =
                    xstrdup(is_tmpfs ? "Look for files in /dev/shm or another tmpfs, and in /proc/PID/fd for "
                                       "memfd and deleted ones. They count against the limit, and not in RSS."
                                     : "Bound what was growing, or raise the limit. What holds the most need "
                                       "not be what grew at the end."),
                .bytes = last->snapshot->rss.total_bytes,
                .is_fatal = true})};
    free(group);
    free(evidence);
    free(cause);
    free(charge);
    free(name);
    gh_site_groups_free(&groups);
}
