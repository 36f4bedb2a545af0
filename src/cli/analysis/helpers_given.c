/* The allocation helpers that --helper names. */
#include "cli/analysis/owners.h"

#include <fnmatch.h>

struct gh_text_list gh_helper_patterns;

/* A name that was copied from a report may hold a wildcard's characters. */
static bool fits(const char *pattern, const char *text) {
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

/* The first of `marks` outside brackets, or the end. */
static const char *next_mark(const char *text, const char *marks) {
    for (int nesting = 0; *text && (nesting > 0 || !strchr(marks, *text)); text++)
        nesting += (strchr("<([", *text) != NULL) - (nesting > 0 && strchr(">)]", *text));
    return text;
}

static bool fits_in_any_scope(const char *pattern, const char *function) {
    for (const char *at = function; *at; at = next_mark(at, ":./"), at += strspn(at, ":./"))
        if (fits(pattern, at))
            return true;
    return false;
}

/* To free. Each list of template arguments gives way to `mark`. */
static char *without_arguments(const char *function, const char *mark) {
    char *plain = xmalloc((strlen(mark) + 1) * strlen(function) + 1), *end = plain;
    int nesting = 0;
    for (const char *at = function; *at; at++) {
        if (*at == '<' && nesting++ == 0)
            end = stpcpy(end, mark);
        if (nesting == 0)
            *end++ = *at;
        nesting -= *at == '>' && nesting > 0;
    }
    *end = '\0';
    return plain;
}

/* A report shortens long template arguments to <...>. */
static bool fits_function(const char *pattern, const char *function) {
    char *plain = without_arguments(function, strstr(pattern, "<...>") ? "<...>" : "");
    bool found = fits_in_any_scope(pattern, function) || fits_in_any_scope(pattern, plain);
    free(plain);
    return found;
}

/* Only a pattern with a slash sees the folders: '*pool*' must not take all of a project in ~/pool. */
static bool fits_path(const char *pattern, const char *path) {
    if (!strchr(pattern, '/')) {
        const char *name = lbasename(path), *version = strstr(name, ".so.");
        char *plain = xstrndup(name, version ? (size_t)(version - name) + strlen(".so") : strlen(name));
        bool found = fits(pattern, name) || fits(pattern, plain);
        free(plain);
        return found;
    }
    char *whole = concat(pattern + (strncmp(pattern, "./", 2) == 0 ? 2 : 0),
                         pattern[strlen(pattern) - 1] == '/' ? "*" : "", NULL);
    bool found = fits(whole, path);
    for (const char *at = path; !found && (at = strchr(at, '/'));)
        found = fits(whole, ++at);
    free(whole);
    return found;
}

/* It may cut the pattern: `grow()` and `grow (buffer.c:12)` mean `grow`. */
static bool fits_frame(char *pattern, const struct gh_frame *frame) {
    if ((frame->file && fits_path(pattern, frame->file)) ||
        (frame->module && fits_path(pattern, frame->module)) ||
        (frame->function && fits_function(pattern, frame->function)))
        return true;
    char *bracket = strrchr(pattern, '(');
    if (!frame->function || !bracket || bracket == pattern || pattern[strlen(pattern) - 1] != ')')
        return false;
    bracket[bracket[-1] == ' ' ? -1 : 0] = '\0';
    return fits_function(pattern, frame->function);
}

bool gh_is_given_helper(const struct gh_frame *frame) {
    bool found = false;
    for (size_t i = 0; i < gh_helper_patterns.count; i++) {
        for (const char *at = gh_helper_patterns.items[i]; !found && *(at += strspn(at, ", "));) {
            char *pattern = xstrndup(at, (size_t)(next_mark(at, ",") - at));
            at += strlen(pattern);
            found = fits_frame(pattern, frame);
            free(pattern);
        }
    }
    return found;
}
