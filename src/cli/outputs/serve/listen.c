#include "cli/outputs/serve/listen.h"

#include "base/parse.h"
#include "base/text.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <errno.h>
#include <netdb.h>
#include <unistd.h>

const char *gh_parse_listen_address(const char *text, struct gh_listen_address *address) {
    struct gh_text whole = gh_text_trim(gh_text_of(text));
    if (strncasecmp(whole.start, "http://", strlen("http://")) == 0)
        whole = gh_text_after(whole, strlen("http://"));
    const char *colon = memrchr(whole.start, ':', whole.length);
    struct gh_text host =
        gh_text_trim((struct gh_text){whole.start, colon ? (size_t)(colon - whole.start) : 0});
    struct gh_text port = gh_text_after(whole, colon ? (size_t)(colon + 1 - whole.start) : 0);
    int64_t number = 0;
    if (gh_parse_integer(port.start, port.length, &number) || number < 0 || number > UINT16_MAX)
        return "it must end in a port from 0 to 65535, as in 127.0.0.1:9917";
    if (host.length > 2 && host.start[0] == '[' && host.start[host.length - 1] == ']')
        host = (struct gh_text){host.start + 1, host.length - 2};
    else if (memchr(host.start, ':', host.length))
        return "an IPv6 address goes in brackets, as in [::1]:9917";
    if (host.length >= sizeof address->host)
        return "the host's name is too long";
    if (host.length == 0 || gh_text_is(host, "localhost"))
        host = gh_text_of("127.0.0.1");
    gh_format(address->host, sizeof address->host, "%.*s", (int)host.length, host.start);
    gh_format(address->port, sizeof address->port, "%ld", number);
    return NULL;
}

/* -1 and errno on failure. */
static int listen_at(const struct addrinfo *place, struct gh_listen_address *address) {
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    int yes = 1;
    struct sockaddr_storage bound;
    socklen_t bound_bytes = sizeof bound;
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
        bind(listener, place->ai_addr, place->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&bound, &bound_bytes) != 0) {
        int error = errno;
        close(listener);
        errno = error;
        return -1;
    }
    getnameinfo((struct sockaddr *)&bound, bound_bytes, address->host, sizeof address->host, address->port,
                sizeof address->port, NI_NUMERICHOST | NI_NUMERICSERV);
    return listener;
}

int gh_listen(struct gh_listen_address *address) {
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *places = NULL;
    int error = getaddrinfo(address->host, address->port, &wanted, &places);
    if (error) {
        gh_say("cannot listen on '%s': %s; give --listen an address of this machine", address->host,
               gai_strerror(error));
        return -1;
    }
    int listener = -1;
    for (const struct addrinfo *place = places; place && listener < 0; place = place->ai_next)
        listener = listen_at(place, address);
    if (listener < 0)
        gh_say("cannot listen on %s port %s: %s; choose another with --listen, where port 0 takes a free one",
               address->host, address->port, strerror(errno));
    freeaddrinfo(places);
    return listener;
}
