/* Names a site after the code that wanted the memory, not after the helpers that fetched it. */
#include "cli/analysis/viewer.h"

#include <ctype.h>
#include <inttypes.h>

static const char *const runtime_functions[] = {
    "operator new", "std::",  "__gnu_cxx::", "__cxa_",  "boost::container::", "boost::unordered::", "absl::",
    "__rust",       "__rdl_", "__rg_",       "__wrap_",
};

/* A C++ program may well have a namespace `core` of its own. */
static const char *const rust_runtime_functions[] = {"alloc::", "core::", "hashbrown::"};

static const char *const runtime_modules[] = {
    "libc.so",   "libc-2.",   "ld-linux",     "libstdc++.so", "libc++.so",
    "libc++abi", "libgcc_s.", "libglassheap", "libglib-2.0.", "libstd-",
};

static const char *const runtime_sources[] = {"/include/c++/", "/rustc/", "/rust/deps/"};

/* A function with a word that ends like this only passes a request on: xmalloc, PyMem_RawCalloc, g_strdup. */
static const char *const wrapper_endings[] = {
    "malloc",  "calloc", "realloc",  "zalloc",  "palloc",  "xalloc",       "memalign", "strdup",
    "strndup", "memdup", "asprintf", "mallocx", "malloc0", "reallocarray", "malloc64", "realloc64"};

/* `alloc` alone may be the program's own, as in session_alloc. After one of these words it is not. */
static const char *const wrapper_prefixes[] = {"x",    "l",       "my",  "mem",     "memory", "safe",
                                               "must", "checked", "try", "aligned", "raw",    "ngx"};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool starts_with_any(const char *text, const char *const *starts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (text[0] == starts[i][0] && starts_with(text, starts[i]))
            return true;
    return false;
}

struct word {
    const char *text;
    size_t length;
};

static bool word_is(struct word word, const char *text) {
    return word.length == strlen(text) && strncasecmp(word.text, text, word.length) == 0;
}

static bool word_ends_with(struct word word, const char *ending) {
    size_t length = strlen(ending);
    return word.length >= length && strncasecmp(word.text + word.length - length, ending, length) == 0;
}

static bool is_wrapper_word(struct word word, struct word previous, bool is_last) {
    if (word_ends_with(word, "prealloc"))
        return false;
    for (size_t i = 0; i < GH_COUNT_OF(wrapper_endings); i++)
        if (word_ends_with(word, wrapper_endings[i]))
            return true;
    if (!is_last || (!word_is(word, "alloc") && !word_is(word, "allocate")))
        return false;
    for (size_t i = 0; i < GH_COUNT_OF(wrapper_prefixes); i++)
        if (word_is(previous, wrapper_prefixes[i]))
            return true;
    return previous.length == 0;
}

/* Looks at the words of the last name, outside template arguments: MallocCache<xmalloc>::fill is no wrapper.
 */
static bool is_wrapper(const char *function) {
    struct word previous = {0};
    bool found = false;
    int nesting = 0;
    for (const char *at = function; *at;) {
        if (nesting > 0 || !isalnum((unsigned char)*at)) {
            nesting += (*at == '<') - (*at == '>' && nesting > 0);
            if (nesting == 0 && *at == ':') {
                found = false;
                previous.length = 0;
            }
            at++;
            continue;
        }
        struct word word = {at++, 0};
        while (isalnum((unsigned char)*at) &&
               !(isupper((unsigned char)*at) && !isupper((unsigned char)at[-1])))
            at++;
        word.length = (size_t)(at - word.text);
        found = found || is_wrapper_word(word, previous, *at == '\0' || *at == '<');
        previous = word;
    }
    return found;
}

static bool is_runtime_function(const char *function, const char *file) {
    const char *extension = file ? strrchr(file, '.') : NULL;
    bool may_be_rust = !extension || strcmp(extension, ".rs") == 0;
    /* Rust's <alloc::vec::Vec<T> as Trait>::method belongs to its type, and <T as alloc::...> to its trait.
     */
    if (function[0] == '<') {
        const char *trait = strstr(function, " as "), *path = strstr(function, "::");
        function = trait && path > trait ? trait + strlen(" as ") : function + 1;
    }
    return starts_with_any(function, runtime_functions, GH_COUNT_OF(runtime_functions)) ||
           (may_be_rust &&
            starts_with_any(function, rust_runtime_functions, GH_COUNT_OF(rust_runtime_functions))) ||
           strstr(function, "::operator new");
}

static bool is_helper(const struct gh_frame *frame) {
    if (frame->module &&
        starts_with_any(lbasename(frame->module), runtime_modules, GH_COUNT_OF(runtime_modules)))
        return true;
    for (size_t i = 0; frame->file && i < GH_COUNT_OF(runtime_sources); i++)
        if (strstr(frame->file, runtime_sources[i]))
            return true;
    return frame->function &&
           (is_runtime_function(frame->function, frame->file) || is_wrapper(frame->function));
}

size_t gh_find_own_frame(const struct gh_frame *const *frames, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (is_helper(frames[i]))
            continue;
        /* The entry point is on every stack of the main thread, and asks for nothing. */
        bool is_entry = i + 1 == count && frames[i]->function && strcmp(frames[i]->function, "_start") == 0;
        return is_entry ? 0 : i;
    }
    return 0;
}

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
        if (!site->frames[i]->function || is_helper(site->frames[i]))
            continue;
        char *caller = made_safe(short_function(site->frames[i]->function));
        name = reconcat(name, name, " (under ", caller, ")", NULL);
        free(caller);
        break;
    }
    return name;
}
