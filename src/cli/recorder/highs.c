/* The recorder's side of profile/high.h. */
#include "base/clock.h"
#include "cli/recorder/recorder_state.h"

enum { MARKS_LAST_MS = 60000, SLOW_DISK_MS = 3900 };

/* Halfway to where the kernel would kill it, so that whoever fills the rest is seen doing so. */
static uint64_t rise_mark(const struct gh_cgroup *cgroup, uint64_t live_bytes) {
    if (!gh_is_measured(cgroup->limit_bytes))
        return 0;
    uint64_t cached_bytes = gh_is_measured(cgroup->page_cache_bytes) ? cgroup->page_cache_bytes : 0;
    uint64_t room_bytes =
        gh_minus_or_zero(cgroup->limit_bytes, gh_minus_or_zero(cgroup->current_bytes, cached_bytes));
    return GH_MAX(live_bytes + room_bytes / 2, gh_next_high(live_bytes));
}

void gh_target_set_marks(const struct gh_recorder *recorder, struct gh_target *target,
                         const struct gh_snapshot *snapshot) {
    struct gh_high_books high;
    if (!gh_link_read_high(target->place, &high))
        return;
    struct gh_high_marks marks = high.marks;
    marks.answered = high.asked;
    marks.token = recorder->token;
    marks.until_ms = gh_now_ms() + MARKS_LAST_MS;
    marks.patience_ms = recorder->writer == NULL ? SLOW_DISK_MS : 0;
    /* A reading on the way does not raise it: the blocks that it counted may not have been touched yet. */
    if (high.asked != high.marks.answered)
        marks.fall_bytes = gh_next_high(high.top_bytes);
    else if (marks.fall_bytes == 0)
        marks.fall_bytes = gh_next_high(0);
    if (snapshot != NULL)
        marks.rise_bytes = rise_mark(&snapshot->cgroup, high.live_bytes);
    else if (marks.rise_bytes != 0)
        marks.rise_bytes = GH_MAX(marks.rise_bytes, gh_next_high(high.live_bytes));
    gh_link_set_marks(target->place, &marks);
    if (high.asked != high.marks.answered)
        gh_wake_answered(recorder, target->pid);
    if (!high.fork.is_wanted && snapshot != NULL)
        gh_link_set_fork_marks(target->place, &(struct gh_fork_marks){true, 0, high.forks_asked});
}

void gh_target_clear_marks(const struct gh_target *target) {
    struct gh_high_books high;
    if (!gh_link_read_high(target->place, &high))
        return;
    gh_link_set_marks(target->place, &(struct gh_high_marks){.answered = high.asked});
    gh_link_set_fork_marks(target->place, &(struct gh_fork_marks){.answered = high.forks_asked});
}

/* A shell forks all the time, and has nothing to inherit. It asks again only after its next reading. */
static void answer_fork(struct gh_recorder *recorder, struct gh_target *target,
                        const struct gh_high_books *high) {
    uint64_t anonymous_bytes = gh_glance_at(target->pid, target->sizes_file).anonymous_bytes;
    bool is_large = anonymous_bytes >= GH_SMALL_PROCESS_BYTES / 2;
    gh_link_set_fork_marks(target->place,
                           &(struct gh_fork_marks){is_large, anonymous_bytes, high->forks_asked});
    target->has_workers |= is_large;
    if (is_large)
        recorder->forked_ms = gh_now_ms();
}

bool gh_target_is_waiting(const struct gh_target *target) {
    struct gh_high_books high;
    return gh_link_read_high(target->place, &high) && high.asked != high.marks.answered;
}

enum wait { NO_WAIT, AT_FORK, AT_HIGH };

static enum wait answer_wait(struct gh_recorder *recorder, struct gh_target *target) {
    struct gh_high_books high;
    if (!gh_link_read_high(target->place, &high))
        return NO_WAIT;
    target->bytes_at_fork = high.inherited_bytes;
    bool is_forking = high.forks_asked != high.fork.answered;
    if (is_forking) {
        /* Its first fork may come before its first reading. */
        if (high.marks.fall_bytes == 0 && high.marks.rise_bytes == 0)
            gh_target_set_marks(recorder, target, NULL);
        answer_fork(recorder, target, &high);
        gh_bell_wake(recorder->bell, GH_BELL_ANSWER);
    }
    if (high.asked == high.marks.answered)
        return is_forking ? AT_FORK : NO_WAIT;
    bool nears_limit = high.marks.rise_bytes != 0 && high.live_bytes >= high.marks.rise_bytes;
    if (gh_target_glance(target) && !target->program.has_called_exit &&
        (nears_limit || gh_pace_is_new_high(&target->pace)) &&
        gh_pace_affords(&recorder->budget, &target->pace, GH_OCCASION_LAST_CHANCE, gh_now_ms()))
        gh_target_read(recorder, target, GH_DEPTH_DEEP, GH_OCCASION_LAST_CHANCE, NULL);
    else
        gh_target_set_marks(recorder, target, NULL);
    return AT_HIGH;
}

bool gh_target_answer_high(struct gh_recorder *recorder, struct gh_target *target) {
    return answer_wait(recorder, target) == AT_HIGH;
}

bool gh_answer_highs(struct gh_recorder *recorder) {
    enum { SEARCH_REST = 20 }; /* times its own CPU time */
    bool was_waiting = false;
    struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        if (target->gone_ms == 0)
            was_waiting |= answer_wait(recorder, target) != NO_WAIT;
    }
    /* The child of a fork is yet to come. */
    if (was_waiting)
        recorder->next_search_ms = GH_MIN(recorder->next_search_ms,
                                          recorder->searched_ms + recorder->search_us * SEARCH_REST / 1000);
    return was_waiting;
}
