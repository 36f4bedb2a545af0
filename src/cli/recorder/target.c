/* One process: its readings, its changes of program, and its end. */
#include "base/clock.h"
#include "cli/probes/cold/cold.h"
#include "cli/probes/fields/fields.h"
#include "cli/probes/misses/misses.h"
#include "cli/recorder/recorder_state.h"
#include "inspect/mappings.h"

#include <signal.h>
#include <unistd.h>

enum {
    /* A new child may be about to call exec, and until then it shows its parent's memory. */
    SETTLE_MS = 20,
    LASTING_SOCKET_MS = 500,
    MARK_SYMBOLS_MS = 2000,
    SMAPS_LASTS_MS = 500,
    MOST_OPEN_SIZES = 32, /* a large tree must not use up our descriptors */
};

static bool keep_glance(struct gh_target *target, struct gh_glance glance) {
    if (glance.resident_bytes == 0)
        return false;
    gh_footprint_note_glance(target, glance);
    target->glance = glance;
    target->glance_count++;
    return true;
}

bool gh_target_glance(struct gh_target *target) {
    struct gh_glance glance = gh_glance_at(target->pid, target->sizes_file);
    gh_pace_glance(&target->pace, glance.resident_bytes);
    return keep_glance(target, glance);
}

static void take_last_glance(struct gh_recorder *recorder, struct gh_target *target) {
    struct gh_glance last = gh_lookout_take(recorder->lookout, target->pid);
    if (target->status.is_forked && last.high_water_bytes > target->glance.high_water_bytes)
        keep_glance(target, last);
}

/* The last glance may be from before the exec, so that counts only once there is a later one. */
void gh_target_note_status(struct gh_target *target, const struct gh_process_status *status) {
    if (target->status.is_forked && !status->is_forked)
        target->status.is_forked = !keep_glance(target, gh_glance_at(target->pid, target->sizes_file));
}

uint64_t gh_system_oom_kills(void) {
    static const char label[] = "\noom_kill ";
    char *counters = gh_read_file(NULL, "/proc/vmstat");
    const char *line = counters != NULL ? strstr(counters, label) : NULL;
    uint64_t kills = line != NULL ? strtoull(line + strlen(label), NULL, 10) : GH_UNMEASURED;
    free(counters);
    return kills;
}

/* The kernel counts a kill while its victim can still be read, so a rise is another process's only once this
 * one has outlived it. */
static void note_oom_kills(struct gh_target *target, uint64_t kills) {
    enum { DYING_MS = 2000 };
    if (gh_is_measured(target->oom_kills) && kills != target->oom_kills) {
        if (target->oom_rose_ms == 0)
            target->oom_rose_ms = gh_now_ms();
        if (gh_now_ms() < target->oom_rose_ms + DYING_MS)
            return;
    }
    target->oom_kills = kills;
    target->oom_rose_ms = 0;
}

struct gh_target *gh_target_add(struct gh_recorder *recorder, pid_t pid,
                                const struct gh_process_status *status) {
    struct gh_target *target = xmalloc(sizeof *target);
    uint64_t now_ms = gh_now_ms();
    *target = (struct gh_target){
        .pid = pid,
        .status = *status,
        .place = {.pid = pid, .task = pid},
        .pace = {.found_ms = now_ms, .first_reading_ms = now_ms + SETTLE_MS},
        .sizes_file = recorder->budget.process_count < MOST_OPEN_SIZES ? gh_glance_open(pid) : -1,
        .oom_kills = GH_UNMEASURED};
    /* Before the glance, as it may call exec between the two. */
    target->has_own_memory = status->is_forked && gh_has_own_memory(pid, status->parent);
    /* Until it has been read, its parent is the best guide to what it inherited. */
    const struct gh_target *parent = gh_target_find(recorder, status->parent);
    if (gh_target_glance(target) && parent != NULL) {
        target->inherited_bytes = GH_MIN(target->glance.anonymous_bytes, parent->glance.anonymous_bytes);
        target->place.root = parent->place.root;
    }
    target->pace.glance_bytes = 0;
    gh_footprint_note_birth(target, parent);
    gh_await_end(recorder, target);
    if (status->is_forked && target->glance.resident_bytes >= GH_SMALL_PROCESS_BYTES / 2)
        gh_lookout_watch(recorder->lookout, pid);
    TAILQ_INSERT_TAIL(&recorder->targets, target, link);
    gh_pace_join(&recorder->budget);
    return target;
}

/* ---- Entries in the recording ---- */

static void begin_entry(struct gh_recorder *recorder, struct gh_target *target, uint64_t first_ms,
                        enum gh_inspect_error problem) {
    struct gh_process_status status = target->status;
    gh_process_status(target->pid, &status);
    struct gh_recorded_process identity = {.pid = target->pid,
                                           .parent_pid = target->status.parent,
                                           .is_root = target->is_root,
                                           .name = status.name,
                                           .command = target->is_root ? recorder->command : status.name,
                                           .first_ms = first_ms - recorder->started_ms,
                                           .problem = problem};
    target->program.entry = gh_writer_begin_process(recorder->writer, &identity);
}

static void end_entry(struct gh_target *target, const struct gh_recorded_process *end) {
    gh_writer_end_process(target->program.entry, end);
    free(target->program.stacks.has_site);
    free(target->program.structs);
    json_decref(target->program.miss_sites);
    target->program = (struct gh_target_program){0};
}

static void follow_exec(struct gh_recorder *recorder, struct gh_target *target,
                        const struct gh_snapshot *snapshot) {
    uint64_t first_ms = target->pace.found_ms;
    bool has_replaced = target->program.image != 0 && target->program.image != snapshot->image;
    /* The mark starts again at exec, so a glance with a much higher one was the old program's last. */
    if ((has_replaced || (target->status.is_forked && !snapshot->is_forked)) &&
        snapshot->rss.high_water_bytes <= target->glance.high_water_bytes / 8 * 7) {
        gh_footprint_store(target);
        target->glance.high_water_bytes = snapshot->rss.high_water_bytes;
    }
    if (has_replaced) {
        first_ms = gh_now_ms();
        end_entry(target, &(struct gh_recorded_process){.ending = GH_ENDING_EXEC,
                                                        .exit_status = GH_UNMEASURED,
                                                        .signal = GH_UNMEASURED});
        target->pace.peak_bytes = target->pace.deep_ms = 0;
    }
    if (target->program.entry == NULL)
        begin_entry(recorder, target, first_ms, snapshot->books);
    if (target->program.image == 0)
        target->inherited_bytes = snapshot->fork_shared_bytes;
    target->status.is_forked = snapshot->is_forked;
    target->program.image = snapshot->image;
}

/* ---- Readings ---- */

/* Sees to it that the process can call us. */
static void keep_linked(struct gh_recorder *recorder, struct gh_target *target) {
    struct gh_target_program *program = &target->program;
    uintptr_t root_address = gh_collector_root_address(target->collector);
    bool is_new = root_address != program->root_address;
    if (root_address == 0)
        return;
    program->root_address = root_address;
    target->place =
        (struct gh_link_place){target->pid, gh_collector_source(target->collector)->task, root_address};
    target->is_closed = false;
    if (!is_new || recorder->starts_root)
        return;
    /* Those from before we came are not ours to count. */
    struct gh_recorder_link link;
    if (target->is_root && gh_link_read(target->place, &link))
        program->marks_unsent = link.marks_unsent;
    if (!gh_take_lease(recorder, target))
        gh_say("cannot write to the memory of process %d, so its marks and its exit are not recorded",
               target->pid);
}

/* One that does not last, as for a look-up of a name, says nothing about the program. */
static void look_for_socket(struct gh_target *target) {
    struct gh_target_program *program = &target->program;
    if (program->had_socket ||
        gh_now_ms() < GH_MAX(program->socket_ms, target->pace.found_ms) + LASTING_SOCKET_MS)
        return;
    uint64_t socket = gh_first_socket(target->pid);
    program->had_socket = socket != 0 && socket == program->socket;
    program->socket = socket;
    program->socket_ms = gh_now_ms();
    if (program->had_socket)
        gh_writer_note_socket(program->entry);
}

static char *json_text(json_t *value) {
    char *text = value != NULL ? json_dumps(value, JSON_COMPACT) : NULL;
    json_decref(value);
    return text;
}

/* The field report reads debug information and replays the bursts. Between the moments that are kept, it is
 * made again only when the accesses have doubled, or as often as a small share of a core allows. */
static void update_structs(struct gh_recorder *recorder, struct gh_target *target,
                           const struct gh_access_snapshot *access, bool is_kept) {
    enum { PAUSE_PER_COST = 50 };
    struct gh_target_program *program = &target->program;
    uint64_t accesses = access->fields.accesses, began_us = gh_thread_time_us();
    bool is_due = accesses != program->structs_accesses &&
                  (accesses / 2 >= program->structs_accesses || gh_now_ms() >= program->structs_due_ms);
    if (!access->has_fields || (!is_due && !is_kept))
        return;
    if (recorder->types == NULL)
        recorder->types = gh_types_open();
    free(program->structs);
    program->structs = json_text(gh_structs_json(recorder->types, access, target->pid));
    program->structs_accesses = accesses;
    program->structs_due_ms = gh_now_ms() + (gh_thread_time_us() - began_us) * PAUSE_PER_COST / 1000;
}

static void store_reading(struct gh_recorder *recorder, struct gh_target *target, struct gh_reading reading,
                          bool is_kept) {
    struct gh_target_program *program = &target->program;
    const struct gh_snapshot *snapshot = reading.snapshot;
    gh_stacks_add(recorder->stacks, recorder->writer, gh_writer_process_id(program->entry), snapshot,
                  &program->stacks);
    if (snapshot->depth == GH_DEPTH_DEEP && snapshot->access != NULL)
        update_structs(recorder, target, snapshot->access, is_kept);
    if (snapshot->depth == GH_DEPTH_DEEP && snapshot->access != NULL && snapshot->access->misses != NULL) {
        if (recorder->miss_symbols == NULL) {
            recorder->miss_symbols = gh_symbols_open(false);
            gh_symbols_spare_libc(recorder->miss_symbols);
        }
        json_decref(program->miss_sites);
        program->miss_sites =
            gh_miss_sites_json(recorder->miss_symbols, snapshot->access->misses, target->pid);
    }
    char *working_set = json_text(gh_working_set_json(snapshot->access, program->miss_sites));
    reading.access = (struct gh_recorded_access){working_set, program->structs};
    gh_writer_add_reading(program->entry, &reading);
    free(working_set);
}

static bool has_ended(const struct gh_target *target) {
    struct gh_process_status status;
    if (!gh_process_status(target->pid, &status))
        return kill(target->pid, 0) != 0;
    return gh_is_zombie(&status) ||
           (target->status.start_ticks != 0 && status.start_ticks != target->status.start_ticks);
}

void gh_target_note_if_gone(struct gh_target *target) {
    if (has_ended(target))
        target->gone_ms = gh_now_ms();
}

/* One that is still unmapping has no memory to read, but stays in the service's sum. */
static void note_failure(struct gh_recorder *recorder, struct gh_target *target,
                         enum gh_inspect_error error) {
    if (error == GH_INSPECT_DEAD) {
        gh_target_note_if_gone(target);
    } else if (target->program.entry == NULL) {
        begin_entry(recorder, target, target->pace.found_ms, error);
    } else {
        gh_writer_set_problem(target->program.entry, error);
    }
}

/* smaps tells who shares what. Each reading in a tree needs that anew, as the sum must count a page once. So
 * do marks, and scans for its flags. What it told before main is soon too far off for a recount. Otherwise it
 * is left to deep readings for which nobody waits. */
static bool needs_smaps(const struct gh_recorder *recorder, const struct gh_target *target,
                        enum gh_depth depth, const struct gh_caller *caller, bool is_held) {
    if (recorder->budget.process_count > 1 || target->smaps_ms == 0)
        return true;
    if (caller != NULL)
        return caller->call != GH_CALL_EXIT || recorder->options.scans;
    return !is_held && depth == GH_DEPTH_DEEP && gh_now_ms() >= target->smaps_ms + SMAPS_LASTS_MS;
}

enum gh_inspect_error gh_target_open_collector(struct gh_target *target) {
    if (target->collector != NULL)
        return GH_INSPECT_OK;
    enum gh_inspect_error error = gh_collector_open(target->pid, &target->collector);
    if (error == GH_INSPECT_OK) {
        gh_collector_limit_stacks(target->collector);
        gh_collector_expect_root(target->collector, target->place.root);
    }
    return error;
}

/* Does all that needs the process to be there. NULL if it could not be read. */
static struct gh_snapshot *collect(struct gh_recorder *recorder, struct gh_target *target,
                                   enum gh_depth depth, const struct gh_caller *caller, bool is_held) {
    struct gh_snapshot *snapshot = target->unstored;
    target->unstored = NULL;
    enum gh_inspect_error error = gh_target_open_collector(target);
    if (error == GH_INSPECT_OK && snapshot == NULL) {
        bool is_large = target->glance.anonymous_bytes >= GH_SMALL_PROCESS_BYTES;
        if (is_large)
            gh_partner_prepare(recorder->partner);
        gh_collector_set_partner(target->collector, is_held && is_large ? recorder->partner : NULL);
        bool may_recount = !needs_smaps(recorder, target, depth, caller, is_held);
        target->smaps_ms = may_recount ? target->smaps_ms : gh_now_ms();
        gh_collector_allow_recount(target->collector, may_recount);
        error = gh_collect(target->collector, depth, &snapshot);
    }
    if (error != GH_INSPECT_OK) {
        note_failure(recorder, target, error);
        return NULL;
    }
    follow_exec(recorder, target, snapshot);
    if (recorder->options.cold_idle_ms != 0 && target->cold == NULL)
        target->cold = gh_cold_open(recorder->options.cold_idle_ms);
    if (target->cold != NULL)
        gh_cold_update(target->cold, snapshot);
    note_oom_kills(target, snapshot->cgroup.oom_kills);
    keep_linked(recorder, target);
    if (depth != GH_DEPTH_TICK)
        look_for_socket(target);
    return snapshot;
}

void gh_skip_marks(struct gh_recorder *recorder, uint64_t count) {
    gh_writer_count_skipped_marks(recorder->writer, count);
    recorder->marks_lost += count;
}

static void finish_mark(struct gh_recorder *recorder, const struct gh_caller *caller, bool was_read) {
    if (was_read)
        gh_stacks_store(recorder->stacks, recorder->writer, MARK_SYMBOLS_MS);
    else
        gh_skip_marks(recorder, 1);
    recorder->is_writing = gh_writer_commit(recorder->writer, gh_now_ms() - recorder->started_ms);
    gh_caller_release(recorder, caller);
}

static void finish_misuse(struct gh_recorder *recorder, const struct gh_caller *caller) {
    if (gh_stacks_store(recorder->stacks, recorder->writer, MARK_SYMBOLS_MS) == 0 &&
        recorder->options.tell_crash != NULL)
        gh_caller_note_named(caller);
    gh_caller_release(recorder, caller);
}

static bool is_main_thread(const struct gh_target *target, const struct gh_caller *caller) {
    const struct gh_mapping *stack = gh_mapping_at(gh_collector_mappings(target->collector), caller->stack);
    return stack != NULL && stack->kind == GH_MAPPING_FIRST_STACK;
}

void gh_target_read(struct gh_recorder *recorder, struct gh_target *target, enum gh_depth depth,
                    enum gh_occasion occasion, const struct gh_caller *caller) {
    uint64_t began_us = gh_thread_time_us();
    bool is_mark = caller != NULL && caller->call == GH_CALL_MARK;
    bool is_exit = caller != NULL && caller->call == GH_CALL_EXIT;
    bool is_held = caller != NULL || (occasion == GH_OCCASION_LAST_CHANCE && gh_target_is_waiting(target));
    bool is_taken = target->unstored != NULL;
    struct gh_snapshot *snapshot = collect(recorder, target, depth, caller, is_held);
    /* After an exec, the new program starts with a deep reading too. */
    if (snapshot != NULL && snapshot->depth != GH_DEPTH_DEEP && target->pace.deep_ms == 0)
        snapshot = collect(recorder, target, depth = GH_DEPTH_DEEP, caller, is_held);
    struct gh_reading reading = {.snapshot = snapshot, .kind = GH_MOMENT_LATEST};
    struct gh_target_scan scan = {0};
    bool is_misuse =
        caller != NULL && caller->call == GH_CALL_MISUSE && snapshot != NULL && snapshot->crash != NULL;
    if (reading.snapshot != NULL) {
        uint64_t sweep_us = gh_thread_time_us();
        gh_sweep_after_reading(recorder, reading.snapshot, occasion, is_mark);
        if (recorder->options.scans && (is_mark || is_exit))
            gh_target_scan(target, snapshot, &scan);
        began_us += gh_thread_time_us() - sweep_us;
    }
    reading.time_ms =
        (is_taken && snapshot != NULL ? snapshot->monotonic_ms : gh_now_ms()) - recorder->started_ms;
    if (reading.snapshot != NULL && reading.snapshot->rss.high_water_bytes != target->glance.high_water_bytes)
        keep_glance(target, gh_glance_at(target->pid, target->sizes_file));
    bool is_kept = caller != NULL || (occasion == GH_OCCASION_LAST_CHANCE && !gh_target_is_waiting(target));
    /* Only a process that waits was read where it stands. Another may have come to wait meanwhile. */
    if (occasion == GH_OCCASION_LAST_CHANCE || !gh_target_is_waiting(target))
        gh_target_set_marks(recorder, target, reading.snapshot);
    if (snapshot != NULL)
        gh_stacks_hold_modules(recorder->stacks, snapshot, &target->program.stacks);
    if (is_mark) {
        reading.kind = GH_MOMENT_MARK;
        reading.label = caller->label;
    } else if (caller != NULL && !is_misuse) {
        reading.kind = is_exit ? GH_MOMENT_EXIT : GH_MOMENT_LATEST;
        gh_caller_release(recorder, caller);
    }
    if (reading.snapshot != NULL) {
        gh_footprint_note(recorder, target, reading.snapshot);
        store_reading(recorder, target, reading, is_kept);
        gh_target_end_scan(snapshot, &scan);
    }
    target->program.has_called_exit |= is_exit;
    target->program.main_has_called_exit |= is_exit && snapshot != NULL && is_main_thread(target, caller);
    gh_pace_note_reading(&recorder->budget, &target->pace, depth == GH_DEPTH_DEEP, gh_now_ms(),
                         gh_thread_time_us() - began_us + gh_partner_take_cost_us(recorder->partner));
    if (is_mark)
        finish_mark(recorder, caller, reading.snapshot != NULL);
    else if (is_misuse)
        finish_misuse(recorder, caller);
}

/* One that is seldom read may have called exec long ago. */
static bool is_still_forked(struct gh_target *target) {
    struct gh_process_status status;
    if (target->status.is_forked && target->program.entry == NULL && gh_process_status(target->pid, &status))
        gh_target_note_status(target, &status);
    return target->status.is_forked;
}

void gh_target_note_urgency(const struct gh_recorder *recorder, struct gh_target *target) {
    target->pace.needs_first_reading =
        !recorder->starts_root || is_still_forked(target) || target->has_workers;
}

void gh_target_visit(struct gh_recorder *recorder, struct gh_target *target) {
    gh_target_tend_link(recorder, target);
    /* Of several runs above a process, the nearest has the lease. */
    if (recorder->supplier != NULL && gh_holds_lease(recorder, target->place))
        gh_supplier_visit(recorder->supplier, target->place);
    if (gh_target_answer_high(recorder, target))
        return;
    if ((!gh_target_glance(target) || target->program.has_called_exit) && has_ended(target))
        target->gone_ms = GH_MAX(recorder->glanced_ms, target->pace.read_ms);
    if (target->gone_ms != 0)
        take_last_glance(recorder, target);
    else if (target->pace.glance_bytes >= target->pace.earlier_glance_bytes + GH_MIB &&
             is_still_forked(target))
        gh_lookout_watch(recorder->lookout, target->pid);
    if (target->gone_ms != 0 || target->program.has_called_exit)
        return;
    gh_target_note_urgency(recorder, target);
    bool deep = false;
    if (!gh_pace_is_due(&recorder->budget, &target->pace, gh_now_ms(), &deep))
        return;
    bool wants_sites = target->collector == NULL ||
                       gh_collector_depth_due(target->collector) != GH_DEPTH_TICK ||
                       (target->cold != NULL && gh_cold_is_due(target->cold));
    enum gh_depth shallow = wants_sites ? GH_DEPTH_SITES : GH_DEPTH_TICK;
    gh_target_read(recorder, target, deep ? GH_DEPTH_DEEP : shallow, GH_OCCASION_ROUTINE, NULL);
}

/* ---- The end ---- */

void gh_target_remove(struct gh_recorder *recorder, struct gh_target *target, const int *wait_status) {
    if (target->gone_ms == 0 && wait_status == NULL)
        gh_end_lease(recorder, target);
    if (target->program.entry == NULL && target->is_root)
        begin_entry(recorder, target, target->pace.found_ms, GH_INSPECT_DEAD);
    take_last_glance(recorder, target);
    if (target->gone_ms == 0 && wait_status == NULL)
        gh_target_clear_marks(target);
    /* Whether there was time to read it must not decide whether its peak counts. */
    if (target->program.entry == NULL && (gh_footprint_is_large(target) || gh_has_crashed(target)))
        begin_entry(recorder, target, target->pace.found_ms, GH_INSPECT_OK);
    if (target->program.entry != NULL) {
        gh_footprint_store(target);
        struct gh_recorded_process end = gh_describe_end(recorder, target, wait_status);
        end_entry(target, &end);
    } else {
        gh_writer_count_skipped_process(recorder->writer);
    }
    gh_target_free(recorder, target);
}

void gh_target_free(struct gh_recorder *recorder, struct gh_target *target) {
    gh_pace_leave(&recorder->budget, &target->pace);
    if (target->cold != NULL)
        gh_cold_close(target->cold);
    gh_collector_close(recorder->spent);
    recorder->spent = target->collector;
    if (target->end_file >= 0)
        close(target->end_file);
    if (target->sizes_file >= 0)
        close(target->sizes_file);
    TAILQ_REMOVE(&recorder->targets, target, link);
    free(target);
}
