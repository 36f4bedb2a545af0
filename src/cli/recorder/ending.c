/* How a process ended, and whether the kernel killed it for lack of memory. */
#include "base/clock.h"
#include "cli/recorder/recorder_state.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* struct pidfd_info of Linux 6.15, which older headers lack. */
struct end_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
enum { INFO_OF_EXIT = 8 };
#define GET_END_INFO _IOWR(0xFF, 11, struct end_info)

void gh_await_end(const struct gh_recorder *recorder, struct gh_target *target) {
    /* A large tree must not use up our descriptors. */
    bool is_wanted =
        target->status.parent != getpid() && (long)recorder->budget.process_count < sysconf(_SC_OPEN_MAX) / 4;
    target->end_file = is_wanted ? (int)syscall(SYS_pidfd_open, target->pid, 0) : -1;
}

/* Of another's child. A zombie shows its status, and once it has been reaped only a pidfd does. */
static bool ask_for_status(const struct gh_target *target, int *wait_status) {
    struct gh_process_status status;
    if (gh_process_status(target->pid, &status) && status.start_ticks == target->status.start_ticks) {
        *wait_status = status.wait_status;
        /* It also shows 0 to those who may not know. */
        return gh_is_zombie(&status) && (status.wait_status != 0 || target->program.image != 0);
    }
    struct end_info info = {.mask = INFO_OF_EXIT};
    bool is_known = ioctl(target->end_file, GET_END_INFO, &info) == 0 && (info.mask & INFO_OF_EXIT) != 0;
    *wait_status = info.wait_status;
    return is_known;
}

bool gh_has_crashed(const struct gh_target *target) {
    int wait_status = 0;
    return ask_for_status(target, &wait_status) && WIFSIGNALED(wait_status) &&
           gh_is_crash(WTERMSIG(wait_status));
}

/* ---- Kills for lack of memory ---- */

/* Whether a kill is unaccounted for in its group too, as far as the counter tells groups apart. */
static bool awaits_verdict(const struct gh_target *target, uint64_t kills) {
    return target->collector != NULL && gh_is_measured(target->oom_kills) && target->oom_kills < kills &&
           gh_collector_cgroup(target->collector).oom_kills == kills;
}

/* The victim goes before those that its death brings down. Of two that went at once, the kernel would have
 * chosen the larger. */
static bool is_likelier_victim(const struct gh_target *other, const struct gh_target *target,
                               bool is_sigkill) {
    int wait_status = 0;
    if (other->gone_ms == 0 || other->program.has_called_exit)
        return false;
    bool is_known = ask_for_status(other, &wait_status);
    if (is_known && !(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL))
        return false;
    if (is_known != is_sigkill)
        return is_known;
    if (other->gone_ms != target->gone_ms)
        return target->gone_ms == 0 || other->gone_ms < target->gone_ms;
    return other->glance.resident_bytes > target->glance.resident_bytes;
}

/* Each kill that the group has counted goes to one process. */
static bool claim_kill(struct gh_recorder *recorder, const struct gh_target *target, uint64_t kills,
                       bool is_sigkill) {
    uint64_t claimed = target->oom_kills;
    struct gh_target *other = NULL;
    TAILQ_FOREACH(other, &recorder->targets, link) {
        claimed += claimed < kills && other != target && is_likelier_victim(other, target, is_sigkill) &&
                   awaits_verdict(other, kills);
    }
    if (claimed >= kills)
        return false;
    TAILQ_FOREACH(other, &recorder->targets, link) {
        other->oom_kills += other != target && awaits_verdict(other, kills);
    }
    return true;
}

/* The kernel does not say whom it killed, only how many. The machine's own count serves where there is no
 * memory controller, and only for a process that is known to have died of SIGKILL. */
static bool was_out_of_memory(struct gh_recorder *recorder, struct gh_target *target,
                              const struct gh_recorded_process *end, uint64_t *limit_bytes) {
    bool is_sigkill = end->ending == GH_ENDING_SIGNAL && end->signal == SIGKILL;
    *limit_bytes = GH_UNMEASURED;
    if (!is_sigkill && end->ending != GH_ENDING_GONE)
        return false;
    if (target->collector != NULL && gh_is_measured(target->oom_kills)) {
        struct gh_cgroup cgroup = gh_collector_cgroup(target->collector);
        *limit_bytes = cgroup.limit_bytes;
        return gh_is_measured(cgroup.oom_kills) && claim_kill(recorder, target, cgroup.oom_kills, is_sigkill);
    }
    uint64_t kills = is_sigkill ? gh_system_oom_kills() : GH_UNMEASURED;
    bool is_unclaimed = gh_is_measured(kills) && kills > recorder->system_oom_kills;
    recorder->system_oom_kills += is_unclaimed;
    return is_unclaimed;
}

struct gh_recorded_process gh_describe_end(struct gh_recorder *recorder, struct gh_target *target,
                                           const int *wait_status) {
    struct gh_recorded_process end = {.last_ms = (target->gone_ms != 0 ? target->gone_ms : gh_now_ms()) -
                                                 recorder->started_ms,
                                      .exit_status = GH_UNMEASURED,
                                      .signal = GH_UNMEASURED};
    int asked_status = 0;
    if (wait_status == NULL && ask_for_status(target, &asked_status))
        wait_status = &asked_status;
    if (wait_status != NULL && WIFSIGNALED(*wait_status)) {
        end.ending = GH_ENDING_SIGNAL;
        end.signal = (uint64_t)WTERMSIG(*wait_status);
    } else if (wait_status != NULL) {
        end.ending = GH_ENDING_EXIT;
        end.exit_status = (uint64_t)WEXITSTATUS(*wait_status);
    } else if (target->program.has_called_exit) {
        end.ending = GH_ENDING_EXIT;
    } else if (target->gone_ms != 0) {
        end.ending = GH_ENDING_GONE;
    }
    uint64_t limit_bytes = 0;
    end.oom_killed = was_out_of_memory(recorder, target, &end, &limit_bytes);
    if (end.oom_killed && (recorder->oom_pid == 0 || target->is_root)) {
        recorder->oom_pid = target->pid;
        recorder->oom_limit_bytes = limit_bytes;
    }
    if (target->is_root && end.ending == GH_ENDING_SIGNAL)
        recorder->root_signal = (int)end.signal;
    return end;
}
