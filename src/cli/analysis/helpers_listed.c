/* The allocation helpers that are known by name. */
#include "cli/analysis/owners.h"
#include "cli/symbols/missing.h"

#include <ctype.h>

static const char *const runtime_functions[] = {
    "operator new",
    "std::",
    "__gnu_cxx::",
    "__cxa_",
    "boost::container::",
    "boost::unordered::",
    "absl::",
    "__rust",
    "__rdl_",
    "__rg_",
    "__wrap_",
    "_cgo_",
    "x_cgo_",
    "_PyObject_ArenaMmap",
    "_PyMem_ArenaAlloc",
    "Java_sun_nio_ch_",
    "v8::base::",
    "v8::internal::VirtualMemory::",
};

/* A C++ program may well have a namespace `core` of its own. */
static const char *const rust_runtime_functions[] = {"alloc::", "core::", "hashbrown::"};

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

/* The runtime, and what cgo writes around a call, such as main._Cfunc_CString. */
static bool is_go_helper(const char *function) {
    return starts_with(function, "runtime.") || starts_with(function, "internal/") ||
           strstr(function, "._Cfunc_") || strstr(function, "._C2func_") || strstr(function, "._cgo");
}

bool gh_is_listed_helper(const struct gh_frame *frame) {
    if (gh_is_given_helper(frame))
        return true;
    if (gh_is_scripted(frame))
        return false;
    /* Generated code that is not known to be anyone's function. */
    if (!frame->module && (frame->address != 0 || frame->language))
        return true;
    if (frame->module && gh_is_runtime_module(frame->module))
        return true;
    /* HotSpot's layer over the system. */
    if (frame->function && starts_with(frame->function, "os::") && frame->module &&
        strcmp(lbasename(frame->module), "libjvm.so") == 0)
        return true;
    if (frame->language && frame->function && is_go_helper(frame->function))
        return true;
    for (size_t i = 0; frame->file && i < GH_COUNT_OF(runtime_sources); i++)
        if (strstr(frame->file, runtime_sources[i]))
            return true;
    return frame->function &&
           (is_runtime_function(frame->function, frame->file) || is_wrapper(frame->function));
}
