/* Has a stopped process fork a copy of itself, through the library's code for that (entry/scan_code.c).
 *
 * The order of the steps matters: after any one of them, a thread that loses its tracer runs that code to its
 * end and is back where it was. */
#include "cli/probes/still/tracee.h"

#include <errno.h>

#if defined(__x86_64__)
#include "base/sys.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>

enum { STEP_LIMIT_MS = 20000, CODE_SEGMENT_64 = 0x33, GET_RSEQ_CONFIGURATION = 0x420f };
enum {
    AT_CALL = SIGTRAP | 0x80,
    AT_CLONE = SIGTRAP | PTRACE_EVENT_CLONE << 8,
    AT_REST = SIGTRAP | PTRACE_EVENT_STOP << 8,
};

/* The kernel would not abort a restartable sequence that we had taken the thread out of. */
static bool may_be_in_sequence(struct gh_traced *traced, const struct gh_tracee *tracee) {
    uint64_t configuration[3] = {0}, sequence = 0;
    GH_SYSCALL(SYS_ptrace, GET_RSEQ_CONFIGURATION, tracee->id, sizeof configuration, configuration);
    return (long)tracee->registers.orig_rax < 0 && configuration[0] &&
           gh_source_read(&traced->source, configuration[0] + 8, &sequence, sizeof sequence) && sequence;
}

static bool may_be_borrowed(struct gh_traced *traced, const struct gh_tracee *tracee) {
    if (tracee->state != GH_TRACEE_STOPPED || tracee->is_job_stopped || tracee->signal ||
        tracee->registers.cs != CODE_SEGMENT_64 || gh_task_is_filtered(traced, tracee->id) ||
        gh_task_is_dispatched(tracee->id))
        return false;
    const char *features = gh_task_fact(traced, tracee->id, "status", "x86_Thread_features:");
    return !(features && strstr(features, "shstk")) && !may_be_in_sequence(traced, tracee);
}

static struct gh_copy_frame frame_for(const struct user_regs_struct *old, uint64_t mask) {
    struct gh_copy_frame frame = {mask,     old->rax, old->rdi, old->rsi,    old->rdx,
                                  old->r10, old->rcx, old->r11, old->eflags, old->rip};
    long code = (long)old->orig_rax < 0 ? 0 : (long)(0 - old->rax);
    if ((code >= GH_RESTART && code <= GH_RESTART_UNLESS_HANDLED) || code == GH_RESTART_FROM_BLOCK) {
        frame.rax = code == GH_RESTART_FROM_BLOCK ? SYS_restart_syscall : old->orig_rax;
        frame.rip -= 2;
    }
    return frame;
}

static long step(struct gh_traced *traced, int task, int request, int *signal) {
    long error = GH_SYSCALL(SYS_ptrace, request, task, 0, 0);
    return error ? error : gh_await_stop(traced, task, STEP_LIMIT_MS, signal);
}

/* Runs a task through its next system call. Gives the result, which for a clone is the new task as we number
 * it. */
static long run_call(struct gh_traced *traced, int task, int *signal) {
    long stop = step(traced, task, PTRACE_SYSCALL, signal);
    /* A thread that first stopped for a signal still owes us the stop that we asked for. */
    if (stop == AT_REST)
        stop = step(traced, task, PTRACE_SYSCALL, signal);
    if (stop == AT_CALL)
        stop = step(traced, task, PTRACE_SYSCALL, signal);
    unsigned long born = 0;
    if (stop == AT_CLONE) {
        GH_SYSCALL(SYS_ptrace, PTRACE_GETEVENTMSG, task, 0, &born);
        stop = step(traced, task, PTRACE_SYSCALL, signal);
    }
    struct user_regs_struct after = {0};
    if (stop != AT_CALL || GH_SYSCALL(SYS_ptrace, PTRACE_GETREGS, task, 0, &after) != 0)
        return stop < 0 ? stop : -EINTR;
    return born ? (long)born : (long)after.rax == -GH_RESTART_ALWAYS ? -EINTR : (long)after.rax;
}

/* Gives the new thread. */
static long start_keeper(struct gh_traced *traced, struct gh_tracee *tracee) {
    int task = (int)tracee->id;
    struct user_regs_struct old = {0};
    uint64_t mask = 0, all = UINT64_MAX;
    if (GH_SYSCALL(SYS_ptrace, PTRACE_GETREGS, task, 0, &old) != 0 ||
        GH_SYSCALL(SYS_ptrace, PTRACE_GETSIGMASK, task, sizeof mask, &mask) != 0)
        return -ESRCH;
    struct gh_copy_frame frame = frame_for(&old, mask), covered;
    struct user_regs_struct lent = old;
    lent.rsp -= GH_RED_ZONE_BYTES + sizeof frame;
    lent.rip = (uintptr_t)traced->code.copy;
    lent.orig_rax = UINT64_MAX;
    lent.rax = SYS_clone;
    lent.rdi = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
    lent.rsi = 0;
    if (!gh_source_read(&traced->source, lent.rsp, &covered, sizeof covered) ||
        !gh_task_write(tracee->id, lent.rsp, &frame, sizeof frame) ||
        GH_SYSCALL(SYS_ptrace, PTRACE_SETREGS, task, 0, &lent) != 0)
        return -EPERM;
    GH_SYSCALL(SYS_ptrace, PTRACE_SETSIGMASK, task, sizeof all, &all);
    GH_SYSCALL(SYS_ptrace, PTRACE_SETOPTIONS, task, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
    long keeper = run_call(traced, task, &tracee->signal);

    /* Back to a stop from which the kernel restarts the thread's own call. */
    if (!tracee->signal) {
        GH_SYSCALL(SYS_ptrace, PTRACE_INTERRUPT, task);
        step(traced, task, PTRACE_CONT, &tracee->signal);
    }
    /* With every signal blocked, any other was caused by us. */
    tracee->signal = tracee->signal == SIGSTOP ? SIGSTOP : 0;
    if (GH_SYSCALL(SYS_ptrace, PTRACE_SETSIGMASK, task, sizeof mask, &mask) != 0 ||
        GH_SYSCALL(SYS_ptrace, PTRACE_SETREGS, task, 0, &old) != 0)
        return -ETIME;
    gh_task_write(tracee->id, lent.rsp, &covered, sizeof covered);
    return keeper;
}

static long run_first_call(struct gh_traced *traced, int task, int *signal) {
    long stop = gh_await_stop(traced, task, STEP_LIMIT_MS, signal);
    return stop == AT_REST ? run_call(traced, task, signal) : stop < 0 ? stop : -EINTR;
}

static int open_of_copy(const struct gh_traced *traced, const char *name, int access) {
    char path[64];
    gh_format(path, sizeof path, "/proc/%d/%s", traced->copy, name);
    return (int)GH_SYSCALL(SYS_openat, AT_FDCWD, path, access | O_CLOEXEC);
}

static long hold_copy(struct gh_traced *traced) {
    int signal = 0;
    long error = run_first_call(traced, traced->copy, &signal);
    if (!error) {
        traced->memory = open_of_copy(traced, "mem", O_RDONLY);
        error = GH_MIN(traced->memory, 0);
    }
    if (error) {
        GH_SYSCALL(SYS_ptrace, PTRACE_DETACH, traced->copy, 0, 0);
        return error;
    }
    traced->pagemap = open_of_copy(traced, "pagemap", O_RDONLY);
    /* If memory does run out, the kernel is to take the copy and spare the program. */
    int score = open_of_copy(traced, "oom_score_adj", O_WRONLY);
    if (score >= 0) {
        GH_SYSCALL(SYS_write, score, "1000", 4);
        GH_SYSCALL(SYS_close, score);
    }
    return 0;
}

long gh_traced_copy(struct gh_traced *traced) {
    struct gh_tracee *tracees = traced->tracees.data;
    long keeper = -EPERM;
    traced->source.task = traced->task;
    for (size_t i = 0; keeper == -EPERM && i < GH_BUFFER_COUNT(traced->tracees, struct gh_tracee); i++)
        if (traced->code.copy && may_be_borrowed(traced, &tracees[i]))
            keeper = start_keeper(traced, &tracees[i]);
    if (keeper < 0)
        return keeper;
    int signal = 0;
    traced->keeper = (int)keeper;
    long copy = run_first_call(traced, traced->keeper, &signal);
    GH_SYSCALL(SYS_ptrace, PTRACE_DETACH, traced->keeper, 0, signal);
    if (copy < 0)
        return copy;
    traced->copy = (int)copy;
    return hold_copy(traced);
}

#else

long gh_traced_copy(struct gh_traced *traced) {
    (void)traced;
    return -ENOSYS;
}

#endif
