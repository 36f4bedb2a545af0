/* The upper half of `top`: the parts of RSS, and its history. */
#include "cli/common/message.h"
#include "cli/outputs/top/screen.h"

#include <inttypes.h>
#include <string.h>

enum { LABEL_COLUMNS = 19, FIGURE_COLUMNS = 15, NARROWEST_HALF = 38, CHART_COLUMN = 10 };

struct share {
    const char *label;
    uint64_t bytes;
    enum gh_colour colour;
};

static enum gh_colour colour_of(enum gh_part part) {
    if (part == GH_PART_HEAP_LIVE)
        return GH_COLOUR_LIVE;
    return (int)part < GH_HEAP_PART_COUNT ? GH_COLOUR_FREE : GH_COLOUR_OTHER;
}

/* The parts that hold anything, in their usual order. If they are more than `most`, the smallest become one.
 */
static int list_shares(const struct gh_rss *rss, int most, struct share shares[GH_PART_COUNT + 1]) {
    int count = 0;
    if (gh_is_measured(rss->heap_bytes) && !gh_is_measured(rss->parts[GH_PART_HEAP_LIVE]))
        shares[count++] = (struct share){"heap", rss->heap_bytes, GH_COLOUR_LIVE};
    for (enum gh_part part = 0; part < GH_PART_COUNT; part++)
        if (gh_is_measured(rss->parts[part]) && rss->parts[part] > 0)
            shares[count++] = (struct share){gh_part_names[part].label, rss->parts[part], colour_of(part)};
    if (count <= most)
        return count;
    struct share rest = {"the rest", 0, GH_COLOUR_OTHER};
    for (; count >= most; count--) {
        int smallest = 0;
        for (int i = 1; i < count; i++)
            smallest = shares[i].bytes < shares[smallest].bytes ? i : smallest;
        rest.bytes += shares[smallest].bytes;
        memmove(&shares[smallest], &shares[smallest + 1], (size_t)(count - smallest - 1) * sizeof *shares);
    }
    shares[count] = rest;
    return most;
}

static int draw_parts(const struct gh_rss *rss, int top, int most_rows) {
    struct share shares[GH_PART_COUNT + 1];
    int halves = gh_screen_columns() >= 2 * NARROWEST_HALF ? 2 : 1;
    int count = list_shares(rss, most_rows * halves, shares);
    int rows = (count + halves - 1) / halves;
    int width = gh_screen_columns() / halves;
    int label_columns = GH_MAX(GH_MIN(width - FIGURE_COLUMNS, (int)LABEL_COLUMNS), 0);
    for (int i = 0; i < count; i++) {
        char size[GH_SIZE_TEXT];
        double fraction = GH_MIN((double)shares[i].bytes / (double)GH_MAX(rss->total_bytes, 1), 1.0);
        int column = gh_screen_print(top + i % rows, i / rows * width, A_NORMAL, "%-*.*s%9s %3.0f%% ",
                                     label_columns, label_columns, shares[i].label,
                                     gh_format_size(size, shares[i].bytes), 100 * fraction);
        gh_screen_bar(top + i % rows, column, fraction * (width - label_columns - FIGURE_COLUMNS - 1),
                      shares[i].colour);
    }
    return top + rows;
}

/* The column of a time, when the whole history is spread over `columns`. */
static int column_of(const struct gh_board *board, uint64_t time_ms, int columns) {
    uint64_t first_ms = board->ticks[0].time_ms;
    uint64_t last_ms = board->ticks[board->tick_count - 1].time_ms;
    if (time_ms <= first_ms || last_ms <= first_ms)
        return 0;
    return (int)((double)(GH_MIN(time_ms, last_ms) - first_ms) / (double)(last_ms - first_ms) *
                     (columns - 1) +
                 0.5);
}

/* A column shows its highest reading, so that no spike is lost, and one without a reading repeats the last.
 */
static void draw_chart(const struct gh_board *board, int top, int rows, int columns, uint64_t highest_bytes) {
    int marked = board->is_recording ? column_of(board, board->time_ms, columns) : -1;
    size_t next = 0;
    for (int column = 0; column < columns; column++) {
        size_t first = next;
        uint64_t bytes = 0;
        for (; next < board->tick_count && column_of(board, board->ticks[next].time_ms, columns) <= column;
             next++)
            bytes = GH_MAX(bytes, board->ticks[next].rss.total_bytes);
        if (next == first)
            bytes = board->ticks[next - 1].rss.total_bytes;
        int eighths = GH_MAX((int)((double)bytes / (double)highest_bytes * 8 * rows + 0.5), 1);
        for (int row = top + rows - 1; row >= top; row--, eighths = GH_MAX(eighths - 8, 0))
            gh_screen_level(row, CHART_COLUMN + column, (unsigned)GH_MIN(eighths, 8),
                            column == marked ? A_BOLD | A_UNDERLINE : gh_screen_colour(GH_COLOUR_OTHER));
    }
}

static int draw_history(const struct gh_board *board, int top, int rows) {
    if (board->tick_count == 0 || rows == 0 || !gh_is_measured(board->snapshot.rss.total_bytes))
        return top;
    uint64_t highest_bytes = 1;
    for (size_t i = 0; i < board->tick_count; i++)
        highest_bytes = GH_MAX(highest_bytes, board->ticks[i].rss.total_bytes);
    char size[GH_SIZE_TEXT];
    char span[GH_DURATION_TEXT];
    gh_screen_print(top + rows - 1, 0, A_NORMAL, "history");
    enum { LEGEND_COLUMNS = 28, NARROWEST_CHART = 16 };
    bool has_legend = gh_screen_columns() >= CHART_COLUMN + NARROWEST_CHART + LEGEND_COLUMNS;
    int columns = gh_screen_columns() - CHART_COLUMN - (has_legend ? LEGEND_COLUMNS : 0);
    if (!board->is_recording)
        columns = (int)GH_MIN((long)columns, (long)board->tick_count);
    draw_chart(board, top, rows, columns, highest_bytes);
    if (has_legend)
        gh_screen_print(
            top + rows - 1, gh_screen_columns() - LEGEND_COLUMNS + 1, A_NORMAL, "max %s in %s",
            gh_format_size(size, highest_bytes),
            gh_format_duration(span, board->ticks[board->tick_count - 1].time_ms - board->ticks[0].time_ms));
    return top + rows;
}

static int draw_size(int row, int column, const char *label, uint64_t bytes) {
    char size[GH_SIZE_TEXT];
    if (!gh_is_measured(bytes) || bytes == 0)
        return column;
    return gh_screen_print(row, column, A_NORMAL, ", %s %s", label, gh_format_size(size, bytes));
}

static void draw_totals(const struct gh_snapshot *snapshot, int row) {
    char size[GH_SIZE_TEXT];
    bool has_rss = gh_is_measured(snapshot->rss.total_bytes);
    int column =
        gh_screen_print(row, 0, A_BOLD, "RSS %s",
                        has_rss ? gh_format_size(size, snapshot->rss.total_bytes) : "is not in a core");
    column = draw_size(row, column, "live heap", has_rss ? 0 : snapshot->heap.live_bytes);
    column = draw_size(row, column, "high-water mark", snapshot->rss.high_water_bytes);
    column = draw_size(row, column, "swap", snapshot->swap_bytes);
    column = draw_size(row, column, "cgroup limit", snapshot->cgroup.limit_bytes);
    if (gh_is_measured(snapshot->threads_live))
        column = gh_screen_print(row, column, A_NORMAL, ", %" PRIu64 " thread%s", snapshot->threads_live,
                                 snapshot->threads_live == 1 ? "" : "s");
    char age[GH_DURATION_TEXT];
    if (gh_is_measured(snapshot->deep_age_ms) && snapshot->deep_age_ms > 0)
        gh_screen_print(row, column, A_NORMAL, "; heap split %s old",
                        gh_format_duration(age, snapshot->deep_age_ms));
}

int gh_draw_summary(const struct gh_board *board, int row, int rows) {
    if (rows < 1)
        return row;
    draw_totals(&board->snapshot, row);
    int chart_rows = rows >= 12 ? 3 : rows >= 2;
    int part_rows = rows - 1 - chart_rows;
    int chart_top = part_rows >= 2 ? draw_parts(&board->snapshot.rss, row + 1, part_rows) : row + 1;
    return draw_history(board, chart_top, chart_rows);
}
