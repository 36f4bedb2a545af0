/* Messages on standard error, exit statuses, and text that cannot steer a terminal. */
#ifndef GH_CLI_COMMON_MESSAGE_H
#define GH_CLI_COMMON_MESSAGE_H

#include "base/print.h"

enum {
    GH_EXIT_OK = 0,
    GH_EXIT_FAILURE = 1,
    GH_EXIT_USAGE = 2,
    /* For commands that start another, as env(1) has them. */
    GH_EXIT_NOT_STARTED = 125,
    GH_EXIT_NOT_EXECUTABLE = 126,
    GH_EXIT_NOT_FOUND = 127,
};

/* One line: "glassheap: " and the message, made safe as by gh_safe_text. Keeps errno. */
GH_PRINTF(1, 2) void gh_say(const char *format, ...);
GH_PRINTF(1, 0) void gh_vsay(const char *format, va_list arguments);
/* The same, and gives GH_EXIT_FAILURE. Say what happened, to what, and what to do next. */
GH_PRINTF(1, 2) int gh_fail(const char *format, ...);

/* A copy to free, as valid UTF-8. Control characters (C0, DEL, C1, those that reorder text) and bytes that
 * are not UTF-8 become \xNN. */
char *gh_safe_text(const char *text);

/* "250 ms", "1.5 s", "31 s", "4 min 10 s", "2 h 5 min", "3 d 4 h". Gives `text`. */
enum { GH_DURATION_TEXT = 32 };
const char *gh_format_duration(char text[GH_DURATION_TEXT], uint64_t duration_ms);

#endif
