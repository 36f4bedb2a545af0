#include "cli/probes/still/still.h"

#include "base/clock.h"
#include "base/search.h"
#include "base/sys.h"
#include "cli/common/memory.h"
#include "cli/probes/still/pages.h"
#include "cli/probes/still/room.h"
#include "cli/probes/still/tracer.h"
#include "inspect/root.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 256 << 10,
    ATTEMPTS = 20,
    STOP_LIMIT_MS = 10000,
    COPY_LIMIT_MS = 60000,
    KEEPER_MS = 2000
};

/* Bytes that a copy would not preserve, taken while the process was stopped. */
struct saved {
    struct gh_range range;
    char *bytes;
};

struct gh_hold {
    struct gh_traced traced;
    struct gh_tracer *tracer;
    struct gh_mappings mappings;
    struct gh_pages pages;
    struct saved *saved;
    size_t saved_count, saved_capacity;
    bool is_stopped;
    sigset_t old_signals;
    uint64_t chunk[CHUNK_BYTES / sizeof(uint64_t)];
};

/* ---- Bytes ---- */

static const struct saved *saved_from(const struct gh_hold *hold, uint64_t address) {
    size_t rank = GH_RANK(hold->saved, hold->saved_count, range.end, address);
    return rank < hold->saved_count ? &hold->saved[rank] : NULL;
}

static bool read_held(const struct gh_hold *hold, uint64_t at, char *copy, size_t bytes) {
    for (size_t part; bytes > 0; at += part, copy += part, bytes -= part) {
        const struct saved *saved = saved_from(hold, at);
        bool is_saved = saved && saved->range.start <= at;
        part = saved ? GH_MIN(bytes, (is_saved ? saved->range.end : saved->range.start) - at) : bytes;
        if (is_saved)
            memcpy(copy, saved->bytes + (at - saved->range.start), part);
        else if (!gh_pages_read(&hold->pages, at, copy, part))
            return false;
    }
    return true;
}

static long read_pieces(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    size_t done = 0;
    while (done < count &&
           read_held(source->context, pieces[done].address, pieces[done].copy, pieces[done].bytes))
        done++;
    return done > 0 ? (long)done : -EFAULT;
}

static struct gh_range next_touched(struct gh_still *still, struct gh_range range, bool is_shared) {
    if (still->core) {
        gh_core_next_stored(&still->source, &range.start, &range.end);
        return range;
    }
    const struct saved *saved = saved_from(still->hold, range.start);
    uint64_t saved_at = saved ? GH_MIN(GH_MAX(saved->range.start, range.start), range.end) : range.end;
    struct gh_range found =
        gh_pages_next(&still->hold->pages, (struct gh_range){range.start, saved_at}, is_shared);
    if (found.start < found.end || !saved || saved_at == range.end)
        return found;
    return (struct gh_range){saved_at, GH_MIN(saved->range.end, range.end)};
}

/* A guard marker, or a gap in a core, spoils only its own pages. */
static void visit_by_page(struct gh_still *still, struct gh_range range, gh_words_visitor *visit,
                          void *context) {
    for (uint64_t at = range.start, end; at < range.end; at = end) {
        end = GH_MIN(gh_align_down(at, gh_page_bytes()) + gh_page_bytes(), range.end);
        if (gh_source_read(&still->source, at, still->hold->chunk, end - at))
            visit(context, at, still->hold->chunk, (end - at) / sizeof(uint64_t));
    }
}

void gh_still_visit(struct gh_still *still, struct gh_range range, bool is_shared, gh_words_visitor *visit,
                    void *context) {
    while (range.start < range.end) {
        struct gh_range part = next_touched(still, range, is_shared);
        if (part.start >= part.end)
            return;
        part.end = GH_MIN(part.end, part.start + CHUNK_BYTES);
        if (gh_source_read(&still->source, part.start, still->hold->chunk, part.end - part.start))
            visit(context, part.start, still->hold->chunk, (part.end - part.start) / sizeof(uint64_t));
        else
            visit_by_page(still, part, visit, context);
        range.start = part.end;
    }
}

static void copy_words(void *context, uint64_t address, const uint64_t *words, size_t count) {
    const struct saved *target = context;
    memcpy(target->bytes + (address - target->range.start), words, count * sizeof *words);
}

void gh_still_read(struct gh_still *still, struct gh_range range, uint64_t *copy) {
    struct gh_range first = next_touched(still, range, false);
    if (first.start == range.start && first.end == range.end &&
        gh_source_read(&still->source, range.start, copy, range.end - range.start))
        return;
    memset(copy, 0, range.end - range.start);
    gh_still_visit(still, range, false, copy_words, &(struct saved){range, (char *)copy});
}

static void save_words(void *context, uint64_t address, const uint64_t *words, size_t count) {
    struct gh_hold *hold = context;
    size_t bytes = count * sizeof *words;
    *GH_APPEND(hold->saved, hold->saved_count, hold->saved_capacity) =
        (struct saved){{address, address + bytes}, xmemdup(words, bytes, bytes)};
}

/* ---- Stopping ---- */

static char *explain_stop(struct gh_traced *traced, long error) {
    if (error == -ETIME)
        return xasprintf(
            "a thread would not stop, as in vfork, exec or a wait for a disk; the process runs on, so "
            "try again");
    if (error == -ESRCH || error == -ENOMEM)
        return xstrdup(
            gh_inspect_error_names[error == -ESRCH ? GH_INSPECT_DEAD : GH_INSPECT_NO_MEMORY].meaning);
    const char *tracer = gh_task_fact(traced, (uint64_t)traced->late_task, "status", "TracerPid:");
    if (tracer && *tracer != '0')
        return xasprintf("process %s is tracing it, as a debugger or another scan does; try again after that",
                         tracer);
    return xasprintf(
        "it cannot be stopped (%s); run glassheap as root, with CAP_SYS_PTRACE in a container, or scan "
        "a core file",
        strerror((int)-error));
}

static char *stop(struct gh_hold *hold) {
    long error = -EPERM;
    for (int is_thread = 0; is_thread < 2 && error == -EPERM; is_thread++) {
        gh_tracer_end(hold->tracer);
        hold->tracer = gh_tracer_start(&hold->traced, is_thread);
        if (!hold->tracer)
            return xasprintf("no task can be started to trace it (%s); check the limit on processes",
                             strerror(errno));
        error = gh_tracer_run(hold->tracer, gh_traced_stop, STOP_LIMIT_MS);
    }
    hold->is_stopped = true;
    if (error)
        return explain_stop(&hold->traced, error);
    struct gh_source *source = &hold->traced.source;
    source->task = hold->traced.task;
    gh_pages_open(&hold->pages, source->open(source, "mem"), source->open(source, "pagemap"));
    error = hold->pages.memory < 0 ? hold->pages.memory
                                   : gh_mappings_read(&hold->mappings, source, &hold->traced.lines, true);
    return error ? xasprintf("its files under /proc cannot be read (%s)", strerror((int)-error)) : NULL;
}

static bool release(struct gh_still *still) {
    struct gh_hold *hold = still->hold;
    bool was_held = !hold->is_stopped || gh_tracer_run(hold->tracer, gh_traced_release, STOP_LIMIT_MS) == 0;
    if (hold->is_stopped)
        still->paused_ns += gh_minus_or_zero(hold->traced.released_ns, hold->traced.stopped_ns);
    hold->is_stopped = false;
    return was_held;
}

static void take_threads(struct gh_still *still) {
    struct gh_tracee *tracees = still->hold->traced.tracees.data;
    size_t count = GH_BUFFER_COUNT(still->hold->traced.tracees, struct gh_tracee);
    still->threads = xcalloc(count, sizeof *still->threads);
    for (struct gh_tracee *tracee = tracees; tracee < tracees + count; tracee++)
        if (tracee->state == GH_TRACEE_STOPPED)
            still->threads[still->thread_count++] = (struct gh_core_thread){
                .id = (int)tracee->id,
#if defined(__x86_64__)
                .stack_pointer = tracee->registers.rsp,
                .program_counter = tracee->registers.rip,
#else
                .stack_pointer = tracee->registers.sp,
                .program_counter = tracee->registers.pc,
#endif
                .thread_pointer = tracee->thread_pointer,
                .words = (uint64_t *)((char *)tracee + offsetof(struct gh_tracee, registers)),
                .general_count = sizeof tracee->registers / sizeof(uint64_t),
                .word_count = (sizeof *tracee - offsetof(struct gh_tracee, registers)) / sizeof(uint64_t)};
}

/* Gives NULL once the process runs again, and otherwise why it does not. */
static char *change_to_copy(struct gh_still *still, struct gh_collector *collector,
                            const struct gh_snapshot *snapshot) {
    struct gh_hold *hold = still->hold;
    struct gh_traced *traced = &hold->traced;
    const struct gh_tracee *tracees = traced->tracees.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(traced->tracees, struct gh_tracee); i++)
        if (tracees[i].is_job_stopped)
            return xstrdup("it was stopped already");
    char *reason = gh_why_no_copy(collector, snapshot, &hold->mappings);
    if (reason)
        return reason;
    long error = gh_tracer_run(hold->tracer, gh_traced_copy, COPY_LIMIT_MS);
    if (error == -EPERM && gh_task_is_filtered(traced, (uint64_t)traced->task))
        return xstrdup("its seccomp filter might punish the calls that make a copy");
    if (error)
        return error == -EPERM ? xstrdup("none of its threads was free to make a copy")
                               : xasprintf("it could not be copied (%s)", strerror((int)-error));
    const struct gh_mapping *list = hold->mappings.list.data;
    for (size_t i = 0; i < gh_mappings_count(&hold->mappings); i++)
        if (gh_escapes_copy(&hold->mappings, &list[i]))
            gh_still_visit(still, (struct gh_range){list[i].start, list[i].end}, list[i].shared, save_words,
                           hold);
    release(still);
    gh_pages_close(&hold->pages);
    gh_pages_open(&hold->pages, traced->memory, traced->pagemap);
    return NULL;
}

static void forget_hold(struct gh_still *still) {
    struct gh_hold *hold = still->hold;
    release(still);
    gh_pages_close(&hold->pages);
    gh_tracer_end(hold->tracer);
    hold->tracer = NULL;
    while (hold->saved_count > 0)
        free(hold->saved[--hold->saved_count].bytes);
    /* Nothing of ours is to be left in the process when we return. */
    struct gh_traced *traced = &hold->traced;
    for (int waited_ms = 0; traced->keeper && waited_ms < KEEPER_MS; waited_ms++)
        if (GH_SYSCALL(SYS_tgkill, traced->source.pid, traced->keeper, 0) == -ESRCH || usleep(1000) != 0)
            break;
    traced->keeper = traced->copy = 0;
}

/* Between its steps, realloc leaves a large block off the list. */
static bool is_moving_a_block(const struct gh_still *still, const struct gh_root *root) {
    struct gh_lock lock;
    return gh_source_read(&still->source, (uintptr_t)root->heap + offsetof(struct gh_heap_books, large.lock),
                          &lock, sizeof lock) &&
           lock.word != GH_UNLOCKED;
}

static char *open_process(struct gh_still *still, struct gh_collector *collector,
                          const struct gh_snapshot *snapshot) {
    struct gh_hold *hold = still->hold;
    struct gh_root root, stopped_root;
    hold->traced.source = *gh_collector_source(collector);
    if (!gh_source_read(&hold->traced.source, still->root_address, &root, sizeof root))
        return explain_stop(&hold->traced, -ESRCH);
    hold->traced.code = root.scan_code;
    hold->traced.mappings = gh_collector_mappings(collector);
    still->source = (struct gh_source){.read = read_pieces, .context = hold};
    still->mappings = &hold->mappings;
    gh_epoll_find(&still->epoll, &hold->traced.source);
    char *problem = gh_why_no_scan(collector, snapshot);
    for (int attempt = 1; !problem && !(problem = stop(hold)); attempt++) {
        if (!gh_source_read(&still->source, still->root_address, &stopped_root, sizeof root) ||
            stopped_root.magic != root.magic || stopped_root.loaded_ns != root.loaded_ns)
            return xstrdup("it has just ended or run another program; try again");
        if (attempt == ATTEMPTS || !is_moving_a_block(still, &root)) {
            take_threads(still);
            gh_epoll_read(&still->epoll, &hold->traced.source);
            still->why_paused = change_to_copy(still, collector, snapshot);
            break;
        }
        forget_hold(still);
        usleep((useconds_t)attempt * 1000);
    }
    return problem;
}

static void find_callers(struct gh_still *still) {
    struct gh_recorder_link link;
    if (!gh_source_read(&still->source, still->root_address + offsetof(struct gh_root, recorder), &link,
                        sizeof link))
        return;
    for (const struct gh_link_call *call = link.calls; call < link.calls + GH_LINK_CALLS; call++)
        for (size_t i = 0; i < still->thread_count && call->number != 0; i++)
            if (call->live_stack - still->threads[i].stack_pointer < GH_CALL_STACK_BYTES &&
                call->live_stack % sizeof(uint64_t) == 0) {
                still->threads[i].call_frame = call->live_stack;
                still->threads[i].live_stack =
                    GH_MAX(call->live_stack, call->stack_after_main & ~UINT64_C(7));
            }
}

char *gh_still_open(struct gh_still *still, struct gh_collector *collector,
                    const struct gh_snapshot *snapshot) {
    *still = (struct gh_still){.source = *gh_collector_source(collector),
                               .mappings = gh_collector_mappings(collector),
                               .core = gh_core_facts_of(gh_collector_source(collector)),
                               .hold = xcalloc(1, sizeof *still->hold)};
    still->root_address = gh_collector_root_address(collector);
    gh_pages_open(&still->hold->pages, -1, -1);
    /* Were we suspended from the terminal, the process would stay stopped with us. */
    sigset_t suspending;
    sigemptyset(&suspending);
    sigaddset(&suspending, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &suspending, &still->hold->old_signals);
    if (still->core) {
        still->threads = still->core->threads;
        still->thread_count = still->core->thread_count;
    }
    char *problem = still->core ? NULL : open_process(still, collector, snapshot);
    if (problem)
        return problem;
    find_callers(still);
    enum gh_inspect_error error =
        gh_block_list_read(&still->blocks, &still->source, still->root_address, still->mappings);
    return error ? xstrdup(gh_inspect_error_names[error].meaning) : NULL;
}

static long do_nothing(struct gh_traced *traced) {
    (void)traced;
    return 0;
}

bool gh_still_let_go(struct gh_still *still) {
    struct gh_hold *hold = still->hold;
    uint64_t magic;
    bool has_lasted =
        !hold->tracer || (gh_source_read(&still->source, still->root_address, &magic, sizeof magic) &&
                          gh_tracer_run(hold->tracer, do_nothing, STOP_LIMIT_MS) == 0);
    forget_hold(still);
    pthread_sigmask(SIG_SETMASK, &hold->old_signals, NULL);
    return has_lasted;
}

void gh_still_close(struct gh_still *still) {
    struct gh_hold *hold = still->hold;
    gh_still_let_go(still);
    gh_block_list_free(&still->blocks);
    if (!still->core)
        free(still->threads);
    free(still->why_paused);
    gh_epoll_free(&still->epoll);
    gh_buffer_free(&hold->traced.tracees);
    gh_buffer_free(&hold->traced.ids);
    gh_buffer_free(&hold->traced.known_ids);
    gh_mappings_free(&hold->mappings);
    free(hold->saved);
    free(hold);
}
