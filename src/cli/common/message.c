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

static bool steers_terminal(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* The length of the character at `text`, or 0 if it is malformed or unsafe. */
static size_t safe_character_bytes(const unsigned char *text) {
    static const uint32_t lowest_code[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return steers_terminal(text[0]) ? 0 : 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t length = 2 + (size_t)(text[0] >= 0xe0) + (size_t)(text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool valid = code >= lowest_code[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return valid && !steers_terminal(code) ? length : 0;
}

char *gh_safe_text(const char *text) {
    enum { ESCAPE_BYTES = 4 };
    char *safe = xmalloc(strlen(text) * ESCAPE_BYTES + 1);
    char *end = safe;
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0';) {
        size_t length = safe_character_bytes(at);
        if (length == 0) {
            end += snprintf(end, ESCAPE_BYTES + 1, "\\x%02x", *at++);
        } else {
            end = mempcpy(end, at, length);
            at += length;
        }
    }
    *end = '\0';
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
