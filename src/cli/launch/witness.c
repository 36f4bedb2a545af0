#include "cli/launch/witness.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* A service manager signals the processes of a unit one after another. */
    STRAGGLER_NS = 10000000,
    ANSWER_WAIT_MS = 1000,
};

struct question {
    int number, signal;
};

/* Under our name, `pkill glassheap` would reach it too, and look like a signal to the group. */
static void take_other_name(void) {
    static const char name[] = "gh-signals";
    size_t length = 0;
    char *arguments = gh_read_file(&length, "/proc/self/cmdline");
    if (arguments != NULL && length >= sizeof name &&
        memcmp(program_invocation_name, arguments, strlen(arguments)) == 0) {
        memset(program_invocation_name, 0, length);
        memcpy(program_invocation_name, name, sizeof name);
    }
    free(arguments);
    prctl(PR_SET_NAME, name);
}

static _Noreturn void answer_questions(int socket) {
    take_other_name();
    dup2(socket, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (struct question question; read(STDIN_FILENO, &question, sizeof question) == sizeof question;) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, question.signal);
        question.signal = sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = STRAGGLER_NS});
        send(STDIN_FILENO, &question, sizeof question, MSG_NOSIGNAL);
    }
    _exit(0);
}

void gh_witness_start(struct gh_witness *witness) {
    *witness = (struct gh_witness){0};
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return;
    /* As fork, but with no signal at its end, which hides it from wait. */
    long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0)
        answer_questions(sockets[1]);
    close(sockets[1]);
    if (pid > 0)
        *witness = (struct gh_witness){.pid = (pid_t)pid, .socket = sockets[0]};
    else
        close(sockets[0]);
}

bool gh_witness_saw(struct gh_witness *witness, int signal) {
    struct question question = {++witness->questions, signal};
    if (witness->pid == 0 ||
        send(witness->socket, &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return false;
    struct question answer = {0};
    while (answer.number != question.number) {
        if (TEMP_FAILURE_RETRY(
                poll(&(struct pollfd){.fd = witness->socket, .events = POLLIN}, 1, ANSWER_WAIT_MS)) != 1 ||
            read(witness->socket, &answer, sizeof answer) != sizeof answer)
            return false;
    }
    return answer.signal == signal;
}

bool gh_witness_stop(const struct gh_witness *witness) {
    return witness->pid != 0 && kill(witness->pid, SIGKILL) == 0;
}

void gh_witness_reap(const struct gh_witness *witness) {
    if (witness->pid != 0)
        close(witness->socket);
    if (gh_witness_stop(witness))
        waitpid(witness->pid, NULL, (int)__WCLONE);
}
