/* The root of the books: all that a reader needs to know of a process to begin with.
 *
 * The library carries an ELF note, which the loader maps with its first page. A reader finds the note through
 * the program headers in the target's memory, so it needs no symbols and no access to the file. The note's
 * name and type and the root's first three fields are the same in every version. */
#ifndef GH_INSPECT_ROOT_H
#define GH_INSPECT_ROOT_H

#include "access/layout.h"
#include "heap/layout.h"
#include "inspect/misuse_record.h"
#include "inspect/recorder_link.h"
#include "inspect/scan_code.h"
#include "profile/layout.h"
#include "profile/mappings/layout.h"

/* The note holds an int64_t: the distance from itself to the root. */
#define GH_NOTE_NAME "glassheap"
#define GH_NOTE_TYPE 1
#define GH_ROOT_MAGIC UINT64_C(0x746f6f7270616568)

/* A command reads every library of its layout version, whatever their releases. Raise it with any change to
 * the place or the meaning of a byte that a reader or a recorder uses; tests/inspect/layouts.txt lists them.
 */
#define GH_LAYOUT_VERSION 1

/* The version, mixed with some sizes that also tell apart builds from between two releases. */
#define GH_STAMP_STEP(stamp, value) ((uint64_t)(stamp) * 1000003 + (value))
#define GH_STAMP_OF(a, b, c, d) GH_STAMP_STEP(GH_STAMP_STEP(GH_STAMP_STEP(a, b), c), d)
#define GH_LAYOUT_STAMP                                                                                      \
    GH_STAMP_OF(GH_STAMP_OF(GH_STAMP_STEP(GH_LAYOUT_VERSION, sizeof(struct gh_root)),                        \
                            sizeof(struct gh_heap_books), sizeof(struct gh_thread_cache),                    \
                            sizeof(struct gh_leaf)),                                                         \
                GH_STAMP_OF(offsetof(struct gh_heap_books, classes), offsetof(struct gh_large_books, cache), \
                            offsetof(struct gh_unit, kind), offsetof(struct gh_bin, popped)),                \
                GH_STAMP_OF(sizeof(struct gh_profile_books), sizeof(struct gh_profile_module),               \
                            sizeof(struct gh_watched_block), GH_STATE_SIZE_BITS),                            \
                GH_STAMP_OF(sizeof(struct gh_access_books), sizeof(struct gh_counter),                       \
                            offsetof(struct gh_unit, state), GH_UNIT_SHIFT))

enum { GH_ROOT_VERSION_TEXT = 32, GH_ROOT_FILE_TEXT = 32, GH_HELPER_THREADS = 6 };

/* Stands for the file of the program itself. */
#define GH_THE_PROGRAM "[program]"

struct gh_root {
    uint64_t magic;
    uint64_t layout; /* GH_LAYOUT_STAMP */
    char version[GH_ROOT_VERSION_TEXT];

    const struct gh_heap_books *heap;
    const struct gh_profile_books *profile;
    const struct gh_mapping_books *mappings;
    const struct gh_misuse_record *misuse;
    const uint64_t *buffer_count; /* gh_buffer_count */
    const void *access;           /* the books of an instrumented build, which sets this; otherwise NULL */

    uint64_t
        loaded_ns; /* when the library's constructor ran, or 0: tells of an exec where addresses do not */

    /* The names of the files whose malloc is ahead of ours, and is displaced by ours. Empty if there is none.
     */
    char malloc_from[GH_ROOT_FILE_TEXT], malloc_replaced[GH_ROOT_FILE_TEXT];

    /* The library's own threads, which are not counted among the program's. 0 in an empty entry.
     * There are up to three, and a forked child may list its own before it forgets its parent's. */
    uint32_t helper_threads[GH_HELPER_THREADS];

    struct gh_scan_code scan_code;
    struct gh_recorder_link recorder;
};

/* In the library only. */
extern GH_HIDDEN struct gh_root gh_root;

/* Lists a thread of the library's by its id. A forked child starts with none. */
void gh_root_add_helper_thread(uint32_t thread);

#endif
