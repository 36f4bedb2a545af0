/* stress-ng 0.15 stores a pointer in every block, also when it asked calloc for fewer bytes than that. The
 * library rightly stops that overflow, so this preload goes before it and makes those few requests larger. */
#include <stddef.h>

void *__libc_calloc(size_t count, size_t size);

void *calloc(size_t count, size_t size) {
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < sizeof(void *))
        return __libc_calloc(1, sizeof(void *));
    return __libc_calloc(count, size);
}
