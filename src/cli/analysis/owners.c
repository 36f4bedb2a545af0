/* Chooses the frame that names a site. */
#include "cli/analysis/owners.h"

#include "cli/analysis/fleet.h"
#include "cli/analysis/viewer.h"

/* How far the name moves out through a library to the program, and to a frame that may only have started that
 * library's own long work. */
enum { FAR_THROUGH_LIBRARY = 32, NEAR_THROUGH_LIBRARY = 8 };

/* The better claim to name a site comes first. */
enum claim { OWN, UNFILED, PACKAGE, LAUNCHER, STANDARD, NONE };

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The lists end with NULL. */
static bool starts_with_any(const char *text, const char *const *starts) {
    while (*starts && !starts_with(text, *starts))
        starts++;
    return *starts != NULL;
}

static bool holds_any(const char *text, const char *const *parts) {
    while (text && *parts && !strstr(text, *parts))
        parts++;
    return text && *parts;
}

static const char *const package_folders[] = {"/site-packages/", "/dist-packages/", "/node_modules/", NULL};

/* ---- Interpreted and generated code ---- */

static enum claim python_claim(const char *function, const char *file) {
    static const char *const standard[] = {"/lib/python3", "/lib64/python3", "<frozen ", NULL};
    if (holds_any(file, package_folders))
        return PACKAGE;
    if (holds_any(file, standard))
        return STANDARD;
    /* Code from -c or exec, such as the methods that dataclasses write. */
    if (file[0] == '<')
        return starts_with(function, "__") ? STANDARD : UNFILED;
    /* What pip writes for a program that is a package. */
    const char *name = lbasename(file);
    bool is_in_bin = name >= file + strlen("bin/") && starts_with(name - strlen("bin/"), "bin/");
    return is_in_bin && !strchr(name, '.') && strcmp(function, "<module>") == 0 ? LAUNCHER : OWN;
}

static enum claim java_claim(const char *function) {
    static const char *const standard[] = {"java.",    "javax.",  "jdk.",   "sun.",
                                           "com.sun.", "kotlin.", "scala.", NULL};
    /* The JVM lists its interpreter and its stubs too. */
    if (!strchr(function, '.') || strchr(function, ' '))
        return NONE;
    return starts_with_any(function, standard) ? STANDARD : OWN;
}

static enum claim scripted_claim(const struct gh_frame *frame) {
    if (!gh_is_scripted(frame) || gh_is_listed_helper(frame))
        return NONE;
    if (strcmp(frame->language, "java") == 0)
        return java_claim(frame->function);
    if (!frame->file)
        return NONE;
    if (strcmp(frame->language, "python") == 0)
        return python_claim(frame->function, frame->file);
    return starts_with(frame->file, "node:")         ? STANDARD
           : holds_any(frame->file, package_folders) ? PACKAGE
                                                     : OWN;
}

/* The innermost with the best claim; `count` if none has any. */
static size_t scripted_frame(const struct gh_frame *const *frames, size_t count) {
    size_t best = count;
    enum claim best_claim = NONE;
    for (size_t i = 0; i < count && best_claim != OWN; i++) {
        enum claim claim = scripted_claim(frames[i]);
        if (claim < best_claim) {
            best = i;
            best_claim = claim;
        }
    }
    return best;
}

/* ---- Native code ---- */

static bool is_installed(const char *module) {
    static const char *const folders[] = {
        "/usr/lib/",  "/usr/lib64/", "/lib/",  "/lib64/", "/usr/local/lib/", "/usr/local/lib64/", "/usr/bin/",
        "/usr/sbin/", "/bin/",       "/sbin/", NULL};
    return module && starts_with_any(module, folders);
}

bool gh_is_library(const struct gh_frame *frame) {
    static const char *const sources[] = {"/usr/include/", "/usr/local/include/", "/.cargo/registry/",
                                          "/pkg/mod/", NULL};
    static const char *const interpreters[] = {"libpython", "libjvm.", "libjli.", "libnode.", NULL};
    if (holds_any(frame->file, sources) || holds_any(frame->module, package_folders))
        return true;
    const char *name = frame->module ? lbasename(frame->module) : "";
    /* Elsewhere, a library that has a version and no sources is seldom the user's. A plugin often is. */
    return starts_with_any(name, interpreters) ||
           (starts_with(name, "lib") && strstr(name, ".so") &&
            (is_installed(frame->module) || (!frame->file && strstr(name, ".so."))));
}

/* The entry point is on every stack of the main thread, and asks for nothing. */
static bool is_entry(const struct gh_frame *const *frames, size_t count, size_t at) {
    if (at + 1 != count || frames[at]->function)
        return at + 1 == count && strcmp(frames[at]->function, "_start") == 0;
    return at > 0 && frames[at - 1]->function && starts_with(frames[at - 1]->function, "__libc_start_main");
}

/* To check the pointers of a call, cgo wraps it in a closure: main.load.func1 in main.load. */
static bool is_cgo_closure(const struct gh_frame *const *frames, size_t count, size_t at) {
    if (!frames[at]->language || at == 0 || at + 1 == count)
        return false;
    const char *callee = frames[at - 1]->function, *function = frames[at]->function,
               *caller = frames[at + 1]->function;
    return callee && function && caller && (strstr(callee, "._Cfunc_") || strstr(callee, "._C2func_")) &&
           starts_with(function, caller) && function[strlen(caller)] == '.';
}

/* What Go calls in C is a stub of cgo's, also where its name was stripped. */
static bool is_cgo_stub(const struct gh_frame *const *frames, size_t count, size_t at) {
    return !frames[at]->function && at + 1 < count && frames[at + 1]->function &&
           starts_with(frames[at + 1]->function, "runtime.asmcgocall");
}

/* The first from `at` on that may name the site; `count` if there is none. */
static size_t next_candidate(const struct gh_frame *const *frames, size_t count, size_t at) {
    while (at < count && (gh_is_scripted(frames[at]) || gh_traits_of(frames[at])->is_helper ||
                          is_entry(frames, count, at) || is_cgo_closure(frames, count, at) ||
                          is_cgo_stub(frames, count, at)))
        at++;
    return GH_MIN(at, count);
}

/* Of a stack of helpers, one that was only seen to act as one says the most. */
static size_t last_resort(const struct gh_frame *const *frames, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!gh_is_scripted(frames[i]) && !gh_is_listed_helper(frames[i]) && !is_entry(frames, count, i))
            return i;
    /* Then the part of Go's runtime that wanted a mapping. */
    static const char *const mappers[] = {"runtime.mmap", "runtime.callCgo", "runtime.sys", NULL};
    for (size_t i = 0; i < count; i++)
        if (frames[i]->language && frames[i]->module && frames[i]->function &&
            !starts_with_any(frames[i]->function, mappers))
            return i;
    return 0;
}

static size_t native_frame(const struct gh_frame *const *frames, size_t count) {
    size_t first = next_candidate(frames, count, 0), own = first, passed = 0;
    if (first == count)
        return last_resort(frames, count);
    for (; own < count && passed <= FAR_THROUGH_LIBRARY && gh_traits_of(frames[own])->is_library;
         own = next_candidate(frames, count, own + 1))
        passed += !frames[own]->inlined;
    if (own == first || own == count || passed > FAR_THROUGH_LIBRARY)
        return first;
    /* A program of the distribution's is no more the user's than its libraries are. */
    bool is_foreign = is_installed(frames[own]->module);
    if (is_foreign && !frames[own]->function)
        return first;
    bool may_be_starter = is_foreign || next_candidate(frames, count, own + 1) == count;
    return may_be_starter && passed > NEAR_THROUGH_LIBRARY ? first : own;
}

static size_t own_frame(const struct gh_frame *const *frames, size_t count) {
    size_t native = 0;
    if (count == 0)
        return 0;
    while (native < count && (frames[native]->module || !frames[native]->language))
        native++;
    size_t scripted = native + scripted_frame(frames + native, count - native);
    if (scripted < count)
        return scripted;
    /* What lies beyond the code of a JVM or Node only started that. */
    while (native < count &&
           (frames[native]->module || !frames[native]->language || frames[native]->address == 0))
        native++;
    return native_frame(frames, native);
}

size_t gh_find_own_frame(const struct gh_frame *const *frames, size_t count) {
    gh_forget_traits();
    return own_frame(frames, count);
}

/* ---- Views ---- */

/* The moments of a recording share their stacks, so a choice is remembered by the stack's address. */
static void choose_frames(struct gh_view_site *sites, size_t count) {
    static struct choice {
        const struct gh_frame *const *frames;
        uint64_t version;
        size_t own_frame;
    } choices[8192]; /* by site id */
    uint64_t version = gh_traits_version();
    for (size_t i = 0; i < count; i++) {
        struct gh_view_site *site = &sites[i];
        struct choice *choice = &choices[site->totals.id % GH_COUNT_OF(choices)];
        if (choice->frames != site->frames || choice->version != version)
            *choice = (struct choice){site->frames, version, own_frame(site->frames, site->frame_count)};
        site->own_frame = choice->own_frame;
    }
}

void gh_name_sites(struct gh_viewer *viewer, struct gh_view_site *sites, size_t count) {
    if (viewer->live) {
        gh_symbols_read_maps(gh_live_symbols(viewer->live), false);
        gh_symbols_rename(gh_live_symbols(viewer->live), NULL, NULL);
        gh_forget_traits();
        gh_study_sites(sites, count);
    }
    choose_frames(sites, count);
}

void gh_rename_sites(struct gh_viewer *viewer) {
    choose_frames(viewer->current.sites, viewer->current.view.site_count);
    for (size_t i = 0; viewer->tree && i < viewer->tree->count; i++) {
        struct gh_viewer *member = viewer->tree->members[i].viewer;
        if (member)
            choose_frames(member->current.sites, member->current.view.site_count);
    }
}
