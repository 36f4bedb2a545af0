#include "cli/outputs/top/screen.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <langinfo.h>
#include <locale.h>
#include <wchar.h>

static SCREEN *terminal;
static bool has_unicode;

bool gh_screen_open(void) {
    (void)setlocale(LC_CTYPE, "");
    has_unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    terminal = newterm(NULL, stdout, stdin);
    if (!terminal || !tigetstr("cup")) {
        gh_screen_close();
        gh_say("cannot draw on a terminal of type '%s'; try TERM=xterm, or use `glassheap report`",
               getenv("TERM") ? getenv("TERM") : "");
        return false;
    }
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    set_escdelay(50);
    curs_set(0);
    const char *no_colour = getenv("NO_COLOR");
    if (!(no_colour && *no_colour) && has_colors() && start_color() == OK && use_default_colors() == OK) {
        init_pair(GH_COLOUR_LIVE, COLOR_GREEN, -1);
        init_pair(GH_COLOUR_FREE, COLOR_YELLOW, -1);
        init_pair(GH_COLOUR_OTHER, COLOR_CYAN, -1);
    }
    return true;
}

void gh_screen_close(void) {
    if (terminal) {
        endwin();
        delscreen(terminal);
    }
    terminal = NULL;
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
    if (row < 0 || row >= LINES)
        return column;
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    char *safe = gh_safe_text(text);
    attrset(style);
    for (const char *next = safe; *next && column < COLS;) {
        wchar_t character = take_character(&next);
        if (column + wcwidth(character) + (*next != '\0') > COLS)
            character = L'>';
        mvaddnwstr(row, column, &character, 1);
        column += wcwidth(character);
    }
    attrset(A_NORMAL);
    free(safe);
    free(text);
    return column;
}

int gh_screen_paragraph(int row, attr_t style, const char *text) {
    while (*text) {
        size_t length = strnlen(text, (size_t)COLS);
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
    mvchgat(row, 0, -1, style, GH_COLOUR_NONE, NULL);
}

void gh_screen_bar(int row, int column, double cells, enum gh_colour colour) {
    static const char *const widths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    for (int eighths = (int)(cells * 8); eighths >= (has_unicode ? 1 : 4) && column < COLS; eighths -= 8)
        gh_screen_print(row, column++, COLOR_PAIR(colour), "%s",
                        has_unicode ? widths[GH_MIN(eighths, 8)] : "#");
}

void gh_screen_level(int row, int column, unsigned eighths, attr_t style) {
    static const char *const heights[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (has_unicode)
        gh_screen_print(row, column, style, "%s", heights[eighths]);
    else
        gh_screen_print(row, column, style, "%c", " __..--=#"[eighths]);
}
