#include "cli/common/cores.h"

#include "cli/common/process.h"

#include <sched.h>

/* False if there is no other. */
static bool list_cores(cpu_set_t *all, cpu_set_t *others) {
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof *all, all) != 0)
        return false;
    *others = *all;
    CPU_CLR((size_t)own, others);
    return CPU_COUNT(others) != 0;
}

void gh_make_way_for(pid_t pid) {
    struct gh_process_status status;
    cpu_set_t all, others;
    if (gh_process_status(pid, &status) && status.state == 'R' && status.core == sched_getcpu() &&
        list_cores(&all, &others) && sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof all, &all);
}

void gh_keep_off_this_core(pthread_t thread) {
    cpu_set_t all, others;
    if (list_cores(&all, &others))
        pthread_setaffinity_np(thread, sizeof others, &others);
}
