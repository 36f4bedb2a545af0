#include "heap/pages/guard.h"

#include "base/known_pages.h"
#include "base/sys.h"
#include "heap/common/mode.h"

#include <errno.h>

/* Each costs up to two mappings, of the 65,530 that a process has by default. */
enum { MAX_PROTECTED_GUARDS = 12000 };
/* Strict hardening turns to markers past this many guards, and past this many arenas for free pages. */
enum { GUARDS_BEFORE_MARKERS = 4000, ARENAS_BEFORE_MARKERS = 16 };

enum markers { MARKERS_UNTRIED, MARKERS_WORK, MARKERS_MISSING };

static enum markers markers;
static bool any_protected, any_left_protected;
static size_t guard_count;

bool gh_guard_mark(uintptr_t address, size_t bytes) {
    enum markers known = GH_LOAD(markers);
    if (known == MARKERS_MISSING)
        return false;
    gh_forget_pages(address, bytes);
    long result = GH_SYSCALL(SYS_madvise, address, bytes, GH_MADV_GUARD_INSTALL);
    if (known == MARKERS_WORK || (result != 0 && result != -EINVAL))
        return result == 0;
    /* An emulator may accept advice that it does not know, so see the first marker fault. */
    bool works = result == 0 && GH_SYSCALL(SYS_madvise, address, gh_page_bytes(), GH_MADV_POPULATE_READ) != 0;
    GH_STORE(gh_heap_books.has_markers, GH_LOAD(gh_heap_books.has_markers) || works);
    if (works)
        GH_STORE(markers, MARKERS_WORK);
    else
        __atomic_compare_exchange_n(&markers, &known, MARKERS_MISSING, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
    return works;
}

static bool protect(uintptr_t address, size_t bytes) {
    if (GH_LOAD(guard_count) > MAX_PROTECTED_GUARDS)
        return false;
    GH_STORE(any_protected, true);
    return gh_protect((void *)address, bytes, PROT_NONE);
}

bool gh_guard_install(uintptr_t address, size_t bytes) {
    GH_ADD(guard_count, 1);
    if (GH_LOAD(guard_count) < GUARDS_BEFORE_MARKERS && protect(address, bytes))
        return true;
    return (gh_mode.strict && gh_guard_mark(address, bytes)) || protect(address, bytes);
}

bool gh_guards_are_plentiful(void) {
    return (gh_mode.strict && GH_LOAD(markers) == MARKERS_WORK) ||
           GH_LOAD(guard_count) < MAX_PROTECTED_GUARDS / 3;
}

bool gh_guard_unmark(uintptr_t address, size_t bytes) {
    return GH_LOAD(markers) != MARKERS_WORK || gh_advise((void *)address, bytes, GH_MADV_GUARD_REMOVE);
}

bool gh_guard_clear(uintptr_t address, size_t bytes) {
    if (GH_LOAD(any_left_protected) && !gh_protect((void *)address, bytes, PROT_READ | PROT_WRITE))
        return false;
    return gh_guard_unmark(address, bytes);
}

bool gh_guard_abandon(uintptr_t address, size_t bytes) {
    gh_guard_forget(1);
    return !GH_LOAD(any_protected) || gh_protect((void *)address, bytes, PROT_READ | PROT_WRITE);
}

bool gh_guard_leave(uintptr_t address, size_t bytes) {
    if (GH_LOAD(gh_heap_books.blocks.arena_count) > ARENAS_BEFORE_MARKERS) {
        bool is_usable = gh_guard_abandon(address, bytes);
        gh_guard_mark(address, bytes);
        return is_usable;
    }
    gh_guard_forget(1);
    GH_STORE(any_left_protected, true);
    return true;
}

bool gh_guard_lift(uintptr_t address, size_t bytes) {
    return (!GH_LOAD(any_protected) || gh_protect((void *)address, bytes, PROT_READ | PROT_WRITE)) &&
           gh_guard_unmark(address, bytes);
}

bool gh_guard_remove(uintptr_t address, size_t bytes) {
    bool unprotected = gh_guard_abandon(address, bytes);
    return gh_guard_clear(address, bytes) && unprotected;
}

void gh_guard_forget(unsigned count) {
    GH_SUBTRACT(guard_count, count);
}
