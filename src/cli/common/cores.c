#include "cli/common/cores.h"

#include "cli/common/files.h"
#include "cli/common/process.h"

#include <sched.h>

/* False if threads may not be moved: many a unit's filter kills for sched_setaffinity. */
static bool list_cores(cpu_set_t *all, cpu_set_t *others) {
    static bool has_looked, is_unfiltered;
    if (!has_looked)
        is_unfiltered = gh_file_has_text("/proc/self/status", "\nSeccomp:\t0\n");
    has_looked = true;
    if (!is_unfiltered || sched_getaffinity(0, sizeof *all, all) != 0)
        return false;
    *others = *all;
    CPU_CLR((size_t)sched_getcpu(), others);
    return true;
}

void gh_make_way_for(pid_t pid) {
    struct gh_process_status status;
    if (!gh_process_status(pid, &status) || status.state != 'R' || status.core != sched_getcpu())
        return;
    /* A third thread that runs may be a real-time one, behind which we would starve. */
    cpu_set_t all, others;
    if (gh_file_has_text("/proc/loadavg", " 2/") && list_cores(&all, &others) &&
        sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof all, &all);
}

void gh_wake_on_other_core(pthread_t thread, pthread_cond_t *condition) {
    cpu_set_t all, others;
    bool is_moved = list_cores(&all, &others) && pthread_setaffinity_np(thread, sizeof others, &others) == 0;
    pthread_cond_signal(condition);
    if (is_moved)
        pthread_setaffinity_np(thread, sizeof all, &all);
}
