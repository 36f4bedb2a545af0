#include "base/option_scan.h"

static bool is_separator(char c) {
    return c == ':' || c == ',' || gh_is_space(c);
}

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

static const char *skip_blanks(const char *next) {
    while (*next == ' ' || *next == '\t')
        next++;
    return next;
}

static const char *end_of_word(const char *next) {
    while (*next && !is_separator(*next))
        next++;
    return next;
}

static struct gh_text between(const char *start, const char *end) {
    return (struct gh_text){start, (size_t)(end - start)};
}

static struct gh_text name_at(const char *start) {
    const char *end = start;
    while (*end && *end != '=' && !is_separator(*end))
        end++;
    return between(start, end);
}

/* White space both separates settings and stands inside them, as in `sample_bytes = 1.5 GiB`. A word belongs
 * to the setting before it unless it is assigned to, or is the name of an option. */
static bool continues_setting(const char *word) {
    struct gh_text name = name_at(word);
    return name.length > 0 && *skip_blanks(word + name.length) != '=' && !gh_option_named(name);
}

/* Takes in a unit, and the digits after a comma, so that neither `2 M` nor `2,5M` is ever read as 2. */
static const char *end_of_number(const char *end) {
    while (gh_is_digit(end[-1]) || end[-1] == '.') {
        if ((*end == ',' || *end == ':') && gh_is_digit(end[1]))
            end = end_of_word(end + 1);
        else if (continues_setting(skip_blanks(end)))
            end = end_of_word(skip_blanks(end));
        else
            break;
    }
    return end;
}

static const char *scan_quoted(const char *quote, struct gh_setting *setting) {
    const char *end = quote + 1;
    while (*end && *end != *quote)
        end++;
    setting->value = between(quote + 1, end);
    if (!*end) {
        setting->problem = "the closing quote is missing";
        return end_of_word(quote);
    }
    if (end_of_word(end + 1) != end + 1)
        setting->problem = "there is text after the closing quote";
    return end_of_word(end + 1);
}

/* Gives the end of the value that follows an equals sign. */
static const char *scan_value(const char *after_equals, struct gh_setting *setting) {
    const char *start = skip_blanks(after_equals);
    if (is_quote(*start))
        return scan_quoted(start, setting);
    setting->value = between(after_equals, after_equals);
    if (start != after_equals && !continues_setting(start))
        return after_equals;
    const char *end = end_of_word(start);
    if (!setting->option || setting->option->kind >= GH_OPTION_COUNT) {
        end = end_of_number(end);
    } else if (setting->option->kind == GH_OPTION_PATH) {
        /* Half of a path would name some other file. */
        for (; continues_setting(skip_blanks(end)); end = end_of_word(skip_blanks(end)))
            setting->problem = "a path with a space in it needs quotes";
    }
    setting->value = between(start, end);
    return end;
}

bool gh_scan_setting(const char **cursor, struct gh_setting *setting) {
    const char *start = *cursor;
    while (is_separator(*start))
        start++;
    if (!*start)
        return false;
    setting->name = name_at(start);
    setting->option = gh_option_named(setting->name);
    setting->value = (struct gh_text){NULL, 0};
    setting->problem = NULL;
    const char *end = start + setting->name.length;
    if (*skip_blanks(end) == '=') {
        end = scan_value(skip_blanks(end) + 1, setting);
    } else if (continues_setting(skip_blanks(end))) {
        setting->problem = "an equals sign is missing; write name=value";
        end = end_of_number(end_of_word(skip_blanks(end)));
    }
    setting->whole = between(start, end);
    *cursor = end;
    return true;
}
