#include "cli/symbols/python_source.h"

#include "base/search.h"
#include "cli/common/memory.h"

/* Python's own limit on indentation. */
enum { MAX_NESTING = 100, MAX_NAME_BYTES = 256 };

struct definition {
    char *name;
    size_t outer; /* an index plus 1, or 0 */
    size_t indent;
    uint32_t first_line; /* of its first decorator, if it has one */
    uint32_t body_line, last_line;
    uint8_t nesting;
    bool is_class;
};

struct gh_python_source {
    struct definition *definitions; /* in the order of the text */
    size_t count, capacity;
};

struct scanner {
    const char *at;
    uint32_t line;
};

static void advance(struct scanner *scanner) {
    scanner->line += *scanner->at == '\n';
    scanner->at += *scanner->at != '\0';
}

static void skip_string(struct scanner *scanner) {
    const char quote[] = {*scanner->at, *scanner->at, *scanner->at};
    size_t length = strncmp(scanner->at, quote, 3) == 0 ? 3 : 1;
    for (scanner->at += length; *scanner->at && strncmp(scanner->at, quote, length) != 0; advance(scanner)) {
        if (length == 1 && *scanner->at == '\n')
            return;
        if (*scanner->at == '\\') {
            advance(scanner);
            scanner->at += strncmp(scanner->at, "\r\n", 2) == 0;
        }
    }
    scanner->at += *scanner->at ? length : 0;
}

/* Moves to the end of a logical line. Gives the line on which the body of a definition there would start. */
static uint32_t skip_statement(struct scanner *scanner) {
    size_t brackets = 0;
    uint32_t body_line = 0;
    bool is_past_colon = false;
    for (char letter = *scanner->at; letter && (letter != '\n' || brackets > 0); letter = *scanner->at) {
        if (is_past_colon && body_line == 0 && !strchr(" \t\f\r#\\", letter))
            body_line = scanner->line;
        if (letter == '#') {
            scanner->at += strcspn(scanner->at, "\n");
        } else if (letter == '"' || letter == '\'') {
            skip_string(scanner);
        } else if (letter == '\\') {
            scanner->at += 1 + (scanner->at[1] == '\r');
            advance(scanner);
        } else {
            brackets += strchr("([{", letter) != NULL;
            brackets -= brackets > 0 && strchr(")]}", letter);
            is_past_colon |= letter == ':' && brackets == 0;
            advance(scanner);
        }
    }
    return body_line ? body_line : scanner->line + 1;
}

/* What follows the word and its blanks, or NULL if the text does not start with them. */
static const char *after_word(const char *text, const char *word) {
    size_t length = strlen(word),
           blanks = strncmp(text, word, length) == 0 ? strspn(text + length, " \t") : 0;
    return blanks ? text + length + blanks : NULL;
}

/* `made` has all but what the statement's text tells. False if that defines nothing. */
static bool define(struct gh_python_source *source, const char *text, struct definition made) {
    const char *after_async = after_word(text, "async"), *class_name = after_word(text, "class");
    const char *name = class_name ? class_name : after_word(after_async ? after_async : text, "def");
    made.nesting = made.outer ? source->definitions[made.outer - 1].nesting + 1 : 0;
    if (!name || made.nesting == MAX_NESTING)
        return false;
    made.name = xstrndup(name, GH_MIN(strcspn(name, " \t\r\n\\(:"), (size_t)MAX_NAME_BYTES));
    made.is_class = class_name != NULL;
    made.last_line = UINT32_MAX;
    *GH_APPEND(source->definitions, source->count, source->capacity) = made;
    return true;
}

struct gh_python_source *gh_python_source_parse(const char *text) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct gh_python_source *source = xcalloc(1, sizeof *source);
    struct scanner scanner = {text + (strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0), 1};
    size_t open = 0; /* the innermost definition, as `outer` */
    for (uint32_t decorated_line = 0; *scanner.at; advance(&scanner)) {
        size_t indent = strspn(scanner.at, " \t\f");
        const char *statement = scanner.at += indent;
        uint32_t line = scanner.line, body_line = skip_statement(&scanner);
        if (strchr("#\r\n", *statement))
            continue;
        for (; open && source->definitions[open - 1].indent >= indent;
             open = source->definitions[open - 1].outer)
            source->definitions[open - 1].last_line = line - 1;
        uint32_t first_line = decorated_line ? decorated_line : line;
        decorated_line = *statement == '@' ? first_line : 0;
        if (define(source, statement,
                   (struct definition){
                       .outer = open, .indent = indent, .first_line = first_line, .body_line = body_line}))
            open = source->count;
    }
    return source;
}

void gh_python_source_free(struct gh_python_source *source) {
    for (size_t i = 0; i < source->count; i++)
        free(source->definitions[i].name);
    free(source->definitions);
    free(source);
}

/* The last definition that starts at or before the line, as `outer`. */
static size_t last_before(const struct gh_python_source *source, uint32_t line) {
    return GH_RANK(source->definitions, source->count, first_line, line);
}

char *gh_python_source_qualify(const struct gh_python_source *source, const char *name, uint32_t line) {
    const struct definition *all = source->definitions;
    size_t outer = strcmp(name, "<module>") == 0 ? 0 : last_before(source, line);
    if (name[0] == '<') { /* a lambda or a comprehension */
        while (outer && (line < all[outer - 1].body_line || line > all[outer - 1].last_line))
            outer = all[outer - 1].outer;
    } else if (outer) {
        bool is_it = all[outer - 1].first_line == line && strcmp(all[outer - 1].name, name) == 0;
        outer = is_it ? all[outer - 1].outer : 0;
    }
    char *qualified = NULL;
    for (; outer; outer = all[outer - 1].outer) {
        char *inner = qualified;
        qualified = xasprintf("%s.%s%s", all[outer - 1].name, all[outer - 1].is_class ? "" : "<locals>.",
                              inner ? inner : name);
        free(inner);
    }
    return qualified;
}
