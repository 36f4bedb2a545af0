/* Programs that would notice a careless stop. */
#include "leaks/host.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

enum { LONG_SECONDS = 3000, TRANSFER_BYTES = 1 << 20 };

static int ending[2], stream[2], unread[2], semaphore;
static volatile bool is_over;
static char transferred[2][TRANSFER_BYTES];

static void *in_epoll(void *timeout_ms) {
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ending[0], &event) == 0);
    CHECK(epoll_wait(poller, &event, 1, (int)(intptr_t)timeout_ms) == 1);
    return NULL;
}

static void *in_poll(void *unused) {
    CHECK(poll(&(struct pollfd){.fd = ending[0], .events = POLLIN}, 1, LONG_SECONDS * 1000) == 1);
    return unused;
}

static void *in_timed_receive(void *unused) {
    char byte;
    CHECK(setsockopt(ending[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){LONG_SECONDS, 0},
                     sizeof(struct timeval)) == 0);
    CHECK(recv(ending[0], &byte, 1, 0) == 0);
    return unused;
}

/* glibc's wrapper is not asked, since some of its versions hide EINTR. */
static void *in_signal_wait(void *unused) {
    uint64_t wanted = UINT64_C(1) << (SIGUSR1 - 1);
    CHECK(syscall(SYS_rt_sigtimedwait, &wanted, NULL, &(struct timespec){LONG_SECONDS, 0}, sizeof wanted) ==
          SIGUSR1);
    return unused;
}

static void *in_semaphore(void *unused) {
    CHECK(semop(semaphore, &(struct sembuf){0, -1, 0}, 1) == 0);
    return unused;
}

static void *in_write(void *unused) {
    CHECK(write(unread[1], transferred[0], TRANSFER_BYTES) == TRANSFER_BYTES);
    return unused;
}

static void *in_whole_receive(void *unused) {
    char text[8] = "";
    CHECK(recv(stream[0], text, 6, MSG_WAITALL) == 6 && strcmp(text, "abcdef") == 0);
    return unused;
}

static void remove_semaphore(void) {
    semctl(semaphore, 0, IPC_RMID);
}

static void block_in_calls(void (*meet_scan)(size_t mebibytes), size_t mebibytes) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ending) == 0 &&
          socketpair(AF_UNIX, SOCK_STREAM, 0, stream) == 0);
    CHECK(pipe(unread) == 0 && write(stream[1], "abc", 3) == 3 &&
          (semaphore = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    atexit(remove_semaphore);
    for (size_t i = 0; i < TRANSFER_BYTES; i++)
        transferred[0][i] = (char)(i % 251);
    pthread_t threads[] = {start_thread(in_signal_wait, NULL),   start_thread(in_epoll, (void *)-1),
                           start_thread(in_poll, NULL),          start_thread(in_epoll, (void *)3000000),
                           start_thread(in_timed_receive, NULL), start_thread(in_semaphore, NULL),
                           start_thread(in_write, NULL),         start_thread(in_whole_receive, NULL)};
    meet_scan(mebibytes);
    close(ending[1]);
    pthread_kill(threads[0], SIGUSR1);
    CHECK(semop(semaphore, &(struct sembuf){0, 1, 0}, 1) == 0 && write(stream[1], "def", 3) == 3);
    for (ssize_t done = 0, got; done < TRANSFER_BYTES; done += got)
        CHECK((got = read(unread[0], transferred[1] + done, (size_t)(TRANSFER_BYTES - done))) > 0);
    CHECK(memcmp(transferred[0], transferred[1], TRANSFER_BYTES) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
}

SCENARIO(blocked) {
    block_in_calls(be_scanned, size);
}

static void make_marks(size_t mebibytes) {
    void (*mark)(const char *) = NULL;
    *(void **)&mark = dlsym(RTLD_DEFAULT, "glassheap_mark");
    CHECK(mark != NULL);
    memset(map_pages(mebibytes * MIB, MAP_PRIVATE), 1, mebibytes * MIB);
    mark("starting");
    mark("blocked");
}

SCENARIO(marked) {
    block_in_calls(make_marks, size);
}

SCENARIO(polling) {
    CHECK(pipe(ending) == 0);
    start_thread(in_epoll, (void *)-1);
    be_scanned(size);
}

/* The filter kills for what a copy or a plain stop would make a thread call. */
SCENARIO(filtered) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 1, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
    block_in_calls(be_scanned, size);
}

/* Only libc may make system calls, as under Wine. Any other raises SIGSYS. */
SCENARIO(dispatched) {
    enum { SET_DISPATCH = 59, LIBC_BYTES = 0x1c0000 };
    Dl_info libc;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "getppid"), &libc) && pipe(ending) == 0);
    memset(map_pages(size * MIB, MAP_PRIVATE), 1, size * MIB);
    CHECK(prctl(SET_DISPATCH, 1, libc.dli_fbase, LIBC_BYTES, 0) == 0);
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    CHECK(dup2(STDIN_FILENO, ending[0]) >= 0);
    in_epoll((void *)3000000);
    _exit(0);
}

/* ---- Timeouts: each says when it has run out ---- */

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *time_out(void *unused) {
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    double began = seconds_now();
    CHECK(epoll_wait(epoll_create1(0), &event, 1, 1500) == 0 && seconds_now() - began >= 1.5);
    CHECK(sigtimedwait(&none, NULL, &(struct timespec){1, 500000000}) == -1 && errno == EAGAIN);
    CHECK(seconds_now() - began >= 3 && write(STDOUT_FILENO, "over\n", 5) == 5);
    return unused;
}

SCENARIO(timeouts) {
    start_thread(time_out, NULL);
    be_scanned(size);
}

/* ---- Signals that keep coming ---- */

static unsigned long received;

static void receive(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    __atomic_fetch_add(&received, (unsigned long)info->si_value.sival_int, __ATOMIC_RELAXED);
}

static void *send_signals(void *unused) {
    unsigned long sent = 0;
    for (int value = 1; !is_over; value = value % 1000 + 1) {
        sent +=
            sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}) == 0 ? (unsigned long)value : 0;
        usleep(20);
    }
    for (int waited = 0; __atomic_load_n(&received, __ATOMIC_RELAXED) != sent; waited++)
        CHECK(usleep(1000) != 0 || waited < 20000);
    return unused;
}

SCENARIO(signals) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = receive, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    pthread_t sender = start_thread(send_signals, NULL);
    be_scanned(size);
    is_over = true;
    join_thread(sender);
}
