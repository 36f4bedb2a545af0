#include "cli/analysis/service.h"

#include "cli/analysis/findings.h"
#include "cli/analysis/fleet.h"
#include "inspect/root.h"

#include <math.h>
#include <string.h>

enum { MOST_LIVE_MEMBERS = 64, MOST_AT_A_MOMENT = 64 };
enum { SHORTEST_TREND_MS = 400, LONGEST_END_MS = 1000, SUDDEN_END_MS = 3000 };
enum { NOTICED_MS = 100 }; /* for the recorder to see a start or an end */

static void add_note(struct gh_service *service, char *text) {
    *GH_APPEND(service->notes, service->note_count, service->note_capacity) = text;
}

static void take_findings(struct gh_findings *all, const struct gh_view *view) {
    size_t count = 0;
    struct gh_finding *found = gh_view_findings(view, &count);
    for (size_t i = 0; i < count; i++)
        gh_findings_add(all, found[i]);
    free(found);
}

static double anonymous_bytes(const struct gh_tick *tick) {
    return (double)tick->rss.total_bytes - (double)gh_or_zero(tick->rss.parts[GH_PART_FILES]) -
           (double)gh_or_zero(tick->rss.parts[GH_PART_SHARED]);
}

static struct gh_service_member member_of(const struct gh_view_process *process,
                                          const struct gh_tick *earlier, const struct gh_tick *now) {
    uint64_t span_ms = gh_minus_or_zero(now->time_ms, earlier->time_ms);
    return (struct gh_service_member){
        .process = process,
        .rss_bytes = now->rss.total_bytes,
        .private_bytes = now->private_bytes,
        .anonymous_bytes = anonymous_bytes(now),
        .bytes_per_second = span_ms >= SHORTEST_TREND_MS
                                ? (anonymous_bytes(now) - anonymous_bytes(earlier)) * 1000 / (double)span_ms
                                : NAN};
}

/* ---- A running process ---- */

static void add_live_view(struct gh_service *service, struct gh_findings *findings,
                          const struct gh_view *view) {
    const struct gh_tick *last = &view->ticks[view->tick_count - 1];
    struct gh_service_member *member = &service->members[service->member_count++];
    *member = member_of(view->process, &view->ticks[(view->tick_count - 1) / 2], last);
    member->live_view = view;
    take_findings(findings, view);
}

static void read_live(struct gh_service *service, struct gh_findings *findings) {
    struct gh_viewer *viewer = service->view->viewer;
    if (!viewer->tree) {
        viewer->tree = xmalloc(sizeof *viewer->tree);
        *viewer->tree = (struct gh_fleet){
            .limit = MOST_LIVE_MEMBERS, .above = service->view, .symbols = gh_live_symbols(viewer->live)};
    }
    const struct gh_fleet *tree = viewer->tree;
    /* Whatever has a core's pid here is no relative of it. */
    if (!service->view->core)
        gh_fleet_refresh(viewer->tree);
    service->root = service->view->process;
    service->name = service->root->name;
    service->is_tree = tree->sum.processes > 1;
    service->sum = service->is_tree ? tree->sum : gh_service_tick_of(service->view->snapshot, 0);
    service->sum.time_ms = service->view->snapshot->uptime_ms;
    service->members = xcalloc(tree->count + 1, sizeof *service->members);
    add_live_view(service, findings, service->view);
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].view)
            add_live_view(service, findings, tree->members[i].view);
    if (tree->omitted > 0)
        add_note(service,
                 xasprintf("%zu more processes count in the sum, but were not searched for findings.",
                           tree->omitted));
}

/* ---- A recording ---- */

/* Whether RSS rose far less than the sum. A process that has ended is taken to have had an even share, or as
 * much as the largest that was seen to end then. */
static bool has_only_copied(const struct gh_viewer *viewer, const struct gh_service_tick *before,
                            const struct gh_service_tick *after) {
    double rss_bytes = (double)gh_or_zero(before->rss_bytes),
           each_bytes = rss_bytes / (double)before->processes;
    double ended = (double)before->processes - (double)after->processes;
    for (const struct gh_view_process *process = viewer->processes;
         ended > 0 && process < viewer->processes + viewer->process_count; process++) {
        struct gh_tick then;
        if (process->last_ms >= before->time_ms && process->last_ms <= after->time_ms + NOTICED_MS &&
            gh_recording_tick_at(viewer->recording, (uint64_t)process->id, before->time_ms, &then))
            each_bytes = GH_MAX(each_bytes, (double)then.rss.total_bytes);
    }
    double new_bytes = (double)after->rss_bytes - (rss_bytes - ended * each_bytes);
    return ended < 0.4 * (double)before->processes &&
           new_bytes < (double)gh_minus_or_zero(after->pss_bytes, before->pss_bytes) / 4;
}

/* Workers that free their objects as they exit first copy the pages that they shared, so the sum rises while
 * their RSS falls, or so shortly before the end that no fall is seen. Gives the last tick before such a rise
 * at the end of the run, or else the peak. */
static const struct gh_service_tick *before_shutdown(const struct gh_service *service,
                                                     const struct gh_service_tick *peak) {
    const struct gh_service_tick *first = service->ticks, *fullest = peak;
    uint64_t end_ms = first[service->tick_count - 1].time_ms, from_ms = end_ms / 4 * 3;
    if (service->root->ending == GH_ENDING_RUNNING || service->root->oom_killed)
        return peak;
    for (const struct gh_service_tick *tick = peak; tick > first && tick->time_ms >= from_ms; tick--)
        if (gh_or_zero(tick->rss_bytes) > fullest->rss_bytes && tick->processes == peak->processes)
            fullest = tick;
    bool has_freed = peak->rss_bytes < fullest->rss_bytes / 10 * 9;
    uint64_t low_bytes = peak->pss_bytes / 10 * 9;
    const struct gh_service_tick *tick = has_freed ? fullest : peak;
    while (tick > first && tick[-1].time_ms >= from_ms && tick[-1].processes >= peak->processes &&
           (tick[-1].pss_bytes < tick->pss_bytes - tick->pss_bytes / 50 ||
            (!has_freed && tick->pss_bytes >= low_bytes)))
        tick--;
    bool is_sudden =
        tick->time_ms + SUDDEN_END_MS >= end_ms && has_only_copied(service->view->viewer, tick, peak);
    return (has_freed || is_sudden) && tick->pss_bytes < low_bytes ? tick : peak;
}

static bool has_any_come_or_gone(const struct gh_viewer *viewer, uint64_t from_ms, uint64_t to_ms) {
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++)
        if ((process->first_ms > from_ms && process->first_ms <= to_ms) ||
            (process->last_ms >= from_ms && process->last_ms <= to_ms))
            return true;
    return false;
}

static void choose_sum(struct gh_service *service) {
    const struct gh_view_moment *moment = service->view->moment;
    const struct gh_service_tick *peak = NULL, *then = NULL;
    uint64_t time_ms =
        service->view->asked_ms && service->is_tree ? service->view->asked_ms : moment->time_ms;
    for (size_t at = 0; at < service->tick_count; at++) {
        const struct gh_service_tick *tick = &service->ticks[at];
        if (gh_is_measured(tick->pss_bytes) && (!peak || tick->pss_bytes >= peak->pss_bytes))
            peak = tick;
        then = !then || tick->time_ms <= time_ms ? tick : then;
    }
    /* A moment's own sum comes just before it. An asked time may be nearer to the next. */
    if (service->view->asked_ms && then && then + 1 < service->ticks + service->tick_count &&
        then->time_ms + then[1].time_ms < 2 * time_ms &&
        !has_any_come_or_gone(service->view->viewer, time_ms, then[1].time_ms + NOTICED_MS))
        then++;
    service->peak_pss_bytes = peak ? peak->pss_bytes : GH_UNMEASURED;
    const struct gh_service_tick *running = peak && service->is_tree ? before_shutdown(service, peak) : peak;
    service->running_tick_count =
        running != peak ? (size_t)(running - service->ticks) + 1 : service->tick_count;
    if (service->view->speaks_for_run && peak && service->is_tree) {
        then = running;
        if (then != peak)
            add_note(service,
                     xasprintf("The peak of %s came %s in, as processes that were ending copied the pages "
                               "that they had shared. The service is shown as it ran before that.",
                               gh_size_words(peak->pss_bytes).text, gh_duration_words(peak->time_ms).text));
    }
    if (then)
        service->sum = *then;
    else
        service->sum = (struct gh_service_tick){.time_ms = moment->time_ms,
                                                .processes = GH_UNMEASURED,
                                                .unread_processes = GH_UNMEASURED,
                                                .pss_bytes = GH_UNMEASURED,
                                                .rss_bytes = GH_UNMEASURED,
                                                .cgroup = service->view->snapshot->cgroup};
}

/* An end is noticed a moment after the process has lost its memory, and its place in the sum. */
static void drop_the_ending(struct gh_service *service) {
    while (service->member_count > service->sum.processes) {
        struct gh_service_member *end = service->members + service->member_count, *first = NULL;
        for (struct gh_service_member *member = service->members; member < end; member++) {
            const struct gh_view_process *process = member->process;
            if (process->ending != GH_ENDING_RUNNING && process->ending != GH_ENDING_EXEC &&
                process->last_ms <= service->sum.time_ms + LONGEST_END_MS &&
                (!first || process->last_ms < first->process->last_ms))
                first = member;
        }
        if (!first)
            return;
        memmove(first, first + 1, (size_t)(end - first - 1) * sizeof *first);
        service->member_count--;
    }
}

/* The reading that a sum belongs to is stored a moment after it. One that comes a little later still may show
 * a fall that the sum does not. */
static bool find_tick_of_sum(const struct gh_service *service, uint64_t process_id, struct gh_tick *tick) {
    enum { AT_ONCE_MS = 2, SOON_MS = 20, LATEST_MS = 1000 };
    struct gh_recording *recording = service->view->viewer->recording;
    uint64_t time_ms = service->sum.time_ms, sum_bytes = gh_or_zero(service->sum.rss_bytes);
    struct gh_tick next;
    bool has_earlier = gh_recording_tick_at(recording, process_id, time_ms, tick);
    if (!gh_recording_tick_after(recording, process_id, time_ms, &next) ||
        next.time_ms > time_ms + (has_earlier ? SOON_MS : LATEST_MS))
        return has_earlier;
    bool may_fall_later = has_earlier && next.time_ms > time_ms + AT_ONCE_MS &&
                          next.rss.total_bytes < tick->rss.total_bytes &&
                          tick->rss.total_bytes <= sum_bytes + sum_bytes / 50;
    if (!has_earlier || (tick->time_ms < time_ms && !may_fall_later))
        *tick = next;
    return true;
}

void gh_list_recorded_members(struct gh_service *service) {
    const struct gh_viewer *viewer = service->view->viewer;
    uint64_t time_ms = service->sum.time_ms;
    service->members = xcalloc(viewer->process_count, sizeof *service->members);
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        bool was_replaced = false;
        for (const struct gh_view_process *next = process + 1;
             process->ending == GH_ENDING_EXEC && next < viewer->processes + viewer->process_count; next++)
            was_replaced |= next->pid == process->pid && next->first_ms <= time_ms;
        /* An entry ends at its last reading when the process calls exec. */
        if (process->first_ms > time_ms || was_replaced ||
            (process->last_ms < time_ms && process->ending != GH_ENDING_EXEC &&
             process->ending != GH_ENDING_RUNNING))
            continue;
        struct gh_tick earlier, now;
        uint64_t id = (uint64_t)process->id;
        if (!find_tick_of_sum(service, id, &now))
            continue;
        /* Half of its life so far: the last reading may be too old to say how it grows now. */
        if (!gh_recording_tick_at(viewer->recording, id, (process->first_ms + time_ms) / 2, &earlier))
            earlier = now;
        service->members[service->member_count++] = member_of(process, &earlier, &now);
    }
    drop_the_ending(service);
}

static void find_in_recording(struct gh_service *service, struct gh_findings *findings) {
    const struct gh_view *view = service->view;
    struct gh_viewer *viewer = view->viewer, *other = gh_viewer_borrow(viewer);
    take_findings(findings, view);
    bool is_too_soon = gh_is_too_soon_to_tell(view);
    struct gh_set_aside set_aside = {0};
    gh_keep_larger(&set_aside, &viewer->timeline.set_aside);
    if (view->speaks_for_run && viewer->process_count > 1) {
        gh_viewer_find_all(viewer);
        gh_keep_larger(&set_aside, &viewer->set_aside);
        for (size_t i = 0; i < viewer->finding_count; i++)
            if (viewer->findings[i].process_id != view->process->id)
                gh_findings_add(findings, gh_finding_copy(&viewer->findings[i]));
    }
    for (size_t i = 0; i < GH_MIN(service->member_count, (size_t)MOST_AT_A_MOMENT); i++) {
        const struct gh_view_process *process = service->members[i].process;
        if (process == view->process ||
            (view->speaks_for_run && (findings->count > 0 || !(service->members[i].bytes_per_second > 0))))
            continue;
        struct gh_view_error error;
        gh_recorded_select(other, process);
        const struct gh_view *then =
            gh_viewer_load(other, process, gh_nearest_moment(&other->timeline, service->sum.time_ms), &error);
        if (then && !view->speaks_for_run)
            take_findings(findings, then);
        gh_recorded_read_history(other);
        gh_keep_larger(&set_aside, &other->timeline.set_aside);
        is_too_soon |= then && gh_is_too_soon_to_tell(then);
    }
    gh_viewer_close(other);
    gh_find_growing_charge(findings, service);
    char *doubt = gh_find_growing_service(findings, service);
    if (set_aside.note) {
        free(doubt);
        doubt = xstrdup(set_aside.note);
    } else if (is_too_soon) {
        free(doubt);
        doubt =
            xstrdup("Too short to tell: memory was still growing at the end, but so brief a run cannot tell "
                    "a leak from start-up. Record for 30 s or more.");
    }
    free(set_aside.note);
    service->is_undecided = doubt && findings->count == 0;
    if (service->is_undecided)
        add_note(service, doubt);
    else
        free(doubt);
}

static void note_unfinished(struct gh_service *service) {
    const struct gh_service_tick *last =
        service->tick_count ? &service->ticks[service->tick_count - 1] : &service->sum;
    char *text = xasprintf(
        "The recording is unfinished: its recorder was killed or is still running, and it stops at %s.",
        gh_duration_words(gh_recording_info(service->view->viewer->recording)->duration_ms).text);
    if (gh_is_measured(last->cgroup.limit_bytes)) {
        char *kinds = gh_charge_words(&last->cgroup);
        char *charge = xasprintf(" The cgroup was then charged %s of its limit of %s%s%s.",
                                 gh_size_words(last->cgroup.current_bytes).text,
                                 gh_size_words(last->cgroup.limit_bytes).text, *kinds ? ": " : "", kinds);
        text = reconcat(text, text, charge, NULL);
        free(charge);
        free(kinds);
    }
    add_note(service, text);
}

static void note_other_allocators(struct gh_service *service) {
    const struct gh_snapshot *snapshot = service->view->snapshot;
    char *ahead = gh_safe_text(snapshot->malloc_from), *replaced = gh_safe_text(snapshot->malloc_replaced);
    if (*ahead)
        add_note(
            service,
            xasprintf("Process %d has its own malloc, in %s. Blocks that it does not pass on to glassheap "
                      "count as other anonymous memory, without sites or checks; to see them, build and "
                      "run the program without that allocator.",
                      snapshot->pid, strcmp(ahead, GH_THE_PROGRAM) == 0 ? "the program" : ahead));
    else if (*replaced)
        add_note(service,
                 xasprintf("In process %d glassheap replaced the malloc of %s. The heap's figures are "
                           "glassheap's, and that allocator's own statistics lack these blocks.",
                           snapshot->pid, replaced));
    free(ahead);
    free(replaced);
}

static int most_private_first(const void *left, const void *right) {
    const struct gh_service_member *a = left, *b = right;
    uint64_t a_bytes = gh_is_measured(a->private_bytes) ? a->private_bytes : a->rss_bytes;
    uint64_t b_bytes = gh_is_measured(b->private_bytes) ? b->private_bytes : b->rss_bytes;
    return a_bytes != b_bytes ? (a_bytes < b_bytes) - (a_bytes > b_bytes) : a->process->pid - b->process->pid;
}

static void read_recorded(struct gh_service *service, struct gh_findings *findings) {
    const struct gh_viewer *viewer = service->view->viewer;
    service->root = service->view->process;
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        service->root = process->is_root ? process : service->root;
        service->is_tree |= process->pid != viewer->processes->pid;
    }
    service->tick_count = gh_recording_service_ticks(viewer->recording, &service->ticks);
    service->finished = gh_recording_info(viewer->recording)->finished;
    choose_sum(service);
    service->name = service->root->name;
    /* A shell makes way for its last command. */
    for (const struct gh_view_process *process = viewer->processes; process <= service->root; process++)
        if (process->is_root && process->first_ms <= service->sum.time_ms)
            service->name = process->name;
    gh_list_recorded_members(service);
    qsort(service->members, service->member_count, sizeof *service->members, most_private_first);
    if (!service->finished)
        note_unfinished(service);
    uint64_t marks_skipped = gh_or_zero(gh_recording_info(viewer->recording)->marks_skipped);
    if (marks_skipped > 0)
        add_note(service, xasprintf("The recording lacks %s: the process could not be read or had stopped "
                                    "waiting, or the file had no room.",
                                    gh_count_of_words(marks_skipped, "mark").text));
    if (service->is_tree && service->tick_count == 0)
        add_note(service, xstrdup("This recording has no sum over its processes; record again for one."));
    find_in_recording(service, findings);
}

struct gh_service *gh_service_open(const struct gh_view *view) {
    struct gh_service *service = xmalloc(sizeof *service);
    *service = (struct gh_service){.view = view, .peak_pss_bytes = GH_UNMEASURED, .finished = true};
    struct gh_findings findings = {0};
    if (view->moment) {
        read_recorded(service, &findings);
    } else {
        read_live(service, &findings);
        qsort(service->members, service->member_count, sizeof *service->members, most_private_first);
    }
    if (view->core)
        gh_note_core(service);
    note_other_allocators(service);
    gh_findings_sort(&findings);
    service->findings = findings.items;
    service->finding_count = findings.count;
    if (gh_or_zero(service->sum.unread_processes))
        add_note(service, xasprintf("The sum leaves out %s of the processes, which could not be read.",
                                    gh_count_words(service->sum.unread_processes).text));
    return service;
}

void gh_service_close(struct gh_service *service) {
    for (size_t i = 0; i < service->note_count; i++)
        free(service->notes[i]);
    free((void *)service->notes);
    free(service->members);
    gh_findings_free(service->findings, service->finding_count);
    free(service);
}

bool gh_is_master(const struct gh_service *service, const struct gh_view_process *process) {
    for (size_t i = 0; i < service->member_count; i++) {
        const struct gh_view_process *other = service->members[i].process;
        if (other->parent_pid == process->pid && strcmp(other->command, process->command) == 0)
            return true;
    }
    return false;
}

const struct gh_view_process *gh_finding_process(const struct gh_service *service,
                                                 const struct gh_finding *finding) {
    const struct gh_viewer *viewer = service->view->viewer;
    for (size_t i = 0; viewer->recording && i < viewer->process_count; i++)
        if (viewer->processes[i].id == finding->process_id)
            return &viewer->processes[i];
    for (size_t i = 0; i < service->member_count; i++)
        if (service->members[i].process->pid == finding->pid)
            return service->members[i].process;
    return NULL;
}
