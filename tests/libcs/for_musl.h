/* Included first in each test program on musl: what those use of glibc. The library defines the allocator's
 * share, and for_musl.c the rest. */
#include "base/libc.h"

#include <stdio.h>

__attribute__((weak)) struct mallinfo2 mallinfo2(void);
__attribute__((weak)) int malloc_info(int options, FILE *stream);
__attribute__((weak)) int malloc_trim(size_t kept_bytes);
__attribute__((weak)) int mallopt(int parameter, int value);
__attribute__((weak)) void malloc_stats(void);
__attribute__((weak)) void *pvalloc(size_t size_bytes);
