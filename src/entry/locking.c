/* mlockall, which counts and faults in addresses that the program does not know that it has. */
#include "base/sys.h"
#include "entry/host.h"
#include "entry/start.h"
#include "heap/pages/pages.h"
#include "heap/release.h"
#include "heap/spans/shard.h"

#include <errno.h>

enum { SMALL_HEAP_BYTES = 64 << 20 };

GH_EXPORT __attribute__((weak)) int mlockall(int flags) {
    /* Locking all that is mapped would fault in an instrumented program's whole shadow. */
    if (flags != 0 && gh_has_guest())
        flags |= MCL_ONFAULT;
    long result = GH_SYSCALL(SYS_mlockall, flags);
    /* RLIMIT_MEMLOCK counts the addresses of free pages, which glibc would have given up. */
    if (result == -ENOMEM) {
        gh_start();
        gh_release_now(GH_PURGE_CACHES);
        gh_pages_unmap_top();
        result = GH_SYSCALL(SYS_mlockall, flags);
    }
    /* A small heap has a span of each class, and uses little of most. */
    if (result == -ENOMEM && gh_mapped_bytes(&gh_heap_books) < SMALL_HEAP_BYTES) {
        gh_spans_cut_all();
        result = GH_SYSCALL(SYS_mlockall, flags);
    }
    if (result != 0)
        errno = (int)-result;
    return result == 0 ? 0 : -1;
}
