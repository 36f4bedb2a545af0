#include "cli/outputs/top/board.h"

#include "cli/common/memory.h"
#include "cli/outputs/report/text.h"

static char *name_moment(const struct gh_view *view) {
    const struct gh_view_moment *moment = view->moment;
    char *place = xasprintf("%zu/%zu", (size_t)(moment - view->moments) + 1, view->moment_count);
    char *name = concat(moment->label ? moment->label : "", moment->label ? " " : "",
                        moment->is_peak ? "peak " : "", moment->is_end ? "end " : "", place, NULL);
    free(place);
    return name;
}

static void describe_service(struct gh_board *board, const struct gh_service *service) {
    const struct gh_finding *finding = service->finding_count > 0 ? service->findings : NULL;
    board->finding = finding ? xstrdup(finding->title) : NULL;
    if (finding && service->is_tree && !finding->is_of_service) {
        char *pid = xasprintf("pid %d: ", finding->pid);
        board->finding = reconcat(board->finding, pid, board->finding, NULL);
        free(pid);
    }
    board->service = NULL;
    size_t length = 0;
    FILE *text = service->is_tree ? open_memstream(&board->service, &length) : NULL;
    if (text) {
        gh_print_service(text, service, GH_BOARD_MEMBERS);
        fclose(text);
    }
}

static void *copy_of(const void *items, size_t bytes) {
    return bytes > 0 ? xmemdup(items, bytes, bytes) : NULL;
}

static void free_view(struct gh_board *board) {
    for (size_t i = 0; i < board->site_count; i++)
        free((void *)board->sites[i].file);
    free(board->sites);
    free(board->ticks);
    free(board->finding);
    free(board->service);
    free(board->moment_name);
}

void gh_board_show(struct gh_board *board, const struct gh_service *service, const struct gh_view *view) {
    /* A site's id means nothing in another program. */
    if (view->snapshot->pid != board->snapshot.pid || view->snapshot->image != board->snapshot.image)
        board->follows_site = false;
    free_view(board);
    board->snapshot = *view->snapshot;
    board->sites = copy_of(view->sites, view->site_count * sizeof *view->sites);
    board->site_count = view->site_count;
    for (size_t i = 0; i < board->site_count; i++)
        board->sites[i].file = view->sites[i].file ? xstrdup(view->sites[i].file) : NULL;
    board->ticks = copy_of(view->ticks, view->tick_count * sizeof *view->ticks);
    board->tick_count = view->tick_count;
    describe_service(board, service);
    board->is_recording = view->moment != NULL;
    board->time_ms = view->moment ? view->moment->time_ms : view->snapshot->uptime_ms;
    board->moment_name = view->moment ? name_moment(view) : NULL;
    for (enum gh_measure measure = 0; measure < GH_MEASURE_COUNT; measure++)
        board->has_measure[measure] = gh_view_has_measure(view, measure);
    if (board->order == GH_MEASURE_RESIDENT && !board->has_measure[GH_MEASURE_RESIDENT])
        board->order = GH_MEASURE_LIVE;
    gh_board_arrange(board);
}

static bool mentions(const char *text, const char *filter) {
    return text && strcasestr(text, filter);
}

static bool passes(const struct gh_view_site *site, const char *filter) {
    for (size_t i = 0; i < site->frame_count && *filter; i++) {
        const struct gh_frame *frame = site->frames[i];
        if (mentions(frame->function ? frame->function : frame->module, filter) ||
            (frame->file && mentions(lbasename(frame->file), filter)))
            return true;
    }
    return !*filter || mentions(site->file, filter);
}

/* Adding 1 wraps GH_UNMEASURED round to the lowest. */
static uint64_t weight_of(const struct gh_view_site *site, enum gh_measure order) {
    return (order == GH_MEASURE_RESIDENT ? gh_site_held_bytes(&site->totals) : gh_site_measure(site, order)) +
           1;
}

static int heaviest_first(const void *left, const void *right, void *order) {
    const struct gh_view_site *a = *(const struct gh_view_site *const *)left;
    const struct gh_view_site *b = *(const struct gh_view_site *const *)right;
    uint64_t a_weight = weight_of(a, *(enum gh_measure *)order);
    uint64_t b_weight = weight_of(b, *(enum gh_measure *)order);
    if (a_weight != b_weight)
        return a_weight > b_weight ? -1 : 1;
    return a < b ? -1 : 1;
}

void gh_board_arrange(struct gh_board *board) {
    free((void *)board->rows);
    board->rows = (const struct gh_view_site **)xcalloc(board->site_count, sizeof(void *));
    board->row_count = 0;
    for (size_t i = 0; i < board->site_count; i++)
        if (passes(&board->sites[i], board->filter))
            board->rows[board->row_count++] = &board->sites[i];
    qsort_r((void *)board->rows, board->row_count, sizeof(void *), heaviest_first, &board->order);

    size_t row = 0;
    while (board->follows_site && row < board->row_count && board->rows[row]->totals.id != board->followed_id)
        row++;
    board->follows_site = board->follows_site && row < board->row_count;
    board->selected_row = board->follows_site ? row : 0;
    if (!board->follows_site && board->page == GH_PAGE_STACK)
        board->page = GH_PAGE_SITES;
}

void gh_board_move(struct gh_board *board, long rows) {
    size_t *place = board->page == GH_PAGE_SITES ? &board->selected_row : &board->first_line;
    *place = (size_t)GH_MAX((long)*place + rows, 0); /* drawing keeps `first_line` within its page */
    if (board->page != GH_PAGE_SITES)
        return;
    board->follows_site = board->row_count > 0;
    *place = board->follows_site ? GH_MIN(*place, board->row_count - 1) : 0;
    if (board->follows_site)
        board->followed_id = board->rows[*place]->totals.id;
}

void gh_board_notify(struct gh_board *board, const char *text) {
    free(board->notice);
    board->notice = text ? xstrdup(text) : NULL;
}

void gh_board_free(struct gh_board *board) {
    free_view(board);
    free((void *)board->rows);
    free(board->notice);
}
