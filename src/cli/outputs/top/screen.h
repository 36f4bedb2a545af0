/* Drawing on the curses screen. All text goes through gh_screen_print, which makes it safe and cuts it at the
 * right edge, so the callers need not know how small the terminal is. */
#ifndef GH_CLI_OUTPUTS_TOP_SCREEN_H
#define GH_CLI_OUTPUTS_TOP_SCREEN_H

#include "cli/outputs/top/board.h"

/* Only screen.c calls curses, which it loads. */
#define NCURSES_NOMACROS
#include <curses.h>

/* Says what is wrong and gives false if there is no terminal to draw on. */
bool gh_screen_open(void);
void gh_screen_close(void);

int gh_screen_rows(void);
int gh_screen_columns(void);
void gh_screen_erase(void);
void gh_screen_erase_row(int row);
void gh_screen_show(void);
/* The next showing draws everything anew. */
void gh_screen_distrust(void);
/* ERR if none comes in that time; -1 is for ever. */
int gh_screen_take_key(int wait_ms);

enum gh_colour { GH_COLOUR_NONE, GH_COLOUR_LIVE, GH_COLOUR_FREE, GH_COLOUR_OTHER };
attr_t gh_screen_colour(enum gh_colour colour);

/* Gives the column after the text. */
GH_PRINTF(4, 5) int gh_screen_print(int row, int column, attr_t style, const char *format, ...);
/* Breaks lines between words. Gives the row after the text. */
int gh_screen_paragraph(int row, attr_t style, const char *text);
/* Gives the whole row this style. */
void gh_screen_highlight(int row, attr_t style);
void gh_screen_bar(int row, int column, double cells, enum gh_colour colour);
/* One cell of a chart, filled from below to `eighths`, which is at most 8. */
void gh_screen_level(int row, int column, unsigned eighths, attr_t style);

/* The parts and the history, in at most `rows` rows from `row`. Gives the row after them. */
int gh_draw_summary(const struct gh_board *board, int row, int rows);
void gh_draw_board(struct gh_board *board);

#endif
