/* What `top` shows, and where the user is in it. It keeps its own copy of a view, which therefore stays on
 * the screen when the process ends. Only the frames are the viewer's. */
#ifndef GH_CLI_OUTPUTS_TOP_BOARD_H
#define GH_CLI_OUTPUTS_TOP_BOARD_H

#include "cli/analysis/service.h"
#include "cli/outputs/export/export.h"

enum gh_page { GH_PAGE_SITES, GH_PAGE_STACK, GH_PAGE_HELP };
enum { GH_FILTER_TEXT = 64, GH_BOARD_MEMBERS = 3 };

struct gh_board {
    /* From the last view */
    struct gh_snapshot snapshot; /* its pointers are not to be followed */
    struct gh_view_site *sites;
    size_t site_count;
    bool has_measure[GH_MEASURE_COUNT];
    struct gh_tick *ticks;
    size_t tick_count;
    char *finding; /* the weightiest; may be NULL */
    char *service; /* lines on the whole tree; NULL for a lone process */
    bool is_recording;
    uint64_t time_ms;
    char *moment_name; /* of a recording: "peak", "end", a mark */

    /* The sites that pass the filter, in the chosen order */
    const struct gh_view_site **rows;
    size_t row_count;
    enum gh_measure order;
    char filter[GH_FILTER_TEXT];
    bool editing_filter;

    enum gh_page page;
    size_t selected_row;
    /* Once the user has picked a site, the selection stays on it as the rows change places. */
    bool follows_site;
    uint32_t followed_id;
    size_t first_row;  /* on the screen */
    size_t first_line; /* of the stack or the help */
    size_t page_rows;  /* how many fitted at the last drawing */
    bool paused, ended;
    char *notice; /* replaces the line of keys; may be NULL */
};

void gh_board_show(struct gh_board *board, const struct gh_service *service, const struct gh_view *view);
/* Call it after changing `order` or `filter`. */
void gh_board_arrange(struct gh_board *board);
/* Moves the selection, or scrolls the page that is open. */
void gh_board_move(struct gh_board *board, long rows);
/* `text` may be NULL. */
void gh_board_notify(struct gh_board *board, const char *text);
void gh_board_free(struct gh_board *board);

#endif
