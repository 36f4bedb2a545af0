#include "cli/outputs/serve/http.h"

#include "cli/common/libraries.h"
#include "cli/common/message.h"

struct gh_http gh_http;

bool gh_http_load(void) {
#define ENTRY(name) {"MHD_" #name, (void **)&gh_http.name},
    static const struct gh_library_function functions[] = {GH_HTTP_FUNCTIONS(ENTRY)};
    const char *problem = gh_load_library("libmicrohttpd.so.12", functions, GH_COUNT_OF(functions));
    if (problem != NULL)
        gh_say("cannot load the HTTP server: %s; install libmicrohttpd", problem);
    return problem == NULL;
}
