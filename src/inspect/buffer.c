#include "inspect/buffer.h"

#include "base/sys.h"

bool gh_buffer_resize(struct gh_buffer *buffer, size_t bytes) {
    if (bytes > buffer->mapped_bytes || !buffer->data) {
        if (bytes > SIZE_MAX / 4)
            return false;
        size_t mapped_bytes = gh_align_up(GH_MAX(bytes + 1, 2 * buffer->mapped_bytes), gh_page_bytes());
        void *data = buffer->data ? gh_remap(buffer->data, buffer->mapped_bytes, mapped_bytes)
                                  : gh_map(NULL, mapped_bytes, PROT_READ | PROT_WRITE, MAP_NORESERVE);
        if (!data)
            return false;
        buffer->data = data;
        buffer->mapped_bytes = mapped_bytes;
    }
    buffer->used_bytes = bytes;
    return true;
}

void *gh_buffer_extend(struct gh_buffer *buffer, size_t bytes) {
    size_t used_bytes = buffer->used_bytes;
    if (bytes > SIZE_MAX / 4 || !gh_buffer_resize(buffer, used_bytes + bytes))
        return NULL;
    return (char *)buffer->data + used_bytes;
}

void gh_buffer_free(struct gh_buffer *buffer) {
    if (buffer->data)
        gh_unmap(buffer->data, buffer->mapped_bytes);
    *buffer = (struct gh_buffer){0};
}
