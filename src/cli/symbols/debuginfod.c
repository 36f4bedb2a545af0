#include "cli/symbols/debuginfod.h"

#include "base/clock.h"
#include "cli/common/libraries.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define LIBRARY "libdebuginfod.so.1"

/* The client's own limit is 90 s for each file. */
enum { STALL_MS = 10000, NOTICE_MS = 1000, RETRY_MS = 600000 };

struct debuginfod_client;
typedef int progress_function(struct debuginfod_client *client, long done, long total);
typedef int find_function(struct debuginfod_client *client, const unsigned char *build_id, int bytes,
                          char **path);

static _Thread_local bool is_allowed;

static struct {
    struct debuginfod_client *client;
    find_function *find_debuginfo, *find_executable;
    bool is_quiet;
    uint64_t rests_until_ms;

    /* Of the present download. */
    const char *name;
    uint64_t began_ms, moved_ms;
    long done;
    bool was_announced, has_stalled;
} state;

bool gh_debuginfod_is_set(void) {
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " ")];
}

void gh_debuginfod_allow(bool is_quiet) {
    is_allowed = true;
    state.is_quiet = is_quiet;
}

static bool is_interrupted(void) {
    sigset_t pending;
    return sigpending(&pending) == 0 && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

/* Anything but 0 ends the download. */
static int watch(struct debuginfod_client *client, long done, long total) {
    (void)client, (void)total;
    uint64_t now_ms = gh_now_ms();
    if (done != state.done)
        state.moved_ms = now_ms;
    state.done = done;
    if (!state.is_quiet && !state.was_announced && now_ms >= state.began_ms + NOTICE_MS) {
        gh_say("asking debuginfod for the symbols of %s; an interrupt ends that", state.name);
        state.was_announced = true;
    }
    state.has_stalled = !getenv("DEBUGINFOD_TIMEOUT") && now_ms >= state.moved_ms + STALL_MS;
    return state.has_stalled || is_interrupted();
}

static bool load(void) {
    struct debuginfod_client *(*begin)(void) = NULL;
    void (*set_progress)(struct debuginfod_client *, progress_function *) = NULL;
    const struct gh_library_function functions[] = {
        {"debuginfod_begin", (void **)&begin},
        {"debuginfod_set_progressfn", (void **)&set_progress},
        {"debuginfod_find_debuginfo", (void **)&state.find_debuginfo},
        {"debuginfod_find_executable", (void **)&state.find_executable}};
    state.client = gh_load_library(LIBRARY, functions, GH_COUNT_OF(functions)) == NULL ? begin() : NULL;
    if (state.client)
        set_progress(state.client, watch);
    else if (!state.is_quiet)
        gh_say("DEBUGINFOD_URLS is set, but " LIBRARY " cannot be loaded; install elfutils' libdebuginfod");
    is_allowed = state.client != NULL;
    return is_allowed;
}

char *gh_debuginfod_fetch(const uint8_t *build_id, size_t build_id_bytes, bool wants_debug,
                          const char *name) {
    if (!is_allowed || build_id_bytes == 0 || !gh_debuginfod_is_set() || gh_now_ms() < state.rests_until_ms ||
        is_interrupted() || (!state.client && !load()))
        return NULL;
    state.name = name;
    state.began_ms = state.moved_ms = gh_now_ms();
    state.was_announced = state.has_stalled = false;
    char *path = NULL;
    int result = (wants_debug ? state.find_debuginfo : state.find_executable)(state.client, build_id,
                                                                              (int)build_id_bytes, &path);
    if (result >= 0) {
        close(result);
        return path;
    }
    if (!state.has_stalled && (result == -ENOENT || result == -EFBIG || is_interrupted()))
        return NULL;
    state.rests_until_ms = gh_now_ms() + RETRY_MS;
    if (!state.is_quiet)
        gh_say("debuginfod gave no symbols for %s: %s; check DEBUGINFOD_URLS", name,
               state.has_stalled ? "no answer in 10 s" : strerror(-result));
    return NULL;
}
