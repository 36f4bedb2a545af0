#include "cli/common/cores.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/process.h"

#include <sched.h>

static bool has_text(const char *path, const char *wanted) {
    char *text = gh_read_file(NULL, "%s", path);
    bool has_it = text != NULL && strstr(text, wanted) != NULL;
    free(text);
    return has_it;
}

void gh_make_way_for(pid_t pid) {
    struct gh_process_status status;
    if (!gh_process_status(pid, &status) || status.state != 'R' || status.core != sched_getcpu())
        return;
    /* Many a unit's filter kills for sched_setaffinity. And a third thread that runs may be a real-time one,
     * behind which we would starve. */
    cpu_set_t all;
    if (!has_text("/proc/self/status", "\nSeccomp:\t0\n") || sched_getaffinity(0, sizeof all, &all) != 0 ||
        !has_text("/proc/loadavg", " 2/"))
        return;
    cpu_set_t others = all;
    CPU_CLR((size_t)status.core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof all, &all);
}
