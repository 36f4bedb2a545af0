#include "cli/recorder/calls.h"

#include "base/clock.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Anyone can connect, so what a stranger can take up is bounded. */
enum { MAX_LINES = 96, MAX_LISTENERS = 32, SILENT_LINE_MS = 2000, BACKLOG = 4096 };

struct line {
    int socket;
    bool listens, is_ready;
    pid_t reaches; /* the process whose namespace a listener is in; 0 for our own */
    uint64_t opened_ms;
};

struct gh_switchboard {
    uint64_t token;
    struct line lines[MAX_LINES];
    size_t count, listener_count;
    bool loss_said;
};

static void add_line(struct gh_switchboard *board, struct line line) {
    board->lines[board->count++] = line;
    board->listener_count += line.listens;
}

static int take_line(struct gh_switchboard *board, size_t index) {
    int socket = board->lines[index].socket;
    board->listener_count -= board->lines[index].listens;
    board->lines[index] = board->lines[--board->count];
    return socket;
}

static bool listen_here(struct gh_switchboard *board, pid_t reaches) {
    struct sockaddr_un address;
    socklen_t address_bytes = gh_recorder_address(board->token, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return false;
    if (bind(listener, (struct sockaddr *)&address, address_bytes) != 0 || listen(listener, BACKLOG) != 0) {
        close(listener);
        return false;
    }
    add_line(board, (struct line){.socket = listener, .listens = true, .reaches = reaches});
    return true;
}

struct gh_switchboard *gh_switchboard_open(void) {
    struct gh_switchboard *board = xcalloc(1, sizeof *board);
    if (getentropy(&board->token, sizeof board->token) == 0) {
        board->token |= 1;
        if (listen_here(board, 0))
            return board;
    }
    free(board);
    return NULL;
}

void gh_switchboard_close(struct gh_switchboard *board) {
    while (board->count > 0)
        close(take_line(board, 0));
    free(board);
}

uint64_t gh_switchboard_token(const struct gh_switchboard *board) {
    return board->token;
}

static void accept_calls(struct gh_switchboard *board, int listener) {
    while (board->count < MAX_LINES) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        /* Out of descriptors, the listener stays readable: do not spin on it. */
        if (socket < 0 && errno != EAGAIN)
            usleep(1000);
        if (socket < 0)
            return;
        add_line(board, (struct line){.socket = socket, .is_ready = true, .opened_ms = gh_now_ms()});
    }
}

bool gh_switchboard_wait(struct gh_switchboard *board, int descriptor, int bell, uint64_t timeout_ms) {
    struct pollfd watched[MAX_LINES + 2];
    size_t count = board->count;
    for (size_t i = 0; i < count; i++) {
        bool has_no_room = board->lines[i].listens && count == MAX_LINES;
        watched[i] = (struct pollfd){.fd = has_no_room ? -1 : board->lines[i].socket, .events = POLLIN};
    }
    watched[count] = (struct pollfd){.fd = descriptor, .events = POLLIN};
    watched[count + 1] = (struct pollfd){.fd = bell, .events = POLLIN};
    if (poll(watched, count + 2, (int)timeout_ms) < 0) {
        usleep(1000);
        return true;
    }
    uint64_t now_ms = gh_now_ms();
    for (size_t i = count; i-- > 0;) {
        struct line *line = &board->lines[i];
        if (line->listens && watched[i].revents != 0)
            accept_calls(board, line->socket);
        else if (watched[i].revents != 0)
            line->is_ready = true;
        else if (!line->listens && now_ms > line->opened_ms + SILENT_LINE_MS)
            close(take_line(board, i));
    }
    return watched[count].revents != 0;
}

static void say_call_is_lost(struct gh_switchboard *board) {
    if (!board->loss_said)
        gh_say("cannot take a call from the program: %s; a mark or an exit may be missing", strerror(errno));
    board->loss_said = true;
}

static bool identify(struct gh_switchboard *board, struct gh_caller *caller, const char *packet,
                     size_t packet_bytes) {
    struct ucred peer = {0};
    socklen_t peer_bytes = sizeof peer;
    if (getsockopt(caller->socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) != 0)
        say_call_is_lost(board);
    if (peer.pid <= 0)
        return false;
    caller->pid = peer.pid;
    caller->call = (enum gh_recorder_call)packet[0];
    memcpy(caller->label, packet + 1, packet_bytes - 1);
    caller->label[packet_bytes - 1] = '\0';
    return packet[0] == GH_CALL_START || packet[0] == GH_CALL_MARK || packet[0] == GH_CALL_EXIT;
}

bool gh_switchboard_next(struct gh_switchboard *board, struct gh_caller *caller) {
    for (size_t i = board->count; i-- > 0;) {
        if (!board->lines[i].is_ready)
            continue;
        board->lines[i].is_ready = false;
        char packet[1 + GH_LABEL_MAX_BYTES];
        ssize_t packet_bytes = recv(board->lines[i].socket, packet, sizeof packet, 0);
        if (packet_bytes < 0 && errno == EAGAIN)
            continue;
        if (packet_bytes < 0)
            say_call_is_lost(board);
        caller->socket = take_line(board, i);
        if (packet_bytes > 0 && identify(board, caller, packet, (size_t)packet_bytes))
            return true;
        gh_caller_release(caller);
    }
    return false;
}

bool gh_caller_answer(const struct gh_caller *caller) {
    return send(caller->socket, "", 1, MSG_NOSIGNAL) == 1;
}

void gh_caller_release(const struct gh_caller *caller) {
    /* Either call lets it go on, so one that fails does not leave it waiting. */
    shutdown(caller->socket, SHUT_RDWR);
    close(caller->socket);
}

static void listen_in_namespace(struct gh_switchboard *board, pid_t pid, const char *ours_path,
                                const char *theirs_path) {
    int ours = open(ours_path, O_RDONLY | O_CLOEXEC);
    int theirs = open(theirs_path, O_RDONLY | O_CLOEXEC);
    if (ours >= 0 && theirs >= 0 && setns(theirs, CLONE_NEWNET) == 0) {
        listen_here(board, pid);
        setns(ours, CLONE_NEWNET);
    }
    if (ours >= 0)
        close(ours);
    if (theirs >= 0)
        close(theirs);
}

void gh_switchboard_reach(struct gh_switchboard *board, pid_t pid) {
    static const char ours_path[] = "/proc/thread-self/ns/net";
    char *theirs_path = xasprintf("/proc/%d/ns/net", pid);
    struct stat ours, theirs;
    if (board->listener_count < MAX_LISTENERS && board->count < MAX_LINES && stat(ours_path, &ours) == 0 &&
        stat(theirs_path, &theirs) == 0 && ours.st_ino != theirs.st_ino)
        listen_in_namespace(board, pid, ours_path, theirs_path);
    free(theirs_path);
}

void gh_switchboard_leave(struct gh_switchboard *board, pid_t pid) {
    for (size_t i = board->count; i-- > 0;) {
        if (board->lines[i].reaches == pid)
            close(take_line(board, i));
    }
}
