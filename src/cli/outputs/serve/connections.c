#include "cli/outputs/serve/connections.h"

#include "base/clock.h"

#include <sys/socket.h>

enum { TO_ASK_MS = 10000, TO_ASK_WHEN_FULL_MS = 1000, IN_ALL_MS = 60000 };

void gh_connections_notify(void *connections, struct MHD_Connection *handle, void **unused,
                           enum MHD_ConnectionNotificationCode event) {
    (void)unused;
    struct gh_connections *all = connections;
    if (event == MHD_CONNECTION_NOTIFY_STARTED && all->count < GH_MOST_CONNECTIONS)
        all->open[all->count++] = (struct gh_connection){.handle = handle};
    for (size_t i = 0; event == MHD_CONNECTION_NOTIFY_CLOSED && i < all->count; i++)
        if (all->open[i].handle == handle)
            all->open[i] = all->open[--all->count];
}

void gh_connections_note_answer(struct gh_connections *connections, const struct MHD_Connection *handle) {
    for (size_t i = 0; i < connections->count; i++)
        connections->open[i].answered |= connections->open[i].handle == handle;
}

void gh_connections_expire(struct gh_connections *connections) {
    /* Any more than one wait was spent reading processes, which is no client's fault. */
    uint64_t now_ms = gh_now_ms();
    uint64_t passed_ms = GH_MIN(now_ms - connections->checked_ms, (uint64_t)GH_EXPIRY_CHECK_MS);
    connections->checked_ms = now_ms;
    uint64_t to_ask_ms = connections->count == GH_MOST_CONNECTIONS ? TO_ASK_WHEN_FULL_MS : TO_ASK_MS;
    for (size_t i = 0; i < connections->count; i++) {
        struct gh_connection *connection = &connections->open[i];
        connection->age_ms += passed_ms;
        if (connection->age_ms > (connection->answered ? IN_ALL_MS : to_ask_ms))
            shutdown(gh_http.get_connection_info(connection->handle, MHD_CONNECTION_INFO_CONNECTION_FD)
                         ->connect_fd,
                     SHUT_RDWR);
    }
}
