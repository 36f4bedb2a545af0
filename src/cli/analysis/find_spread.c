/* Finds growth that no one process shows: in the sum over the tree, and in what only the cgroup is charged.
 */
#include "cli/analysis/findings.h"

#define LEAST_BYTES (16 * GH_MIB)

/* One figure of the service's ticks. */
struct series {
    struct gh_curve curve;
    struct gh_growth growth;
    const struct gh_service_tick *from, *middle, *to; /* of the growth */
    double gained;
};

static bool series_grows(struct series *series, const struct gh_service *service, size_t offset) {
    const struct gh_service_tick *ticks = service->ticks, *last = ticks + service->running_tick_count - 1;
    const struct gh_service_tick *chosen[GH_CURVE_POINTS] = {0};
    struct gh_curve *curve = &series->curve;
    uint64_t gap_ms = (last->time_ms - ticks->time_ms) / (GH_CURVE_POINTS - 2) + 1, due_ms = 0;
    for (const struct gh_service_tick *tick = ticks; tick <= last && curve->count < GH_CURVE_POINTS; tick++) {
        uint64_t bytes = *(const uint64_t *)((const char *)tick + offset);
        if (!gh_is_measured(bytes) || (tick->time_ms < due_ms && tick != last))
            continue;
        due_ms = tick->time_ms + gap_ms;
        chosen[curve->count] = tick;
        curve->points[curve->count++] = (struct gh_curve_point){
            .time_ms = (double)tick->time_ms, .busy_ms = (double)tick->time_ms, .bytes = (double)bytes};
    }
    if (curve->count == 0 || !gh_curve_grows(curve, &series->growth))
        return false;
    series->from = chosen[series->growth.from];
    series->middle = chosen[(series->growth.from + series->growth.to) / 2];
    series->to = chosen[series->growth.to];
    series->gained = series->growth.last_bytes - series->growth.first_bytes;
    return true;
}

/* Takes over `cause`, which may be NULL. */
static void add_finding(struct gh_findings *findings, const struct gh_service *service,
                        const struct series *series, const char *kind, const char *subject, char *cause,
                        const char *advice) {
    double bytes_per_ms = series->gained / (double)GH_MAX(series->to->time_ms - series->from->time_ms, 1U);
    char *title = gh_growth_title(subject, bytes_per_ms, (uint64_t)series->growth.last_bytes);
    gh_findings_add(
        findings,
        gh_finding_at(service->view, NULL, GH_BY_LIVE,
                      (struct gh_finding){.kind = kind,
                                          .title = reconcat(title, title, cause ? cause : "", NULL),
                                          .evidence = gh_growth_evidence(&series->curve, &series->growth),
                                          .advice = xstrdup(advice),
                                          .bytes = (uint64_t)series->gained,
                                          .is_of_service = true}));
    free(cause);
}

void gh_find_growing_charge(struct gh_findings *findings, const struct gh_service *service) {
    /* A group without a limit is mostly a whole session or machine, and a little growth may be a neighbour's.
     */
    uint64_t limit_bytes =
        service->tick_count ? service->ticks[service->tick_count - 1].cgroup.limit_bytes : GH_UNMEASURED;
    struct series series = {.curve = {.has_clients = true, .least_bytes = (double)limit_bytes / 10}};
    if (!gh_is_measured(limit_bytes) ||
        !series_grows(&series, service, offsetof(struct gh_service_tick, cgroup.tmpfs_bytes)))
        return;
    /* What processes map is theirs to show. */
    if ((double)gh_or_zero(series.to->pss_bytes) - (double)gh_or_zero(series.from->pss_bytes) <=
        series.gained / 2)
        add_finding(
            findings, service, &series, "growing_charge", "The cgroup's tmpfs and shared memory", NULL,
            "No process maps it, so RSS does not show it. Look for files in /dev/shm or another tmpfs, "
            "and in /proc/PID/fd for memfd and deleted ones.");
}

/* ---- The sum ---- */

/* The tree at one time. */
struct scene {
    struct gh_service service;
    struct gh_summed summed;
};

static void open_scene(struct scene *scene, const struct gh_service *service,
                       const struct gh_service_tick *tick) {
    scene->service = (struct gh_service){.view = service->view, .sum = *tick};
    gh_list_recorded_members(&scene->service);
    scene->summed = gh_sum_service(&scene->service, false);
}

static void close_scene(struct scene *scene) {
    gh_summed_free(&scene->summed);
    free(scene->service.members);
}

/* Who gained anonymous memory, jobs aside. A fixed segment that fills is nobody's gain. */
struct gains {
    double of_newcomers, of_others, largest;
    size_t growers;
};

static struct gains gains_between(const struct scene *before, const struct scene *after) {
    struct gains gains = {0};
    for (const struct gh_service_member *member = after->service.members;
         member < after->service.members + after->service.member_count; member++) {
        const struct gh_service_member *earlier = NULL;
        bool is_job = false;
        for (size_t i = 0; i < before->service.member_count; i++)
            if (before->service.members[i].process == member->process)
                earlier = &before->service.members[i];
        for (size_t i = 0; i < after->summed.count; i++)
            is_job |= after->summed.views[i]->process == member->process &&
                      gh_is_a_batch_job(after->summed.views[i]);
        if (is_job)
            continue;
        double gained = earlier ? member->anonymous_bytes - earlier->anonymous_bytes
                                : GH_MIN((double)gh_or_zero(member->private_bytes), member->anonymous_bytes);
        *(earlier ? &gains.of_others : &gains.of_newcomers) += gained;
        gains.largest = GH_MAX(gains.largest, gained);
        gains.growers += earlier && gained >= 256 * GH_KIB;
    }
    return gains;
}

/* To free: a sentence on the line that gained a third of `gained` over all processes; or NULL. */
static char *name_gainer(const struct scene *before, const struct scene *after, double gained) {
    const struct gh_view *earlier = &before->summed.merged;
    struct gh_site_groups groups = gh_group_sites(&after->summed.merged, GH_BY_RESIDENT);
    double most = gained / 3;
    char *text = NULL;
    for (const struct gh_site_group *group = groups.items;
         group < groups.items + groups.count && (double)gh_site_held_bytes(&group->totals) > most; group++) {
        double bytes = (double)gh_site_held_bytes(&group->totals);
        for (const struct gh_view_site *site = earlier->sites; site < earlier->sites + earlier->site_count;
             site++)
            bytes -= gh_compare_own_frames(site, group->sites[0]) == 0
                         ? (double)gh_site_held_bytes(&site->totals)
                         : 0;
        if (bytes <= most)
            continue;
        char *name = gh_site_name(group->sites[0]);
        free(text);
        text = xasprintf(" The largest share is allocated by %s.", name);
        free(name);
        most = bytes;
    }
    gh_site_groups_free(&groups);
    return text;
}

char *gh_find_growing_service(struct gh_findings *findings, const struct gh_service *service) {
    enum { FEWEST_PROCESSES = 3 };
    struct series series = {
        .curve = {.has_clients = true, .has_ended = service->finished, .least_bytes = LEAST_BYTES}};
    if (!service->is_tree || service->tick_count == 0 ||
        !series_grows(&series, service, offsetof(struct gh_service_tick, pss_bytes)))
        return NULL;
    double explained = 0;
    for (size_t i = 0; i < findings->count; i++)
        explained +=
            strncmp(findings->items[i].kind, "growing_", 8) == 0 ? (double)findings->items[i].bytes : 0;
    if (explained > series.gained / 3)
        return NULL;
    /* The later half is past start-up, in which a service forks its workers and they copy their pages. */
    double late_gain = (double)series.to->pss_bytes - (double)series.middle->pss_bytes;
    struct scene before, after;
    open_scene(&before, service, series.middle);
    open_scene(&after, service, series.to);
    struct gains gains = gains_between(&before, &after);
    double least = GH_MAX(GH_MAX(late_gain, series.gained / 3) / 2, 2 * gains.largest);
    char *note = NULL, *subject = NULL;
    if (series.to->processes >= series.middle->processes + FEWEST_PROCESSES && gains.of_newcomers > least &&
        series_grows(&(struct series){.curve = {.has_clients = true,
                                                .has_ended = service->finished,
                                                .least_bytes = FEWEST_PROCESSES}},
                     service, offsetof(struct gh_service_tick, processes))) {
        add_finding(findings, service, &series, "growing_service", "The service",
                    xasprintf(" Its processes pile up, from %s to %s.",
                              gh_count_words(series.from->processes).text,
                              gh_count_words(series.to->processes).text),
                    "Look for workers that are started and never told to end, or that hang, and for a pool "
                    "with no bound.");
    } else if (gains.of_others > least && gains.growers >= FEWEST_PROCESSES) {
        subject = xasprintf("The service, in %zu processes at once,", gains.growers);
        add_finding(findings, service, &series, "growing_service", subject,
                    name_gainer(&before, &after, gains.of_others),
                    "Each process gains too little to show alone. `glassheap diff FILE@TIME FILE@TIME` sums "
                    "their sites, and a longer recording shows each.");
    } else {
        note =
            xasprintf("The service rose from %s at %s to %s at %s, but none of its processes shows a leak: "
                      "it may be filling shared memory or a cache, or running a job. Record for longer to "
                      "see whether it levels off.",
                      gh_size_words((uint64_t)series.growth.first_bytes).text,
                      gh_duration_words(series.from->time_ms).text,
                      gh_size_words((uint64_t)series.growth.last_bytes).text,
                      gh_duration_words(series.to->time_ms).text);
    }
    free(subject);
    close_scene(&before);
    close_scene(&after);
    return note;
}
