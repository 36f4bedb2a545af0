/* The text report and the summary of a run, put together from their sections. */
#include "cli/outputs/report/text.h"

#include "cli/probes/fields/fields.h"

enum { MAX_CLASSES = 8, MAX_LISTED = 8, MAX_IN_SUMMARY = 3, MAX_MEMBERS = 5 };

static void print_ending(FILE *out, const struct gh_view_process *process) {
    const char *signal_name = process->status > 0 ? sigabbrev_np(process->status) : NULL;
    if (process->oom_killed)
        fputs("The kernel killed it for lack of memory (an out-of-memory kill).\n", out);
    else if (process->ending == GH_ENDING_SIGNAL && signal_name)
        fprintf(out, "It was killed by SIG%s.\n", signal_name);
    else if (process->ending == GH_ENDING_SIGNAL)
        fprintf(out, "It was killed by signal %d.\n", process->status);
    else if (process->ending == GH_ENDING_EXIT && process->status > 0)
        fprintf(out, "It exited with status %d.\n", process->status);
    else if (process->ending == GH_ENDING_EXEC)
        fputs("It went on to run another program.\n", out);
}

static int highest_first(const void *left, const void *right) {
    const struct gh_view_process *a = left, *b = right;
    uint64_t a_bytes = gh_or_zero(gh_known_peak(a)), b_bytes = gh_or_zero(gh_known_peak(b));
    return a_bytes != b_bytes ? (a_bytes < b_bytes) - (a_bytes > b_bytes) : (a->id > b->id) - (a->id < b->id);
}

/* A process that could not be read may be the one that matters, so the first of them is always named. */
static void print_other_processes(FILE *out, const struct gh_view *view, size_t limit) {
    size_t count;
    const struct gh_view_process *all = gh_viewer_processes(view->viewer, &count);
    if (count < 2)
        return;
    struct gh_view_process *sorted = xmemdup(all, count * sizeof *all, count * sizeof *all);
    qsort(sorted, count, sizeof *sorted, highest_first);
    fprintf(out, "\nOther processes by peak (%zu; --pid N chooses one)\n", count - 1);
    size_t shown = 0;
    bool has_explained = false;
    for (const struct gh_view_process *process = sorted; process < sorted + count; process++) {
        bool explains = process->unreadable && !has_explained;
        if (process->id == view->process->id || (shown >= limit && !explains && !process->oom_killed))
            continue;
        char *command = gh_process_title(process);
        fprintf(out, "  %9s  pid %-7d %s%s%s\n", gh_size_words(gh_known_peak(process)).text, process->pid,
                command, process->ending == GH_ENDING_EXEC ? " (until exec)" : "",
                process->oom_killed ? " (killed for lack of memory)" : "");
        free(command);
        if (explains)
            gh_print_wrapped(out, "             ", "%s", process->unreadable);
        has_explained |= explains;
        shown++;
    }
    free(sorted);
}

static void print_moments(FILE *out, const struct gh_view *view) {
    if (view->moment_count < 2)
        return;
    fputs("\nMoments (--at WHEN chooses one)\n", out);
    size_t marks = 0;
    for (const struct gh_view_moment *moment = view->moments; moment < view->moments + view->moment_count;
         moment++) {
        bool shows_label = moment->label && ++marks <= MAX_LISTED;
        if (!shows_label && !moment->is_peak && !moment->is_end)
            continue;
        char *label = gh_safe_text(moment->label ? moment->label : "");
        fprintf(out, "  %9s  %12s in %s%s%s%s\n", gh_size_words(moment->total_bytes).text,
                gh_duration_words(moment->time_ms).text, moment->is_peak ? " peak" : "",
                moment->is_end ? " end" : "", moment->label ? " " : "", label);
        free(label);
    }
    if (marks > MAX_LISTED)
        fprintf(out, "  %zu marks in all; --json lists them\n", marks);
}

/* A tree opens with the service, and comes to the view's own process after the findings. */
static void print_opening(FILE *out, const struct gh_service *service) {
    const struct gh_view *view = service->view;
    if (service->is_tree) {
        gh_print_service(out, service, MAX_MEMBERS);
    } else {
        gh_print_headline(out, view);
        print_ending(out, view->process);
    }
    gh_print_notes(out, service);
    gh_print_findings(out, service, true);
    if (service->finding_count == 0 && !service->is_undecided && view->snapshot->books == GH_INSPECT_OK &&
        !view->snapshot->malloc_from[0] && !view->core) {
        fputs("\n  No findings.", out);
        if (!view->moment)
            fprintf(out, " Growth shows only over time: glassheap record %d --duration 30s",
                    view->snapshot->pid);
        fputc('\n', out);
    }
    if (service->is_tree) {
        fputc('\n', out);
        gh_print_headline(out, view);
        print_ending(out, view->process);
    }
}

void gh_print_report(FILE *out, const struct gh_service *service, const struct gh_view *sites,
                     const struct gh_text_options *options) {
    const struct gh_view *view = service->view;
    const struct gh_snapshot *snapshot = view->snapshot;
    bool has_books = snapshot->books == GH_INSPECT_OK;
    if (view->crash) {
        gh_print_crash(out, view->process->name, view->process->pid, view->crash);
        fputc('\n', out);
    }
    print_opening(out, service);
    gh_print_scan(out, view, options);
    fputc('\n', out);
    gh_print_split(out, view, NULL);
    gh_print_holders(out, view);
    fputc('\n', out);
    fprintf(out, "  %-18s %9s", "threads", gh_count_words(snapshot->threads_live).text);
    if (gh_is_measured(snapshot->threads_seen))
        fprintf(out, "  of %s seen", gh_count_words(snapshot->threads_seen).text);
    fputc('\n', out);
    gh_print_kernel_figures(out, view, NULL);
    if (sites != view)
        fputs("\nThe sites are summed over all processes, with what they inherited counted once.\n", out);
    if (sites->snapshot->books == GH_INSPECT_OK)
        gh_print_sites(out, sites, options);
    gh_print_mappings(out, view, options->site_limit);
    if (has_books) {
        gh_print_classes(out, &snapshot->heap, MAX_CLASSES);
        gh_print_large_blocks(out, &snapshot->heap.large);
    }
    gh_print_working_set_summary(out, view->working_set);
    gh_print_structs(out, view->structs, json_is_object(json_object_get(view->working_set, "misses")));
    print_moments(out, view);
    print_other_processes(out, view, MAX_LISTED);
}

static void print_summary(FILE *out, const struct gh_view *peak) {
    const struct gh_view *end = gh_view_open_moment(peak, peak->moment_count - 1);
    struct gh_service *service = gh_service_open(peak);
    bool opens_with_findings =
        service->is_tree || (service->finding_count > 0 && service->findings[0].is_fatal);
    if (service->is_tree) {
        fputc('\n', out);
        gh_print_service(out, service, MAX_IN_SUMMARY);
    }
    if (opens_with_findings)
        gh_print_findings(out, service, false);
    fputc('\n', out);
    gh_print_headline(out, peak);
    fputc('\n', out);
    gh_print_split(out, peak, end);
    fputc('\n', out);
    gh_print_kernel_figures(out, peak, end);
    gh_print_holders(out, peak);
    if (!opens_with_findings)
        gh_print_findings(out, service, false);
    gh_print_notes(out, service);
    gh_service_close(service);
    gh_print_scan(out, peak, &(struct gh_text_options){.site_limit = MAX_IN_SUMMARY});
    if (end)
        gh_print_working_set_summary(out, end->working_set);
    print_other_processes(out, peak, MAX_IN_SUMMARY);
    fputc('\n', out);
    gh_view_close_moment(end);
}

bool gh_print_run_summary(struct gh_recording *recording, FILE *out) {
    struct gh_view_error error;
    struct gh_viewer *viewer = gh_viewer_of_recording(recording, &error);
    const struct gh_view *peak = viewer ? gh_viewer_load_at(viewer, 0, NULL, &error) : NULL;
    if (peak)
        print_summary(out, peak);
    else
        gh_view_fail(&error);
    gh_viewer_close(viewer);
    return peak != NULL;
}
