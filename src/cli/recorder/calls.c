/* The recorder's side of inspect/recorder_link.h: finds the calls of the tree, answers them, and keeps the
 * leases. */
#include "base/clock.h"
#include "cli/common/cores.h"
#include "cli/recorder/recorder_state.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Leases ---- */

static bool write_lease(struct gh_link_place place, size_t index, struct gh_link_lease lease) {
    return gh_link_write(place, offsetof(struct gh_recorder_link, leases) + index * sizeof lease, &lease,
                         sizeof lease);
}

static size_t lease_index(const struct gh_recorder *recorder) {
    return recorder->starts_root ? GH_LEASE_RUN : GH_LEASE_RECORD;
}

bool gh_holds_lease(const struct gh_recorder *recorder, struct gh_link_place place) {
    struct gh_recorder_link link;
    return gh_link_read(place, &link) && link.leases[lease_index(recorder)].token == recorder->token;
}

bool gh_take_lease(const struct gh_recorder *recorder, const struct gh_target *target) {
    return write_lease(target->place, lease_index(recorder),
                       (struct gh_link_lease){recorder->token, gh_now_ms() + GH_LEASE_MS});
}

void gh_end_lease(const struct gh_recorder *recorder, const struct gh_target *target) {
    if (gh_holds_lease(recorder, target->place))
        write_lease(target->place, lease_index(recorder), (struct gh_link_lease){0});
}

static bool is_open(const struct gh_recorder *recorder, const struct gh_link_call *call) {
    return call->token == recorder->token && call->number != 0 && call->answered != call->number;
}

void gh_target_tend_link(struct gh_recorder *recorder, struct gh_target *target) {
    struct gh_target_program *program = &target->program;
    struct gh_recorder_link link;
    if (!gh_link_read(target->place, &link))
        return;
    if (target->place.root == program->root_address) {
        uint64_t count = gh_minus_or_zero(link.marks_unsent, program->marks_unsent);
        program->marks_unsent += count;
        gh_skip_marks(recorder, count);
    }
    const struct gh_link_lease *lease = &link.leases[lease_index(recorder)];
    if (lease->token == recorder->token && lease->until_ms < gh_now_ms() + GH_LEASE_MS * 3 / 4)
        gh_take_lease(recorder, target);
    for (size_t i = 0; i < GH_LINK_CALLS; i++)
        recorder->has_seen_call |= is_open(recorder, &link.calls[i]);
}

/* ---- One call ---- */

static bool write_number(const struct gh_caller *caller, size_t offset) {
    return gh_link_write(caller->place,
                         offsetof(struct gh_recorder_link, calls) +
                             caller->index * sizeof(struct gh_link_call) + offset,
                         &caller->number, sizeof caller->number);
}

void gh_wake_answered(const struct gh_recorder *recorder, pid_t pid) {
    /* In a tree, the other cores are likely to be as busy. */
    if (gh_bell_wake(recorder->bell, GH_BELL_ANSWER) != 0 && recorder->budget.process_count == 1)
        gh_make_way_for(pid);
}

void gh_caller_release(const struct gh_recorder *recorder, const struct gh_caller *caller) {
    write_number(caller, offsetof(struct gh_link_call, answered));
    gh_wake_answered(recorder, caller->pid);
}

void gh_caller_note_named(const struct gh_caller *caller) {
    struct stat ours, theirs;
    char *path = xasprintf("/proc/%d/fd/%d", caller->pid, STDERR_FILENO);
    if (fstat(STDERR_FILENO, &ours) == 0 && stat(path, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
        ours.st_ino == theirs.st_ino)
        write_number(caller, offsetof(struct gh_link_call, named));
    free(path);
}

static void answer(struct gh_recorder *recorder, struct gh_target *target, const struct gh_caller *caller) {
    gh_target_glance(target);
    /* A brief worker may end before its first visit. */
    gh_target_note_urgency(recorder, target);
    bool is_exit = caller->call == GH_CALL_EXIT;
    enum gh_occasion exit_occasion =
        gh_pace_is_new_high(&target->pace) ? GH_OCCASION_LAST_CHANCE : GH_OCCASION_PAUSE;
    /* Its last count of marks that it could not send. */
    if (is_exit)
        gh_target_tend_link(recorder, target);
    if (!is_exit || (!target->program.has_called_exit &&
                     (target->program.entry != NULL || recorder->options.scans ||
                      gh_pace_affords(&recorder->budget, &target->pace, exit_occasion, gh_now_ms())))) {
        gh_target_read(recorder, target, GH_DEPTH_DEEP, GH_OCCASION_LAST_CHANCE, caller);
        return;
    }
    target->program.has_called_exit = true;
    gh_caller_release(recorder, caller);
}

/* The entry is read again once it is taken: it was not copied in one piece, and its caller may have left. */
static bool take_call(struct gh_recorder *recorder, struct gh_caller *caller) {
    struct gh_recorder_link link;
    if (!write_number(caller, offsetof(struct gh_link_call, taken)))
        return false;
    const struct gh_link_call *call = &link.calls[caller->index];
    bool is_read = gh_link_read(caller->place, &link);
    if (is_read && call->number != caller->number)
        return false;
    is_read = is_read && gh_link_read_label(caller->place, call, caller->label);
    struct gh_target *target =
        is_read && recorder->is_writing ? gh_target_adopt(recorder, caller->pid) : NULL;
    if (target != NULL) {
        caller->call = (enum gh_recorder_call)call->kind;
        caller->stack = call->live_stack;
        answer(recorder, target, caller);
    } else {
        gh_skip_marks(recorder, caller->call == GH_CALL_MARK);
        gh_caller_release(recorder, caller);
    }
    return true;
}

/* ---- All of them ---- */

struct callers {
    struct gh_caller *items;
    size_t count, capacity;
};

static void list_calls(const struct gh_recorder *recorder, const struct gh_target *target,
                       const struct gh_recorder_link *link, struct callers *callers) {
    for (size_t i = 0; i < GH_LINK_CALLS; i++) {
        const struct gh_link_call *call = &link->calls[i];
        if (!is_open(recorder, call))
            continue;
        struct gh_caller caller = {.pid = target->pid,
                                   .place = target->place,
                                   .index = i,
                                   .number = call->number,
                                   .call = (enum gh_recorder_call)call->kind};
        /* Then the answer did not get there. */
        if (call->taken == call->number)
            gh_caller_release(recorder, &caller);
        else
            *GH_APPEND(callers->items, callers->count, callers->capacity) = caller;
    }
}

/* One that never calls, as with a sanitizer, runs meanwhile and may end. */
static bool await_start(const struct gh_recorder *recorder, struct gh_target *root) {
    enum { LOADING_MS = 40, GLANCE_MS = 3 }; /* a compiler or a database needs that long */
    struct pollfd bell = {.fd = gh_bell_descriptor(recorder->bell), .events = POLLIN};
    for (int waited_ms = 0; bell.fd >= 0 && waited_ms < LOADING_MS; waited_ms += GLANCE_MS) {
        if (poll(&bell, 1, GLANCE_MS) == 1)
            return true;
        if (!gh_target_glance(root))
            break;
    }
    return false;
}

void gh_answer_start(struct gh_recorder *recorder, struct gh_target *root) {
    struct gh_snapshot *snapshot = NULL;
    if (gh_target_open_collector(root) != GH_INSPECT_OK || !await_start(recorder, root) ||
        gh_collect(root->collector, GH_DEPTH_DEEP, &snapshot) != GH_INSPECT_OK)
        return;
    root->place.root = gh_collector_root_address(root->collector);
    struct gh_recorder_link link;
    struct callers callers = {0};
    if (snapshot->books == GH_INSPECT_OK && gh_link_read(root->place, &link))
        list_calls(recorder, root, &link, &callers);
    if (callers.count == 1 && callers.items[0].call == GH_CALL_START) {
        root->unstored = snapshot;
        gh_target_glance(root);
        gh_target_set_marks(recorder, root, snapshot);
        gh_caller_release(recorder, &callers.items[0]);
    }
    free(callers.items);
}

/* Those whose root is known, or else the others. Gives whether any called. */
static bool answer_targets(struct gh_recorder *recorder, bool locates) {
    struct callers callers = {0};
    struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        struct gh_recorder_link link;
        if (target->gone_ms != 0)
            continue;
        bool is_read = gh_link_read(target->place, &link);
        if (!is_read && locates) {
            uint64_t began_us = gh_thread_time_us();
            target->place = gh_link_locate(target->pid, &target->is_closed);
            /* Or each call would look for it again, until its next visit. */
            if (target->place.root == 0)
                gh_target_note_if_gone(target);
            gh_pace_note_upkeep(&recorder->budget, gh_thread_time_us() - began_us);
            is_read = gh_link_read(target->place, &link);
        }
        if (is_read)
            list_calls(recorder, target, &link, &callers);
    }
    bool has_taken = false;
    for (size_t i = 0; i < callers.count; i++)
        has_taken |= take_call(recorder, &callers.items[i]);
    free(callers.items);
    return has_taken;
}

/* Whoever waits in vain is most likely one of these, and may be gone before its first reading is due. */
static void note_closed_targets(struct gh_recorder *recorder) {
    struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        recorder->has_closed_target |= target->is_closed;
        if (target->is_closed && target->gone_ms == 0 && target->program.entry == NULL)
            gh_target_read(recorder, target, GH_DEPTH_DEEP, GH_OCCASION_ROUTINE, NULL);
    }
}

/* The cheap ways come first. A caller that is still unnoticed after them goes into the queue. */
void gh_answer_calls(struct gh_recorder *recorder, bool has_rung) {
    bool is_unexplained = has_rung || recorder->has_seen_call;
    recorder->has_seen_call = false;
    if (is_unexplained) {
        bool was_high = has_rung && recorder->is_writing && gh_answer_highs(recorder);
        is_unexplained = !answer_targets(recorder, false) && !was_high && !answer_targets(recorder, true);
    }
    bool has_queue = gh_bell_has_sleeper(recorder->bell, GH_BELL_QUEUE);
    if (recorder->is_writing && (is_unexplained || has_queue) && gh_search_may_find(recorder)) {
        gh_search_processes(recorder);
        answer_targets(recorder, true);
        gh_answer_highs(recorder);
    } else if (has_queue) {
        answer_targets(recorder, true);
    } else if (is_unexplained && recorder->is_writing) {
        gh_answer_highs(recorder);
    }
    if (has_queue) {
        if (recorder->is_writing && gh_bell_has_sleeper(recorder->bell, GH_BELL_QUEUE))
            note_closed_targets(recorder);
        gh_bell_wake(recorder->bell, GH_BELL_QUEUE);
    }
    /* Without such a target, they are a stranger's, or their process has counted them where we can read it.
     */
    uint64_t lost = gh_bell_wake(recorder->bell, GH_BELL_LOST);
    gh_skip_marks(recorder, recorder->has_closed_target ? lost : 0);
}
