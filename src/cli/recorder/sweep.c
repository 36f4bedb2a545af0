/* The whole tree at one time. Processes are read at different times, and their shares of a page change with
 * each fork and exit, so the sum of their last readings would not do. The sum is paced like one more process.
 */
#include "base/clock.h"
#include "cli/common/words.h"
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

/* A child has its share of its parent's pages from the fork on, whether we have met it or not. */
static struct gh_service_tick add_up(struct gh_recorder *recorder, const struct gh_snapshot *fresh,
                                     const struct gh_pid_list *unmet) {
    struct gh_share *shares = xcalloc(recorder->budget.process_count + unmet->count, sizeof *shares);
    size_t count = 0;
    const struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        if (target->gone_ms != 0)
            continue;
        shares[count++] = (struct gh_share){.pid = target->pid, .parent = target->status.parent};
        if (fresh != NULL && fresh->pid == target->pid && unmet->count == 0)
            shares[count - 1] = (struct gh_share){target->pid, target->status.parent, true,
                                                  fresh->rss.total_bytes, fresh->pss_bytes};
    }
    for (size_t i = 0; i < unmet->count; i++) {
        struct gh_process_status status = {0};
        gh_process_status(unmet->items[i], &status);
        shares[count++] = (struct gh_share){.pid = unmet->items[i], .parent = status.parent};
    }
    struct gh_service_tick tick = gh_sum_shares(shares, count);
    free(shares);
    return tick;
}

static bool has_large_newcomer(const struct gh_pid_list *before, const struct gh_pid_list *after,
                               uint64_t sum_bytes) {
    for (size_t i = 0, at = 0; i < after->count; i++) {
        while (at < before->count && before->items[at] < after->items[i])
            at++;
        if ((at == before->count || before->items[at] != after->items[i]) &&
            gh_glance_at(after->items[i], -1).anonymous_bytes > GH_MAX(sum_bytes / 25, GH_MIB))
            return true;
    }
    return false;
}

/* A sum that a fork has cut across is made again, and in the end given up. */
static struct gh_service_tick add_up_steadily(struct gh_recorder *recorder, const struct gh_snapshot *fresh) {
    enum { ATTEMPTS = 3 };
    struct gh_service_tick tick = {0};
    struct gh_pid_list unmet = {0};
    gh_list_unmet(recorder, &unmet);
    for (int attempt = 0; attempt < ATTEMPTS && tick.processes == 0; attempt++) {
        struct gh_pid_list now = {0};
        tick = add_up(recorder, fresh, &unmet);
        gh_list_unmet(recorder, &now);
        if (has_large_newcomer(&unmet, &now, tick.pss_bytes))
            tick.processes = 0;
        free(unmet.items);
        unmet = now;
    }
    free(unmet.items);
    return tick;
}

/* `fresh` may be NULL. */
static void sweep(struct gh_recorder *recorder, const struct gh_snapshot *fresh) {
    uint64_t began_us = gh_thread_time_us();
    struct gh_collector *collector = NULL;
    const struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        collector = collector == NULL && target->gone_ms == 0 ? target->collector : collector;
    }
    struct gh_service_tick tick = add_up_steadily(recorder, fresh);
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
    bool is_alone = glance_at_tree(recorder) == 1;
    bool has_kin = gh_or_zero(snapshot->fork_shared_bytes) > GH_MAX(snapshot->pss_bytes / 25, GH_MIB);
    if (is_alone && !has_kin) {
        struct gh_service_tick tick =
            gh_service_tick_of(snapshot, snapshot->monotonic_ms - recorder->started_ms);
        gh_writer_add_service_tick(recorder->writer, &tick);
    } else if (is_alone || is_mark ||
               (occasion == GH_OCCASION_LAST_CHANCE && gh_pace_is_new_high(&recorder->service_pace) &&
                gh_pace_affords(&recorder->budget, &recorder->service_pace, occasion, gh_now_ms()))) {
        sweep(recorder, snapshot);
        return;
    }
    /* This was no glance at the usual distance from the last, and must not look like a pause. */
    recorder->service_pace = earlier;
}
