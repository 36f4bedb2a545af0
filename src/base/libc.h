/* What differs between the C libraries that the library runs on: glibc from 2.28, and musl.
 *
 * The build chooses between the two. Which glibc it is shows only at run time, so what 2.28 lacks is weak
 * here, and cmake/libc.cmake keeps newer symbol versions out. Nothing here waits or allocates, except that
 * gh_libc_lock_streams waits for that lock. */
#ifndef GH_BASE_LIBC_H
#define GH_BASE_LIBC_H

#include "base/compiler.h"

#include <link.h>
#include <malloc.h>

/* ---- Threads and fork ---- */

extern char gh_libc_single_threaded __asm__("__libc_single_threaded") __attribute__((weak));

/* Stays true until this thread starts another. Always false on a libc that does not keep track. */
GH_INLINE bool gh_libc_never_had_threads(void) {
    return &gh_libc_single_threaded && gh_libc_single_threaded;
}

/* The calling thread's id, without a system call. 0 if libc does not tell. */
uint32_t gh_libc_thread_id(void);

/* False if another thread may exist now. */
bool gh_libc_is_only_thread(void);

/* For fork handlers: the lock that fork takes after all of them, and under which libc may allocate. */
void gh_libc_lock_streams(void);
void gh_libc_unlock_streams(void);
void gh_libc_reset_streams_in_child(void);

/* ---- The dynamic loader ---- */

/* musl's dlclose does nothing, and its own code has neither unwind tables nor frame pointers. */
#ifdef __GLIBC__
enum { GH_LIBC_UNLOADS = true, GH_LIBC_CAN_BE_UNWOUND = true };
#else
enum { GH_LIBC_UNLOADS = false, GH_LIBC_CAN_BE_UNWOUND = false };
#endif

/* The environment, also before libc's constructor has run. May be NULL. */
char **gh_libc_environment(void);

struct gh_libc_object {
    uintptr_t start, end;
    const struct link_map *map;
};

/* Whether the loader has an index of addresses, as from glibc 2.35. Only then may the next be called. */
bool gh_libc_has_index(void);
bool gh_libc_find_object(uintptr_t address, struct gh_libc_object *object);

/* The loader's list for debuggers, with the main program first. NULL in a static program. */
const struct r_debug *gh_libc_loader_list(void);

/* `frames` are the return addresses of a whole stack, innermost first. If they show exit called for a main
 * that has returned, this gives where the arguments start, below which the stack has nothing of the
 * program's. Else 0. */
uintptr_t gh_libc_stack_after_main(const uintptr_t *frames, size_t count);

/* ---- What <malloc.h> has in a recent glibc ---- */

#define GH_MALLINFO_FIELDS \
    arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost

#ifndef __GLIBC__
struct mallinfo {
    int GH_MALLINFO_FIELDS;
};
enum {
    M_ARENA_MAX = -8,
    M_ARENA_TEST,
    M_PERTURB,
    M_CHECK_ACTION,
    M_MMAP_MAX,
    M_MMAP_THRESHOLD,
    M_TOP_PAD,
    M_TRIM_THRESHOLD,
    M_KEEP = 4,
};
#endif

#if !defined(__GLIBC__) || __GLIBC_MINOR__ < 33
struct mallinfo2 {
    size_t GH_MALLINFO_FIELDS;
};
#endif

#endif
