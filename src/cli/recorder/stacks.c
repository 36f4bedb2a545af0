#include "cli/recorder/stacks.h"

#include "base/clock.h"
#include "cli/common/memory.h"
#include "cli/symbols/python_frames.h"

#include <pthread.h>
#include <sys/queue.h>

enum { BATCH_SITES = 512, MOST_QUEUED_SITES = 1 << 19, STORE_MS = 50, TIDY_MS = 1000 };
enum { BATCH_FRAMES = BATCH_SITES * GH_MAX_FRAMES };
_Static_assert(BATCH_FRAMES <= UINT16_MAX + 1, "an index of a place has 16 bits");

/* A return address, which most stacks of a batch share with others. */
struct place {
    uint64_t address;
    struct gh_script_frame script;        /* of a Python frame, with its own texts */
    const struct gh_frame *const *frames; /* this and the next once it is resolved */
    size_t frame_count;
};

/* Sites of one program, with copies of all that it takes to resolve them. One without sites
 * stands for a tidying of the symbols, which so comes after all that was asked before it. */
struct batch {
    STAILQ_ENTRY(batch) link;
    uint64_t process_id;
    pid_t pid;
    struct gh_module *modules;
    size_t module_count;
    uint32_t site_ids[BATCH_SITES];
    size_t site_count;
    struct place *places;
    size_t place_count;
    uint16_t *stacks;           /* indexes of places, one stack after another */
    uint32_t ends[BATCH_SITES]; /* of each site's */
    struct gh_crash *crash;     /* if the stacks are those of a crash, and not of sites */
    char name[GH_NAME_TEXT];
};
STAILQ_HEAD(batch_queue, batch);

struct gh_stacks {
    pthread_mutex_t symbols_lock;
    struct gh_symbols *symbols;
    struct gh_python_frames python;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct batch_queue waiting, done;
    bool closing, is_tidying;

    gh_crash_listener *tell_crash;
    pthread_t worker;
    bool has_worker;
    size_t queued_sites; /* that are not yet written */
    uint64_t tidied_ms;
};

static struct gh_symbol_module describe(const struct gh_module *module) {
    return (struct gh_symbol_module){.path = module->path,
                                     .start = module->start,
                                     .end = module->end,
                                     .bias = module->bias,
                                     .build_id = module->build_id,
                                     .build_id_bytes = module->build_id_bytes};
}

static void free_batch(struct batch *batch) {
    for (size_t i = 0; i < batch->module_count; i++)
        free((void *)batch->modules[i].path);
    for (size_t i = 0; i < batch->place_count; i++) {
        free((void *)batch->places[i].script.function);
        free((void *)batch->places[i].script.file);
    }
    free(batch->crash);
    free(batch->modules);
    free(batch->places);
    free(batch->stacks);
    free(batch);
}

static void resolve_batch(struct gh_stacks *stacks, struct batch *batch) {
    pthread_mutex_lock(&stacks->symbols_lock);
    if (batch->site_count == 0)
        gh_symbols_tidy(stacks->symbols);
    for (size_t i = 0; i < batch->place_count; i++) {
        struct place *place = &batch->places[i];
        if (gh_frame_is_python(place->address)) {
            place->frame_count = gh_python_frames_resolve(&stacks->python, stacks->symbols, batch->pid,
                                                          &place->script, &place->frames);
            continue;
        }
        uint32_t number = gh_frame_module(place->address);
        bool has_module = number != 0 && number <= batch->module_count;
        struct gh_symbol_module module = {0};
        if (has_module)
            module = describe(&batch->modules[number - 1]);
        place->frame_count = gh_symbols_resolve(stacks->symbols, batch->pid, has_module ? &module : NULL,
                                                gh_frame_address(place->address), &place->frames);
    }
    pthread_mutex_unlock(&stacks->symbols_lock);
}

/* Called with the lock held, which it gives up meanwhile. */
static void resolve_next(struct gh_stacks *stacks) {
    struct batch *batch = STAILQ_FIRST(&stacks->waiting);
    STAILQ_REMOVE_HEAD(&stacks->waiting, link);
    pthread_mutex_unlock(&stacks->lock);
    resolve_batch(stacks, batch);
    pthread_mutex_lock(&stacks->lock);
    if (batch->site_count != 0) {
        STAILQ_INSERT_TAIL(&stacks->done, batch, link);
    } else {
        stacks->is_tidying = false;
        free_batch(batch);
    }
    pthread_cond_broadcast(&stacks->changed);
}

static void *work(void *argument) {
    struct gh_stacks *stacks = argument;
    pthread_mutex_lock(&stacks->lock);
    while (!stacks->closing) {
        if (STAILQ_EMPTY(&stacks->waiting))
            pthread_cond_wait(&stacks->changed, &stacks->lock);
        else
            resolve_next(stacks);
    }
    pthread_mutex_unlock(&stacks->lock);
    return NULL;
}

struct gh_stacks *gh_stacks_open(gh_crash_listener *tell_crash) {
    struct gh_stacks *stacks = xmalloc(sizeof *stacks);
    *stacks = (struct gh_stacks){.symbols_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .symbols = gh_symbols_open(false),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER,
                                 .tell_crash = tell_crash,
                                 .tidied_ms = gh_now_ms()};
    gh_symbols_spare_libc(stacks->symbols);
    STAILQ_INIT(&stacks->waiting);
    STAILQ_INIT(&stacks->done);
    return stacks;
}

static void dismiss_worker(struct gh_stacks *stacks) {
    pthread_mutex_lock(&stacks->lock);
    stacks->closing = true;
    pthread_cond_broadcast(&stacks->changed);
    pthread_mutex_unlock(&stacks->lock);
}

void gh_stacks_close(struct gh_stacks *stacks) {
    dismiss_worker(stacks);
    /* The user would not wait for the worker, so it ends with the process. */
    if (stacks->queued_sites != 0)
        return;
    if (stacks->has_worker)
        pthread_join(stacks->worker, NULL);
    if (!STAILQ_EMPTY(&stacks->waiting))
        free_batch(STAILQ_FIRST(&stacks->waiting));
    gh_python_frames_free(&stacks->python);
    gh_symbols_close(stacks->symbols);
    free(stacks);
}

/* Replaces each address by the index of its place. */
static void index_places(struct batch *batch, const uint64_t *addresses, size_t count) {
    size_t slot_count = 2, capacity = 0;
    while (slot_count < 2 * count)
        slot_count *= 2;
    uint32_t *slots = xcalloc(slot_count, sizeof *slots); /* an index plus 1 */
    batch->stacks = xcalloc(count, sizeof *batch->stacks);
    for (size_t i = 0; i < count; i++) {
        size_t at = (gh_spread(addresses[i]) >> 32) % slot_count;
        while (slots[at] != 0 && batch->places[slots[at] - 1].address != addresses[i])
            at = (at + 1) % slot_count;
        if (slots[at] == 0) {
            *GH_APPEND(batch->places, batch->place_count, capacity) = (struct place){.address = addresses[i]};
            slots[at] = (uint32_t)batch->place_count;
        }
        batch->stacks[i] = (uint16_t)(slots[at] - 1);
    }
    free(slots);
}

static void copy_script_frames(struct batch *batch, const struct gh_snapshot *snapshot) {
    for (size_t i = 0; i < batch->place_count; i++) {
        struct place *place = &batch->places[i];
        if (gh_frame_is_python(place->address))
            place->script = gh_snapshot_script_frame(snapshot, place->address);
        if (place->script.function) {
            place->script.function = xstrdup(place->script.function);
            place->script.file = xstrdup(place->script.file);
        }
    }
}

static struct batch *make_batch(const struct gh_snapshot *snapshot, const uint32_t *site_ids,
                                size_t site_count) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    struct batch *batch = xcalloc(1, sizeof *batch);
    batch->pid = snapshot->pid;
    memcpy(batch->site_ids, site_ids, site_count * sizeof *site_ids);
    batch->site_count = site_count;
    batch->module_count = profile->module_count;
    batch->modules = xcalloc(batch->module_count, sizeof *batch->modules);
    for (size_t i = 0; i < batch->module_count; i++) {
        batch->modules[i] = profile->modules[i];
        batch->modules[i].path = xstrdup(profile->modules[i].path);
    }
    uint64_t *addresses = xmalloc(batch->site_count * GH_MAX_FRAMES * sizeof *addresses);
    size_t count = 0;
    for (size_t site = 0; site < batch->site_count; site++) {
        count += gh_snapshot_frames(snapshot, site_ids[site], addresses + count);
        batch->ends[site] = (uint32_t)count;
    }
    index_places(batch, addresses, count);
    copy_script_frames(batch, snapshot);
    free(addresses);
    return batch;
}

/* Opens the files while the process lives. If the worker is busy they are opened later, which works unless
 * the process has gone and the file was deleted or in another namespace. */
void gh_stacks_hold_modules(struct gh_stacks *stacks, const struct gh_snapshot *snapshot,
                            struct gh_stacks_progress *progress) {
    size_t *held = &progress->modules;
    if (*held >= snapshot->profile.module_count || pthread_mutex_trylock(&stacks->symbols_lock) != 0)
        return;
    for (; *held < snapshot->profile.module_count; (*held)++) {
        struct gh_symbol_module module = describe(&snapshot->profile.modules[*held]);
        gh_symbols_hold(stacks->symbols, snapshot->pid, &module);
    }
    pthread_mutex_unlock(&stacks->symbols_lock);
}

static void enqueue(struct gh_stacks *stacks, struct batch *batch) {
    if (!stacks->has_worker)
        stacks->has_worker = pthread_create(&stacks->worker, NULL, work, stacks) == 0;
    stacks->queued_sites += batch->site_count;
    pthread_mutex_lock(&stacks->lock);
    if (batch->crash != NULL)
        STAILQ_INSERT_HEAD(&stacks->waiting, batch, link);
    else
        STAILQ_INSERT_TAIL(&stacks->waiting, batch, link);
    stacks->is_tidying |= batch->site_count == 0;
    pthread_cond_broadcast(&stacks->changed);
    if (!stacks->has_worker)
        resolve_next(stacks);
    pthread_mutex_unlock(&stacks->lock);
}

/* To free. A mapping may have a site that has no sample. */
static uint32_t *take_new_sites(const struct gh_snapshot *snapshot, struct gh_stacks_progress *progress,
                                size_t *count) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    bool *is_mapped = xcalloc(profile->site_count + 1, sizeof *is_mapped);
    for (size_t i = 0; i < snapshot->mapping_row_count; i++)
        is_mapped[GH_MIN(snapshot->mapping_rows[i].site_id, (uint64_t)profile->site_count)] = true;
    progress->has_site =
        gh_grow(progress->has_site, &progress->site_capacity, profile->site_count, sizeof(bool));
    uint32_t *ids = NULL;
    size_t capacity = 0;
    for (uint32_t id = 0; id < profile->site_count; id++) {
        const struct gh_site *site = &profile->sites[id];
        if (!progress->has_site[id] &&
            (site->allocated_samples != 0 || site->live_samples != 0 || is_mapped[id])) {
            progress->has_site[id] = true;
            *GH_APPEND(ids, *count, capacity) = id;
        }
    }
    free(is_mapped);
    return ids;
}

void gh_stacks_add(struct gh_stacks *stacks, struct gh_writer *writer, uint64_t process_id,
                   const struct gh_snapshot *snapshot, struct gh_stacks_progress *progress) {
    if (snapshot->crash != NULL && !progress->has_crash) {
        uint32_t crash_ids[GH_CRASH_STACK_COUNT];
        for (uint32_t i = 0; i < GH_CRASH_STACK_COUNT; i++)
            crash_ids[i] = GH_CRASH_FIRST_STACK + i;
        struct batch *batch = make_batch(snapshot, crash_ids, GH_CRASH_STACK_COUNT);
        batch->process_id = process_id;
        batch->crash = xmemdup(snapshot->crash, sizeof *batch->crash, sizeof *batch->crash);
        memcpy(batch->name, snapshot->name, sizeof batch->name);
        progress->has_crash = true;
        enqueue(stacks, batch);
    }
    size_t count = 0;
    uint32_t *ids = take_new_sites(snapshot, progress, &count);
    for (size_t first = 0; first < count; first += BATCH_SITES) {
        while (stacks->queued_sites >= MOST_QUEUED_SITES)
            gh_stacks_store(stacks, writer, STORE_MS);
        struct batch *batch = make_batch(snapshot, ids + first, GH_MIN(count - first, (size_t)BATCH_SITES));
        batch->process_id = process_id;
        enqueue(stacks, batch);
    }
    free(ids);
}

void gh_stacks_tidy(struct gh_stacks *stacks) {
    pthread_mutex_lock(&stacks->lock);
    bool is_tidying = stacks->is_tidying;
    pthread_mutex_unlock(&stacks->lock);
    if (is_tidying)
        stacks->tidied_ms = gh_now_ms();
    if (gh_now_ms() < stacks->tidied_ms + TIDY_MS)
        return;
    stacks->tidied_ms = gh_now_ms();
    enqueue(stacks, xcalloc(1, sizeof(struct batch)));
}

static void store_batch(const struct gh_stacks *stacks, struct gh_writer *writer, const struct batch *batch) {
    struct gh_stack told[GH_CRASH_STACK_COUNT] = {0};
    const struct gh_frame **frames = NULL;
    size_t capacity = 0, at = 0;
    for (size_t site = 0; site < batch->site_count; site++) {
        size_t count = 0;
        for (; at < batch->ends[site]; at++) {
            const struct place *place = &batch->places[batch->stacks[at]];
            for (size_t i = 0; i < place->frame_count; i++)
                *GH_APPEND(frames, count, capacity) = place->frames[i];
        }
        if (count != 0)
            gh_writer_add_stack(writer, batch->process_id, batch->site_ids[site], frames, count);
        if (count != 0 && batch->crash != NULL)
            told[site] =
                (struct gh_stack){xmemdup(frames, count * sizeof *frames, count * sizeof *frames), count};
    }
    if (batch->crash != NULL && stacks->tell_crash != NULL)
        stacks->tell_crash(batch->name, batch->pid, batch->crash, told);
    for (size_t i = 0; i < GH_CRASH_STACK_COUNT; i++)
        free((void *)told[i].frames);
    free(frames);
}

/* NULL if none is resolved by then. */
static struct batch *take_done(struct gh_stacks *stacks, uint64_t until_ms) {
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000 * 1000000)};
    pthread_mutex_lock(&stacks->lock);
    while (STAILQ_EMPTY(&stacks->done) && gh_now_ms() < until_ms &&
           pthread_cond_clockwait(&stacks->changed, &stacks->lock, CLOCK_MONOTONIC, &until) == 0) {
    }
    struct batch *batch = STAILQ_FIRST(&stacks->done);
    if (batch != NULL)
        STAILQ_REMOVE_HEAD(&stacks->done, link);
    pthread_mutex_unlock(&stacks->lock);
    return batch;
}

static void update_frame(void *writer, const struct gh_frame *frame) {
    gh_writer_update_frame(writer, frame);
}

bool gh_stacks_finish(struct gh_stacks *stacks, struct gh_writer *writer) {
    if (stacks->queued_sites != 0)
        return false;
    dismiss_worker(stacks);
    pthread_mutex_lock(&stacks->symbols_lock);
    gh_symbols_read_maps(stacks->symbols, true);
    gh_symbols_rename(stacks->symbols, update_frame, writer);
    pthread_mutex_unlock(&stacks->symbols_lock);
    return true;
}

size_t gh_stacks_store(struct gh_stacks *stacks, struct gh_writer *writer, uint64_t wait_ms) {
    uint64_t began_ms = gh_now_ms();
    while (stacks->queued_sites != 0 && gh_now_ms() - began_ms < GH_MAX(wait_ms, (uint64_t)STORE_MS)) {
        struct batch *batch = take_done(stacks, began_ms + wait_ms);
        if (batch == NULL)
            break;
        store_batch(stacks, writer, batch);
        stacks->queued_sites -= batch->site_count;
        free_batch(batch);
    }
    if (pthread_mutex_trylock(&stacks->symbols_lock) == 0) {
        gh_symbols_rename(stacks->symbols, update_frame, writer);
        pthread_mutex_unlock(&stacks->symbols_lock);
    }
    return stacks->queued_sites;
}
