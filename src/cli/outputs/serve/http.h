/* libmicrohttpd, loaded when `serve` starts. It brings GnuTLS and eight more libraries with it, and linking
 * it would make every other command wait for those. */
#ifndef GH_CLI_OUTPUTS_SERVE_HTTP_H
#define GH_CLI_OUTPUTS_SERVE_HTTP_H

#include "base/compiler.h"

#include <microhttpd.h>

#define GH_HTTP_FUNCTIONS(each)                                                                     \
    each(add_response_header) each(create_response_from_buffer) each(destroy_response)              \
        each(get_connection_info) each(lookup_connection_value) each(queue_response) each(run_wait) \
            each(start_daemon) each(stop_daemon)

/* The library's functions, without their prefix MHD_. */
extern struct gh_http {
#define GH_HTTP_POINTER(name) __typeof__(MHD_##name) *(name);
    GH_HTTP_FUNCTIONS(GH_HTTP_POINTER)
} gh_http;

/* Says what is wrong and gives false on failure. */
bool gh_http_load(void);

#endif
