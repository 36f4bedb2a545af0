/* Programs with transfers that are half done, and with timeouts on sockets. */
#include "leaks/host.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

enum { PARTS = 7, BYTES = 3 << 20, STEP_BYTES = 150001 };
enum way { BY_WRITEV, BY_SENDMSG, BY_SENDFILE, TO_TERMINAL, BY_RECVMSG, WAYS };

static char sent[BYTES], received[WAYS][BYTES];
static int ends[WAYS][2];
static size_t moved[WAYS], descriptors;

static void cut(void *bytes, struct iovec parts[PARTS]) {
    static const size_t bounds[PARTS + 1] = {0, 10, 10, 700000, 700001, 1500000, 1500000, BYTES};
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = (struct iovec){(char *)bytes + bounds[i], bounds[i + 1] - bounds[i]};
}

static void *transfer(void *which) {
    enum way way = (enum way)(uintptr_t)which;
    struct iovec parts[PARTS], before[PARTS];
    cut(way == BY_RECVMSG ? received[way] : sent, parts);
    memcpy(before, parts, sizeof parts);
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = PARTS};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    int file = memfd_create("sent", 0), end = ends[way][1];
    if (way == BY_SENDMSG) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &file, sizeof file);
        CHECK(sendmsg(end, &message, MSG_NOSIGNAL) == BYTES);
    }
    CHECK(way != BY_WRITEV || writev(end, parts, PARTS) == BYTES);
    CHECK(way != BY_SENDFILE ||
          (pwrite(file, sent, BYTES, 0) == BYTES && sendfile(end, file, NULL, BYTES) == BYTES));
    CHECK(way != TO_TERMINAL || write(end, sent, BYTES) == BYTES);
    CHECK(way != BY_RECVMSG || recvmsg(end, &message, MSG_WAITALL) == BYTES);
    CHECK(memcmp(before, parts, sizeof parts) == 0 && message.msg_iov == parts &&
          message.msg_iovlen == PARTS);
    return NULL;
}

static void move_on(enum way way, size_t bytes) {
    for (size_t until = moved[way] + bytes < BYTES ? moved[way] + bytes : BYTES; moved[way] < until;) {
        char control[64];
        struct iovec part = {received[way] + moved[way], until - moved[way]};
        struct msghdr message = {
            .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t done = way == BY_RECVMSG   ? write(ends[way][0], sent + moved[way], part.iov_len)
                       : way == BY_SENDMSG ? recvmsg(ends[way][0], &message, 0)
                                           : readv(ends[way][0], &part, 1);
        CHECK(done > 0);
        descriptors += way == BY_SENDMSG && message.msg_controllen > 0;
        moved[way] += (size_t)done;
    }
}

/* Each SIGUSR1 moves every transfer on a little, and is answered with a line. */
static void *take_steps(void *signals) {
    for (int signal = 0; sigwait(signals, &signal) == 0;) {
        for (enum way way = 0; way < WAYS; way++)
            move_on(way, STEP_BYTES);
        CHECK(write(STDOUT_FILENO, "moved\n", 6) == 6);
    }
    return NULL;
}

SCENARIO(transfers) {
    static sigset_t signals;
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    for (size_t i = 0; i < BYTES; i++)
        sent[i] = (char)(i % 251);
    struct termios raw = {0};
    cfmakeraw(&raw);
    pthread_t threads[WAYS];
    for (enum way way = 0; way < WAYS; way++) {
        CHECK((way == BY_WRITEV     ? pipe(ends[way])
               : way == TO_TERMINAL ? openpty(&ends[way][0], &ends[way][1], NULL, &raw, NULL)
                                    : socketpair(AF_UNIX, SOCK_STREAM, 0, ends[way])) == 0);
        threads[way] = start_thread(transfer, (void *)(uintptr_t)way);
    }
    start_thread(take_steps, &signals);
    be_scanned(size);
    for (enum way way = 0; way < WAYS; way++) {
        move_on(way, BYTES);
        join_thread(threads[way]);
        CHECK(memcmp(sent, received[way], BYTES) == 0);
    }
    CHECK(descriptors == 1);
}

/* ---- Timeouts ---- */

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *time_out(void *is_sending) {
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    while (is_sending && send(pair[0], sent, BYTES, MSG_DONTWAIT) > 0)
        continue;
    CHECK(setsockopt(pair[0], SOL_SOCKET, is_sending ? SO_SNDTIMEO : SO_RCVTIMEO,
                     &(struct timeval){1, 500000}, sizeof(struct timeval)) == 0);
    double began = seconds_now();
    CHECK((is_sending ? write(pair[0], sent, 1) : recv(pair[0], received, 1, 0)) == -1 && errno == EAGAIN);
    /* The kernel counts this one in ticks. */
    CHECK(seconds_now() - began >= 1.48);
    return NULL;
}

static void *time_both_out(void *unused) {
    pthread_t sender = start_thread(time_out, sent);
    time_out(NULL);
    join_thread(sender);
    CHECK(write(STDOUT_FILENO, "over\n", 5) == 5);
    return unused;
}

SCENARIO(socket_timeouts) {
    start_thread(time_both_out, NULL);
    be_scanned(size);
}

/* ---- Handlers and cancellation still end a call that a scan has taken over ---- */

static void do_nothing(int signal) {
    (void)signal;
}

static void *receive_in_vain(void *unused) {
    int pair[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){3000, 0}, sizeof(struct timeval)) ==
          0);
    CHECK(recv(pair[0], &byte, 1, 0) == -1 && errno == EINTR);
    return unused;
}

static void *write_in_vain(void *unused) {
    int unread[2];
    struct iovec parts[PARTS];
    cut(sent, parts);
    CHECK(pipe(unread) == 0 && writev(unread[1], parts, PARTS) == fcntl(unread[1], F_GETPIPE_SZ));
    return unused;
}

SCENARIO(interrupted) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    pthread_t signalled[] = {start_thread(receive_in_vain, NULL), start_thread(write_in_vain, NULL)};
    pthread_t cancelled = start_thread(receive_in_vain, NULL);
    be_scanned(size);
    for (size_t i = 0; i < COUNT_OF(signalled); i++)
        while (pthread_tryjoin_np(signalled[i], NULL) != 0)
            CHECK(pthread_kill(signalled[i], SIGUSR1) == 0 && usleep(10000) == 0);
    void *result = NULL;
    CHECK(pthread_cancel(cancelled) == 0 && pthread_join(cancelled, &result) == 0 &&
          result == PTHREAD_CANCELED);
}
