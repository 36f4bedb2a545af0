/* A growing array for code that cannot call malloc. All zeroes is an empty one. Growth may move it. */
#ifndef GH_INSPECT_BUFFER_H
#define GH_INSPECT_BUFFER_H

#include "base/compiler.h"

struct gh_buffer {
    void *data;
    size_t used_bytes, mapped_bytes;
};

#define GH_BUFFER_COUNT(buffer, type) ((buffer).used_bytes / sizeof(type))

/* Sets `used_bytes`, keeping the contents; what is new is not cleared. False if there is no memory. */
bool gh_buffer_resize(struct gh_buffer *buffer, size_t bytes);
/* Gives `bytes` more at the end, not cleared, or NULL. */
void *gh_buffer_extend(struct gh_buffer *buffer, size_t bytes);
void gh_buffer_free(struct gh_buffer *buffer);

#endif
