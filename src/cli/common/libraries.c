#include "cli/common/libraries.h"

#include <dlfcn.h>

const char *gh_load_library(const char *file, const struct gh_library_function *functions, size_t count) {
    void *library = dlopen(file, RTLD_NOW);
    bool is_loaded = library != NULL;
    for (size_t i = 0; is_loaded && i < count; i++) {
        *functions[i].pointer = dlsym(library, functions[i].name);
        is_loaded = *functions[i].pointer != NULL;
    }
    return is_loaded ? NULL : dlerror();
}
