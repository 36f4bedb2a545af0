/* Libraries that few commands need, and whose loading every other would have to wait for. cmake/install.cmake
 * names their packages. */
#ifndef GH_CLI_COMMON_LIBRARIES_H
#define GH_CLI_COMMON_LIBRARIES_H

#include "base/compiler.h"

struct gh_library_function {
    const char *name;
    void **pointer;
};

/* A member for one of its functions. */
#define GH_LIBRARY_POINTER(name) __typeof__(name) *(name);

/* Sets the pointers. Gives NULL, or what is wrong, which lasts until the next call. */
const char *gh_load_library(const char *file, const struct gh_library_function *functions, size_t count);
/* With the entries in place of the array. */
#define GH_LOAD_LIBRARY(file, ...)                                           \
    gh_load_library(file, (const struct gh_library_function[]){__VA_ARGS__}, \
                    GH_COUNT_OF(((const struct gh_library_function[]){__VA_ARGS__})))

#endif
