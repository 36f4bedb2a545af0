/* Reads DWARF's encodings from a range of bytes that may hold anything.
 *
 * A read past the end gives zero and sets `failed`, which stays set, so a parser checks once, at its end. */
#ifndef GH_PROFILE_CURSOR_H
#define GH_PROFILE_CURSOR_H

#include "base/compiler.h"

struct gh_cursor {
    const uint8_t *next, *end;
    bool failed;
};

GH_INLINE size_t gh_cursor_left(const struct gh_cursor *cursor) {
    return (size_t)(cursor->end - cursor->next);
}

GH_INLINE void gh_cursor_fail(struct gh_cursor *cursor) {
    cursor->next = cursor->end;
    cursor->failed = true;
}

/* Steps over `bytes`, and gives a cursor for just those. */
struct gh_cursor gh_cursor_take(struct gh_cursor *cursor, uint64_t bytes);
/* A little-endian number of up to 8 bytes. */
uint64_t gh_cursor_fixed(struct gh_cursor *cursor, unsigned bytes);
uint64_t gh_cursor_uleb(struct gh_cursor *cursor);
int64_t gh_cursor_sleb(struct gh_cursor *cursor);

GH_INLINE uint8_t gh_cursor_byte(struct gh_cursor *cursor) {
    if (cursor->next < cursor->end)
        return *cursor->next++;
    cursor->failed = true;
    return 0;
}

/* DW_EH_PE_*: the low half is a format, and the high half says what the value is relative to. */
enum { GH_POINTER_FORMAT = 0x0f, GH_POINTER_PC_RELATIVE = 0x10 };
uintptr_t gh_cursor_pointer(struct gh_cursor *cursor, unsigned encoding);

#endif
