#include "cli/outputs/serve/http.h"

#include "cli/common/message.h"

#include <dlfcn.h>

/* cmake/install.cmake names its package. */
#define LIBRARY "libmicrohttpd.so.12"

struct gh_http gh_http;

bool gh_http_load(void) {
#define ENTRY(name) {"MHD_" #name, (void **)&gh_http.name},
    static const struct {
        const char *name;
        void **pointer;
    } functions[] = {GH_HTTP_FUNCTIONS(ENTRY)};
    void *library = dlopen(LIBRARY, RTLD_NOW);
    bool is_loaded = library != NULL;
    for (size_t i = 0; is_loaded && i < GH_COUNT_OF(functions); i++) {
        *functions[i].pointer = dlsym(library, functions[i].name);
        is_loaded = *functions[i].pointer != NULL;
    }
    if (!is_loaded)
        gh_say("cannot load the HTTP server: %s; install libmicrohttpd", dlerror());
    return is_loaded;
}
