#include "base/libc.h"

#include "base/lock.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#ifdef __GLIBC__

bool gh_libc_is_only_thread(void) {
    if (&gh_libc_single_threaded)
        return gh_libc_single_threaded;
    /* Before 2.32, the same is known from `header.multiple_threads` in the thread's control block. */
#if defined(__x86_64__)
    enum { MULTIPLE_THREADS = 6 };
#else
    enum { MULTIPLE_THREADS = 0 };
#endif
    return ((const int *)pthread_self())[MULTIPLE_THREADS] == 0;
}

/* The lock is recursive. getline and others allocate under stdio's locks. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);

void gh_libc_lock_streams(void) {
    _IO_list_lock();
}

void gh_libc_unlock_streams(void) {
    _IO_list_unlock();
}

void gh_libc_reset_streams_in_child(void) {
    _IO_list_resetlock();
}

/* The loader's pointer to argc. This and the list are weak, so that the library does not come to need the
 * loader by name. */
extern void *gh_initial_stack __asm__("__libc_stack_end") __attribute__((weak));
#pragma weak _r_debug

char **gh_libc_environment(void) {
    /* libc's constructor sets `environ` and the program's name, and a .preinit_array runs before it. */
    bool is_early = !environ && program_invocation_name && !program_invocation_name[0];
    if (!is_early || !&gh_initial_stack || getauxval(AT_BASE) == 0)
        return environ;
    char **stack = (char **)gh_initial_stack;
    return stack + 1 + (uintptr_t)stack[0] + 1;
}

/* struct dl_find_object, which older headers lack. */
struct found_object {
    uint64_t flags;
    uintptr_t start, end;
    const struct link_map *map;
    uint64_t rest[8];
};
int gh_dl_find_object(uintptr_t address, struct found_object *found) __asm__("_dl_find_object")
    __attribute__((weak));

bool gh_libc_has_index(void) {
    return gh_dl_find_object != NULL;
}

bool gh_libc_find_object(uintptr_t address, struct gh_libc_object *object) {
    struct found_object found;
    if (gh_dl_find_object(address, &found) != 0 || !found.map)
        return false;
    *object = (struct gh_libc_object){found.start, found.end, found.map};
    return true;
}

const struct r_debug *gh_libc_loader_list(void) {
    return &_r_debug;
}

extern char gh_start_main[] __asm__("__libc_start_main") __attribute__((weak));

/* From glibc 2.34, a small function just before __libc_start_main stands between it and exit. */
uintptr_t gh_libc_stack_after_main(const uintptr_t *frames, size_t count) {
    enum { START_MAIN_BYTES = 1024, CALL_MAIN_BYTES = 256, EXIT_BYTES = 64 };
    uintptr_t start_main = (uintptr_t)gh_start_main;
    if (count < 4 || !&gh_initial_stack || frames[count - 2] - start_main >= START_MAIN_BYTES)
        return 0;
    uintptr_t callee = frames[start_main - frames[count - 3] < CALL_MAIN_BYTES ? count - 4 : count - 3];
    return callee - (uintptr_t)exit < EXIT_BYTES ? (uintptr_t)gh_initial_stack : 0;
}

#else

/* The threads' control blocks form a ring, and the third word of each is one of its links. */
bool gh_libc_is_only_thread(void) {
    const uintptr_t *self = (const uintptr_t *)pthread_self();
    return GH_ACQUIRE(self[2]) == (uintptr_t)self;
}

/* musl uses an allocator of its own under the locks that its fork takes. But fflush(NULL) holds one of them
 * while it waits for each stream, and getline allocates under a stream's lock. That one cannot be taken from
 * outside, so this lock stands before it. */
static struct gh_lock streams_lock;

void gh_libc_lock_streams(void) GH_UNCHECKED_LOCKS {
    gh_lock(&streams_lock);
}

void gh_libc_unlock_streams(void) GH_UNCHECKED_LOCKS {
    gh_unlock(&streams_lock);
}

void gh_libc_reset_streams_in_child(void) {
    streams_lock = (struct gh_lock){0};
}

/* In musl, fflush_unlocked is another name for fflush. A static program gets libc's definition. */
GH_EXPORT __attribute__((weak)) int fflush(FILE *stream) {
    if (stream || gh_libc_is_only_thread())
        return fflush_unlocked(stream);
    gh_libc_lock_streams();
    int result = fflush_unlocked(NULL);
    gh_libc_unlock_streams();
    return result;
}

char **gh_libc_environment(void) {
    return environ;
}

bool gh_libc_has_index(void) {
    return false;
}

bool gh_libc_find_object(uintptr_t address, struct gh_libc_object *object) {
    (void)address;
    (void)object;
    return false;
}

extern const struct r_debug *gh_loader_list __asm__("_dl_debug_addr") __attribute__((weak));

const struct r_debug *gh_libc_loader_list(void) {
    return &gh_loader_list ? gh_loader_list : NULL;
}

uintptr_t gh_libc_stack_after_main(const uintptr_t *frames, size_t count) {
    (void)frames, (void)count;
    return 0;
}

#endif

/* libc makes the id of a thread's clock from the thread's. */
uint32_t gh_libc_thread_id(void) {
    enum { CLOCK_KIND_BITS = 3 };
    clockid_t clock = 0;
    return pthread_getcpuclockid(pthread_self(), &clock) == 0 ? (uint32_t)~clock >> CLOCK_KIND_BITS : 0;
}
