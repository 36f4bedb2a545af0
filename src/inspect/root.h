/* The root of the books: all that a reader needs to know of a process to begin with.
 *
 * The library carries an ELF note, which the loader maps with its first page. A reader finds the note through
 * the program headers in the target's memory, so it needs no symbols and no access to the file. The note's
 * name and type and the root's first three fields are the same in every version. */
#ifndef GH_INSPECT_ROOT_H
#define GH_INSPECT_ROOT_H

#include "base/compiler.h"

/* The note holds an int64_t: the distance from itself to the root. */
#define GH_NOTE_NAME "glassheap"
#define GH_NOTE_TYPE 1
#define GH_ROOT_MAGIC UINT64_C(0x746f6f7270616568)

enum { GH_ROOT_VERSION_TEXT = 32, GH_HELPER_THREADS = 4 };

struct gh_root {
    uint64_t magic;
    uint64_t layout; /* GH_LAYOUT_STAMP */
    char version[GH_ROOT_VERSION_TEXT];

    const struct gh_heap_books *heap;
    const struct gh_profile_books *profile;
    const void *access; /* the books of an instrumented build, which sets this; otherwise NULL */

    /* The library's own threads, which are not counted among the program's. 0 in an empty entry. */
    uint32_t helper_threads[GH_HELPER_THREADS];
};

/* In the library only. */
extern GH_HIDDEN struct gh_root gh_root;

/* A thread of the library's calls this before anything else. A forked child starts with none. */
void gh_root_add_helper_thread(void);

#endif
