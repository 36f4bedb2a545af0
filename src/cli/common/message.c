#include "cli/common/message.h"

#include "cli/common/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void gh_vsay(const char *format, va_list arguments) {
    int saved_errno = errno;
    char *message = xvasprintf(format, arguments);
    char *safe = gh_safe_text(message);
    (void)fprintf(stderr, "glassheap: %s\n", safe);
    free(safe);
    free(message);
    errno = saved_errno;
}

void gh_say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    gh_vsay(format, arguments);
    va_end(arguments);
}

int gh_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    gh_vsay(format, arguments);
    va_end(arguments);
    return GH_EXIT_FAILURE;
}

static void append(struct gh_printer *printer, const char *text, size_t length) {
    printer->context = mempcpy(printer->context, text, length);
}

char *gh_safe_text(const char *text) {
    size_t length = strlen(text);
    char *safe = xcalloc(length * strlen("\\x00") + 1, 1);
    struct gh_printer printer = {.sink = append, .context = safe};
    gh_print_text(&printer, text, length);
    gh_flush(&printer);
    return safe;
}

const char *gh_format_duration(char text[GH_DURATION_TEXT], uint64_t duration_ms) {
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"d", 86400000}, {"h", 3600000}, {"min", 60000}, {"s", 1000}, {"ms", 1}};
    size_t at = 0;
    while (at + 1 < GH_COUNT_OF(units) && duration_ms < units[at].ms)
        at++;
    uint64_t whole = duration_ms / units[at].ms;
    uint64_t rest_ms = duration_ms % units[at].ms;
    if (units[at].ms > 1000 && rest_ms >= units[at + 1].ms)
        (void)snprintf(text, GH_DURATION_TEXT, "%" PRIu64 " %s %" PRIu64 " %s", whole, units[at].name,
                       rest_ms / units[at + 1].ms, units[at + 1].name);
    else if (units[at].ms == 1000 && whole < 10 && rest_ms >= 100)
        (void)snprintf(text, GH_DURATION_TEXT, "%" PRIu64 ".%" PRIu64 " s", whole, rest_ms / 100);
    else
        (void)snprintf(text, GH_DURATION_TEXT, "%" PRIu64 " %s", whole, units[at].name);
    return text;
}
