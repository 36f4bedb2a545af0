#include "cli/common/cores.h"

#include "cli/common/files.h"
#include "cli/common/process.h"

#include <sched.h>

void gh_make_way_for(pid_t pid) {
    struct gh_process_status status;
    if (!gh_process_status(pid, &status) || status.state != 'R' || status.core != sched_getcpu())
        return;
    /* Many a unit's filter kills for sched_setaffinity. And a third thread that runs may be a real-time one,
     * behind which we would starve. */
    cpu_set_t all;
    if (!gh_file_has_text("/proc/self/status", "\nSeccomp:\t0\n") ||
        sched_getaffinity(0, sizeof all, &all) != 0 || !gh_file_has_text("/proc/loadavg", " 2/"))
        return;
    cpu_set_t others = all;
    CPU_CLR((size_t)status.core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof all, &all);
}
