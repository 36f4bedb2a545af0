/* The pages of `top`: the table of sites, one site's stack, and the help. */
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/outputs/report/text.h"
#include "cli/outputs/top/screen.h"

#include <inttypes.h>

enum { FIGURE_COLUMNS = 10, NARROWEST_NAME = 28 };

/* When they do not all fit, the last go first. */
static const struct column {
    enum gh_measure measure;
    const char *heading;
    bool is_size;
} columns[] = {
    {GH_MEASURE_RESIDENT, "RESIDENT", true},   {GH_MEASURE_LIVE, "LIVE", true},
    {GH_MEASURE_PINNED, "PINNED", true},       {GH_MEASURE_COLD, "COLD", true},
    {GH_MEASURE_ALLOCATED, "ALLOCATED", true}, {GH_MEASURE_LIVE_BLOCKS, "BLOCKS", false},
};

static const char *const help_lines[] = {
    "Up Down j k   select a site, or scroll",
    "PgUp PgDn     by a page; Home and End go all the way",
    "Enter         open the site's stack, or close it",
    "Esc           go back, or drop the filter",
    "s Tab         sort by the next column",
    "r l p c a b   sort by resident, live, pinned, cold, allocated, blocks",
    "/             filter by a function or file anywhere in the stack",
    "Space         pause a live process's view",
    "Left Right    the moment before or after, in a recording",
    "n             the next process",
    "q             quit",
    "",
    "RESIDENT   of the live bytes, those that are in memory",
    "LIVE       bytes that were allocated or mapped here and not yet freed",
    "PINNED     free bytes on pages that these blocks keep resident",
    "COLD       live bytes not touched lately (glassheap run --cold)",
    "ALLOCATED  all bytes ever allocated here",
    "",
    "Site figures are estimates. A site's page says from how many samples.",
};

static const char *format_figure(char text[GH_SIZE_TEXT], const struct gh_view_site *site,
                                 const struct column *column) {
    uint64_t figure = gh_site_measure(site, column->measure);
    if (!gh_is_measured(figure))
        return "-";
    if (column->is_size)
        return gh_format_size(text, figure);
    if (figure < 100000000)
        gh_format(text, GH_SIZE_TEXT, "%" PRIu64, figure);
    else
        gh_format(text, GH_SIZE_TEXT, "%" PRIu64 " M", figure / 1000000);
    return text;
}

/* The column of the order always shows. Gives how many do. */
static size_t choose_columns(const struct gh_board *board, const struct column *shown[]) {
    int room = (gh_screen_columns() - NARROWEST_NAME) / FIGURE_COLUMNS - 1;
    size_t count = 0;
    for (size_t i = 0; i < GH_COUNT_OF(columns); i++)
        if (columns[i].measure == board->order || (board->has_measure[columns[i].measure] && room-- > 0))
            shown[count++] = &columns[i];
    return count;
}

/* Sites often share their own frame, and only their callers tell them apart. */
static void draw_site_name(const struct gh_view_site *site, int row, int column) {
    char *name = gh_site_title(site);
    column = gh_screen_print(row, column, A_NORMAL, "  %s", name);
    free(name);
    for (size_t i = site->own_frame + 1; i < site->frame_count && column < gh_screen_columns(); i++) {
        name = gh_frame_name(site->frames[i]);
        column = gh_screen_print(row, column, A_DIM, " < %s", name);
        free(name);
    }
}

static void explain_empty_table(const struct gh_board *board, int row) {
    const char *problem = gh_why_no_profile(&board->snapshot);
    const char *why =
        board->site_count > 0 ? "none matches the filter; Esc drops it" : "no block has been sampled yet";
    char *text = xasprintf("No sites: %s.", problem ? problem : why);
    gh_screen_paragraph(row, A_NORMAL, text);
    free(text);
}

static void draw_table(struct gh_board *board, int top, int bottom) {
    const struct column *shown[GH_COUNT_OF(columns)];
    size_t shown_count = choose_columns(board, shown);
    int name_column = (int)shown_count * FIGURE_COLUMNS;
    gh_screen_print(top, name_column, A_NORMAL, "  SITE (%zu%s%s)", board->row_count,
                    *board->filter ? " with " : "", board->filter);
    for (size_t i = 0; i < shown_count; i++)
        gh_screen_print(top, (int)i * FIGURE_COLUMNS, A_NORMAL, "%*s%s",
                        FIGURE_COLUMNS - (int)strlen(shown[i]->heading),
                        shown[i]->measure == board->order ? "*" : "", shown[i]->heading);
    gh_screen_highlight(top++, A_BOLD | A_UNDERLINE);
    if (board->row_count == 0)
        explain_empty_table(board, top);

    board->page_rows = (size_t)GH_MAX(bottom - top, 1);
    board->first_row =
        GH_MIN(board->first_row, board->row_count - GH_MIN(board->row_count, board->page_rows));
    board->first_row = GH_MIN(board->first_row, board->selected_row);
    if (board->selected_row >= board->first_row + board->page_rows)
        board->first_row = board->selected_row + 1 - board->page_rows;
    for (size_t index = board->first_row; index < board->row_count && top < bottom; index++, top++) {
        char figure[GH_SIZE_TEXT];
        for (size_t i = 0; i < shown_count; i++)
            gh_screen_print(top, (int)i * FIGURE_COLUMNS, A_NORMAL, "%*s", FIGURE_COLUMNS,
                            format_figure(figure, board->rows[index], shown[i]));
        draw_site_name(board->rows[index], top, name_column);
        if (index == board->selected_row)
            gh_screen_highlight(top, A_REVERSE);
    }
}

/* In at most a third of the screen. Gives the row after it. */
static int draw_service(const struct gh_board *board, int row) {
    for (const char *line = board->service; line && *line && row <= gh_screen_rows() / 3;
         line += strcspn(line, "\n") + 1)
        if (*line != '\n')
            gh_screen_print(row++, 0, line == board->service ? A_BOLD : A_NORMAL, "%.*s",
                            (int)strcspn(line, "\n"), line);
    return row;
}

static void draw_sites(struct gh_board *board, int bottom) {
    int row = draw_service(board, 1);
    row = gh_draw_summary(board, row, (gh_screen_rows() - row + 1) / 2 - 1);
    if (board->finding && gh_screen_rows() >= 16)
        gh_screen_print(row++, 0, A_BOLD | gh_screen_colour(GH_COLOUR_FREE), "%s", board->finding);
    draw_table(board, row + (gh_screen_rows() >= 20), bottom);
}

/* Keeps a page of `line_count` lines from scrolling past its end. */
static void limit_scrolling(struct gh_board *board, size_t line_count, int rows) {
    board->page_rows = (size_t)GH_MAX(rows, 1);
    board->first_line = GH_MIN(board->first_line, line_count - GH_MIN(line_count, board->page_rows));
}

static void draw_frame(const struct gh_view_site *site, size_t index, int row) {
    const struct gh_frame *frame = site->frames[index];
    char *name = gh_frame_name(frame);
    int column =
        gh_screen_print(row, 0, index == site->own_frame ? A_BOLD : A_NORMAL, "#%-2zu %s", index, name);
    free(name);
    if (frame->file)
        column = gh_screen_print(row, column, A_NORMAL, "  %s:%u", lbasename(frame->file), frame->line);
    if (frame->inlined)
        gh_screen_print(row, column, A_DIM, "  inlined");
    else if (frame->language)
        gh_screen_print(row, column, A_DIM, "  %s", frame->language);
    else if (frame->function && frame->module)
        gh_screen_print(row, column, A_DIM, "  in %s", lbasename(frame->module));
}

static void draw_stack(struct gh_board *board, int bottom) {
    const struct gh_view_site *site = board->rows[board->selected_row];
    char *name = gh_site_title(site);
    gh_screen_print(1, 0, A_BOLD, "%s", name);
    free(name);
    struct gh_bytes figures = {0};
    for (size_t i = 0; i < GH_COUNT_OF(columns); i++) {
        char figure[GH_SIZE_TEXT];
        if (board->has_measure[columns[i].measure])
            gh_bytes_print(&figures, "%s %s, ", format_figure(figure, site, &columns[i]),
                           gh_measure_names[columns[i].measure]);
    }
    gh_bytes_print(&figures, "from %" PRIu64 " live samples of %" PRIu64, site->totals.live_samples,
                   site->totals.allocated_samples);
    gh_bytes_add(&figures, "", 1);
    int row = gh_screen_paragraph(2, A_NORMAL, figures.data) + 1;
    free(figures.data);
    limit_scrolling(board, site->frame_count, bottom - row);
    for (size_t i = board->first_line; i < site->frame_count && row < bottom; i++)
        draw_frame(site, i, row++);
}

static void draw_help(struct gh_board *board, int bottom) {
    int row = 2;
    limit_scrolling(board, GH_COUNT_OF(help_lines), bottom - row);
    for (size_t i = board->first_line; i < GH_COUNT_OF(help_lines) && row < bottom; i++)
        gh_screen_print(row++, 0, A_NORMAL, "%s", help_lines[i]);
}

static void draw_title(const struct gh_board *board) {
    char time[GH_DURATION_TEXT];
    int column = gh_screen_print(0, 0, A_NORMAL, "%s (pid %d), ", board->snapshot.name, board->snapshot.pid);
    if (board->ended || board->paused)
        column = gh_screen_print(0, column, A_NORMAL, board->ended ? "ENDED, last seen " : "PAUSED ");
    if (gh_is_measured(board->snapshot.rss.total_bytes))
        column = gh_screen_print(0, column, A_NORMAL, "%s in", gh_format_duration(time, board->time_ms));
    else
        column = gh_screen_print(0, column, A_NORMAL, "by its core");
    if (board->moment_name)
        column = gh_screen_print(0, column, A_NORMAL, " [%s]", board->moment_name);
    gh_screen_print(0, column, A_NORMAL, ": %s", board->snapshot.command);
    gh_screen_highlight(0, A_REVERSE);
}

static void draw_keys(const struct gh_board *board, int row) {
    gh_screen_erase_row(row);
    if (board->editing_filter)
        gh_screen_print(row, 0, A_BOLD, "filter: %s_", board->filter);
    else if (board->notice)
        gh_screen_print(row, 0, A_BOLD, "%s", board->notice);
    else if (board->page != GH_PAGE_SITES)
        gh_screen_print(row, 0, A_DIM, "q quit  Esc back  Up/Down scroll");
    else
        gh_screen_print(row, 0, A_DIM, "q quit  ? help  s sort  Enter stack  / filter  %s",
                        board->is_recording ? "Left/Right moment  n process" : "Space pause");
}

void gh_draw_board(struct gh_board *board) {
    static void (*const draw_page[])(struct gh_board *, int) = {
        [GH_PAGE_SITES] = draw_sites, [GH_PAGE_STACK] = draw_stack, [GH_PAGE_HELP] = draw_help};
    gh_screen_erase();
    draw_title(board);
    draw_page[board->page](board, gh_screen_rows() - 1);
    if (gh_screen_rows() > 1)
        draw_keys(board, gh_screen_rows() - 1);
    gh_screen_show();
}
