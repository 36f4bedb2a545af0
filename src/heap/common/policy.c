#include "heap/common/policy.h"

static uint64_t less(uint64_t bytes, uint64_t by) {
    return bytes - GH_MIN(bytes, by);
}

static void aim_at(struct gh_policy *policy, uint64_t goal_bytes) {
    policy->goal_bytes = policy->is_releasing ? GH_MIN(policy->goal_bytes, goal_bytes) : goal_bytes;
    policy->is_releasing = true;
}

static void end_period(struct gh_policy *policy, struct gh_usage usage) {
    uint64_t idle_bytes = policy->least_free_bytes;
    aim_at(policy, less(usage.free_bytes, idle_bytes));
    /* Earnings beyond all that the heap held in the period have not been used either. */
    policy->earned_bytes = GH_MIN(less(policy->earned_bytes, idle_bytes),
                                  policy->present.peak_used_bytes + less(usage.free_bytes, idle_bytes));
    policy->past = policy->present;
    policy->present = (struct gh_policy_period){.peak_used_bytes = usage.used_bytes};
    policy->least_free_bytes = usage.free_bytes;
}

static void earn(struct gh_policy *policy, struct gh_policy_period *period, uint64_t *faulted_bytes) {
    uint64_t again_bytes = GH_MIN(*faulted_bytes, period->released_bytes);
    period->released_bytes -= again_bytes;
    *faulted_bytes -= again_bytes;
    policy->earned_bytes += again_bytes;
}

static void grow(struct gh_policy *policy, struct gh_usage usage, uint64_t faulted_bytes) {
    uint64_t new_bytes = faulted_bytes;
    earn(policy, &policy->past, &new_bytes);
    earn(policy, &policy->present, &new_bytes);
    uint64_t peak_bytes = GH_MAX(policy->present.peak_used_bytes, policy->past.peak_used_bytes);
    uint64_t room_bytes = less(
        peak_bytes + GH_MIN(peak_bytes / 4, less(usage.free_bytes, usage.sparse_bytes)), usage.used_bytes);
    uint64_t kept_bytes = GH_MIN(policy->earned_bytes, room_bytes) + GH_POLICY_STEP_BYTES;
    aim_at(policy, GH_MAX(kept_bytes, less(usage.free_bytes, faulted_bytes)));
}

struct gh_targets gh_policy_step(struct gh_policy *policy, struct gh_usage usage, uint64_t now_ms) {
    if (policy->interval_ms <= 0) {
        uint64_t bytes = policy->interval_ms ? UINT64_MAX : 0;
        policy->period_end_ms = UINT64_MAX;
        policy->last = usage;
        return (struct gh_targets){bytes, bytes, bytes};
    }
    uint64_t period_ms = ((uint64_t)policy->interval_ms + 1) / 2;
    policy->least_free_bytes = GH_MIN(policy->least_free_bytes, usage.free_bytes);
    policy->present.released_bytes += less(usage.released_bytes, policy->last.released_bytes);
    if (now_ms >= policy->period_end_ms) {
        end_period(policy, usage);
        /* After a longer silence, a whole period has passed with nothing in use that is free now. */
        if (policy->period_end_ms && now_ms - policy->period_end_ms >= period_ms)
            end_period(policy, policy->last);
        policy->period_end_ms = now_ms + period_ms;
    }
    policy->present.peak_used_bytes = GH_MAX(policy->present.peak_used_bytes, usage.used_bytes);
    if (usage.faulted_bytes > policy->last.faulted_bytes)
        grow(policy, usage, usage.faulted_bytes - policy->last.faulted_bytes);
    policy->last = usage;

    uint64_t allowance_bytes = GH_POLICY_BASE_BYTES + policy->earned_bytes +
                               GH_MIN(usage.sparse_bytes, (uint64_t)GH_POLICY_SPARSE_BYTES);
    if (usage.free_bytes > allowance_bytes)
        aim_at(policy, allowance_bytes - GH_POLICY_STEP_BYTES);
    policy->is_releasing &= usage.free_bytes > policy->goal_bytes;
    return (struct gh_targets){
        allowance_bytes, policy->is_releasing ? GH_MIN(policy->goal_bytes, allowance_bytes) : allowance_bytes,
        GH_MAX((uint64_t)GH_POLICY_FIRM_BYTES, usage.used_bytes / 5)};
}

void gh_policy_restart(struct gh_policy *policy, struct gh_usage usage, int64_t interval_ms) {
    *policy = (struct gh_policy){.interval_ms = interval_ms, .last = usage};
}
