/* The heap without src/entry, for tests that need libc's malloc or a sanitizer's beside it. The calls take
 * the same paths as the exported functions do. */
#ifndef GH_TESTS_HEAP_CORE_H
#define GH_TESTS_HEAP_CORE_H

#include "heap/heap.h"

/* Loads GLASSHEAP_OPTIONS and starts the heap. */
void core_start(void);
void *core_allocate(size_t size_bytes, size_t alignment, bool zeroed);
enum gh_fault core_free(void *pointer);
void *core_reallocate(void *pointer, size_t size_bytes);
/* SIZE_MAX if it is no live block. */
size_t core_size_of(void *pointer);
/* Blocks handed out so far, by the counters. */
uint64_t core_popped(void);

#endif
