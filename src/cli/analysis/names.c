/* The names of frames and sites, as text. */
#include "cli/analysis/owners.h"
#include "cli/common/message.h"

#include <inttypes.h>

const struct gh_frame *gh_own_frame(const struct gh_view_site *site) {
    return site->frame_count ? site->frames[site->own_frame] : NULL;
}

static char *made_safe(char *text) {
    char *safe = gh_safe_text(text);
    free(text);
    return safe;
}

char *gh_frame_name(const struct gh_frame *frame) {
    if (frame->function)
        return gh_safe_text(frame->function);
    if (frame->module)
        return made_safe(xasprintf("%s+0x%" PRIx64, lbasename(frame->module), frame->address));
    return xasprintf("0x%" PRIx64, frame->address);
}

char *gh_frame_key(const struct gh_frame *frame) {
    bool is_top_level = frame->language && frame->function && frame->function[0] == '<' && frame->file;
    if (!is_top_level)
        return gh_frame_name(frame);
    const char *file = lbasename(frame->file), *start = file;
    /* Every package has one of these. */
    if (strcmp(file, "__init__.py") == 0 && file > frame->file)
        for (start--; start > frame->file && start[-1] != '/';)
            start--;
    return made_safe(xasprintf("%s in %s", frame->function, start));
}

/* Template arguments can fill a screen. Those of a long name become <...>. */
static char *short_function(const char *function) {
    enum { LONG_NAME = 60 };
    if (strlen(function) <= LONG_NAME || strstr(function, "operator<") || strstr(function, "operator>"))
        return xstrdup(function);
    char *text = xmalloc(4 * strlen(function) + 1), *end = text;
    int nesting = function[0] == '<' ? -1 : 0;
    for (const char *at = function; *at; at++) {
        bool closes = *at == '>' && at > function && at[-1] != '-';
        nesting -= closes && nesting > 0;
        if (nesting <= 0)
            *end++ = *at;
        if (*at == '<' && ++nesting == 1)
            end = stpcpy(end, "...");
    }
    *end = '\0';
    return text;
}

char *gh_frame_place(const struct gh_frame *frame) {
    if (!frame->function)
        return gh_frame_name(frame);
    char *function = short_function(frame->function), *text;
    const char *where = frame->file ? frame->file : frame->module;
    if (frame->file && frame->line)
        text = xasprintf("%s (%s:%" PRIu32 ")", function, lbasename(frame->file), frame->line);
    else
        text = where ? xasprintf("%s (%s)", function, lbasename(where)) : xstrdup(function);
    free(function);
    return made_safe(text);
}

char *gh_site_name(const struct gh_view_site *site) {
    const struct gh_frame *own = gh_own_frame(site);
    if (!own)
        /* The recorder stores figures first, and symbols when it has looked them up. */
        return xstrdup(site->totals.id ? "(symbols not stored yet)" : "(stack not recorded)");
    char *name = gh_frame_place(own);
    /* In a stripped file, an exported function further out is the only clue. */
    for (size_t i = site->own_frame + 1; !own->function && i < site->frame_count; i++) {
        if (!site->frames[i]->function || gh_is_helper(site->frames[i]))
            continue;
        char *caller = made_safe(short_function(site->frames[i]->function));
        name = reconcat(name, name, " (under ", caller, ")", NULL);
        free(caller);
        break;
    }
    return name;
}
