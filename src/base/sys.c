#include "base/sys.h"

#include "base/known_pages.h"

#include <errno.h>
#include <sys/auxv.h>

#ifdef GH_CHECKED
int (*gh_sys_fault_hook)(long number);
bool gh_sys_has_failed;
#endif

long gh_syscall6(long number, long a, long b, long c, long d, long e, long f) {
#ifdef GH_CHECKED
    int (*hook)(long) = GH_LOAD(gh_sys_fault_hook);
    int injected = hook ? hook(number) : 0;
    if (injected) {
        GH_STORE(gh_sys_has_failed, true);
        return -injected;
    }
#endif
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "glassheap runs on x86-64 and AArch64"
#endif
}

size_t gh_page_bytes(void) {
    static size_t known_bytes;
    size_t bytes = GH_LOAD(known_bytes);
    if (GH_UNLIKELY(bytes == 0)) {
        bytes = getauxval(AT_PAGESZ);
        GH_STORE(known_bytes, bytes);
    }
    return bytes;
}

static void *as_address(long result) {
    return result < 0 ? NULL : (void *)result;
}

void *gh_map(void *address, size_t bytes, int protection, int flags) {
    if (flags & MAP_FIXED)
        gh_forget_pages((uintptr_t)address, bytes);
    return as_address(
        GH_SYSCALL(SYS_mmap, address, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1));
}

/* A hint, since a sandbox may kill for a flag that it does not know, such as MAP_FIXED_NOREPLACE. */
enum gh_placed gh_map_at(uintptr_t address, size_t bytes, int protection) {
    void *mapping = gh_map((void *)address, bytes, protection, MAP_NORESERVE);
    if (!mapping)
        return GH_NO_ROOM;
    if ((uintptr_t)mapping == address)
        return GH_PLACED;
    gh_unmap(mapping, bytes);
    return GH_OCCUPIED;
}

bool gh_unmap(void *address, size_t bytes) {
    gh_forget_pages((uintptr_t)address, bytes);
    return GH_SYSCALL(SYS_munmap, address, bytes) == 0;
}

bool gh_protect(void *address, size_t bytes, int protection) {
    if (protection == PROT_NONE)
        gh_forget_pages((uintptr_t)address, bytes);
    return GH_SYSCALL(SYS_mprotect, address, bytes, protection) == 0;
}

bool gh_advise(void *address, size_t bytes, int advice) {
    return GH_SYSCALL(SYS_madvise, address, bytes, advice) == 0;
}

void *gh_remap(void *address, size_t old_bytes, size_t new_bytes) {
    gh_forget_pages((uintptr_t)address, old_bytes);
    return as_address(GH_SYSCALL(SYS_mremap, address, old_bytes, new_bytes, MREMAP_MAYMOVE));
}

bool gh_write_all(int descriptor, const void *data, size_t bytes) {
    const char *next = data;
    while (bytes > 0) {
        long written = GH_SYSCALL(SYS_write, descriptor, next, bytes);
        if (written == -EINTR)
            continue;
        if (written <= 0)
            return false;
        next += written;
        bytes -= (size_t)written;
    }
    return true;
}
