/* A collector's life, and the attempts that it takes to get a whole reading. */
#include "base/clock.h"
#include "base/sys.h"
#include "inspect/collector_state.h"
#include "inspect/steadiness.h"

#include <time.h>

enum { ATTEMPTS = 4, SITES_PERIOD_MS = 1000, DEEP_PERIOD_MS = 1000, DEEP_COST_FACTOR = 20 };
enum { MOST_THREADS_LOST = 64 };

enum gh_inspect_error gh_collector_open_source(const struct gh_source *source,
                                               struct gh_collector **collector) {
    struct gh_buffer memory = {0};
    *collector = NULL;
    if (!gh_buffer_resize(&memory, sizeof(struct gh_collector)))
        return GH_INSPECT_NO_MEMORY;
    struct gh_collector *made = memory.data;
    made->memory = memory;
    made->source = *source;
    made->source.facts = source->facts ? source->facts : &gh_proc_facts;
    made->heap.source = made->profile.source = &made->source;
    made->census.reader = &made->heap;
    made->census.residency = &made->residency;
    made->census.pins = &made->pins;
    made->census.heap = &made->snapshot.heap;
    gh_begin_image(made);
    enum gh_inspect_error error = made->source.facts->process(&made->process, &made->source, &made->lines);
    if (error) {
        gh_collector_close(made);
        return error;
    }
    gh_collector_find_cgroup(made);
    *collector = made;
    return GH_INSPECT_OK;
}

enum gh_inspect_error gh_collector_open(int pid, struct gh_collector **collector) {
    struct gh_source source;
    *collector = NULL;
    gh_source_of_process(&source, pid);
    return pid > 0 ? gh_collector_open_source(&source, collector) : GH_INSPECT_DEAD;
}

enum gh_inspect_error gh_collector_open_self(const struct gh_root *root, struct gh_collector **collector) {
    struct gh_source source;
    gh_source_of_self(&source);
    enum gh_inspect_error error = gh_collector_open_source(&source, collector);
    if (!error)
        (*collector)->root_address = (uintptr_t)root;
    return error;
}

void gh_collector_close(struct gh_collector *collector) {
    if (!collector)
        return;
    gh_threads_free(&collector->threads);
    gh_mappings_free(&collector->mappings);
    gh_mappings_free(&collector->exact);
    gh_buffer_free(&collector->claims);
    gh_pins_free(&collector->pins);
    gh_heap_reader_free(&collector->heap);
    gh_profile_reader_free(&collector->profile);
    gh_region_reader_free(&collector->regions);
    gh_access_reader_close(&collector->access);
    struct gh_buffer memory = collector->memory;
    gh_buffer_free(&memory);
}

void gh_collector_expect_root(struct gh_collector *collector, uintptr_t address) {
    collector->root_address = address;
}

void gh_collector_set_partner(struct gh_collector *collector, struct gh_partner *partner) {
    collector->partner = partner;
}

void gh_collector_allow_recount(struct gh_collector *collector, bool is_allowed) {
    collector->may_recount = is_allowed;
}

void gh_collector_limit_stacks(struct gh_collector *collector) {
    collector->profile.most_stacks = GH_MOST_KEPT_STACKS;
}

static void count_threads(struct gh_collector *collector) {
    uint64_t helpers = 0;
    for (size_t i = 0; i < GH_HELPER_THREADS && !collector->snapshot.books; i++)
        helpers += collector->root.helper_threads[i] != 0;
    gh_threads_count(&collector->threads, collector->process.threads, helpers, &collector->snapshot);
}

static void conclude(struct gh_collector *collector, uint64_t began_ns) {
    struct gh_snapshot *snapshot = &collector->snapshot;
    count_threads(collector);
    uint64_t now_ms = gh_now_ms();
    snapshot->monotonic_ms = now_ms;
    snapshot->took_us = (gh_now_ns() - began_ns) / 1000;
    if (!snapshot->books && snapshot->depth >= GH_DEPTH_SITES)
        collector->sites_ms = now_ms;
    if (!snapshot->books && snapshot->depth == GH_DEPTH_DEEP) {
        collector->deep_ms = now_ms;
        collector->deep_cost_ms = snapshot->took_us / 1000;
    }
    snapshot->sites_age_ms = collector->sites_ms ? now_ms - collector->sites_ms : GH_UNMEASURED;
    snapshot->deep_age_ms = collector->deep_ms ? now_ms - collector->deep_ms : GH_UNMEASURED;
    if (collector->source.facts->amend)
        collector->source.facts->amend(&collector->source, snapshot);
}

/* In the middle of an exec, a program cannot be said to lack the library. True if it is to be read again. */
static bool wait_for_start(struct gh_collector *collector, bool was_in_exec, int attempt) {
    enum gh_inspect_error *books = &collector->snapshot.books;
    if (collector->source.is_self || collector->source.is_core)
        return false;
    if (*books == GH_INSPECT_NO_LIBRARY && (was_in_exec || collector->is_in_exec))
        *books = GH_INSPECT_NOT_STARTED;
    if (*books != GH_INSPECT_NOT_STARTED || attempt + 1 == ATTEMPTS)
        return false;
    GH_SYSCALL(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000L << 2 * attempt}, NULL);
    return true;
}

enum gh_inspect_error gh_collect(struct gh_collector *collector, enum gh_depth depth,
                                 struct gh_snapshot **snapshot) {
    uint64_t began_ns = gh_now_ns();
    bool seemed_corrupt = false;
    int threads_lost = 0;
    uint64_t large_blocks = UINT64_MAX;
    *snapshot = NULL;
    enum gh_inspect_error error = gh_follow_process(collector);
    for (int attempt = 0; !error && attempt < ATTEMPTS; attempt++) {
        uint64_t image = collector->snapshot.image;
        int task = collector->source.task;
        bool was_in_exec = collector->is_in_exec;
        enum gh_inspect_error failure = gh_take_reading(collector, &depth);
        /* A process that ended or ran another program meanwhile left a reading that is cut short. */
        error = gh_follow_process(collector);
        /* So did the end of the thread that it was read through. Those of a pool end one after another. */
        bool has_lost_thread = task != collector->source.task;
        if (has_lost_thread && ++threads_lost < MOST_THREADS_LOST)
            attempt--;
        if (error || image != collector->snapshot.image || has_lost_thread)
            continue;
        if (failure && failure != GH_INSPECT_DEAD)
            return failure;
        if (failure || gh_mappings_count(&collector->mappings) == 0)
            continue;
        /* Books that an exec is just replacing look damaged too, but not twice. */
        if (collector->snapshot.books == GH_INSPECT_CORRUPT && !seemed_corrupt) {
            seemed_corrupt = true;
            continue;
        }
        if (wait_for_start(collector, was_in_exec, attempt))
            continue;
        bool is_unsteady = gh_missed_large_blocks(&collector->snapshot, &large_blocks);
        if (is_unsteady && attempt + 2 < ATTEMPTS)
            continue;
        gh_mark_if_unsteady(&collector->snapshot, is_unsteady);
        conclude(collector, began_ns);
        *snapshot = &collector->snapshot;
        return GH_INSPECT_OK;
    }
    return error ? error : GH_INSPECT_NOT_STARTED;
}

enum gh_depth gh_collector_depth_due(const struct gh_collector *collector) {
    uint64_t now_ms = gh_now_ms();
    uint64_t deep_period_ms = GH_MAX((uint64_t)DEEP_PERIOD_MS, collector->deep_cost_ms * DEEP_COST_FACTOR);
    if (!collector->snapshot.lacks_pagemap &&
        (collector->deep_ms == 0 || now_ms - collector->deep_ms >= deep_period_ms))
        return GH_DEPTH_DEEP;
    return now_ms - collector->sites_ms >= SITES_PERIOD_MS ? GH_DEPTH_SITES : GH_DEPTH_TICK;
}

struct gh_cgroup gh_collector_cgroup(struct gh_collector *collector) {
    return gh_cgroup_read(&collector->cgroup, &collector->source, &collector->cgroup_lines);
}

const struct gh_source *gh_collector_source(const struct gh_collector *collector) {
    return &collector->source;
}

const struct gh_mappings *gh_collector_mappings(const struct gh_collector *collector) {
    return &collector->mappings;
}

uintptr_t gh_collector_root_address(const struct gh_collector *collector) {
    return collector->has_root ? collector->root_address : 0;
}
