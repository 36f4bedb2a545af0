/* Every system call of the library goes through here.
 *
 * The calls are made directly, so that no other preload can wrap them, none is a cancellation point and
 * errno never changes. Any of them may fail. */
#ifndef GH_BASE_SYS_H
#define GH_BASE_SYS_H

#include "base/compiler.h"

#include <sys/mman.h>
#include <sys/syscall.h>

/* Newer than the oldest headers that we build with. */
#define GH_MADV_POPULATE_READ 22
#define GH_MADV_POPULATE_WRITE 23
#define GH_MADV_GUARD_INSTALL 102
#define GH_MADV_GUARD_REMOVE 103

/* Gives the kernel's result: an error is its negated code. */
long gh_syscall6(long number, long a, long b, long c, long d, long e, long f);

/* GH_SYSCALL(SYS_read, fd, buffer, length), with none to six arguments of any scalar type. */
#define GH_SYSCALL(...) GH_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define GH_SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
    gh_syscall6((number), (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#ifdef GH_CHECKED
/* When set, it is asked before each call. A result other than 0 is the error that the call fails with. */
extern GH_EXPORT int (*gh_sys_fault_hook)(long number);
/* Whether it has made one fail. */
extern GH_HIDDEN bool gh_sys_has_failed;
#endif

size_t gh_page_bytes(void);

/* Private anonymous memory; `flags` adds to those two. NULL on failure. */
void *gh_map(void *address, size_t bytes, int protection, int flags);
/* The same, at that address or not at all. It replaces nothing. */
enum gh_placed { GH_PLACED, GH_OCCUPIED, GH_NO_ROOM };
enum gh_placed gh_map_at(uintptr_t address, size_t bytes, int protection);
bool gh_unmap(void *address, size_t bytes);
bool gh_protect(void *address, size_t bytes, int protection);
bool gh_advise(void *address, size_t bytes, int advice);
/* Resizes a mapping, which may move. NULL on failure, with the mapping as it was. */
void *gh_remap(void *address, size_t old_bytes, size_t new_bytes);

/* Zeroed memory for our own tables, between two inaccessible pages: no overflow of a block runs into it, and
 * it never merges with a mapping of the host's. It gets no huge pages. NULL on failure. */
void *gh_map_books(size_t bytes);
void gh_unmap_books(void *books, size_t bytes);
/* From now on, books are asked for within `bytes` from that address. The kernel's own choice may be a hole
 * that the program has just made, and is about to map over. */
void gh_place_books(uintptr_t address, size_t bytes);

/* Writes all of it, across interruptions. False if the descriptor takes no more. */
bool gh_write_all(int descriptor, const void *data, size_t bytes);

#endif
