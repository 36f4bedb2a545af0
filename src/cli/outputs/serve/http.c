#include "cli/outputs/serve/http.h"

#include "cli/common/libraries.h"
#include "cli/common/message.h"

struct gh_http gh_http;

bool gh_http_load(void) {
#define ENTRY(name) {"MHD_" #name, (void **)&gh_http.name},
    const char *problem = GH_LOAD_LIBRARY("libmicrohttpd.so.12", GH_HTTP_FUNCTIONS(ENTRY));
    if (problem != NULL)
        gh_say("cannot load the HTTP server: %s; install libmicrohttpd", problem);
    return problem == NULL;
}
