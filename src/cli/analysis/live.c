/* Views of a running process or a core. What it keeps between refreshes is bounded, however long it is
 * watched. */
#include "cli/analysis/viewer.h"
#include "cli/probes/core/core.h"
#include "cli/probes/fields/fields.h"
#include "cli/probes/misses/misses.h"
#include "cli/symbols/python_frames.h"
#include "inspect/inspect.h"

enum { MAX_TICKS = 4096, FIRST_HISTORY_GAP_MS = 500 };

struct stack {
    const struct gh_frame **frames;
    size_t count;
};

struct gh_live {
    struct gh_collector *collector;
    struct gh_core *core; /* or NULL */
    struct gh_symbols *symbols, *own_symbols;
    struct gh_python_frames python;
    struct gh_types *types;
    uint64_t image;       /* the program that the stacks and the timeline belong to */
    struct stack *stacks; /* by site id */
    size_t stack_capacity;
    struct stack crash_stacks[GH_CRASH_STACK_COUNT];
    struct gh_snapshot *snapshot; /* the latest */
    uint64_t history_gap_ms;
    char name[GH_NAME_TEXT], command[GH_COMMAND_TEXT];
};

static void *refuse(struct gh_view_error *error, pid_t pid, enum gh_inspect_error cause) {
    gh_view_refuse(error, "process %d: %s", pid, gh_inspect_error_names[cause].meaning);
    error->cause = cause;
    return NULL;
}

static void begin(struct gh_viewer *viewer, struct gh_collector *collector, pid_t pid,
                  struct gh_symbols *shared_symbols, bool show_progress) {
    struct gh_live *live = viewer->live = xcalloc(1, sizeof *live);
    live->collector = collector;
    if (shared_symbols)
        gh_collector_limit_stacks(collector);
    live->own_symbols = shared_symbols ? NULL : gh_symbols_open(show_progress);
    live->symbols = shared_symbols ? shared_symbols : live->own_symbols;
    live->types = gh_types_open();
    viewer->process_count = 1;
    viewer->processes = xmalloc(sizeof *viewer->processes);
    *viewer->processes = (struct gh_view_process){.id = pid,
                                                  .pid = pid,
                                                  .name = live->name,
                                                  .command = live->command,
                                                  .is_root = true,
                                                  .footprint = {GH_UNMEASURED, GH_UNMEASURED},
                                                  .ending = GH_ENDING_RUNNING,
                                                  .lost_bytes = GH_UNMEASURED,
                                                  .status = -1};
}

bool gh_live_open(struct gh_viewer *viewer, pid_t pid, struct gh_symbols *shared_symbols, bool show_progress,
                  struct gh_view_error *error) {
    struct gh_collector *collector;
    enum gh_inspect_error problem = gh_collector_open(pid, &collector);
    if (problem != GH_INSPECT_OK)
        return refuse(error, pid, problem);
    begin(viewer, collector, pid, shared_symbols, show_progress);
    return true;
}

bool gh_live_open_core(struct gh_viewer *viewer, const char *path, bool show_progress,
                       struct gh_view_error *error) {
    char *why = NULL;
    struct gh_core *core = gh_core_open(path, &why);
    struct gh_collector *collector = NULL;
    enum gh_inspect_error problem =
        core ? gh_collector_open_source(gh_core_source(core), &collector) : GH_INSPECT_OK;
    if (!collector) {
        gh_view_refuse(error, "%s: %s", path, why ? why : gh_inspect_error_names[problem].meaning);
        gh_core_close(core);
        free(why);
        return false;
    }
    const struct gh_core_facts *facts = gh_core_facts_of(gh_core_source(core));
    gh_collector_expect_root(collector, facts->root_address);
    begin(viewer, collector, facts->pid, NULL, show_progress);
    viewer->live->core = core;
    if (facts->signal != 0) {
        viewer->processes->ending = GH_ENDING_SIGNAL;
        viewer->processes->status = facts->signal;
    }
    return true;
}

struct gh_symbols *gh_live_symbols(const struct gh_live *live) {
    return live->symbols;
}

static void forget_stacks(struct gh_live *live) {
    for (size_t i = 0; i < live->stack_capacity; i++)
        free(live->stacks[i].frames);
    for (size_t i = 0; i < GH_CRASH_STACK_COUNT; i++) {
        free(live->crash_stacks[i].frames);
        live->crash_stacks[i] = (struct stack){0};
    }
    free(live->stacks);
    live->stacks = NULL;
    live->stack_capacity = 0;
}

void gh_live_close(struct gh_live *live) {
    forget_stacks(live);
    gh_python_frames_free(&live->python);
    gh_types_close(live->types);
    gh_symbols_close(live->own_symbols);
    gh_collector_close(live->collector);
    gh_core_close(live->core);
    free(live);
}

static size_t resolve_frame(struct gh_live *live, const struct gh_snapshot *snapshot, uint64_t frame,
                            const struct gh_frame *const **frames) {
    const struct gh_source *source = gh_collector_source(live->collector);
    if (gh_frame_is_python(frame)) {
        struct gh_script_frame place = gh_snapshot_script_frame(snapshot, frame);
        return gh_python_frames_resolve(&live->python, live->symbols, source->pid, &place, frames);
    }
    const struct gh_module *module = gh_snapshot_module(snapshot, frame);
    if (!module)
        return gh_symbols_resolve(live->symbols, source->pid, NULL, gh_frame_address(frame), frames);
    struct gh_symbol_module loaded = {.path = module->path,
                                      .start = module->start,
                                      .end = module->end,
                                      .bias = module->bias,
                                      .build_id = module->build_id,
                                      .build_id_bytes = module->build_id_bytes,
                                      .is_doubted = live->core && module->build_id_bytes == 0 &&
                                                    !gh_core_vouches_for(source, module->start)};
    return gh_symbols_resolve(live->symbols, source->pid, &loaded, gh_frame_address(frame), frames);
}

static size_t resolve_stack(struct gh_live *live, const struct gh_snapshot *snapshot, uint32_t site_id,
                            struct stack *stack, const struct gh_frame *const **frames) {
    uint64_t words[GH_MAX_FRAMES];
    size_t word_count = stack->count ? 0 : gh_snapshot_frames(snapshot, site_id, words), capacity = 0;
    for (size_t i = 0; i < word_count; i++) {
        const struct gh_frame *const *found;
        size_t count = resolve_frame(live, snapshot, words[i], &found);
        for (size_t j = 0; j < count; j++)
            *GH_APPEND(stack->frames, stack->count, capacity) = found[j];
    }
    *frames = stack->frames;
    return stack->count;
}

static size_t read_stack(struct gh_viewer *viewer, const struct gh_snapshot *snapshot, uint32_t site_id,
                         const struct gh_frame *const **frames) {
    struct gh_live *live = viewer->live;
    live->stacks = gh_grow(live->stacks, &live->stack_capacity, (size_t)site_id + 1, sizeof *live->stacks);
    return resolve_stack(live, snapshot, site_id, &live->stacks[site_id], frames);
}

static void read_crash(struct gh_viewer *viewer, const struct gh_snapshot *snapshot) {
    struct gh_stack stacks[GH_CRASH_STACK_COUNT];
    for (uint32_t i = 0; i < GH_CRASH_STACK_COUNT; i++)
        stacks[i].count = resolve_stack(viewer->live, snapshot, GH_CRASH_FIRST_STACK + i,
                                        &viewer->live->crash_stacks[i], &stacks[i].frames);
    gh_view_add_crash(&viewer->current, snapshot->crash, stacks);
}

static void add_tick(struct gh_timeline *timeline, const struct gh_snapshot *snapshot) {
    if (timeline->tick_count == MAX_TICKS) {
        timeline->tick_count = MAX_TICKS / 2;
        memmove(timeline->ticks, timeline->ticks + MAX_TICKS / 2, MAX_TICKS / 2 * sizeof *timeline->ticks);
    }
    gh_timeline_add_tick(timeline, gh_tick_of(snapshot, gh_or_zero(snapshot->uptime_ms)));
}

/* The last point is always the latest reading; it stays only if it is a whole gap after the one before. */
static void add_point(struct gh_live *live, struct gh_timeline *timeline,
                      const struct gh_snapshot *snapshot) {
    struct gh_history_point *points = timeline->history;
    size_t count = timeline->history_count;
    if (count >= 2 && points[count - 1].time_ms - points[count - 2].time_ms < live->history_gap_ms) {
        free(points[--timeline->history_count].live_bytes);
    } else if (count == GH_HISTORY_POINTS) {
        for (size_t i = 0; i < count; i += 2) {
            free(points[i + 1].live_bytes);
            points[i / 2] = points[i];
        }
        timeline->history_count /= 2;
        live->history_gap_ms = (points[count / 2 - 1].time_ms - points[0].time_ms) / (count / 2 - 1);
    }
    gh_timeline_add_point(timeline, snapshot, snapshot->uptime_ms, 0);
}

static void follow_process(struct gh_viewer *viewer, const struct gh_snapshot *snapshot) {
    struct gh_live *live = viewer->live;
    struct gh_view_process *process = viewer->processes;
    if (snapshot->image != live->image || !viewer->timeline.process) {
        forget_stacks(live);
        gh_timeline_clear(&viewer->timeline);
        viewer->timeline.process = process;
        live->image = snapshot->image;
        live->history_gap_ms = FIRST_HISTORY_GAP_MS;
        process->peak_bytes = 0;
    }
    memcpy(live->name, snapshot->name, sizeof live->name);
    memcpy(live->command, snapshot->command, sizeof live->command);
    process->last_ms = gh_or_zero(snapshot->uptime_ms);
    process->parent_pid = snapshot->parent_pid;
    process->high_water_bytes = snapshot->rss.high_water_bytes;
    process->peak_bytes = GH_MAX(process->peak_bytes, snapshot->rss.total_bytes);
    process->has_crash = snapshot->crash != NULL;
    process->unreadable =
        snapshot->books == GH_INSPECT_OK ? NULL : gh_inspect_error_names[snapshot->books].meaning;
}

const struct gh_view *gh_viewer_refresh(struct gh_viewer *viewer, bool deep, struct gh_view_error *error) {
    struct gh_live *live = viewer->live;
    if (!live)
        return gh_view_refuse(error, "%s is a recording, which cannot be refreshed", viewer->path);
    enum gh_depth depth = deep || live->core ? GH_DEPTH_DEEP : gh_collector_depth_due(live->collector);
    struct gh_snapshot *snapshot;
    enum gh_inspect_error problem = gh_collect(live->collector, depth, &snapshot);
    if (problem != GH_INSPECT_OK)
        return refuse(error, viewer->processes->pid, problem);

    gh_view_clear(&viewer->current);
    follow_process(viewer, snapshot);
    add_tick(&viewer->timeline, snapshot);
    if (snapshot->depth >= GH_DEPTH_SITES && !live->core)
        add_point(live, &viewer->timeline, snapshot);
    live->snapshot = snapshot;
    return gh_viewer_refill(viewer);
}

struct gh_collector *gh_viewer_collector(const struct gh_viewer *viewer) {
    return viewer->live->collector;
}

struct gh_snapshot *gh_viewer_snapshot(const struct gh_viewer *viewer) {
    return viewer->live->snapshot;
}

const struct gh_view *gh_viewer_refill(struct gh_viewer *viewer) {
    struct gh_live *live = viewer->live;
    const struct gh_snapshot *snapshot = live->snapshot;
    gh_view_clear(&viewer->current);
    gh_view_fill(&viewer->current, viewer, snapshot, read_stack);
    if (snapshot->crash)
        read_crash(viewer, snapshot);
    gh_symbols_end_progress(live->symbols);
    struct gh_view *view = &viewer->current.view;
    view->core = gh_core_facts_of(gh_collector_source(live->collector));
    json_t *miss_sites =
        snapshot->access ? gh_miss_sites_json(live->symbols, snapshot->access->misses, snapshot->pid) : NULL;
    view->working_set = gh_working_set_json(snapshot->access, miss_sites);
    json_decref(miss_sites);
    if (snapshot->depth == GH_DEPTH_DEEP)
        view->structs = gh_structs_json(live->types, snapshot->access, snapshot->pid);
    return view;
}
