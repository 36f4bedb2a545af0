#include "cli/launch/supervisor.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* glibc sets a handler for this signal when it starts a first thread, and hides it from sigaction. */
enum { SET_ID_SIGNAL = __SIGRTMIN + 1, KERNEL_MASK_BYTES = 8 };

bool gh_supervisor_prepare(struct gh_supervisor *supervisor) {
    *supervisor = (struct gh_supervisor){0};
    syscall(SYS_rt_sigaction, SET_ID_SIGNAL, NULL, supervisor->original_set_id_action, KERNEL_MASK_BYTES);
    sigset_t all;
    sigfillset(&all);
    /* Where SIGCHLD is ignored, the kernel throws the command's status away. Without a subreaper, only
     * orphans go unrecorded. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return sigprocmask(SIG_SETMASK, &all, &supervisor->original_mask) == 0 &&
           sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
                     &supervisor->original_child_action) == 0 &&
           pipe2(supervisor->endings, O_CLOEXEC | O_NONBLOCK) == 0;
}

void gh_supervisor_note_early_signals(struct gh_supervisor *supervisor) {
    sigpending(&supervisor->early);
}

void gh_supervisor_restore_signals(const struct gh_supervisor *supervisor) {
    sigaction(SIGCHLD, &supervisor->original_child_action, NULL);
    syscall(SYS_rt_sigaction, SET_ID_SIGNAL, supervisor->original_set_id_action, NULL, KERNEL_MASK_BYTES);
    sigprocmask(SIG_SETMASK, &supervisor->original_mask, NULL);
}

void gh_supervisor_cancel(const struct gh_supervisor *supervisor) {
    /* Our own failed writes raised these. */
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, SIGXFSZ);
    sigaddset(&ours, SIGPIPE);
    while (sigtimedwait(&ours, NULL, &(struct timespec){0}) > 0) {
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    gh_supervisor_restore_signals(supervisor);
}

/* Lets the default action of a signal happen to this process. */
static void suffer(int signal) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

static bool is_stop_signal(int signal) {
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool is_in_foreground(void) {
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (terminal < 0)
        return false;
    bool is_ours = tcgetpgrp(terminal) == getpgrp();
    close(terminal);
    return is_ours;
}

/* A shell waits for us to stop too. But a command that someone stopped by its pid will be continued by its
 * pid, which would leave us stopped for ever. */
static void note_stop(struct gh_supervisor *supervisor, int signal) {
    supervisor->child_is_stopped = true;
    if (supervisor->stop_request == 0 && is_stop_signal(signal) && is_in_foreground())
        supervisor->stop_request = signal;
}

/* A scan may trace the command from a thread of ours, and its stops are then reported here too. */
static bool is_job_stop(int wait_status) {
    int signal = WSTOPSIG(wait_status);
    return wait_status >> 16 == 0 &&
           (signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU);
}

static void reap_children(struct gh_supervisor *supervisor) {
    struct gh_child_end end = {0};
    while ((end.pid = waitpid(-1, &end.wait_status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
        bool is_command = end.pid == supervisor->child && !supervisor->child_has_ended;
        if (WIFEXITED(end.wait_status) || WIFSIGNALED(end.wait_status)) {
            if (is_command) {
                supervisor->child_has_ended = true;
                supervisor->wait_status = end.wait_status;
            }
            /* A full pipe only costs the recording one exit status. */
            ssize_t written = write(supervisor->endings[1], &end, sizeof end);
            (void)written;
        } else if (is_command && WIFSTOPPED(end.wait_status)) {
            if (is_job_stop(end.wait_status))
                note_stop(supervisor, WSTOPSIG(end.wait_status));
        } else if (is_command) {
            supervisor->child_is_stopped = false;
        }
    }
    bool none_left = end.pid < 0 && errno == ECHILD;
    supervisor->is_over |= none_left || (supervisor->child_has_ended && !supervisor->follow);
}

static void forward(pid_t pid, const siginfo_t *info, bool group_has_it) {
    if (info->si_pid == pid || (group_has_it && getpgid(pid) == getpgrp()))
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(pid, info->si_signo, info->si_value);
    else
        kill(pid, info->si_signo);
}

/* Once the command has ended, the processes that it left to us stand for it. */
static void forward_to_orphans(struct gh_supervisor *supervisor, const siginfo_t *info, bool group_has_it) {
    struct gh_pid_list descendants = {0};
    gh_list_descendants(getpid(), &descendants);
    for (size_t i = 0; i < descendants.count; i++) {
        struct gh_process_status status;
        pid_t pid = descendants.items[i];
        if (pid != supervisor->witness.pid && gh_process_status(pid, &status) && status.parent == getpid())
            forward(pid, info, group_has_it);
    }
    free(descendants.items);
}

static bool comes_from_terminal(const siginfo_t *info) {
    int signal = info->si_signo;
    return info->si_code == SI_KERNEL &&
           (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || is_stop_signal(signal));
}

static void take_signal(struct gh_supervisor *supervisor, const siginfo_t *info) {
    int signal = info->si_signo;
    if (signal == SIGXCPU && info->si_code == SI_KERNEL)
        return;
    bool group_has_it = gh_witness_saw(&supervisor->witness, signal) || comes_from_terminal(info);
    group_has_it &= sigismember(&supervisor->early, signal) != 1;
    sigdelset(&supervisor->early, signal);
    if (is_stop_signal(signal) || signal == SIGCONT)
        supervisor->stop_request = signal == SIGCONT ? 0 : signal;
    if (!supervisor->child_has_ended)
        forward(supervisor->child, info, group_has_it);
    else if ((signal == SIGINT || signal == SIGTERM) && ++supervisor->interrupts > 1)
        supervisor->is_over = true;
    else if (signal != SIGWINCH && signal != SIGCONT && !is_stop_signal(signal))
        forward_to_orphans(supervisor, info, group_has_it);
}

static void *supervise(void *argument) {
    struct gh_supervisor *supervisor = argument;
    sigset_t all;
    sigfillset(&all);
    while (!supervisor->is_over) {
        siginfo_t info;
        int signal = sigtimedwait(&all, &info, &(struct timespec){.tv_sec = 1});
        if (signal > 0 && signal != SIGCHLD)
            take_signal(supervisor, &info);
        reap_children(supervisor);
        bool nothing_runs = supervisor->child_is_stopped || supervisor->child_has_ended;
        if (supervisor->stop_request != 0 && nothing_runs && !supervisor->is_over) {
            suffer(supervisor->stop_request);
            supervisor->stop_request = 0;
        }
    }
    close(supervisor->endings[1]);
    gh_witness_stop(&supervisor->witness);
    return NULL;
}

bool gh_supervisor_start(struct gh_supervisor *supervisor, pid_t child, bool follow) {
    supervisor->child = child;
    supervisor->follow = follow;
    int error = pthread_create(&supervisor->thread, NULL, supervise, supervisor);
    supervisor->has_thread = error == 0;
    if (error != 0)
        gh_say("cannot start a thread: %s; the command runs on, but is not recorded", strerror(error));
    return supervisor->has_thread;
}

void gh_supervisor_join(struct gh_supervisor *supervisor) {
    if (supervisor->has_thread)
        pthread_join(supervisor->thread, NULL);
    else
        supervise(supervisor);
    close(supervisor->endings[0]);
}

int gh_end_like(int wait_status) {
    (void)fflush(NULL);
    if (!WIFSIGNALED(wait_status)) {
#ifdef __SANITIZE_ADDRESS__
        return WEXITSTATUS(wait_status);
#else
        /* Whoever waits for the command would wait for the destructors of each library. */
        _exit(WEXITSTATUS(wait_status));
#endif
    }
    /* The command's core file is the one that is wanted. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    suffer(WTERMSIG(wait_status));
    /* The first process of a container cannot be killed from inside it. */
    return 128 + WTERMSIG(wait_status);
}
