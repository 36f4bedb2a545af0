/* How the hooks and wrappers record an access. They are built once for each mode. */
#ifndef GH_ACCESS_RUNTIME_TOUCH_H
#define GH_ACCESS_RUNTIME_TOUCH_H

#include "stamps.h"

/* Each module has its own copy, which it calls directly. */
#define GH_LOCAL __attribute__((visibility("hidden")))

/* A static program's libc calls the wrappers before there is a shadow. */
extern GH_LOCAL int gh_module_has_shadow;

#ifdef GH_COUNTS_FIELDS
#include "slots.h"

/* Each use has a role of its own, so that the operands of a call are counted apart. */
#define gh_touch(address, bytes, is_write) \
    gh_touch_as(address, bytes, 2 + __COUNTER__ % 62 * 2 + (unsigned)(is_write), __func__)
#else
#define gh_touch(address, bytes, is_write) gh_touch_as(address, bytes, (unsigned)(is_write), NULL)
#endif

/* For a function that goes on afterwards. It must be inlined into the one that the program called. */
static inline __attribute__((always_inline)) void gh_touch_as(const volatile void *address, size_t bytes,
                                                              unsigned role, const char *function) {
    if (!gh_module_has_shadow || GH_STAMP_SUFFICES((uintptr_t)address, bytes))
        return;
    gh_mark_range((uintptr_t)address, bytes);
#ifdef GH_COUNTS_FIELDS
    uint64_t key = gh_instruction_key(GH_RETURN_ADDRESS, role);
    if (bytes != 0 && !gh_count_quickly(GH_RETURN_ADDRESS, role))
        __glassheap_count_call((uintptr_t)address, bytes, key, function, (uintptr_t)__builtin_dwarf_cfa());
#else
    (void)role, (void)function;
#endif
}

#endif
