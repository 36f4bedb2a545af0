#include "cli/symbols/missing.h"

#include "cli/common/memory.h"
#include "cli/symbols/debuginfod.h"

static bool is(const char *text, const char *value) {
    return text && strcmp(text, value) == 0;
}

static const char *how_to_get_a_map(const char *language) {
    if (is(language, "java"))
        return "Start the JVM with -XX:+PreserveFramePointer, and either with -XX:+UnlockDiagnosticVMOptions "
               "-XX:+DumpPerfMapAtExit or run `jcmd PID Compiler.perfmap` while it lives.";
    if (is(language, "javascript"))
        return "Start Node with --perf-basic-prof --interpreted-frames-native-stack.";
    return "See whether the program's JIT compiler has a setting that writes one.";
}

static char *why_generated_is_unnamed(const struct gh_frame *frame) {
    if (is(frame->why_unnamed, GH_MAP_REFUSED))
        return xstrdup(
            "Names are missing for generated code: the process's /tmp/perf-PID.map was not read. It must "
            "be a readable, regular file with no other link, belong to the process's user or root, and "
            "be newer than the process.");
    const char *cause = "no /tmp/perf-PID.map of the process's lists it";
    if (is(frame->why_unnamed, GH_NO_MAP))
        cause = "the process has written no /tmp/perf-PID.map";
    return xasprintf("Names are missing for generated code: %s. %s", cause,
                     how_to_get_a_map(frame->language));
}

static const char *cause_of(const char *why) {
    if (is(why, GH_NO_SYMBOL))
        return "it is stripped";
    if (is(why, GH_NO_FILE))
        return "the file is deleted or cannot be read";
    if (is(why, GH_OTHER_BUILD))
        return "another build has replaced the file since it was loaded";
    return "it is stripped, or the file has changed since it was loaded";
}

char *gh_why_unnamed(const struct gh_frame *frame, bool is_recorded) {
    if (!frame->module)
        return why_generated_is_unnamed(frame);
    const char *then = is_recorded ? "; then run `glassheap symbolize` on the recording" : "";
    if (!frame->build_id)
        return xasprintf(
            "Names are missing for %s: %s, and it has no build id. Only the file that was loaded, with "
            "the debug file that it links to in GLASSHEAP_DEBUG_PATH, can supply them%s.",
            frame->module, cause_of(frame->why_unnamed), then);
    return xasprintf(
        "Names are missing for %s: %s. Install the debug symbols of build %s, name their folder in "
        "GLASSHEAP_DEBUG_PATH, or %s%s.",
        frame->module, cause_of(frame->why_unnamed), frame->build_id,
        gh_debuginfod_is_set() ? "put them on a server of DEBUGINFOD_URLS"
                               : "name a server in DEBUGINFOD_URLS",
        then);
}

/* The list ends with NULL. */
static bool is_named_like(const char *path, const char *const *starts) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    while (*starts && (name[0] != **starts || strncmp(name, *starts, strlen(*starts)) != 0))
        starts++;
    return *starts != NULL;
}

bool gh_is_libc(const char *path) {
    static const char *const starts[] = {"libc.so", "libc-2.", "ld-linux", NULL};
    return is_named_like(path, starts);
}

bool gh_is_runtime_module(const char *path) {
    static const char *const starts[] = {"libstdc++.so", "libc++.so",    "libc++abi", "libgcc_s.",
                                         "libglassheap", "libglib-2.0.", "libstd-",   NULL};
    return gh_is_libc(path) || is_named_like(path, starts);
}
