#include "cli/common/memory.h"

#include "base/compiler.h"

void *gh_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes) {
    if (needed <= *capacity)
        return items;
    size_t count = GH_MAX(needed, *capacity * 2 + 8);
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        xmalloc_failed(SIZE_MAX);
    char *grown = xrealloc(items, bytes);
    memset(grown + *capacity * item_bytes, 0, (count - *capacity) * item_bytes);
    *capacity = count;
    return grown;
}
