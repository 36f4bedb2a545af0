#include "inspect/buffer.h"

#include "base/sys.h"

#include <string.h>

uint64_t gh_buffer_count;
bool gh_buffers_are_plain;

static void *map_buffer(size_t bytes) {
    void *data = gh_map(NULL, bytes, PROT_READ | PROT_WRITE, MAP_NORESERVE);
    GH_ADD(gh_buffer_count, data != NULL);
    if (data && !gh_buffers_are_plain) {
        gh_advise(data, bytes, MADV_WIPEONFORK);
        gh_advise(data, bytes, MADV_DONTDUMP);
        gh_advise(data, bytes, MADV_SEQUENTIAL);
    }
    return data;
}

bool gh_buffer_resize(struct gh_buffer *buffer, size_t bytes) {
    if (bytes > buffer->mapped_bytes || !buffer->data) {
        if (bytes > SIZE_MAX / 4)
            return false;
        size_t mapped_bytes = gh_align_up(GH_MAX(bytes + 1, 2 * buffer->mapped_bytes), gh_page_bytes());
        void *data = buffer->data ? gh_remap(buffer->data, buffer->mapped_bytes, mapped_bytes)
                                  : map_buffer(mapped_bytes);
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

bool gh_buffer_reset(struct gh_buffer *buffer, size_t bytes) {
    if (!gh_buffer_resize(buffer, bytes))
        return false;
    memset(buffer->data, 0, bytes);
    return true;
}

static uint64_t key_at(const char *items, size_t item_bytes, size_t index) {
    uint64_t key;
    memcpy(&key, items + index * item_bytes, sizeof key);
    return key;
}

static void swap(char *items, size_t item_bytes, size_t first, size_t second) {
    char held[64];
    memcpy(held, items + first * item_bytes, item_bytes);
    memcpy(items + first * item_bytes, items + second * item_bytes, item_bytes);
    memcpy(items + second * item_bytes, held, item_bytes);
}

static void sift_down(char *items, size_t item_bytes, size_t parent, size_t count) {
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && key_at(items, item_bytes, child + 1) > key_at(items, item_bytes, child))
            child++;
        if (key_at(items, item_bytes, parent) >= key_at(items, item_bytes, child))
            return;
        swap(items, item_bytes, parent, child);
    }
}

/* A heap sort, since qsort may call malloc. */
void gh_buffer_sort(struct gh_buffer *buffer, size_t item_bytes) {
    size_t count = buffer->used_bytes / item_bytes;
    for (size_t parent = count / 2; parent > 0; parent--)
        sift_down(buffer->data, item_bytes, parent - 1, count);
    for (; count > 1; count--) {
        swap(buffer->data, item_bytes, 0, count - 1);
        sift_down(buffer->data, item_bytes, 0, count - 1);
    }
}

size_t gh_buffer_rank(const struct gh_buffer *buffer, size_t item_bytes, uint64_t key) {
    size_t low = 0;
    for (size_t high = buffer->used_bytes / item_bytes; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (key_at(buffer->data, item_bytes, middle) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void gh_buffer_free(struct gh_buffer *buffer) {
    if (buffer->data) {
        gh_unmap(buffer->data, buffer->mapped_bytes);
        GH_SUBTRACT(gh_buffer_count, 1);
    }
    *buffer = (struct gh_buffer){0};
}
