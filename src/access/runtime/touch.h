/* How the hooks and wrappers record an access. They are built twice: with GH_COUNTS_FIELDS, and without. */
#ifndef GH_ACCESS_RUNTIME_TOUCH_H
#define GH_ACCESS_RUNTIME_TOUCH_H

#include "library.h"

/* Each module has its own copy, which it calls directly. */
#define GH_LOCAL __attribute__((visibility("hidden")))

/* A static program's libc calls the wrappers before there is a shadow. */
extern GH_LOCAL int gh_module_has_shadow;

/* For a function that goes on afterwards. It must be inlined into the one that the program called. */
static inline __attribute__((always_inline)) void gh_touch(const volatile void *address, size_t bytes,
                                                           int is_write) {
    if (!gh_module_has_shadow)
        return;
#ifdef GH_COUNTS_FIELDS
    __glassheap_count_at((uintptr_t)address, bytes, is_write, __builtin_return_address(0));
#else
    (void)is_write;
    gh_mark_range((uintptr_t)address, bytes);
#endif
}

#endif
