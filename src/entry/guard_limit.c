/* How many blocks may be guarded at once when all should be. Until the constructor has run, the bound is a
 * small one. */
#include "base/options.h"
#include "base/sys.h"
#include "entry/start.h"
#include "heap/common/mode.h"
#include "inspect/inspect.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

static uint64_t memory_limit_bytes(void) {
    struct sysinfo system;
    uint64_t bytes =
        GH_SYSCALL(SYS_sysinfo, &system) == 0 ? (uint64_t)system.totalram * system.mem_unit : GH_GIB;
    struct gh_collector *collector;
    if (gh_collector_open_self(&gh_root, &collector) == GH_INSPECT_OK) {
        uint64_t cgroup_bytes = gh_collector_cgroup(collector).limit_bytes;
        bytes = GH_MIN(bytes, cgroup_bytes);
        gh_collector_close(collector);
    }
    return bytes;
}

/* Guarding every block may take a quarter of the memory. With the freed cells, a block has about ten pages of
 * addresses. */
__attribute__((constructor(101))) static void size_the_pool(void) {
    enum { ADDRESS_PAGES = 10 };
    if (!gh_is_starting())
        gh_start();
    if (!gh_guards_all() || gh_options.guard_max_blocks)
        return;
    uint64_t bytes = memory_limit_bytes();
    static const int limits[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < GH_COUNT_OF(limits); i++) {
        struct rlimit limit;
        if (GH_SYSCALL(SYS_prlimit64, 0, limits[i], NULL, &limit) == 0)
            bytes = GH_MIN(bytes, (uint64_t)limit.rlim_cur / ADDRESS_PAGES);
    }
    GH_STORE(gh_mode.most_guarded, bytes / 4 / gh_page_bytes());
}
