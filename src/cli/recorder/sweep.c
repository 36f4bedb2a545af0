/* The whole tree at one time. Processes are read at different times, and their shares of a page change with
 * each fork and exit, so the sum of their last readings would not do. The sum is paced like one more process.
 */
#include "base/clock.h"
#include "cli/recorder/recorder_state.h"

/* Tells the sum's pace the RSS of the tree, and gives the number of its processes. */
static size_t glance_at_tree(struct gh_recorder *recorder) {
    uint64_t resident_bytes = 0;
    size_t count = 0;
    const struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        resident_bytes += target->gone_ms == 0 ? target->glance.resident_bytes : 0;
        count += target->gone_ms == 0;
    }
    gh_pace_glance(&recorder->service_pace, resident_bytes);
    return count;
}

/* `fresh` may be NULL. */
static void sweep(struct gh_recorder *recorder, const struct gh_snapshot *fresh) {
    uint64_t began_us = gh_thread_time_us();
    struct gh_share *shares = xcalloc(recorder->budget.process_count, sizeof *shares);
    size_t count = 0;
    struct gh_collector *collector = NULL;
    const struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        if (target->gone_ms != 0)
            continue;
        collector = collector != NULL ? collector : target->collector;
        shares[count++] = (struct gh_share){.pid = target->pid, .parent = target->status.parent};
        if (fresh != NULL && fresh->pid == target->pid)
            shares[count - 1] = (struct gh_share){target->pid, target->status.parent, true,
                                                  fresh->rss.total_bytes, fresh->pss_bytes};
    }
    struct gh_service_tick tick = gh_sum_shares(shares, count);
    free(shares);
    tick.time_ms = gh_now_ms() - recorder->started_ms;
    if (collector != NULL)
        tick.cgroup = gh_collector_cgroup(collector);
    if (tick.processes != 0 && (gh_is_measured(tick.pss_bytes) || tick.unread_processes != 0))
        gh_writer_add_service_tick(recorder->writer, &tick);
    gh_pace_note_reading(&recorder->budget, &recorder->service_pace, true, gh_now_ms(),
                         gh_thread_time_us() - began_us);
}

void gh_sweep_if_due(struct gh_recorder *recorder) {
    bool deep = false;
    if (glance_at_tree(recorder) > 1 &&
        gh_pace_is_due(&recorder->budget, &recorder->service_pace, gh_now_ms(), &deep))
        sweep(recorder, NULL);
}

void gh_sweep_after_reading(struct gh_recorder *recorder, const struct gh_snapshot *snapshot,
                            enum gh_occasion occasion, bool is_mark) {
    struct gh_pace earlier = recorder->service_pace;
    if (glance_at_tree(recorder) == 1) {
        struct gh_service_tick tick = gh_service_tick_of(snapshot, gh_now_ms() - recorder->started_ms);
        gh_writer_add_service_tick(recorder->writer, &tick);
    } else if (is_mark ||
               (occasion == GH_OCCASION_LAST_CHANCE && gh_pace_is_new_high(&recorder->service_pace) &&
                gh_pace_affords(&recorder->budget, &recorder->service_pace, occasion, gh_now_ms()))) {
        sweep(recorder, snapshot);
        return;
    }
    /* This was no glance at the usual distance from the last, and must not look like a pause. */
    recorder->service_pace = earlier;
}
