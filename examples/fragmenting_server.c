/* A server that fragments its heap, for docs/fragmentation.md. It makes up its own clients.
 *
 *     cc -g -O2 examples/fragmenting_server.c -o fragmenting_server
 *     glassheap run -- ./fragmenting_server 3          # seconds to idle after the rush
 *     glassheap run -- ./fragmenting_server 3 pooled   # the same, cured
 *
 * In a rush, each client gets one session, which stays, and some messages of the same size, which go. Then
 * every page holds a session or two, and none can be released. Nothing leaks. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CLIENTS = 50000, MESSAGES_PER_CLIENT = 15, SESSIONS_PER_POOL = 1000 };

struct session {
    struct session *next;
    char state[232];
};

struct message {
    struct message *next;
    char text[232];
};

struct session *sessions;
static struct message *queue;
static bool pooled;

/* The cure: sessions come from blocks that hold nothing else. */
static struct session *session_from_pool(void) {
    static struct session *pool;
    static int left;
    if (left == 0) {
        pool = malloc(SESSIONS_PER_POOL * sizeof *pool);
        left = SESSIONS_PER_POOL;
    }
    return pool ? &pool[--left] : NULL;
}

static void session_new(void) {
    struct session *session = pooled ? session_from_pool() : malloc(sizeof *session);
    if (!session)
        abort();
    *session = (struct session){.next = sessions, .state = "open"};
    sessions = session;
}

static void queue_message(void) {
    struct message *message = malloc(sizeof *message);
    if (!message)
        abort();
    *message = (struct message){.next = queue, .text = "hello"};
    queue = message;
}

static void accept_client(void) {
    session_new();
    for (int i = 0; i < MESSAGES_PER_CLIENT; i++)
        queue_message();
}

static size_t deliver_messages(void) {
    size_t bytes = 0;
    while (queue) {
        struct message *message = queue;
        queue = message->next;
        bytes += strlen(message->text);
        free(message);
    }
    return bytes;
}

int main(int argc, char **argv) {
    pooled = argc > 2 && strcmp(argv[2], "pooled") == 0;
    for (int i = 0; i < CLIENTS; i++)
        accept_client();
    printf("delivered %zu bytes\n", deliver_messages());
    fflush(stdout);
    if (argc > 1)
        sleep((unsigned)strtoul(argv[1], NULL, 10));
    else
        pause();
    return 0;
}
