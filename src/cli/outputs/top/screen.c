#include "cli/outputs/top/screen.h"

#include "cli/common/libraries.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <langinfo.h>
#include <locale.h>
#include <wchar.h>

#define CURSES_FUNCTIONS(each)                                                                            \
    each(COLOR_PAIR) each(cbreak) each(clearok) each(curs_set) each(delscreen) each(endwin) each(getmaxx) \
        each(getmaxy) each(has_colors) each(init_pair) each(keypad) each(newterm) each(noecho)            \
            each(set_escdelay) each(start_color) each(tigetstr) each(use_default_colors) each(waddnwstr)  \
                each(wattrset) each(wchgat) each(wclrtoeol) each(werase) each(wgetch) each(wmove)         \
                    each(wrefresh) each(wtimeout)

static struct {
    CURSES_FUNCTIONS(GH_LIBRARY_POINTER)
    WINDOW **stdscr;
} curses;
static WINDOW *window;
static SCREEN *terminal;
static bool has_unicode;

static bool load_curses(void) {
#define ENTRY(name) {#name, (void **)&curses.name},
    const char *problem = GH_LOAD_LIBRARY("libncursesw.so.6", CURSES_FUNCTIONS(ENTRY) ENTRY(stdscr));
    if (problem != NULL)
        gh_say("cannot draw on the terminal: %s; install ncurses, or use `glassheap report`", problem);
    return problem == NULL;
}

bool gh_screen_open(void) {
    if (!load_curses())
        return false;
    (void)setlocale(LC_CTYPE, "");
    has_unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    terminal = curses.newterm(NULL, stdout, stdin);
    if (!terminal || !curses.tigetstr("cup")) {
        gh_screen_close();
        gh_say("cannot draw on a terminal of type '%s'; try TERM=xterm, or use `glassheap report`",
               getenv("TERM") ? getenv("TERM") : "");
        return false;
    }
    window = *curses.stdscr;
    curses.cbreak();
    curses.noecho();
    curses.keypad(window, TRUE);
    curses.set_escdelay(50);
    curses.curs_set(0);
    const char *no_colour = getenv("NO_COLOR");
    if (!(no_colour && *no_colour) && curses.has_colors() && curses.start_color() == OK &&
        curses.use_default_colors() == OK) {
        curses.init_pair(GH_COLOUR_LIVE, COLOR_GREEN, -1);
        curses.init_pair(GH_COLOUR_FREE, COLOR_YELLOW, -1);
        curses.init_pair(GH_COLOUR_OTHER, COLOR_CYAN, -1);
    }
    return true;
}

void gh_screen_close(void) {
    if (terminal) {
        curses.endwin();
        curses.delscreen(terminal);
    }
    terminal = NULL;
}

int gh_screen_rows(void) {
    return curses.getmaxy(window);
}

int gh_screen_columns(void) {
    return curses.getmaxx(window);
}

void gh_screen_erase(void) {
    curses.werase(window);
}

void gh_screen_erase_row(int row) {
    if (curses.wmove(window, row, 0) == OK)
        curses.wclrtoeol(window);
}

void gh_screen_show(void) {
    curses.wrefresh(window);
}

void gh_screen_distrust(void) {
    curses.clearok(window, TRUE);
}

int gh_screen_take_key(int wait_ms) {
    curses.wtimeout(window, wait_ms);
    return curses.wgetch(window);
}

attr_t gh_screen_colour(enum gh_colour colour) {
    return (attr_t)curses.COLOR_PAIR((int)colour);
}

/* Takes one character off safe text. One that this terminal cannot show becomes a question mark. */
static wchar_t take_character(const char **text) {
    size_t length = 1;
    while (((*text)[length] & 0xc0) == 0x80)
        length++;
    wchar_t character = L'?';
    if ((length > 1 && !has_unicode) || mbtowc(&character, *text, length) < 0 || wcwidth(character) < 1)
        character = L'?';
    *text += length;
    return character;
}

int gh_screen_print(int row, int column, attr_t style, const char *format, ...) {
    if (row < 0 || row >= gh_screen_rows())
        return column;
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    char *safe = gh_safe_text(text);
    curses.wattrset(window, (int)style);
    for (const char *next = safe; *next && column < gh_screen_columns();) {
        wchar_t character = take_character(&next);
        if (column + wcwidth(character) + (*next != '\0') > gh_screen_columns())
            character = L'>';
        if (curses.wmove(window, row, column) == OK)
            curses.waddnwstr(window, &character, 1);
        column += wcwidth(character);
    }
    curses.wattrset(window, A_NORMAL);
    free(safe);
    free(text);
    return column;
}

int gh_screen_paragraph(int row, attr_t style, const char *text) {
    while (*text) {
        size_t length = strnlen(text, (size_t)gh_screen_columns());
        const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
        if (space && space > text)
            length = (size_t)(space - text);
        while ((text[length] & 0xc0) == 0x80)
            length++;
        gh_screen_print(row++, 0, style, "%.*s", (int)length, text);
        text += length + (text[length] == ' ');
    }
    return row;
}

void gh_screen_highlight(int row, attr_t style) {
    if (curses.wmove(window, row, 0) == OK)
        curses.wchgat(window, -1, style, GH_COLOUR_NONE, NULL);
}

void gh_screen_bar(int row, int column, double cells, enum gh_colour colour) {
    static const char *const widths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    for (int eighths = (int)(cells * 8); eighths >= (has_unicode ? 1 : 4) && column < gh_screen_columns();
         eighths -= 8)
        gh_screen_print(row, column++, gh_screen_colour(colour), "%s",
                        has_unicode ? widths[GH_MIN(eighths, 8)] : "#");
}

void gh_screen_level(int row, int column, unsigned eighths, attr_t style) {
    static const char *const heights[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (has_unicode)
        gh_screen_print(row, column, style, "%s", heights[eighths]);
    else
        gh_screen_print(row, column, style, "%c", " __..--=#"[eighths]);
}
