/* Lets a blocked system call go on as if its thread had not been stopped.
 *
 * The kernel makes most calls again by itself. It fails some with EINTR, ends a write that has moved part of
 * its bytes, and continues timed waits through restart_syscall, which a seccomp filter may punish. Such a
 * call is set to be made again unless a signal's handler runs. Where it needs other arguments for that, it is
 * made from the library's code, which then puts the old ones back. */
#include "cli/probes/still/tracee.h"

#if defined(__x86_64__)
#include "base/clock.h"
#include "base/sys.h"
#include "cli/symbols/missing.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>

enum { EPOLL_PWAIT2 = 441, IO_URING_ENTER = 426, MILLION = 1000000, BILLION = 1000000000 };

struct call {
    uint64_t number;
    enum { UNTIMED, MILLISECONDS, TIMESPEC, RECEIVING, SENDING } timeout;
    unsigned argument;
};

/* Each has done nothing when it fails with EINTR. */
static const struct call calls[] = {
    {SYS_epoll_wait, MILLISECONDS, 3},
    {SYS_epoll_pwait, MILLISECONDS, 3},
    {SYS_poll, MILLISECONDS, 2},
    {EPOLL_PWAIT2, TIMESPEC, 3},
    {SYS_rt_sigtimedwait, TIMESPEC, 2},
    {SYS_semtimedop, TIMESPEC, 3},
    {SYS_io_getevents, TIMESPEC, 4},
    {SYS_nanosleep, TIMESPEC, 0},
    {SYS_clock_nanosleep, TIMESPEC, 2},
    {SYS_futex, TIMESPEC, 3},
    {SYS_accept, RECEIVING, 0},
    {SYS_accept4, RECEIVING, 0},
    {SYS_read, RECEIVING, 0},
    {SYS_readv, RECEIVING, 0},
    {SYS_preadv2, RECEIVING, 0},
    {SYS_recvfrom, RECEIVING, 0},
    {SYS_recvmsg, RECEIVING, 0},
    {SYS_recvmmsg, RECEIVING, 0},
    {SYS_write, SENDING, 0},
    {SYS_writev, SENDING, 0},
    {SYS_pwritev2, SENDING, 0},
    {SYS_sendto, SENDING, 0},
    {SYS_sendmsg, SENDING, 0},
    {SYS_sendmmsg, SENDING, 0},
    {SYS_sendfile, SENDING, 0},
    {SYS_semop, UNTIMED, 0},
    {IO_URING_ENTER, UNTIMED, 0},
    {SYS_connect, UNTIMED, 0},
    {SYS_splice, UNTIMED, 0},
    {SYS_getrandom, UNTIMED, 0},
};

static const struct call *call_numbered(uint64_t number) {
    for (size_t i = 0; i < GH_COUNT_OF(calls); i++)
        if (calls[i].number == number)
            return &calls[i];
    return NULL;
}

/* ---- How long a thread has waited ---- */

static uint64_t task_number(struct gh_traced *traced, uint64_t task, const char *file, const char *key) {
    char *text = gh_task_fact(traced, task, file, key);
    return text ? gh_take_number(&text, 10) : 0;
}

/* The scheduler's clock, in milliseconds with six decimals. Each processor has its own. */
static uint64_t parse_clock(char *text) {
    uint64_t whole = text ? gh_take_number(&text, 10) : 0;
    return whole && gh_take_prefix(&text, ".") ? whole * MILLION + gh_take_number(&text, 10) : 0;
}

static uint64_t clock_of_processor(struct gh_traced *traced, size_t processor) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(processor, &set);
    if (GH_SYSCALL(SYS_sched_setaffinity, 0, sizeof set, &set) != 0)
        return 0;
    /* Asking for our CPU time brings the clock in our own file up to date. */
    GH_SYSCALL(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
    char *text = traced->lines.text;
    if (gh_read_proc_file(&traced->source, "/proc/thread-self/sched", text, sizeof traced->lines.text) <= 0)
        return 0;
    text = strstr(text, "se.exec_start");
    return text ? parse_clock(text + strcspn(text, "0123456789")) : 0;
}

static void time_call(struct gh_traced *traced, struct gh_tracee *tracee) {
    enum { FIELDS_BEFORE_PROCESSOR = 36 };
    tracee->sleeps = task_number(traced, tracee->id, "status", "voluntary_ctxt_switches");
    char *text = gh_task_fact(traced, tracee->id, "syscall", "");
    const struct call *call = text ? call_numbered(gh_take_number(&text, 10)) : NULL;
    if (!call || call->timeout == UNTIMED)
        return;
    uint64_t ran_ns = parse_clock(gh_task_fact(traced, tracee->id, "sched", "se.exec_start"));
    text = gh_task_fact(traced, tracee->id, "stat", "");
    text = text ? strrchr(text, ')') : NULL;
    if (!text || !ran_ns)
        return;
    for (int field = 0; field <= FIELDS_BEFORE_PROCESSOR; field++)
        gh_take_word(&text);
    uint64_t clock_ns = clock_of_processor(traced, gh_take_number(&text, 10)), now_ns = gh_now_ns();
    if (clock_ns > ran_ns && clock_ns - ran_ns < now_ns)
        tracee->blocked_ns = now_ns - (clock_ns - ran_ns);
}

void gh_calls_time(struct gh_traced *traced) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    if (GH_SYSCALL(SYS_sched_getaffinity, 0, sizeof allowed, &allowed) < 0)
        return;
    for (size_t i = 0; i < GH_BUFFER_COUNT(traced->tracees, struct gh_tracee); i++)
        time_call(traced, (struct gh_tracee *)traced->tracees.data + i);
    GH_SYSCALL(SYS_sched_setaffinity, 0, sizeof allowed, &allowed);
}

/* Never too much, so that no timeout comes early. */
static uint64_t waited_ns(struct gh_traced *traced, const struct gh_tracee *tracee) {
    bool has_slept_since = tracee->blocked_ns && task_number(traced, tracee->id, "status",
                                                             "voluntary_ctxt_switches") <= tracee->sleeps + 1;
    return gh_now_ns() - (has_slept_since ? tracee->blocked_ns : tracee->asked_ns);
}

/* ---- Other arguments ---- */

struct rest {
    struct user_regs_struct registers;
    struct gh_resume_frame frame;
};

/* Only from libc, whose callers have room on their stacks; a goroutine may have none. */
static bool begin_rest(struct gh_traced *traced, const struct gh_tracee *tracee, struct rest *rest) {
    const struct user_regs_struct *old = &tracee->registers;
    rest->registers = *old;
    if (old->rip == (uintptr_t)traced->code.resume)
        return gh_source_read(&traced->source, old->rsp, &rest->frame, sizeof rest->frame);
    const struct gh_mapping *code = gh_mapping_at(traced->mappings, old->rip);
    rest->frame = (struct gh_resume_frame){.rdi = old->rdi,
                                           .rsi = old->rsi,
                                           .rdx = old->rdx,
                                           .r10 = old->r10,
                                           .r8 = old->r8,
                                           .rbx = old->rbx,
                                           .r12 = old->r12,
                                           .rip = old->rip,
                                           .number = old->orig_rax};
    rest->registers.rsp -= GH_RED_ZONE_BYTES + sizeof rest->frame;
    rest->registers.rip = (uintptr_t)traced->code.resume;
    rest->registers.rbx = rest->registers.r12 = 0;
    return traced->code.resume && code && gh_is_libc(gh_mapping_path(traced->mappings, code)) &&
           !gh_task_is_dispatched(tracee->id);
}

static bool restart(const struct gh_tracee *tracee, struct user_regs_struct registers) {
    registers.rax = (uint64_t)-GH_RESTART_UNLESS_HANDLED;
    return GH_SYSCALL(SYS_ptrace, PTRACE_SETREGS, tracee->id, 0, &registers) == 0;
}

static bool commit_rest(const struct gh_tracee *tracee, const struct rest *rest) {
    return gh_task_write(tracee->id, rest->registers.rsp, &rest->frame, sizeof rest->frame) &&
           restart(tracee, rest->registers);
}

/* The thread asks for the timeout itself: to take a copy of its descriptor would move the socket to our
 * class of traffic. That takes calls which a filter may punish. */
static bool wait_for_socket(struct gh_traced *traced, const struct gh_tracee *tracee,
                            const struct call *call) {
    struct rest rest;
    struct user_regs_struct *registers = &rest.registers;
    if (tracee->registers.rip == (uintptr_t)traced->code.resume || gh_task_is_filtered(traced, tracee->id) ||
        !begin_rest(traced, tracee, &rest))
        return false;
    rest.frame.descriptor = (int32_t)registers->rdi;
    rest.frame.events = call->timeout == RECEIVING ? POLLIN : POLLOUT;
    rest.frame.timeout_bytes = sizeof rest.frame.timeout;
    registers->rip = (uintptr_t)traced->code.wait;
    registers->orig_rax = SYS_getsockopt;
    registers->rsi = SOL_SOCKET;
    registers->rdx = call->timeout == RECEIVING ? SO_RCVTIMEO : SO_SNDTIMEO;
    registers->r10 = registers->rsp + offsetof(struct gh_resume_frame, timeout);
    registers->r8 = registers->rsp + offsetof(struct gh_resume_frame, timeout_bytes);
    registers->r12 = waited_ns(traced, tracee) / MILLION;
    return commit_rest(tracee, &rest);
}

static bool shorten_timeout(struct gh_traced *traced, const struct gh_tracee *tracee,
                            const struct call *call) {
    struct rest rest;
    struct user_regs_struct *registers = &rest.registers;
    unsigned long long *arguments[] = {&registers->rdi, &registers->rsi, &registers->rdx, &registers->r10,
                                       &registers->r8};
    if (call->timeout == RECEIVING || call->timeout == SENDING)
        return wait_for_socket(traced, tracee, call);
    if (call->timeout == UNTIMED || !begin_rest(traced, tracee, &rest))
        return false;
    unsigned long long *timeout = arguments[call->argument];
    if (call->timeout == MILLISECONDS) {
        if ((int)*timeout <= 0)
            return false;
        *timeout =
            (uint32_t)*timeout - GH_MIN((uint64_t)(uint32_t)*timeout, waited_ns(traced, tracee) / MILLION);
        return commit_rest(tracee, &rest);
    }
    /* The other waits on a futex have a deadline, and a sleep may have had what is left written over its
     * time. */
    bool is_sleep = call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep;
    if ((call->number == SYS_futex && (registers->rsi & (uint32_t)FUTEX_CMD_MASK) != FUTEX_WAIT) ||
        (is_sleep && *timeout == *arguments[call->argument + 1]))
        return false;
    int64_t *left = rest.frame.timeout;
    if (!*timeout || !gh_source_read(&traced->source, *timeout, left, sizeof rest.frame.timeout) ||
        left[0] < 0 || left[0] > INT32_MAX || left[1] < 0 || left[1] >= BILLION)
        return false;
    int64_t left_ns = left[0] * BILLION + left[1] - (int64_t)waited_ns(traced, tracee);
    left[0] = GH_MAX(left_ns, 0) / BILLION;
    left[1] = GH_MAX(left_ns, 0) % BILLION;
    *timeout = registers->rsp + offsetof(struct gh_resume_frame, timeout);
    return commit_rest(tracee, &rest);
}

/* ---- Transfers that are half done ---- */

/* Whether only a signal, an end or an error makes the call stop short on this descriptor. */
static bool moves_all(struct gh_traced *traced, const struct gh_tracee *tracee) {
    enum {
        MEMORY = 1,
        ZERO = 5,
        RANDOM = 8,
        URANDOM = 9,
        TTY = 4,
        OWN_TTY = 5,
        FIRST_PTY = 136,
        LAST_PTY = 143
    };
    char path[64], protocol[32] = "";
    struct stat status = {0};
    gh_format(path, sizeof path, "fdinfo/%d", (int)tracee->registers.rdi);
    const char *flags = gh_task_fact(traced, tracee->id, path, "flags:");
    uint64_t mode = 0;
    for (; flags && *flags >= '0' && *flags <= '7'; flags++)
        mode = mode * 8 + (uint64_t)(*flags - '0');
    gh_format(path, sizeof path, "/proc/%d/task/%d/fd/%d", traced->source.pid, (int)tracee->id,
              (int)tracee->registers.rdi);
    if (mode & O_NONBLOCK || GH_SYSCALL(SYS_stat, path, &status) != 0)
        return false;
    unsigned driver = S_ISCHR(status.st_mode) ? major(status.st_rdev) : 0, device = minor(status.st_rdev);
    if (tracee->registers.orig_rax == SYS_read)
        return driver == MEMORY && (device == ZERO || device == RANDOM || device == URANDOM);
    if (!S_ISSOCK(status.st_mode))
        return tracee->registers.orig_rax != SYS_sendfile &&
               (S_ISFIFO(status.st_mode) || driver == TTY || driver == OWN_TTY ||
                (driver >= FIRST_PTY && driver <= LAST_PTY));
    GH_SYSCALL(SYS_getxattr, path, "system.sockprotoname", protocol, sizeof protocol - 1);
    return strncmp(protocol, "TCP", 3) == 0 || strcmp(protocol, "UNIX-STREAM") == 0;
}

static bool skip_bytes(unsigned long long *start, unsigned long long *left, uint64_t done) {
    *start += done;
    *left -= done;
    return (int64_t)*left > 0;
}

/* The rest of the part that was begun goes first. The parts after it are then taken from the program's own
 * array, since a copy of that might not fit on the stack. `vector` is the array and its length. */
static bool skip_parts(struct gh_traced *traced, struct rest *rest, uint64_t done, uint64_t vector[2]) {
    uint64_t *part = rest->frame.part, own = rest->registers.rsp + offsetof(struct gh_resume_frame, part);
    bool is_begun = vector[0] == own;
    for (;; done -= part[1]) {
        if (vector[1] == 0 || !gh_source_read(&traced->source, vector[0], part, sizeof rest->frame.part))
            return false;
        vector[0] += sizeof rest->frame.part;
        vector[1]--;
        if (done < part[1])
            break;
    }
    part[0] += done;
    part[1] -= done;
    rest->registers.r12 = (is_begun ? rest->registers.r12 : vector[1]) ? part[1] : 0;
    if (!is_begun)
        rest->frame.messages[1] = (struct gh_message){.parts = vector[0], .part_count = vector[1]};
    rest->frame.messages[0] = (struct gh_message){.parts = own, .part_count = 1};
    return true;
}

static bool skip_in_vector(struct gh_traced *traced, struct rest *rest, uint64_t done) {
    if (!skip_parts(traced, rest, done, (uint64_t[]){rest->registers.rsi, rest->registers.rdx}))
        return false;
    rest->registers.rsi = rest->frame.messages[0].parts;
    rest->registers.rdx = 1;
    rest->frame.next_rsi = rest->frame.messages[1].parts;
    rest->frame.next_rdx = rest->frame.messages[1].part_count;
    return true;
}

/* Descriptors went with the first byte. Other control data might be meant for the rest too. */
static bool needs_control(struct gh_traced *traced, const struct gh_message *message, bool is_sent) {
    struct cmsghdr first;
    if (!is_sent)
        return message->control != 0;
    return message->control_bytes != 0 &&
           !(gh_source_read(&traced->source, message->control, &first, sizeof first) &&
             first.cmsg_level == SOL_SOCKET && first.cmsg_type == SCM_RIGHTS &&
             CMSG_ALIGN(first.cmsg_len) >= message->control_bytes);
}

static bool skip_in_message(struct gh_traced *traced, struct rest *rest, uint64_t done) {
    struct gh_message message;
    if (!gh_source_read(&traced->source, rest->registers.rsi, &message, sizeof message) ||
        needs_control(traced, &message, rest->registers.orig_rax == SYS_sendmsg) ||
        !skip_parts(traced, rest, done, (uint64_t[]){message.parts, message.part_count}))
        return false;
    rest->registers.rsi = rest->registers.rsp + offsetof(struct gh_resume_frame, messages);
    rest->frame.next_rsi = rest->registers.rsi + sizeof message;
    rest->frame.next_rdx = rest->registers.rdx;
    return true;
}

static bool has_flags(uint64_t flags, int wanted) {
    return ((int)flags & ~(MSG_NOSIGNAL | MSG_MORE)) == wanted;
}

/* False unless the call was to move more. */
static bool skip_done(struct gh_traced *traced, struct rest *rest, uint64_t done) {
    struct user_regs_struct *call = &rest->registers;
    switch (call->orig_rax) {
    case SYS_read:
    case SYS_write:
        return skip_bytes(&call->rsi, &call->rdx, done);
    case SYS_sendto:
    case SYS_recvfrom:
        return has_flags(call->r10, call->orig_rax == SYS_sendto ? 0 : MSG_WAITALL) &&
               skip_bytes(&call->rsi, &call->rdx, done);
    case SYS_pwritev2:
        return call->r9 == 0 && skip_in_vector(traced, rest, done);
    case SYS_writev:
        return skip_in_vector(traced, rest, done);
    case SYS_sendmsg:
    case SYS_recvmsg:
        return has_flags(call->rdx, call->orig_rax == SYS_sendmsg ? 0 : MSG_WAITALL) &&
               skip_in_message(traced, rest, done);
    case SYS_sendfile:
        call->r10 -= done;
        return call->r10 > 0;
    case SYS_getrandom:
        return skip_bytes(&call->rdi, &call->rsi, done);
    default:
        return false;
    }
}

static void finish_transfer(struct gh_traced *traced, const struct gh_tracee *tracee) {
    const struct user_regs_struct *old = &tracee->registers;
    struct rest rest;
    if (!begin_rest(traced, tracee, &rest) || !skip_done(traced, &rest, old->rax) ||
        !(old->orig_rax == SYS_getrandom || moves_all(traced, tracee)))
        return;
    rest.registers.rbx += old->rax;
    commit_rest(tracee, &rest);
}

void gh_call_mend(struct gh_traced *traced, struct gh_tracee *tracee) {
    const struct call *call = call_numbered(tracee->registers.orig_rax);
    long result = (long)tracee->registers.rax;
    if (!call)
        return;
    traced->source.task = (int)tracee->id;
    if (result > 0)
        finish_transfer(traced, tracee);
    if (result != -EINTR && !(result == -GH_RESTART_FROM_BLOCK && gh_task_is_filtered(traced, tracee->id)))
        return;
    if (shorten_timeout(traced, tracee, call))
        tracee->shortened_ns = gh_now_ns();
    else
        restart(tracee, tracee->registers);
}

void gh_call_catch_up(struct gh_traced *traced, const struct gh_tracee *tracee) {
    if (!tracee->shortened_ns || gh_now_ns() - tracee->shortened_ns < MILLION)
        return;
    struct gh_tracee mended = {.id = tracee->id, .asked_ns = tracee->shortened_ns};
    GH_SYSCALL(SYS_ptrace, PTRACE_GETREGS, tracee->id, 0, &mended.registers);
    const struct call *call = call_numbered(mended.registers.orig_rax);
    traced->source.task = (int)tracee->id;
    if (call && mended.registers.rip == (uintptr_t)traced->code.resume)
        shorten_timeout(traced, &mended, call);
    if (mended.registers.rip == (uintptr_t)traced->code.wait) {
        mended.registers.r12 += (gh_now_ns() - tracee->shortened_ns) / MILLION;
        GH_SYSCALL(SYS_ptrace, PTRACE_SETREGS, tracee->id, 0, &mended.registers);
    }
}

#else

/* The kernel has overwritten the call's number and first argument by the time of the stop. */
void gh_calls_time(struct gh_traced *traced) {
    (void)traced;
}

void gh_call_mend(struct gh_traced *traced, struct gh_tracee *tracee) {
    (void)traced, (void)tracee;
}

void gh_call_catch_up(struct gh_traced *traced, const struct gh_tracee *tracee) {
    (void)traced, (void)tracee;
}

#endif
