/* The recorder's loop. */
#include "base/clock.h"
#include "cli/common/deferred.h"
#include "cli/common/huge_heap.h"
#include "cli/probes/fields/fields.h"
#include "cli/recorder/recorder_state.h"
#include "cli/recording/symbolize.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum {
    GLANCE_MS = 20,
    /* At first the gap is a share of the age, so that a short program has a history too. */
    FIRST_GLANCE_MS = 5,
    GLANCES_PER_AGE = 5,
    GLANCE_MS_PER_TARGET = 2,
    SEARCH_MS = 50,
    BIRTH_MS = 250,    /* on a busy machine, a child comes long after its parent has said so */
    SEARCH_REST = 200, /* times its own CPU time, on a machine with many processes */
    COMMIT_MS = 200,
    ENDING_LOOK_US = 150,
    START_CALL_MS = 100,
    STATUS_WAIT_MS = 1000, /* for the status of a process that has gone, in case it was our child */
    SYMBOLS_NOTE_MS = 1000,
};

static void free_recorder(struct gh_recorder *recorder) {
    while (!TAILQ_EMPTY(&recorder->targets))
        gh_target_free(recorder, TAILQ_FIRST(&recorder->targets));
    gh_collector_close(recorder->spent);
    if (recorder->stacks != NULL)
        gh_stacks_close(recorder->stacks);
    gh_lookout_close(recorder->lookout);
    gh_partner_close(recorder->partner);
    gh_supplier_close(recorder->supplier);
    gh_bell_close(recorder->bell);
    if (recorder->types != NULL)
        gh_types_close(recorder->types);
    gh_symbols_close(recorder->miss_symbols);
    if (recorder->newest_id_file >= 0)
        close(recorder->newest_id_file);
    free(recorder->searched.items);
    free(recorder->path);
    free(recorder);
}

/* A fresh name that cannot be used here is tried in the folder for temporary files. */
static bool move_output(struct gh_recorder *recorder) {
    if (recorder->options.path != NULL || recorder->has_moved)
        return false;
    recorder->has_moved = true;
    free(recorder->path);
    recorder->path = gh_create_fresh_output(recorder->name, true);
    return recorder->path != NULL;
}

static bool create_output(struct gh_recorder *recorder, bool *is_refused) {
    recorder->path = recorder->options.path != NULL ? gh_create_named_output(&recorder->options, is_refused)
                                                    : gh_create_fresh_output(recorder->name, false);
    return recorder->path != NULL || move_output(recorder);
}

bool gh_recorder_start_writing(struct gh_recorder *recorder) {
    struct gh_target *root = TAILQ_FIRST(&recorder->targets);
    if (root != NULL && recorder->awaits_start)
        gh_answer_start(recorder, root);
    if (recorder->starts_root) {
        gh_use_huge_heap();
        gh_note_strangers(recorder);
    }
    if (!gh_load_deferred()) {
        gh_recorder_discard(recorder);
        return false;
    }
    recorder->stacks = gh_stacks_open(recorder->options.tell_crash);
    gethostname(recorder->host, sizeof recorder->host - 1);
    struct gh_recording_info info = {.version = GH_VERSION,
                                     .command = recorder->command,
                                     .host = recorder->host,
                                     .started_unix_ms = recorder->started_unix_ms,
                                     .interval_ms = recorder->options.interval_ms};
    while ((recorder->writer = gh_writer_open(recorder->path, &info, GH_RECORDING_BUDGET_BYTES)) == NULL) {
        gh_remove_output(recorder->path);
        if (!move_output(recorder)) {
            free_recorder(recorder);
            return false;
        }
    }
    if (recorder->has_moved)
        gh_say("the recording goes to %s instead", recorder->path);
    if (root != NULL && root->unstored != NULL)
        gh_target_read(recorder, root, GH_DEPTH_DEEP, GH_OCCASION_ROUTINE, NULL);
    return true;
}

struct gh_recorder *gh_recorder_open(const struct gh_recorder_options *options, const char *name,
                                     const char *command, bool starts_root, bool *is_refused) {
    struct gh_recorder *recorder = xmalloc(sizeof *recorder);
    *recorder = (struct gh_recorder){.options = *options,
                                     .name = name,
                                     .command = command,
                                     .starts_root = starts_root,
                                     .is_writing = true,
                                     .newest_id_file = -1,
                                     .lookout = gh_lookout_open(),
                                     .partner = gh_partner_open(),
                                     .supplier = options->guards_all ? gh_supplier_open() : NULL,
                                     .bell = gh_bell_open(options->library)};
    TAILQ_INIT(&recorder->targets);
    recorder->token = gh_bell_token(recorder->bell);
    if (!create_output(recorder, is_refused)) {
        free_recorder(recorder);
        return NULL;
    }
    recorder->newest_id_file = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
    if (starts_root && gh_bell_descriptor(recorder->bell) < 0)
        gh_say("cannot listen for the program's calls, so early marks and brief processes may go unrecorded; "
               "check the limits on open files and on processes");
    gh_bell_await_post(recorder->bell);
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    recorder->started_unix_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    recorder->started_ms = recorder->committed_ms = gh_now_ms();
    /* The root calls first, and waits meanwhile. */
    recorder->next_search_ms = starts_root ? recorder->started_ms + SEARCH_MS / 2 : 0;
    gh_budget_start(&recorder->budget, options->interval_ms, options->interval_given, recorder->started_ms);
    recorder->service_pace = (struct gh_pace){.found_ms = recorder->started_ms, .is_sum = true};
    return recorder;
}

uint64_t gh_recorder_token(const struct gh_recorder *recorder) {
    return recorder->token;
}

const char *gh_recorder_path(const struct gh_recorder *recorder) {
    return recorder->path;
}

void gh_recorder_set_root(struct gh_recorder *recorder, pid_t root, pid_t helper, bool expects_library) {
    struct gh_process_status status = {.parent = getpid()};
    /* One that was just started may still have our name, and look forked. */
    if (!gh_process_status(root, &status) || recorder->starts_root)
        gh_format(status.name, sizeof status.name, "%s", recorder->name);
    status.is_forked &= !recorder->starts_root;
    struct gh_target *target = gh_target_add(recorder, root, &status);
    target->is_root = true;
    /* With the library, it calls as soon as it is loaded. */
    recorder->awaits_start = recorder->starts_root && expects_library;
    target->pace.first_reading_ms = target->pace.found_ms + (recorder->awaits_start ? START_CALL_MS : 0);
    recorder->root = root;
    recorder->helper = helper;
    recorder->system_oom_kills = gh_system_oom_kills();
}

static uint64_t elapsed_ms(const struct gh_recorder *recorder) {
    return gh_now_ms() - recorder->started_ms;
}

static void search_if_due(struct gh_recorder *recorder) {
    if (gh_now_ms() < recorder->next_search_ms)
        return;
    uint64_t rest_ms = 0;
    if (gh_search_may_find(recorder)) {
        gh_search_processes(recorder);
        rest_ms = recorder->search_us * SEARCH_REST / 1000;
    }
    uint64_t gap_ms = gh_now_ms() < recorder->forked_ms + BIRTH_MS ? 0 : SEARCH_MS;
    recorder->next_search_ms = gh_now_ms() + GH_MIN(GH_MAX(rest_ms, gap_ms), STATUS_WAIT_MS / 2);
}

static void visit_targets(struct gh_recorder *recorder) {
    for (struct gh_target *target = TAILQ_FIRST(&recorder->targets), *next = NULL; target != NULL;
         target = next) {
        next = TAILQ_NEXT(target, link);
        bool status_will_come = recorder->starts_root && target->is_root;
        if (target->gone_ms == 0)
            gh_target_visit(recorder, target);
        else if (!status_will_come && gh_now_ms() - target->gone_ms >= STATUS_WAIT_MS)
            gh_target_remove(recorder, target, NULL);
    }
}

static void commit(struct gh_recorder *recorder) {
    uint64_t began_us = gh_thread_time_us();
    gh_stacks_tidy(recorder->stacks);
    gh_stacks_store(recorder->stacks, recorder->writer, 0);
    recorder->is_writing = gh_writer_commit(recorder->writer, elapsed_ms(recorder));
    gh_pace_note_upkeep(&recorder->budget, gh_thread_time_us() - began_us);
    recorder->committed_ms = gh_now_ms();
}

static uint64_t next_glance_ms(const struct gh_recorder *recorder) {
    if (recorder->budget.process_count == 0)
        return recorder->glanced_ms + GLANCE_MS;
    uint64_t age_ms = gh_minus_or_zero(recorder->glanced_ms, recorder->started_ms);
    uint64_t gap_ms = GH_MIN(GH_MAX(age_ms / GLANCES_PER_AGE, FIRST_GLANCE_MS), GLANCE_MS);
    return recorder->glanced_ms + GH_MAX(GH_MIN(gap_ms, recorder->options.interval_ms),
                                         (recorder->budget.process_count - 1) * GLANCE_MS_PER_TARGET);
}

/* The root, if it has just been read at its exit. Then we may see the status of its main thread, and as that
 * called exit, it is the process's. */
static struct gh_target *ending_root(const struct gh_recorder *recorder) {
    struct gh_target *root = recorder->starts_root ? gh_target_find(recorder, recorder->root) : NULL;
    bool is_ending =
        root != NULL && root->program.main_has_called_exit && gh_now_ms() <= root->pace.read_ms + GLANCE_MS;
    return is_ending ? root : NULL;
}

/* Nothing wakes us when the root begins to give back its memory, and the summary is best made meanwhile. */
static struct timespec time_to_wait(const struct gh_recorder *recorder, uint64_t until_ms) {
    uint64_t wait_us = recorder->has_seen_call ? 0 : gh_minus_or_zero(until_ms, gh_now_ms()) * 1000;
    if (ending_root(recorder) != NULL)
        wait_us = GH_MIN(wait_us, (uint64_t)ENDING_LOOK_US);
    return (struct timespec){(time_t)(wait_us / 1000000), (long)(wait_us % 1000000 * 1000)};
}

bool gh_recorder_step(struct gh_recorder *recorder, int descriptor) {
    gh_collector_close(recorder->spent);
    recorder->spent = NULL;
    if (gh_now_ms() >= next_glance_ms(recorder)) {
        recorder->glanced_ms = gh_now_ms();
        if (recorder->is_writing) {
            search_if_due(recorder);
            visit_targets(recorder);
            gh_sweep_if_due(recorder);
        }
    }
    if (gh_now_ms() >= recorder->committed_ms + COMMIT_MS)
        commit(recorder);
    struct timespec wait =
        time_to_wait(recorder, GH_MIN(next_glance_ms(recorder), recorder->committed_ms + COMMIT_MS));
    struct pollfd watched[] = {{.fd = descriptor, .events = POLLIN},
                               {.fd = gh_bell_descriptor(recorder->bell), .events = POLLIN}};
    bool has_failed = ppoll(watched, GH_COUNT_OF(watched), &wait, NULL) < 0;
    if (has_failed)
        usleep(1000);
    gh_answer_calls(recorder, watched[1].revents != 0 && gh_bell_take(recorder->bell));
    return has_failed || watched[0].revents != 0;
}

void gh_recorder_note_end(struct gh_recorder *recorder, pid_t pid, int wait_status) {
    struct gh_target *target = gh_target_find(recorder, pid);
    if (target != NULL)
        gh_target_remove(recorder, target, &wait_status);
}

bool gh_recorder_note_early_end(struct gh_recorder *recorder) {
    struct gh_target *root = ending_root(recorder);
    struct gh_process_status status;
    if (root == NULL || !gh_process_status(root->pid, &status) || status.has_memory ||
        (status.threads > 1 && gh_live_thread(root->pid) != 0))
        return false;
    gh_target_remove(recorder, root, &status.wait_status);
    return true;
}

bool gh_recorder_has_work(struct gh_recorder *recorder) {
    /* The last process may have left a daemon behind since the last search. */
    for (int pass = 0; pass < 2 && recorder->is_writing; pass++) {
        if (pass > 0)
            gh_search_processes(recorder);
        const struct gh_target *target = NULL;
        TAILQ_FOREACH(target, &recorder->targets, link) {
            if (target->gone_ms == 0)
                return true;
        }
    }
    return false;
}

/* ---- The end ---- */

static bool take_interrupt(void) {
    sigset_t interrupts;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    return sigtimedwait(&interrupts, NULL, &(struct timespec){0}) > 0;
}

static void wait_for_symbols(struct gh_recorder *recorder, uint64_t time_ms) {
    size_t remaining = gh_stacks_store(recorder->stacks, recorder->writer, SYMBOLS_NOTE_MS);
    if (remaining != 0)
        gh_say("reading symbols for %zu more allocation sites; interrupt to go without them", remaining);
    while (remaining != 0 && gh_writer_commit(recorder->writer, time_ms) && !take_interrupt())
        remaining = gh_stacks_store(recorder->stacks, recorder->writer, COMMIT_MS);
}

static void remove_targets(struct gh_recorder *recorder) {
    if (recorder->is_writing)
        gh_search_processes(recorder);
    /* All are read before any is removed, so that each sum over the tree is whole. */
    struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        if (recorder->is_writing && target->gone_ms == 0 && !target->program.has_called_exit) {
            gh_target_read(recorder, target, GH_DEPTH_DEEP, GH_OCCASION_LAST_CHANCE, NULL);
            recorder->left_running += target->gone_ms == 0;
        }
    }
    while (!TAILQ_EMPTY(&recorder->targets))
        gh_target_remove(recorder, TAILQ_FIRST(&recorder->targets), NULL);
}

bool gh_recorder_finish(struct gh_recorder *recorder, gh_summary_printer *print_summary) {
    gh_answer_calls(recorder, gh_bell_take(recorder->bell));
    remove_targets(recorder);
    /* The process's end would wait for each thread that is left. */
    gh_bell_leave(recorder->bell);
    gh_partner_dismiss(recorder->partner);
    gh_supplier_close(recorder->supplier);
    uint64_t time_ms = elapsed_ms(recorder);
    /* Only a further one ends the wait for symbols. */
    while (take_interrupt()) {
    }
    if (gh_stacks_store(recorder->stacks, recorder->writer, 0) != 0 &&
        gh_writer_commit(recorder->writer, time_ms))
        wait_for_symbols(recorder, time_ms);
    bool has_all_stacks = gh_stacks_finish(recorder->stacks, recorder->writer);
    struct gh_recording *recording = NULL;
    bool complete = gh_writer_close_to_read(recorder->writer, time_ms, &recording);
    if (recording != NULL && complete && has_all_stacks)
        recording = gh_fetch_missing_names(recording);
    /* In one write, and not in a hundred. */
    static char summary[BUFSIZ];
    (void)setvbuf(stderr, summary, _IOFBF, sizeof summary);
    bool has_report = recording != NULL && print_summary(recording, stderr);
    gh_print_closing_lines(recorder, has_report);
    (void)fflush(stderr);
    /* Whoever waits for the command would wait for the rest to be taken apart. */
    static struct gh_recorder *volatile left_to_exit;
    left_to_exit = recorder;
    (void)left_to_exit;
    return complete;
}

void gh_recorder_discard(struct gh_recorder *recorder) {
    if (recorder->writer != NULL)
        gh_writer_close(recorder->writer, 0);
    gh_remove_output(recorder->path);
    free_recorder(recorder);
}
