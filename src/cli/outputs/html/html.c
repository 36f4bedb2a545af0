/* `report --html`: chooses the processes and moments that a page has room for, and writes it. */
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/words.h"
#include "cli/outputs/html/bundle.h"
#include "cli/outputs/html/page_json.h"
#include "cli/outputs/report/report.h"

#include <errno.h>

/* The chosen moment always goes in whole. Others join while the page is estimated to be below the budget,
 * which leaves room under 10 MB for the one that crosses it. */
enum { BUDGET_BYTES = 4 * GH_MIB, SITE_PAGE_BYTES = 18, TICK_PAGE_BYTES = 20, REPORT_PAGE_BYTES = 4096 };
enum { SCAN_ROW_PAGE_BYTES = 40 };
enum { MOST_PROCESSES = 64, MOST_MARKS = 48, MOST_PERIODIC = 10 };

enum moment_kind { PEAK, END, EVIDENCE, MARK, PERIODIC };

struct listed_moment {
    bool is[PERIODIC + 1];
    bool taken;
};

struct listed_process {
    const struct gh_view_process *process;
    const struct gh_view *live_view; /* NULL in a recording */
    json_t *json;                    /* NULL until the page has the process */
    struct listed_moment *moments;
    size_t moment_count;
};

struct page {
    struct gh_viewer *viewer;
    const struct gh_service *service;
    struct gh_stack_tree *tree;
    size_t estimated_bytes; /* without the tree */
    size_t process_count;
    struct listed_process *processes; /* the chosen one, those with findings, then by falling peak */
};

static uint64_t peak_of(const void *listed) {
    return gh_or_zero(gh_known_peak(((const struct listed_process *)listed)->process));
}

static int by_falling_peak(const void *one, const void *other) {
    return (peak_of(one) < peak_of(other)) - (peak_of(one) > peak_of(other));
}

/* With a NULL `moment`, at any. */
static bool has_finding(const struct page *page, const struct gh_view_process *process,
                        const struct gh_view_moment *moment) {
    for (size_t i = 0; i < page->service->finding_count; i++) {
        const struct gh_finding *finding = &page->service->findings[i];
        if (finding->process_id == process->id && (!moment || finding->moment_id == moment->id))
            return true;
    }
    return false;
}

static void list_processes(struct page *page, const struct gh_view_process *chosen) {
    size_t count = 0;
    const struct gh_view_process *all = gh_viewer_processes(page->viewer, &count);
    page->processes = xcalloc(count + page->service->member_count + 1, sizeof *page->processes);
    page->processes[page->process_count++].process = chosen;
    for (size_t i = 0; i < count; i++) {
        if (all[i].id != chosen->id)
            page->processes[page->process_count++].process = &all[i];
    }
    for (size_t i = 0; i < page->service->member_count; i++) {
        const struct gh_service_member *member = &page->service->members[i];
        if (member->live_view != NULL && member->process != chosen)
            page->processes[page->process_count++] =
                (struct listed_process){.process = member->process, .live_view = member->live_view};
    }
    qsort(page->processes + 1, page->process_count - 1, sizeof *page->processes, by_falling_peak);
    for (size_t i = 1, first = 1; i < page->process_count; i++) {
        struct listed_process listed = page->processes[i];
        if (has_finding(page, listed.process, NULL)) {
            memmove(&page->processes[first + 1], &page->processes[first], (i - first) * sizeof listed);
            page->processes[first++] = listed;
        }
    }
}

static bool has_room(const struct page *page) {
    return page->estimated_bytes + gh_stack_tree_page_bytes(page->tree) < BUDGET_BYTES;
}

static void add_view(struct page *page, struct listed_process *listed, const struct gh_view *view) {
    json_array_append_new(json_object_get(listed->json, "moments"), gh_page_moment_json(view, page->tree));
    page->estimated_bytes += REPORT_PAGE_BYTES + view->site_count * SITE_PAGE_BYTES;
    const struct gh_leaks *leaks = view->scanned ? view->scanned->snapshot->leaks : NULL;
    page->estimated_bytes += leaks ? (leaks->holder_count + leaks->group_count) * SCAN_ROW_PAGE_BYTES : 0;
}

static void add_first_view(struct page *page, struct listed_process *listed, const struct gh_view *view) {
    gh_page_set_history(listed->json, view);
    json_t *times = json_object_get(json_object_get(listed->json, "ticks"), "time_ms");
    page->estimated_bytes += json_array_size(times) * TICK_PAGE_BYTES;
    listed->moment_count = view->moment_count;
    listed->moments = xcalloc(view->moment_count, sizeof *listed->moments);
    for (size_t i = 0; i < view->moment_count; i++) {
        const struct gh_view_moment *moment = &view->moments[i];
        listed->moments[i] = (struct listed_moment){
            .is = {[PEAK] = moment->is_peak,
                   [END] = moment->is_end,
                   [EVIDENCE] = has_finding(page, listed->process, moment),
                   [MARK] = moment->label != NULL,
                   [PERIODIC] = moment->is_deep && moment->label == NULL},
            .taken = moment == view->moment,
        };
    }
    add_view(page, listed, view);
}

/* A process that cannot be loaded is still listed, with the reason. */
static void add_process(struct page *page, struct listed_process *listed) {
    listed->json = gh_page_process_json(listed->process);
    struct gh_view_error error;
    const struct gh_view *view = listed->live_view != NULL
                                     ? listed->live_view
                                     : gh_viewer_load(page->viewer, listed->process, GH_VIEW_PEAK, &error);
    if (view != NULL)
        add_first_view(page, listed, view);
    else if (listed->process->unreadable == NULL)
        json_object_set_new(
            listed->json, "problem",
            gh_page_text(error.text[0] != '\0' ? error.text : "The recording is damaged here."));
}

static size_t count_left_out(const struct listed_process *listed, enum moment_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < listed->moment_count; i++)
        count += listed->moments[i].is[kind] && !listed->moments[i].taken;
    return count;
}

/* Adds up to `most` moments of the kind, spread evenly. */
static void add_moments(struct page *page, struct listed_process *listed, enum moment_kind kind,
                        size_t most) {
    size_t candidates = count_left_out(listed, kind);
    size_t seen = 0;
    size_t added = 0;
    for (size_t i = 0; i < listed->moment_count && has_room(page); i++) {
        if (!listed->moments[i].is[kind] || listed->moments[i].taken ||
            ++seen * most < (added + 1) * candidates)
            continue;
        struct gh_view_error error;
        const struct gh_view *view = gh_viewer_load(page->viewer, listed->process, i, &error);
        if (view == NULL) {
            (void)gh_view_fail(&error);
            return;
        }
        add_view(page, listed, view);
        listed->moments[i].taken = true;
        added++;
    }
}

/* In the order in which a reader would miss them. */
static void fill(struct page *page, const struct gh_view *view) {
    struct listed_process *chosen = &page->processes[0];
    chosen->json = gh_page_process_json(chosen->process);
    add_first_view(page, chosen, view);
    add_moments(page, chosen, EVIDENCE, MOST_MARKS);
    add_moments(page, chosen, PEAK, 1);
    add_moments(page, chosen, END, 1);
    size_t count = 1;
    for (; count < GH_MIN(page->process_count, MOST_PROCESSES) && has_room(page); count++) {
        add_process(page, &page->processes[count]);
        add_moments(page, &page->processes[count], EVIDENCE, MOST_MARKS);
    }
    for (size_t i = 0; i < count; i++)
        add_moments(page, &page->processes[i], MARK, MOST_MARKS);
    for (size_t i = 1; i < count; i++)
        add_moments(page, &page->processes[i], END, 1);
    for (size_t i = 0; i < count; i++)
        add_moments(page, &page->processes[i], PERIODIC, MOST_PERIODIC);
}

static json_t *page_data(const struct gh_service *service) {
    const struct gh_view *view = service->view;
    json_t *service_json = gh_page_service_json(service);
    struct page page = {.viewer = view->viewer, .service = service, .tree = gh_stack_tree_open()};
    list_processes(&page, view->process);
    fill(&page, view);

    json_t *processes = json_array();
    for (size_t i = 0; i < page.process_count && page.processes[i].json != NULL; i++) {
        struct listed_process *listed = &page.processes[i];
        json_object_set_new(listed->json, "marks_left_out", gh_json_figure(count_left_out(listed, MARK)));
        json_object_set_new(listed->json, "moments_left_out",
                            gh_json_figure(count_left_out(listed, PERIODIC)));
        json_array_append_new(processes, listed->json);
        free(listed->moments);
    }
    json_t *data = gh_page_json(page.viewer);
    /* A live sum also counts those that were not read. */
    uint64_t known = gh_viewer_path(page.viewer) ? 0 : gh_or_zero(service->sum.processes);
    json_object_set_new(data, "processes_left_out",
                        gh_json_figure(GH_MAX(page.process_count, known) - json_array_size(processes)));
    json_object_set_new(data, "service", service_json);
    json_object_set_new(data, "processes", processes);
    json_object_set_new(data, "stacks", gh_stack_tree_close(page.tree));
    free(page.processes);
    return data;
}

static bool write_file(const char *path, const json_t *data) {
    FILE *out = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");
    if (out == NULL)
        return false;
    gh_write_page(out, data);
    bool written = ferror(out) == 0;
    return (out == stdout || fclose(out) == 0) && written;
}

int gh_export_html(const struct gh_service *service, const char *path) {
    if (!gh_page_is_built())
        return gh_fail(
            "this glassheap was built without the report page, which needs Node.js 18 or later and npm "
            "at build time; install them (apt install nodejs npm) and run make again, or use --json");
    json_t *data = page_data(service);
    int status = write_file(path, data)
                     ? GH_EXIT_OK
                     : gh_fail("cannot write the page to %s: %s; choose another path", path, strerror(errno));
    json_decref(data);
    return status;
}
