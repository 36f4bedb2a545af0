/* What the code that `glassheap cc` links into a program calls in libglassheap_access.so. */
#ifndef GH_ACCESS_RUNTIME_LIBRARY_H
#define GH_ACCESS_RUNTIME_LIBRARY_H

#include "shadow.h"

#define GH_HOOK_API __attribute__((visibility("default")))

/* Maps the shadow, once. It reads no options, so it may run before libc has its environment. If there is no
 * room it ends the process with a message, since the first hook would fault. */
GH_HOOK_API void __glassheap_map_shadow(void);
/* From the first constructor of each instrumented module; `inside` is any address in it. */
GH_HOOK_API void __glassheap_start_module(int hooks_version, int counts_fields, const void *inside);

/* Prints the report, if it goes to that FILE. */
GH_HOOK_API void __glassheap_before_close(const void *stream);

/* Marks the shadow and counts towards fields. A hook jumps to it, so that it finds the return address and the
 * stack pointer of the code that makes the access. */
GH_HOOK_API void __glassheap_count(uintptr_t address, size_t bytes, int is_write);
/* Only counts, for a wrapper. The lowest bit of the key's role says whether it is a write. */
GH_HOOK_API void __glassheap_count_call(uintptr_t address, size_t bytes, uint64_t key, const char *function,
                                        uintptr_t stack_pointer);

#endif
