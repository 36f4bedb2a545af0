/* The library's side of inspect/recorder_link.h. Without a recorder, nothing here makes a system call.
 *
 * It holds no lock and keeps no descriptor, and every wait is bounded, so a program outlives a recorder that
 * is killed, stopped or stuck. */
#define GLASSHEAP_BUILDING
#include "glassheap.h"

#include "base/clock.h"
#include "base/options.h"
#include "base/sys.h"
#include "entry/start.h"
#include "inspect/root.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    ANSWER_WAIT_MS = 4000,   /* for the recorder to start reading */
    READING_WAIT_MS = 20000, /* for it to finish */
    SULK_MS = 30000,         /* after a wait ran out, no call is made for this long */
    /* A child that stays under both of these ends without calling: a build starts thousands of them. */
    BRIEF_MS = 50,
    SMALL_KIB = 8192,
    MOST_OUTER_RUNS = 3,
};

/* What `run` put in the environment, which the program may later clear or write over. */
static struct {
    bool loaded;
    uint64_t token;
    uint64_t root_pid;
    uint64_t outer_tokens[MOST_OUTER_RUNS]; /* 0 in an empty entry */
} run;

static uint64_t born_ms;
static uint64_t silent_until_ms;
static bool has_marked, began_unfiltered;

static uint64_t take_number(const char **text) {
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; (*text)++)
        number = number * 10 + (uint64_t)(**text - '0');
    return number;
}

static void load_environment(void) {
    if (GH_ACQUIRE(run.loaded))
        return;
    gh_start();
    const char *text = gh_environment(GH_RECORDER_VARIABLE);
    uint64_t token = text != NULL ? take_number(&text) : 0;
    if (token != 0 && *text++ == ':') {
        GH_STORE(run.root_pid, take_number(&text));
        GH_STORE(run.token, token);
        for (size_t i = 0; i < MOST_OUTER_RUNS && (text = strchr(text, ',')) != NULL; i++) {
            text++;
            GH_STORE(run.outer_tokens[i], take_number(&text));
        }
    }
    GH_PUBLISH(run.loaded, true);
}

/* False if the time ran out. */
static bool wait_for_hang_up(long socket) {
    uint64_t deadline_ms = gh_now_ms() + ANSWER_WAIT_MS;
    bool answered = false;
    for (uint64_t now_ms = gh_now_ms(); now_ms < deadline_ms; now_ms = gh_now_ms()) {
        struct pollfd watched = {.fd = (int)socket, .events = POLLIN};
        struct timespec left = {(time_t)((deadline_ms - now_ms) / 1000),
                                (long)((deadline_ms - now_ms) % 1000 * 1000000)};
        long ready = GH_SYSCALL(SYS_ppoll, &watched, 1, &left);
        if (ready == 0 || ready == -EINTR)
            continue;
        char answer = 0;
        if (ready < 0 || answered || GH_SYSCALL(SYS_recvfrom, socket, &answer, 1) != 1)
            return true;
        answered = true;
        deadline_ms = gh_now_ms() + READING_WAIT_MS;
    }
    return false;
}

/* False if the packet did not get there. */
static bool send_call(uint64_t token, enum gh_recorder_call call, const char *label) {
    if (gh_now_ms() < GH_LOAD(silent_until_ms))
        return false;
    long socket = GH_SYSCALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0)
        return false;
    struct sockaddr_un address;
    socklen_t address_bytes = gh_recorder_address(token, &address);
    char kind = (char)call;
    struct iovec pieces[] = {{&kind, 1}, {(void *)label, strnlen(label, GH_LABEL_MAX_BYTES)}};
    struct msghdr packet = {.msg_iov = pieces, .msg_iovlen = GH_COUNT_OF(pieces)};
    bool is_sent = GH_SYSCALL(SYS_connect, socket, &address, address_bytes) == 0 &&
                   GH_SYSCALL(SYS_sendmsg, socket, &packet, MSG_NOSIGNAL) > 0;
    if (is_sent && !wait_for_hang_up(socket))
        GH_STORE(silent_until_ms, gh_now_ms() + SULK_MS);
    GH_SYSCALL(SYS_close, socket);
    return is_sent;
}

static void call_recorder(uint64_t token, enum gh_recorder_call call, const char *label) {
    if (token != 0 && !send_call(token, call, label) && call == GH_CALL_MARK)
        GH_ADD(gh_root.recorder.marks_unsent, 1);
}

static void call_recorders(enum gh_recorder_call call, const char *label) {
    call_recorder(GH_LOAD(run.token), call, label);
    for (size_t i = 0; i < MOST_OUTER_RUNS; i++)
        if (GH_LOAD(run.outer_tokens[i]) != 0)
            send_call(GH_LOAD(run.outer_tokens[i]), call, label);
    call_recorder(GH_LOAD(gh_root.recorder.attached_token), call, label);
}

void glassheap_mark(const char *label) {
    load_environment();
    GH_STORE(has_marked, true);
    call_recorders(GH_CALL_MARK, label != NULL ? label : "");
}

static bool is_root(void) {
    return (uint64_t)GH_SYSCALL(SYS_getpid) == GH_LOAD(run.root_pid);
}

static bool has_seccomp_filter(void) {
    return GH_SYSCALL(SYS_prctl, PR_GET_SECCOMP) > 0;
}

static void note_birth(void) {
    born_ms = gh_now_ms();
    has_marked = false;
}

/* The first snapshot is taken before main, so that even a program that is killed at once has one. */
__attribute__((constructor(102))) static void call_at_start(void) {
    load_environment();
    if (run.token == 0)
        return;
    note_birth();
    began_unfiltered = !has_seccomp_filter();
    pthread_atfork(NULL, NULL, note_birth);
    if (is_root())
        call_recorder(run.token, GH_CALL_START, "");
}

/* A filter that the program put on itself may kill it for a socket. We can tell only its first; the recorder
 * can count them, but may not have looked yet. */
static bool is_sandboxed(void) {
    return GH_LOAD(gh_root.recorder.sandboxed) != 0 || (began_unfiltered && has_seccomp_filter());
}

static bool is_worth_reading(void) {
    struct rusage usage = {0};
    return GH_LOAD(has_marked) || gh_now_ms() - born_ms >= BRIEF_MS || is_root() ||
           (GH_SYSCALL(SYS_getrusage, RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss >= SMALL_KIB);
}

__attribute__((destructor(102))) static void call_at_exit(void) {
    bool is_recorded = GH_LOAD(run.token) != 0 || GH_LOAD(gh_root.recorder.attached_token) != 0;
    if (is_recorded && !is_sandboxed() && is_worth_reading())
        call_recorders(GH_CALL_EXIT, "");
}
