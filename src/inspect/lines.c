#include "inspect/lines.h"

#include "base/sys.h"

#include <errno.h>
#include <string.h>

static long read_some(int descriptor, char *text, size_t capacity) {
    long bytes;
    do
        bytes = GH_SYSCALL(SYS_read, descriptor, text, capacity);
    while (bytes == -EINTR);
    return bytes;
}

void gh_lines_open(struct gh_lines *lines, const struct gh_source *source, const char *name) {
    lines->descriptor = source->open(source, name);
    lines->error = GH_MIN(lines->descriptor, 0);
    lines->start = lines->end = 0;
}

char *gh_lines_next(struct gh_lines *lines) {
    bool too_long = false;
    while (lines->error == 0) {
        char *line = lines->text + lines->start;
        size_t held = lines->end - lines->start;
        char *newline = memchr(line, '\n', held);
        if (newline) {
            *newline = '\0';
            lines->start += (size_t)(newline - line) + 1;
            if (!too_long)
                return line;
            too_long = false;
            continue;
        }
        if (held == sizeof lines->text) {
            too_long = true;
            held = 0;
        }
        memmove(lines->text, line, held);
        long bytes = read_some(lines->descriptor, lines->text + held, sizeof lines->text - held);
        lines->start = 0;
        lines->end = held + (size_t)GH_MAX(bytes, 0);
        if (bytes <= 0) {
            lines->error = (int)bytes;
            break;
        }
    }
    return NULL;
}

int gh_lines_close(struct gh_lines *lines) {
    if (lines->descriptor >= 0)
        GH_SYSCALL(SYS_close, lines->descriptor);
    return lines->error;
}

long gh_read_proc_file(const struct gh_source *source, const char *name, char *text, size_t capacity) {
    text[0] = '\0';
    int descriptor = source->open(source, name);
    if (descriptor < 0)
        return descriptor;
    long bytes = read_some(descriptor, text, capacity - 1);
    GH_SYSCALL(SYS_close, descriptor);
    text[GH_MAX(bytes, 0)] = '\0';
    return bytes;
}

static bool is_blank(char character) {
    return character == ' ' || character == '\t';
}

static char *skip_blanks(char *text) {
    while (is_blank(*text))
        text++;
    return text;
}

char *gh_take_word(char **text) {
    char *word = skip_blanks(*text);
    char *end = word;
    while (*end && !is_blank(*end))
        end++;
    *text = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

static unsigned digit_value(char character) {
    if (character >= '0' && character <= '9')
        return (unsigned)(character - '0');
    return character >= 'a' && character <= 'f' ? (unsigned)(character - 'a') + 10 : 16;
}

uint64_t gh_take_number(char **text, unsigned base) {
    const uint64_t limit = UINT64_C(1) << 63;
    uint64_t value = 0;
    char *at = skip_blanks(*text);
    for (unsigned digit; (digit = digit_value(*at)) < base; at++)
        value = value > (limit - digit) / base ? limit : value * base + digit;
    *text = at;
    return value;
}

bool gh_take_prefix(char **text, const char *prefix) {
    char *at = *text;
    for (; *prefix; prefix++, at++)
        if (*at != *prefix)
            return false;
    *text = at;
    return true;
}

uint64_t gh_take_kilobytes(char **text) {
    uint64_t kilobytes = gh_take_number(text, 10);
    return GH_MIN(kilobytes, UINT64_C(1) << 38) * GH_KIB;
}

bool gh_list_has(const char *list, char separator, const char *item) {
    size_t length = strlen(item);
    for (const char *at = list;; at++) {
        if (strncmp(at, item, length) == 0 && (at[length] == separator || at[length] == '\0'))
            return true;
        if (!(at = strchr(at, separator)))
            return false;
    }
}

uint64_t gh_take_device(char **text, unsigned base) {
    uint64_t major = gh_take_number(text, base);
    gh_take_prefix(text, ":");
    return major << 32 | (uint32_t)gh_take_number(text, base);
}

/* mountinfo writes a space, a tab, a newline and a backslash in octal. */
static char *take_escaped_word(char **text) {
    char *word = gh_take_word(text);
    char *to = word;
    for (const char *from = word; *from; from++) {
        if (from[0] == '\\' && digit_value(from[1]) < 2 && digit_value(from[2]) < 8 &&
            digit_value(from[3]) < 8) {
            *to++ = (char)(digit_value(from[1]) << 6 | digit_value(from[2]) << 3 | digit_value(from[3]));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return word;
}

struct gh_mount gh_take_mount(char *line) {
    struct gh_mount mount;
    gh_take_word(&line);
    gh_take_word(&line);
    mount.device = gh_take_device(&line, 10);
    mount.root = take_escaped_word(&line);
    mount.point = take_escaped_word(&line);
    while (*line && strcmp(gh_take_word(&line), "-") != 0)
        continue;
    mount.type = gh_take_word(&line);
    gh_take_word(&line);
    mount.options = gh_take_word(&line);
    return mount;
}
