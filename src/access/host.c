#include "access/host.h"

#include "base/print.h"
#include "base/sys.h"
#include "entry/start.h"

/* Weak, so that a library without it gets our message rather than the loader's. */
#pragma weak __glassheap_attach

const struct gh_host *gh_host;
struct gh_options gh_options;

bool gh_meet_host(void (*print_report)(void)) {
    static struct gh_guest guest = {.version = GH_VERSION, .stamp = GH_HOST_STAMP};
    const char *version = "unknown";
    guest.print_report = print_report;
    gh_host = __glassheap_attach ? __glassheap_attach(&guest, &version) : NULL;
    if (!gh_host)
        gh_warn(
            "this instrumented program has loaded libglassheap_access.so (version %s) and libglassheap.so "
            "(version %s) from different builds; run it with the glassheap that built it, and check "
            "LD_PRELOAD and LD_LIBRARY_PATH",
            GH_VERSION, version);
    return gh_host != NULL;
}

void gh_start_host(void) {
    gh_start_now();
    gh_options = *gh_host->options;
}

// NOLINTBEGIN(bugprone-macro-parentheses): parameter lists
#define CALL(type, name, parameters, arguments) \
    type name parameters {                      \
        return gh_host->name arguments;         \
    }
#define RUN(type, name, parameters, arguments) \
    type name parameters {                     \
        gh_host->name arguments;               \
    }
// NOLINTEND(bugprone-macro-parentheses)

GH_HOST_CALLS(CALL, RUN)
