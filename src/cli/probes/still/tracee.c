#include "cli/probes/still/tracee.h"

#include "base/clock.h"
#include "base/sys.h"
#include "inspect/process.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <time.h>

enum { STOP_LIMIT_MS = 2000, NAP_NS = 20000, NAPS_PER_LOOK = 16 };

char *gh_task_fact(struct gh_traced *traced, uint64_t task, const char *file, const char *key) {
    char path[64];
    gh_format(path, sizeof path, "/proc/%d/task/%d/%s", traced->source.pid, (int)task, file);
    gh_lines_open(&traced->lines, &traced->source, path);
    char *line = gh_lines_next(&traced->lines);
    while (line && !gh_take_prefix(&line, key))
        line = gh_lines_next(&traced->lines);
    gh_lines_close(&traced->lines);
    return line ? line + strspn(line, " \t:") : NULL;
}

bool gh_task_is_filtered(struct gh_traced *traced, uint64_t task) {
    const char *mode = gh_task_fact(traced, task, "status", "Seccomp:");
    return mode && *mode != '0';
}

bool gh_task_is_dispatched(uint64_t task) {
    enum { GET_DISPATCH_CONFIGURATION = 0x4211 };
    uint64_t configuration[4] = {0};
    GH_SYSCALL(SYS_ptrace, GET_DISPATCH_CONFIGURATION, task, sizeof configuration, configuration);
    return configuration[0] != 0;
}

bool gh_task_write(uint64_t task, uint64_t address, const void *bytes, size_t count) {
    struct iovec here = {(void *)bytes, count}, there = {(void *)address, count};
    return GH_SYSCALL(SYS_process_vm_writev, task, &here, 1, &there, 1, 0) == (long)count;
}

static bool has_ended(struct gh_traced *traced, uint64_t task) {
    const char *state = gh_task_fact(traced, task, "status", "State:");
    if (!state)
        return GH_SYSCALL(SYS_tgkill, traced->source.pid, task, 0) == -ESRCH && (int)task != traced->copy;
    return *state == 'Z' || *state == 'X';
}

long gh_await_stop(struct gh_traced *traced, int task, uint64_t limit_ms, int *signal) {
    uint64_t until_ms = gh_now_ms() + limit_ms;
    siginfo_t stop = {0};
    for (unsigned naps = 1; GH_SYSCALL(SYS_ptrace, PTRACE_GETSIGINFO, task, 0, &stop) != 0; naps++) {
        if (naps % NAPS_PER_LOOK == 0 && has_ended(traced, (uint64_t)task))
            return -ESRCH;
        if (gh_now_ms() > until_ms)
            return -ETIME;
        GH_SYSCALL(SYS_nanosleep, (&(struct timespec){.tv_nsec = NAP_NS}));
    }
    bool is_ours = stop.si_code > 0x80 && (stop.si_code & 0x7f) == stop.si_signo;
    *signal = is_ours ? 0 : stop.si_signo;
    return is_ours ? stop.si_code : 0;
}

static void read_set(uint64_t task, int set, void *words, size_t bytes) {
    GH_SYSCALL(SYS_ptrace, PTRACE_GETREGSET, task, set, (&(struct iovec){words, bytes}));
}

static void read_registers(struct gh_tracee *tracee) {
    read_set(tracee->id, NT_PRSTATUS, &tracee->registers, sizeof tracee->registers);
    read_set(tracee->id, NT_PRFPREG, tracee->vectors, sizeof tracee->vectors / 16 * 16);
#if defined(__x86_64__)
    read_set(tracee->id, NT_X86_XSTATE, tracee->vectors, sizeof tracee->vectors);
    tracee->thread_pointer = tracee->registers.fs_base;
#else
    read_set(tracee->id, NT_ARM_TLS, &tracee->thread_pointer, sizeof tracee->thread_pointer);
#endif
}

/* Gives how many are new, or a negated error. */
static long list_threads(struct gh_traced *traced) {
    if (!gh_process_list_threads(&traced->source, &traced->lines, &traced->ids))
        return -ESRCH;
    const uint64_t *ids = traced->ids.data, *known = traced->known_ids.data;
    long added = 0;
    for (size_t i = 0; i < GH_BUFFER_COUNT(traced->ids, uint64_t); i++) {
        size_t rank = gh_buffer_rank(&traced->known_ids, sizeof *known, ids[i]);
        if (rank > 0 && known[rank - 1] == ids[i])
            continue;
        struct gh_tracee *tracee = gh_buffer_extend(&traced->tracees, sizeof *tracee);
        if (!tracee)
            return -ENOMEM;
        *tracee = (struct gh_tracee){.id = ids[i]};
        added++;
    }
    struct gh_buffer listed = traced->ids;
    traced->ids = traced->known_ids;
    traced->known_ids = listed;
    return added;
}

static long ask(struct gh_traced *traced, struct gh_tracee *tracee) {
    /* Without this option, a tracer's death in a system-call stop would send SIGTRAP. */
    long error = GH_SYSCALL(SYS_ptrace, PTRACE_SEIZE, tracee->id, 0, PTRACE_O_TRACESYSGOOD);
    if (error == -ESRCH || (error && has_ended(traced, tracee->id))) {
        tracee->state = GH_TRACEE_GONE;
        return 0;
    }
    if (error) {
        traced->late_task = (int)tracee->id;
        return error;
    }
    tracee->asked_ns = gh_now_ns();
    tracee->state = GH_TRACEE_ASKED;
    GH_SYSCALL(SYS_ptrace, PTRACE_INTERRUPT, tracee->id);
    return 0;
}

static long receive(struct gh_traced *traced, struct gh_tracee *tracee, uint64_t limit_ms) {
    long code = gh_await_stop(traced, (int)tracee->id, limit_ms, &tracee->signal);
    if (code == -ETIME) {
        traced->late_task = (int)tracee->id;
        return code;
    }
    tracee->state = code < 0 ? GH_TRACEE_GONE : GH_TRACEE_STOPPED;
    if (code < 0)
        return 0;
    tracee->is_job_stopped = code > 0 && (code & 0xff) != SIGTRAP;
    traced->task = traced->task ? traced->task : (int)tracee->id;
    read_registers(tracee);
    if (!tracee->is_job_stopped)
        gh_call_mend(traced, tracee);
    return 0;
}

/* Even after an error, each thread that was asked has its call mended. */
static long stop_listed(struct gh_traced *traced) {
    struct gh_tracee *tracees = traced->tracees.data;
    size_t count = GH_BUFFER_COUNT(traced->tracees, struct gh_tracee);
    long error = 0;
    for (size_t i = 0; i < count && !error; i++)
        if (tracees[i].state == GH_TRACEE_NEW)
            error = ask(traced, &tracees[i]);
    for (size_t i = 0; i < count; i++)
        if (tracees[i].state == GH_TRACEE_ASKED) {
            long failure = receive(traced, &tracees[i], error == -ETIME ? 1 : STOP_LIMIT_MS);
            error = failure ? failure : error;
        }
    return error;
}

/* A listing can skip a thread while others end, so the kernel's count has the last word. */
static bool are_all_listed(struct gh_traced *traced) {
    char *count = gh_task_fact(traced, (uint64_t)traced->source.pid, "status", "Threads:");
    return !count || gh_take_number(&count, 10) <= GH_BUFFER_COUNT(traced->known_ids, uint64_t);
}

long gh_traced_stop(struct gh_traced *traced) {
    traced->tracees.used_bytes = traced->known_ids.used_bytes = 0;
    traced->task = 0;
    long result = list_threads(traced);
    if (result > 0)
        gh_calls_time(traced);
    traced->stopped_ns = gh_now_ns();
    for (unsigned retries = 0; result > 0 || (result == 0 && retries++ < 100 && !are_all_listed(traced));) {
        result = stop_listed(traced);
        result = result ? result : list_threads(traced);
    }
    return result == 0 && !traced->task ? -ESRCH : result;
}

long gh_traced_release(struct gh_traced *traced) {
    struct gh_tracee *tracees = traced->tracees.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(traced->tracees, struct gh_tracee); i++)
        if (tracees[i].state == GH_TRACEE_STOPPED) {
            gh_call_catch_up(traced, &tracees[i]);
            /* Read first: the thread that is let go may take this processor. */
            traced->released_ns = gh_now_ns();
            GH_SYSCALL(SYS_ptrace, PTRACE_DETACH, tracees[i].id, 0, tracees[i].signal);
        }
    return 0;
}
