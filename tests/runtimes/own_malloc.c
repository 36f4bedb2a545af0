/* An allocator with just the four functions that glibc's manual requires of one. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEADER_BYTES = 16 };

static _Alignas(HEADER_BYTES) char pool[64 << 20];
static size_t used_bytes;

int pool_holds(const void *block) {
    return (size_t)((const char *)block - pool) < sizeof pool;
}

void *malloc(size_t size) {
    if (size >= sizeof pool - used_bytes - 2 * (size_t)HEADER_BYTES)
        return NULL;
    char *header = pool + used_bytes;
    used_bytes += (size / HEADER_BYTES + 2) * HEADER_BYTES;
    memcpy(header, &size, sizeof size);
    return header + HEADER_BYTES;
}

void free(void *block) {
    if (block && !pool_holds(block))
        _exit(9);
}

void *calloc(size_t count, size_t size) {
    return malloc(count * size);
}

void *realloc(void *block, size_t size) {
    free(block);
    char *moved = malloc(size);
    size_t old_size = 0;
    if (block && moved) {
        memcpy(&old_size, (char *)block - HEADER_BYTES, sizeof old_size); // NOLINT: that free keeps the block
        memcpy(moved, block, old_size < size ? old_size : size);
    }
    return moved;
}
