#include "heap/pages/guard_holes.h"

#include "base/known_pages.h"
#include "base/sys.h"
#include "heap/pages/guard_supply.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Newer than the oldest headers that we build with. */
enum {
    USER_MODE_ONLY = 1,
    FEATURE_MOVE = 1 << 16,
    DONTNEED_LOCKED = 24,
    RING_SETUP = 425,
    RING_REGISTER = 427,
    REGISTER_FILES = 2,
    RING_PARAMETER_WORDS = 15,
};
struct move {
    uint64_t to, from, bytes, mode;
    int64_t moved_bytes;
};
#define MOVE_REQUEST _IOWR(UFFDIO, 5, struct move)

/* The kernel wipes the first of these two pages in a child: clone and _Fork run no fork handler. Nothing
 * writes to the second. */
static struct wiped {
    bool is_own_process;
    struct gh_supply supply;
} *wiped;
static int descriptor = -1;
static struct stat identity;

/* The program may have closed it, and opened another file under its number. */
static bool descriptor_is_ours(void) {
    static struct stat now; /* not on the caller's stack, which may be short */
    return GH_SYSCALL(SYS_fstat, descriptor, &now) == 0 && now.st_ino == identity.st_ino &&
           now.st_dev == identity.st_dev;
}

static void close_descriptor(void) {
    if (descriptor >= 0 && descriptor_is_ours())
        GH_SYSCALL(SYS_close, descriptor);
    descriptor = -1;
}

/* A high number, so that the program's own files get those that they would have had. */
static bool open_descriptor(void) {
    enum { USUAL_LIMIT = 1024, FROM_TOP = 8 };
    struct rlimit limit;
    if (GH_SYSCALL(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) != 0 || limit.rlim_cur < USUAL_LIMIT / 4)
        return false;
    long low = GH_SYSCALL(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY);
    if (low < 0)
        return false;
    struct uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_SIGBUS | FEATURE_MOVE};
    if (GH_SYSCALL(SYS_ioctl, low, UFFDIO_API, &api) == 0 && GH_SYSCALL(SYS_fstat, low, &identity) == 0)
        descriptor = (int)GH_SYSCALL(SYS_fcntl, low, F_DUPFD_CLOEXEC,
                                     GH_MIN(limit.rlim_cur, (rlim_t)USUAL_LIMIT) - FROM_TOP);
    GH_SYSCALL(SYS_close, low);
    return descriptor >= 0;
}

/* Holes stop faulting when the file's last reference goes. An io_uring that is never used holds one, and its
 * mapping holds the ring. */
static bool hold_file(void) {
    uint64_t parameters[RING_PARAMETER_WORDS] = {0};
    long ring = GH_SYSCALL(RING_SETUP, 1, parameters), mapping = -1;
    if (ring < 0)
        return false;
    if (GH_SYSCALL(RING_REGISTER, ring, REGISTER_FILES, &descriptor, 1) == 0)
        mapping = GH_SYSCALL(SYS_mmap, NULL, gh_page_bytes(), PROT_READ, MAP_SHARED, ring);
    GH_SYSCALL(SYS_close, ring);
    if (mapping > 0)
        gh_advise((void *)mapping, gh_page_bytes(), MADV_DONTFORK);
    return mapping > 0;
}

GH_INLINE bool call(unsigned long request, void *argument) {
    long result = GH_SYSCALL(SYS_ioctl, descriptor, request, argument);
    if (result != 0 && result != -EBUSY && !descriptor_is_ours())
        descriptor = -1;
    return result == 0;
}

static bool cover(uintptr_t address, size_t bytes) {
    struct uffdio_register range = {.range = {address, bytes}, .mode = UFFDIO_REGISTER_MODE_MISSING};
    return call(UFFDIO_REGISTER, &range) && range.ioctls != 0;
}

bool gh_holes_are_inherited(void) {
    return wiped && !wiped->is_own_process;
}

bool gh_holes_start(uintptr_t address, size_t bytes, bool may_call) {
    if (!wiped) {
        void *pages = may_call ? gh_map_books(2 * gh_page_bytes()) : NULL;
        if (!pages || !gh_advise(pages, 2 * gh_page_bytes(), MADV_WIPEONFORK))
            return false;
        wiped = pages;
    }
    wiped->is_own_process = true;
    /* A child's copy of the descriptor leads to its parent's memory. */
    if (!may_call || GH_SYSCALL(SYS_prctl, PR_GET_SECCOMP) != 0) {
        descriptor = -1;
        return false;
    }
    /* Ours gets another number: a parent that shares the table must not fill holes in our memory. */
    int inherited = descriptor >= 0 && descriptor_is_ours() ? descriptor : -1;
    descriptor = -1;
    bool is_open = open_descriptor();
    if (inherited >= 0)
        GH_SYSCALL(SYS_close, inherited);
    if (is_open && hold_file() && (bytes == 0 || cover(address, bytes))) {
        gh_supply_start(&wiped->supply, descriptor, identity.st_dev, identity.st_ino);
        return true;
    }
    close_descriptor();
    return false;
}

bool gh_holes_work(void) {
    return descriptor >= 0;
}

/* The advice fails for locked memory, which has its pages already. */
bool gh_holes_make(uintptr_t address, size_t bytes) {
    return gh_advise((void *)address, bytes, MADV_DONTNEED) && cover(address, bytes);
}

bool gh_holes_fill(uintptr_t hole) {
    struct uffdio_copy copy = {.dst = hole,
                               .src = (uintptr_t)wiped + gh_page_bytes(),
                               .len = gh_page_bytes(),
                               .mode = UFFDIO_COPY_MODE_DONTWAKE};
    return call(UFFDIO_COPY, &copy) && copy.copy > 0;
}

bool gh_holes_move(uintptr_t page, uintptr_t hole) {
    enum { DONT_WAKE = 1 };
    struct move move = {.to = hole, .from = page, .bytes = gh_page_bytes(), .mode = DONT_WAKE};
    gh_forget_pages(page, gh_page_bytes());
    return call(MOVE_REQUEST, &move) && move.moved_bytes > 0;
}

bool gh_holes_punch(uintptr_t page) {
    gh_forget_pages(page, gh_page_bytes());
    return gh_advise((void *)page, gh_page_bytes(), DONTNEED_LOCKED);
}
