#include "access/system.h"

#include "base/sys.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>

int gh_reserve_exactly(uintptr_t start, size_t bytes) {
    long result = GH_SYSCALL(SYS_mmap, start, bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1);
    if (result < 0)
        return (int)-result;
    if (result != (long)start) { /* a kernel that takes the address as a hint */
        gh_unmap((void *)result, bytes);
        return EEXIST;
    }
    gh_advise((void *)start, bytes, MADV_NOHUGEPAGE);
    gh_advise((void *)start, bytes, MADV_DONTDUMP);
    return 0;
}

void gh_store_module_path(char *path, size_t capacity, const char *loader_path) {
    const size_t room = capacity - 1;
    if (!loader_path || !loader_path[0]) {
        GH_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, room);
        return;
    }
    size_t length = 0;
    if (loader_path[0] != '/' && GH_SYSCALL(SYS_getcwd, path, room - 1) > 0) {
        length = gh_text_of(path).length;
        path[length++] = '/';
    }
    for (size_t i = 0; loader_path[i] && length < room; i++)
        path[length++] = loader_path[i];
}
