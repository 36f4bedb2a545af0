#include "cli/recorder/stacks.h"

#include "base/clock.h"
#include "cli/common/memory.h"

#include <pthread.h>
#include <sys/queue.h>

enum { BATCH_SITES = 512 };

/* Consecutive sites of one program, with copies of all that it takes to resolve them. */
struct batch {
    STAILQ_ENTRY(batch) link;
    uint64_t process_id;
    pid_t pid;
    struct gh_module *modules;
    size_t module_count;
    size_t first_site, site_count;
    /* Where each site's addresses end. Once resolved, where its frames end. */
    size_t ends[BATCH_SITES];
    uint64_t *addresses;
    const struct gh_frame **frames;
};
STAILQ_HEAD(batch_queue, batch);

struct gh_stacks {
    pthread_mutex_t symbols_lock;
    struct gh_symbols *symbols;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct batch_queue waiting, done;
    size_t unresolved_sites;
    bool closing;

    pthread_t worker;
    bool has_worker;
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
    free(batch->modules);
    free(batch->addresses);
    free(batch->frames);
    free(batch);
}

static void resolve_batch(struct gh_stacks *stacks, struct batch *batch) {
    size_t frame_count = 0, frame_capacity = 0, at = 0;
    pthread_mutex_lock(&stacks->symbols_lock);
    for (size_t site = 0; site < batch->site_count; site++) {
        for (; at < batch->ends[site]; at++) {
            uint32_t number = gh_frame_module(batch->addresses[at]);
            bool has_module = number != 0 && number <= batch->module_count;
            struct gh_symbol_module module = {0};
            if (has_module)
                module = describe(&batch->modules[number - 1]);
            const struct gh_frame *const *frames = NULL;
            size_t count = gh_symbols_resolve(stacks->symbols, batch->pid, has_module ? &module : NULL,
                                              gh_frame_address(batch->addresses[at]), &frames);
            for (size_t i = 0; i < count; i++)
                *GH_APPEND(batch->frames, frame_count, frame_capacity) = frames[i];
        }
        batch->ends[site] = frame_count;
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
    STAILQ_INSERT_TAIL(&stacks->done, batch, link);
    stacks->unresolved_sites -= batch->site_count;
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

struct gh_stacks *gh_stacks_open(void) {
    struct gh_stacks *stacks = xmalloc(sizeof *stacks);
    *stacks = (struct gh_stacks){.symbols_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .symbols = gh_symbols_open(false),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&stacks->waiting);
    STAILQ_INIT(&stacks->done);
    return stacks;
}

void gh_stacks_close(struct gh_stacks *stacks) {
    pthread_mutex_lock(&stacks->lock);
    bool is_busy = stacks->unresolved_sites != 0 || !STAILQ_EMPTY(&stacks->done);
    stacks->closing = true;
    pthread_cond_broadcast(&stacks->changed);
    pthread_mutex_unlock(&stacks->lock);
    /* The user would not wait for the worker, so it ends with the process. */
    if (is_busy)
        return;
    if (stacks->has_worker)
        pthread_join(stacks->worker, NULL);
    gh_symbols_close(stacks->symbols);
    free(stacks);
}

static struct batch *make_batch(const struct gh_snapshot *snapshot, size_t first_site) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    struct batch *batch = xcalloc(1, sizeof *batch);
    batch->pid = snapshot->pid;
    batch->first_site = first_site;
    batch->site_count = GH_MIN(profile->site_count - first_site, (size_t)BATCH_SITES);
    batch->module_count = profile->module_count;
    batch->modules = xcalloc(batch->module_count, sizeof *batch->modules);
    for (size_t i = 0; i < batch->module_count; i++) {
        batch->modules[i] = profile->modules[i];
        batch->modules[i].path = xstrdup(profile->modules[i].path);
    }
    size_t count = 0, capacity = 0;
    for (size_t site = 0; site < batch->site_count; site++) {
        batch->addresses = gh_grow(batch->addresses, &capacity, count + GH_MAX_FRAMES, sizeof(uint64_t));
        count += gh_snapshot_frames(snapshot, (uint32_t)(first_site + site), batch->addresses + count);
        batch->ends[site] = count;
    }
    return batch;
}

/* Opens the files while the process lives. If the worker is busy they are opened later, which works unless
 * the process has gone and the file was deleted or in another namespace. */
static void hold_modules(struct gh_stacks *stacks, const struct gh_snapshot *snapshot, size_t *held) {
    if (*held >= snapshot->profile.module_count || pthread_mutex_trylock(&stacks->symbols_lock) != 0)
        return;
    for (; *held < snapshot->profile.module_count; (*held)++) {
        struct gh_symbol_module module = describe(&snapshot->profile.modules[*held]);
        gh_symbols_hold(stacks->symbols, snapshot->pid, &module);
    }
    pthread_mutex_unlock(&stacks->symbols_lock);
}

void gh_stacks_add(struct gh_stacks *stacks, uint64_t process_id, const struct gh_snapshot *snapshot,
                   struct gh_stacks_progress *progress) {
    hold_modules(stacks, snapshot, &progress->modules);
    while (progress->sites < snapshot->profile.site_count) {
        struct batch *batch = make_batch(snapshot, progress->sites);
        batch->process_id = process_id;
        progress->sites += batch->site_count;
        if (!stacks->has_worker)
            stacks->has_worker = pthread_create(&stacks->worker, NULL, work, stacks) == 0;
        pthread_mutex_lock(&stacks->lock);
        STAILQ_INSERT_TAIL(&stacks->waiting, batch, link);
        stacks->unresolved_sites += batch->site_count;
        pthread_cond_broadcast(&stacks->changed);
        if (!stacks->has_worker)
            resolve_next(stacks);
        pthread_mutex_unlock(&stacks->lock);
    }
}

static void store_batch(struct gh_writer *writer, const struct batch *batch) {
    size_t start = 0;
    for (size_t site = 0; site < batch->site_count; start = batch->ends[site++]) {
        if (batch->ends[site] > start)
            gh_writer_add_stack(writer, batch->process_id, (uint32_t)(batch->first_site + site),
                                batch->frames + start, batch->ends[site] - start);
    }
}

size_t gh_stacks_store(struct gh_stacks *stacks, struct gh_writer *writer, uint64_t wait_ms) {
    uint64_t until_ms = gh_now_ms() + wait_ms;
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000 * 1000000)};
    pthread_mutex_lock(&stacks->lock);
    while (wait_ms != 0 && stacks->unresolved_sites != 0 &&
           pthread_cond_clockwait(&stacks->changed, &stacks->lock, CLOCK_MONOTONIC, &until) == 0) {
    }
    size_t remaining = stacks->unresolved_sites;
    struct batch *batch = STAILQ_FIRST(&stacks->done);
    STAILQ_INIT(&stacks->done);
    pthread_mutex_unlock(&stacks->lock);
    while (batch != NULL) {
        struct batch *next = STAILQ_NEXT(batch, link);
        store_batch(writer, batch);
        free_batch(batch);
        batch = next;
    }
    return remaining;
}
