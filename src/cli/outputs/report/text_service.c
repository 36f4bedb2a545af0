/* The opening of a report: the whole tree, and the findings of all its processes. */
#include "cli/analysis/findings.h"
#include "cli/outputs/report/text.h"

#include <math.h>

enum { TITLE_BYTES = 60, CHART_CELLS = 40, MOST_FINDINGS = 10 };

char *gh_process_title(const struct gh_view_process *process) {
    const char *whole = process->command[0] ? process->command : process->name;
    /* The folder of a program says least, and would fill the column. */
    const char *slash = whole[0] == '/' ? memrchr(whole, '/', strcspn(whole, " ")) : NULL;
    char *cut = xstrndup(slash ? slash + 1 : whole, TITLE_BYTES);
    for (size_t length = strlen(cut); length > 0 && cut[length - 1] == ' ';)
        cut[--length] = '\0';
    char *title = gh_safe_text(cut);
    free(cut);
    return title;
}

void gh_print_service_headline(FILE *out, const struct gh_service *service) {
    const struct gh_service_tick *sum = &service->sum;
    const struct gh_view_moment *moment = service->view->moment;
    char *name = gh_safe_text(service->name);
    uint64_t processes = gh_is_measured(sum->processes) ? sum->processes : service->member_count;
    fprintf(out, "%s (%s process%s)", name, gh_count_words(processes).text, processes == 1 ? "" : "es");
    free(name);
    if (gh_is_measured(sum->pss_bytes)) {
        fprintf(out, ": %s", gh_size_words(sum->pss_bytes).text);
        if (moment)
            fprintf(out, "%s, %s in",
                    service->view->speaks_for_run &&
                            (service->is_tree ? sum->pss_bytes == service->peak_pss_bytes : moment->is_peak)
                        ? gh_peak_words(sum->pss_bytes, service->view->process->footprint.own_bytes)
                        : "",
                    gh_duration_words(sum->time_ms).text);
        fputs(", each page counted once", out);
    }
    if (gh_is_measured(sum->cgroup.limit_bytes))
        fprintf(out, "; the limit is %s", gh_size_words(sum->cgroup.limit_bytes).text);
    fputc('\n', out);
}

/* A cell shows its highest sum, and one without any repeats the last. */
static void print_history(FILE *out, const struct gh_service *service) {
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct gh_service_tick *ticks = service->ticks;
    if (service->tick_count < 3 || !gh_or_zero(service->peak_pss_bytes))
        return;
    uint64_t span_ms = ticks[service->tick_count - 1].time_ms - ticks[0].time_ms, bytes = 0;
    fputs("  ", out);
    for (size_t cell = 1, next = 0; cell <= CHART_CELLS; cell++) {
        for (size_t first = next; next < service->tick_count &&
                                  (ticks[next].time_ms - ticks[0].time_ms) * CHART_CELLS <= span_ms * cell;
             next++)
            bytes = GH_MAX(next == first ? 0 : bytes, gh_or_zero(ticks[next].pss_bytes));
        fputs(heights[lround(7 * (double)bytes / (double)service->peak_pss_bytes)], out);
        bytes = next > 0 ? gh_or_zero(ticks[next - 1].pss_bytes) : 0;
    }
    fprintf(out, "  up to %s, over %s\n", gh_size_words(service->peak_pss_bytes).text,
            gh_duration_words(span_ms).text);
}

static struct gh_words growth_words(double bytes_per_second) {
    struct gh_words words = {"-"};
    if (fabs(bytes_per_second) < 1024)
        words.text[0] = '0';
    else if (!isnan(bytes_per_second))
        snprintf(words.text, sizeof words.text, "%c%.20s/s", bytes_per_second > 0 ? '+' : '-',
                 gh_size_words((uint64_t)fabs(bytes_per_second)).text);
    return words;
}

void gh_print_service(FILE *out, const struct gh_service *service, size_t limit) {
    gh_print_service_headline(out, service);
    print_history(out, service);
    const struct gh_cgroup *cgroup = &service->sum.cgroup;
    char *kinds = gh_charge_words(cgroup);
    if (gh_is_measured(cgroup->limit_bytes))
        gh_print_wrapped(out, "  ", "The cgroup is charged %s, %s of %s%s%s.",
                         gh_size_words(cgroup->current_bytes).text,
                         gh_share_words(cgroup->current_bytes, cgroup->limit_bytes).text,
                         cgroup->throttles ? "its memory.high" : "the limit", *kinds ? ": " : "", kinds);
    free(kinds);
    if (service->member_count > 0)
        fprintf(out, "\n  %9s %12s %9s  %-7s  %s\n", "private", "growth", "resident", "pid", "process");
    for (size_t i = 0; i < GH_MIN(service->member_count, limit); i++) {
        const struct gh_service_member *member = &service->members[i];
        char *title = gh_process_title(member->process);
        fprintf(out, "  %9s %12s %9s  %-7d  %s%s\n", gh_size_words(member->private_bytes).text,
                growth_words(member->bytes_per_second).text, gh_size_words(member->rss_bytes).text,
                member->process->pid, gh_is_master(service, member->process) ? "(parent) " : "", title);
        free(title);
    }
    /* The sum also counts those that were not read by themselves. */
    uint64_t all = GH_MAX(service->member_count, gh_or_zero(service->sum.processes));
    uint64_t left_out = all - GH_MIN(service->member_count, limit);
    if (service->member_count > 0 && left_out > 0)
        fprintf(out, "  and %s more\n", gh_count_words(left_out).text);
}

void gh_print_notes(FILE *out, const struct gh_service *service) {
    for (size_t i = 0; i < service->note_count; i++) {
        fputc('\n', out);
        gh_print_wrapped(out, "  ", "%s", service->notes[i]);
    }
}

/* One site or part that grows in two processes of one program. */
static bool is_the_same_fault(const struct gh_service *service, const struct gh_finding *a,
                              const struct gh_finding *b) {
    const char *end = strstr(a->title, " keeps growing: ");
    if (!end || a->process_id == b->process_id || strcmp(a->kind, b->kind) != 0 ||
        strncmp(a->title, b->title, (size_t)(end - a->title) + strlen(" keeps")) != 0)
        return false;
    const struct gh_view_process *one = gh_finding_process(service, a),
                                 *other = gh_finding_process(service, b);
    return one && other && strcmp(one->name, other->name) == 0;
}

static void print_repeats(FILE *out, const struct gh_service *service, size_t first, bool *is_told) {
    enum { MOST_PIDS = 6 };
    size_t count = 0;
    uint64_t bytes = 0;
    char *pids = xstrdup("");
    for (size_t i = first + 1; i < service->finding_count; i++) {
        if (is_told[i] || !is_the_same_fault(service, &service->findings[first], &service->findings[i]))
            continue;
        is_told[i] = true;
        bytes += service->findings[i].bytes;
        char *pid = xasprintf("%s%d", count ? ", " : "", service->findings[i].pid);
        pids = reconcat(pids, pids, count < MOST_PIDS ? pid : count == MOST_PIDS ? ", ..." : "", NULL);
        free(pid);
        count++;
    }
    if (count > 0)
        gh_print_wrapped(out, "     ", "The same grows in %zu more process%s (%s), by %s in all.", count,
                         count == 1 ? "" : "es", pids, gh_size_words(bytes).text);
    free(pids);
}

void gh_print_findings(FILE *out, const struct gh_service *service, bool with_advice) {
    bool *is_told = xcalloc(service->finding_count, sizeof *is_told);
    size_t shown = 0, left_out = 0;
    const char *advice = "";
    for (size_t i = 0; i < service->finding_count; i++) {
        left_out += !is_told[i] && shown == MOST_FINDINGS;
        if (is_told[i] || shown == MOST_FINDINGS)
            continue;
        const struct gh_finding *finding = &service->findings[i];
        const struct gh_view_process *process =
            service->is_tree && !finding->is_of_service ? gh_finding_process(service, finding) : NULL;
        fprintf(out, "\n  %zu. %s\n", ++shown, finding->title);
        if (process) {
            char *title = gh_process_title(process);
            fprintf(out, "     In pid %d: %s\n", finding->pid, title);
            free(title);
        }
        gh_print_wrapped(out, "     ", "%s", finding->evidence);
        print_repeats(out, service, i, is_told);
        if (with_advice && strcmp(finding->advice, advice) != 0)
            gh_print_wrapped(out, "     Try: ", "%s", finding->advice);
        advice = finding->advice;
    }
    if (left_out > 0)
        fprintf(out, "\n  and %zu more findings; --json lists them\n", left_out);
    free(is_told);
}
