/* The socket that `serve` listens on. */
#ifndef GH_CLI_OUTPUTS_SERVE_LISTEN_H
#define GH_CLI_OUTPUTS_SERVE_LISTEN_H

#include "base/compiler.h"

struct gh_listen_address {
    char host[256]; /* without brackets */
    char port[8];
};

/* HOST:PORT, [IPV6]:PORT, or just a port, which is on loopback. Gives NULL, or a phrase that says what is
 * wrong. */
const char *gh_parse_listen_address(const char *text, struct gh_listen_address *address);

/* A listening socket. `address` becomes the numeric one that it got. Says what is wrong and gives -1 on
 * failure. */
int gh_listen(struct gh_listen_address *address);

#endif
