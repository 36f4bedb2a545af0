/* A growing array for code that cannot call malloc. All zeroes is an empty one. Growth may move it.
 *
 * Its mapping has three flags that no program combines: wiped on fork, left out of core files, and read in
 * sequence. So it never merges with a mapping of the host's, and smaps tells it from theirs. */
#ifndef GH_INSPECT_BUFFER_H
#define GH_INSPECT_BUFFER_H

#include "base/compiler.h"

struct gh_buffer {
    void *data;
    size_t used_bytes, mapped_bytes;
};

/* How many are mapped in this process. */
extern GH_HIDDEN uint64_t gh_buffer_count;

/* Set by a program that is nobody's guest, before its first buffer. Its buffers then have no flags. */
extern GH_HIDDEN bool gh_buffers_are_plain;

#define GH_BUFFER_COUNT(buffer, type) ((buffer).used_bytes / sizeof(type))

/* Sets `used_bytes`, keeping the contents; what is new is not cleared. False if there is no memory. */
bool gh_buffer_resize(struct gh_buffer *buffer, size_t bytes);
/* Gives `bytes` more at the end, not cleared, or NULL. */
void *gh_buffer_extend(struct gh_buffer *buffer, size_t bytes);
/* Sets `used_bytes`, and clears them all. */
bool gh_buffer_reset(struct gh_buffer *buffer, size_t bytes);
/* Sorts items of up to 64 bytes by the uint64_t that each starts with. */
void gh_buffer_sort(struct gh_buffer *buffer, size_t item_bytes);
/* In a buffer sorted so: the number of items whose key is at most `key`. */
size_t gh_buffer_rank(const struct gh_buffer *buffer, size_t item_bytes, uint64_t key);
void gh_buffer_free(struct gh_buffer *buffer);

#endif
