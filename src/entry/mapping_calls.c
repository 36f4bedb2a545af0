/* mmap and its relatives, which tell the profile what the program maps.
 *
 * Each passes the call on to the next definition in the loader's order, so that another preload still sees it
 * and libc keeps its own rules. They may run before the library has started: under another allocator's lock,
 * or before the loader has relocated us. So they never start it, and never call dlsym, which allocates. */
#include "base/known_pages.h"
#include "base/sys.h"
#include "entry/loaded_files.h"
#include "entry/next_definition.h"
#include "entry/start.h"
#include "profile/advice.h"

#include <stdarg.h>
#include <unistd.h>

#define WRAPPER GH_EXPORT __attribute__((weak))
#define CALLER __builtin_return_address(0)

enum { KEEPS_OLD_RANGE = 4 }; /* MREMAP_DONTUNMAP, which older headers lack */

typedef void *map_function(void *, size_t, int, int, int, off_t);
typedef int unmap_function(void *, size_t);
typedef void *remap_function(void *, size_t, size_t, int, ...);

/* ---- The next definitions ---- */

enum { MMAP, MMAP64, MUNMAP, MREMAP, MADVISE, SBRK, BRK, CALL_COUNT };
static const char names[CALL_COUNT][8] = {"mmap", "mmap64", "munmap", "mremap", "madvise", "sbrk", "brk"};

/* 0 until the search has found one, and always in a static program. */
static uintptr_t next[CALL_COUNT];
static bool search_has_begun;

static bool search_file(const struct gh_loaded_file *file, void *is_past_us) {
    for (size_t call = 0; call < CALL_COUNT && *(bool *)is_past_us; call++)
        if (next[call] == 0)
            GH_STORE(next[call], gh_file_function(file, names[call]));
    *(bool *)is_past_us |= gh_file_holds(file, (uintptr_t)next);
    return !*(bool *)is_past_us || !gh_file_is_libc(file);
}

GH_COLD static void search(void) {
    if (!gh_is_relocated() || __atomic_exchange_n(&search_has_begun, true, __ATOMIC_RELAXED))
        return;
#ifndef __GLIBC__
    /* A static musl has the names below, by which its own rules are kept. */
    extern map_function __mmap __attribute__((weak, visibility("default")));
    extern unmap_function __munmap __attribute__((weak, visibility("default")));
    extern remap_function __mremap __attribute__((weak, visibility("default")));
    next[MMAP] = next[MMAP64] = (uintptr_t)__mmap;
    next[MUNMAP] = (uintptr_t)__munmap;
    next[MREMAP] = (uintptr_t)__mremap;
#endif
    bool is_past_us = false;
    gh_each_loaded_file(search_file, &is_past_us);
}

/* Now, so that no later call takes the loader's lock. */
__attribute__((constructor(101))) static void search_at_start(void) {
    gh_start();
    search();
}

GH_INLINE uintptr_t next_of(size_t call) {
    if (GH_UNLIKELY(!GH_LOAD(next[call])) && !GH_LOAD(search_has_begun))
        search();
    return GH_LOAD(next[call]);
}

/* ---- The calls ---- */

GH_INLINE unsigned draw(size_t bytes, const void *caller) {
    size_t bucket = gh_mapping_bucket(bytes, caller);
    return gh_mappings_skip(bucket) || !GH_ACQUIRE(gh_started) ? GH_NOT_SAMPLED : gh_mappings_draw(bucket);
}

GH_INLINE bool holds_no_region(const void *start, size_t bytes) {
    return gh_mappings_miss((uintptr_t)start, (uintptr_t)start + bytes);
}

GH_INLINE uintptr_t end_of(const void *start, size_t bytes) {
    return (uintptr_t)start + gh_align_up(bytes, gh_page_bytes());
}

GH_INLINE enum gh_backing backing_of(int flags) {
    if (flags & MAP_HUGETLB)
        return GH_BACKING_ANY;
    if (!(flags & MAP_ANONYMOUS))
        return GH_BACKING_FILE;
    return flags & MAP_SHARED ? GH_BACKING_SHARED : GH_BACKING_PRIVATE;
}

static void *map_raw(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    return (void *)gh_as_libc_gives(GH_SYSCALL(SYS_mmap, address, bytes, protection, flags, file, offset));
}

static int unmap_raw(void *address, size_t bytes) {
    return (int)gh_as_libc_gives(GH_SYSCALL(SYS_munmap, address, bytes));
}

GH_NOINLINE static void note_map(void *start, size_t bytes, int flags, off_t offset, unsigned thinning,
                                 const void *caller) {
    gh_mappings_note(&(struct gh_region){.start = (uintptr_t)start,
                                         .end = end_of(start, bytes),
                                         .origin = (uintptr_t)start - (uintptr_t)offset,
                                         .backing = (uint8_t)backing_of(flags)},
                     thinning, caller);
}

/* With nothing to note, this and munmap end in a jump: a return that follows a system call is dear. */
GH_INLINE void *map(size_t call, void *address, size_t bytes, int protection, int flags, int file,
                    off_t offset, const void *caller) {
    map_function *function = (map_function *)next_of(call);
    function = function ? function : map_raw;
    unsigned thinning = draw(bytes, caller);
    if (flags & MAP_FIXED)
        gh_forget_pages((uintptr_t)address, bytes);
    if (thinning == GH_NOT_SAMPLED && (!(flags & MAP_FIXED) || holds_no_region(address, bytes)))
        return function(address, bytes, protection, flags, file, offset);
    void *start = function(address, bytes, protection, flags, file, offset);
    if (start != MAP_FAILED)
        note_map(start, bytes, flags, offset, thinning, caller);
    return start;
}

WRAPPER void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    return map(MMAP, address, bytes, protection, flags, file, offset, CALLER);
}

/* musl's headers make this name a macro, and its loader turns it into mmap. */
#ifdef __GLIBC__
WRAPPER void *mmap64(void *address, size_t bytes, int protection, int flags, int file, off64_t offset) {
    return map(MMAP64, address, bytes, protection, flags, file, offset, CALLER);
}
#endif

WRAPPER int munmap(void *address, size_t bytes) {
    unmap_function *function = (unmap_function *)next_of(MUNMAP);
    gh_forget_pages((uintptr_t)address, bytes);
    function = function ? function : unmap_raw;
    if (gh_has_advice() && (uintptr_t)address % gh_page_bytes() == 0)
        gh_advice_forget((uintptr_t)address, end_of(address, bytes));
    if (holds_no_region(address, bytes))
        return function(address, bytes);
    uint64_t stamp = gh_mappings_stamp();
    int result = function(address, bytes);
    if (result == 0)
        gh_mappings_forget((uintptr_t)address, end_of(address, bytes), stamp);
    return result;
}

/* As with realloc, the whole result is the caller's. */
WRAPPER void *mremap(void *address, size_t old_bytes, size_t bytes, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *target = flags & (MREMAP_FIXED | KEEPS_OLD_RANGE) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    remap_function *function = (remap_function *)next_of(MREMAP);
    gh_forget_pages((uintptr_t)address, old_bytes);
    if (flags & MREMAP_FIXED)
        gh_forget_pages((uintptr_t)target, bytes);
    bool is_undumped = gh_has_advice() && gh_advice_hides((uintptr_t)address, end_of(address, old_bytes));
    if (is_undumped && !(flags & KEEPS_OLD_RANGE))
        gh_advice_forget((uintptr_t)address, end_of(address, old_bytes));
    uint64_t stamp = gh_mappings_stamp();
    void *start =
        function ? function(address, old_bytes, bytes, flags, target)
                 : (void *)gh_as_libc_gives(GH_SYSCALL(SYS_mremap, address, old_bytes, bytes, flags, target));
    if (is_undumped && start == MAP_FAILED)
        gh_advice_note_undumped((uintptr_t)address, end_of(address, old_bytes));
    else if (is_undumped)
        gh_advice_note_undumped((uintptr_t)start, end_of(start, bytes));
    if (start == MAP_FAILED || !GH_ACQUIRE(gh_started))
        return start;
    if (!(flags & KEEPS_OLD_RANGE))
        gh_mappings_forget((uintptr_t)address, end_of(address, old_bytes), stamp);
    gh_mappings_note(&(struct gh_region){.start = (uintptr_t)start, .end = end_of(start, bytes)},
                     draw(bytes, CALLER), CALLER);
    return start;
}

WRAPPER int madvise(void *address, size_t bytes, int advice) {
    int (*function)(void *, size_t, int) = (int (*)(void *, size_t, int))next_of(MADVISE);
    if (advice == MADV_DONTDUMP && gh_is_relocated() && (uintptr_t)address % gh_page_bytes() == 0)
        gh_advice_note_undumped((uintptr_t)address, end_of(address, bytes));
    else if (advice == GH_MADV_GUARD_INSTALL && gh_is_relocated())
        gh_advice_note_markers((uintptr_t)address, end_of(address, bytes));
    return function ? function(address, bytes, advice)
                    : (int)gh_as_libc_gives(GH_SYSCALL(SYS_madvise, address, bytes, advice));
}

/* musl's sbrk and brk never move the break. */
#ifdef __GLIBC__

/* glibc remembers the break, so even a static program's calls must go through it. */
void *__sbrk(intptr_t change);

static void note_break(uintptr_t before, uintptr_t after, uint64_t stamp, const void *caller) {
    if (after < before)
        gh_mappings_forget(after, before, stamp);
    else if (after > before)
        gh_mappings_note(&(struct gh_region){.start = before, .end = after, .backing = GH_BACKING_PRIVATE},
                         draw(after - before, caller), caller);
}

WRAPPER void *sbrk(intptr_t change) {
    void *(*function)(intptr_t) = (void *(*)(intptr_t))next_of(SBRK);
    uint64_t stamp = gh_mappings_stamp();
    void *before = function ? function(change) : __sbrk(change);
    if (before != (void *)-1)
        note_break((uintptr_t)before, (uintptr_t)before + (uintptr_t)change, stamp, CALLER);
    return before;
}

WRAPPER int brk(void *end) {
    int (*function)(void *) = (int (*)(void *))next_of(BRK);
    uint64_t stamp = gh_mappings_stamp();
    uintptr_t before = (uintptr_t)__sbrk(0);
    int result = function ? function(end) : -(__sbrk((intptr_t)((uintptr_t)end - before)) == (void *)-1);
    /* The kernel ignores an address below the data segment, and glibc takes that for success. */
    if (result == 0)
        note_break(before, (uintptr_t)__sbrk(0), stamp, CALLER);
    return result;
}

#endif
