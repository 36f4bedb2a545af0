#include "cli/common/deferred.h"

#include "cli/common/libraries.h"
#include "cli/common/message.h"

#define POINTER(name) GH_HIDDEN void *gh_deferred_##name;
GH_DEFERRED_FUNCTIONS(POINTER)

#define ENTRY(name) {#name, &gh_deferred_##name},

static bool load(void) {
    const char *problem = GH_LOAD_LIBRARY("libsqlite3.so.0", GH_SQLITE_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("libdw.so.1", GH_DWARF_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("libjansson.so.4", GH_JANSSON_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("libdeflate.so.0", GH_DEFLATE_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("liblzma.so.5", GH_LZMA_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("libelf.so.1", GH_ELF_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("libz.so.1", GH_ZLIB_FUNCTIONS(ENTRY));
    problem = problem ? problem : GH_LOAD_LIBRARY("libm.so.6", GH_MATH_FUNCTIONS(ENTRY));
    if (problem != NULL)
        gh_say("cannot load a library: %s; install it, or use glassheap's tarball, which has them all",
               problem);
    return problem == NULL;
}

bool gh_load_deferred(void) {
    static bool has_tried, is_loaded;
    if (!has_tried)
        is_loaded = load();
    has_tried = true;
    return is_loaded;
}
