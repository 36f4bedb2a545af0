/* libc is not instrumented, so the linker's --wrap sends a module's calls through wrappers, which record what
 * each call read and wrote. The build finds the names to wrap in the lines that start with WRAP. */
#ifndef GH_ACCESS_RUNTIME_WRAP_H
#define GH_ACCESS_RUNTIME_WRAP_H

#include "touch.h"

#include <sys/auxv.h>

#define READS(address, bytes) gh_touch(address, (size_t)(bytes), 0)
#define WRITES(address, bytes) gh_touch(address, (size_t)(bytes), 1)

/* Weak, so that a program's own wrapper of the same name wins. */
#define WRAPPER __attribute__((visibility("hidden"), weak))

// NOLINTBEGIN(bugprone-macro-parentheses): parameter lists and statements

/* The statements at the end run after the call, and may use its `result`. */
#define WRAP_IF(condition, type, name, parameters, arguments, ...) \
    type __real_##name parameters;                                 \
    WRAPPER type __wrap_##name parameters {                        \
        if (!(condition))                                          \
            return __real_##name arguments;                        \
        type result = __real_##name arguments;                     \
        __VA_ARGS__;                                               \
        return result;                                             \
    }
#define WRAP(type, name, ...) WRAP_IF(gh_module_has_shadow, type, name, __VA_ARGS__)

/* For a name that ISO C leaves to programs: one may have its own getline or send, with other parameters. */
#define WRAP_POSIX(type, name, ...) \
    WRAP_IF(gh_module_has_shadow &&gh_is_from_libc((uintptr_t)__real_##name), type, name, __VA_ARGS__)

#define WRAP_VOID(type, name, parameters, arguments, ...)                      \
    type __real_##name parameters;                                             \
    WRAPPER type __wrap_##name parameters {                                    \
        __real_##name arguments;                                               \
        if (gh_module_has_shadow && gh_is_from_libc((uintptr_t)__real_##name)) \
            __VA_ARGS__;                                                       \
    }

#define WRAP_BEFORE(type, name, parameters, arguments, ...) \
    type __real_##name parameters;                          \
    WRAPPER type __wrap_##name parameters {                 \
        if (gh_module_has_shadow)                           \
            __VA_ARGS__;                                    \
        return __real_##name arguments;                     \
    }

// NOLINTEND(bugprone-macro-parentheses)

/* This module's bounds, from the linker. */
extern GH_LOCAL const char __ehdr_start[], _end[];

static inline int gh_is_from_libc(uintptr_t function) {
    return function < (uintptr_t)__ehdr_start || function >= (uintptr_t)_end ||
           (uintptr_t)getauxval - (uintptr_t)__ehdr_start < (uintptr_t)(_end - __ehdr_start);
}

size_t __real_strlen(const char *text);
size_t __real_strnlen(const char *text, size_t limit);

/* With the terminator. */
static inline size_t gh_text_bytes(const char *text) {
    return __real_strlen(text) + 1;
}

#endif
