/* The order of a reading. The slow things come first, and all counters last, so that they are of one moment:
 *
 *   the root, the heap's lists, smaps, the lists again, residency and slot states, counters and threads */
#include "inspect/inspect.h"

#include "base/clock.h"
#include "base/sys.h"
#include "inspect/access_snapshot.h"
#include "inspect/census.h"
#include "inspect/crash_reader.h"
#include "inspect/facts.h"
#include "inspect/locate.h"
#include "inspect/parts.h"
#include "inspect/profile_reader.h"
#include "inspect/region_reader.h"
#include "inspect/steadiness.h"
#include "inspect/threads.h"

#include <errno.h>
#include <string.h>
#include <time.h>

enum { ATTEMPTS = 4, SITES_PERIOD_MS = 1000, DEEP_PERIOD_MS = 1000, DEEP_COST_FACTOR = 20 };
enum { MOST_THREADS_LOST = 64 };

struct gh_collector {
    struct gh_buffer memory; /* that it is in */
    struct gh_source source;
    struct gh_process process;
    uintptr_t root_address;
    uint64_t searched_code; /* the fingerprint at the last search that found no root */
    struct gh_root root;
    bool has_root, is_in_exec;
    uint64_t sites_ms, deep_ms, deep_cost_ms; /* 0 before the first such reading */

    struct gh_snapshot snapshot;
    struct gh_cgroup_place cgroup;
    struct gh_lines cgroup_lines;
    bool has_read_cgroup; /* in this reading, or another thread is at it */
    struct gh_threads threads;
    struct gh_mappings mappings;
    struct gh_buffer claims;
    struct gh_pins pins;
    struct gh_heap_reader heap;
    struct gh_profile_reader profile;
    struct gh_region_reader regions;
    struct gh_access_reader access;
    struct gh_lines lines;
    struct gh_residency residency;
    struct gh_census census;
    enum gh_inspect_error census_error;
    struct gh_partner *partner;
    struct gh_crash_reader crash;
};

static void forget_books(struct gh_collector *collector) {
    gh_heap_snapshot_clear(&collector->snapshot.heap);
    gh_profile_snapshot_clear(&collector->snapshot.profile);
    gh_profile_reader_free(&collector->profile);
    gh_pins_free(&collector->pins);
    collector->snapshot.mapping_row_count = 0;
    gh_access_reader_close(&collector->access);
    collector->snapshot.access = NULL;
    collector->sites_ms = collector->deep_ms = 0;
}

static void begin_image(struct gh_collector *collector) {
    forget_books(collector);
    gh_threads_free(&collector->threads);
    collector->snapshot.crash = NULL;
    collector->snapshot.image++;
    collector->root_address = 0;
    collector->searched_code = 0;
    collector->has_root = false;
    collector->root.loaded_ns = 0;
}

static void find_cgroup(struct gh_collector *collector) {
    if (collector->source.facts->find_cgroup)
        collector->source.facts->find_cgroup(&collector->cgroup, &collector->source,
                                             &collector->cgroup_lines);
}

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
    begin_image(made);
    enum gh_inspect_error error = made->source.facts->process(&made->process, &made->source, &made->lines);
    if (error) {
        gh_collector_close(made);
        return error;
    }
    find_cgroup(made);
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

void gh_collector_limit_stacks(struct gh_collector *collector) {
    collector->profile.most_stacks = GH_MOST_KEPT_STACKS;
}

static enum gh_inspect_error explain(struct gh_collector *collector, long error) {
    return error ? collector->source.facts->explain(&collector->source, &collector->lines, error)
                 : GH_INSPECT_OK;
}

static enum gh_inspect_error follow_process(struct gh_collector *collector) {
    struct gh_process now;
    const struct gh_process *before = &collector->process;
    enum gh_inspect_error error =
        collector->source.facts->process(&now, &collector->source, &collector->lines);
    if (error || now.started_ticks != before->started_ticks)
        return error ? error : GH_INSPECT_DEAD;
    /* The kernel shows no stack address in the middle of an exec, or to a reader without permission. */
    collector->is_in_exec = now.stack_start == 0 || now.code_start == 0;
    if (now.stack_start == 0) {
        now.code_start = before->code_start;
        now.stack_start = before->stack_start;
    }
    if (!collector->source.is_self && before->stack_start != 0 &&
        (now.code_start != before->code_start || now.stack_start != before->stack_start))
        begin_image(collector);
    collector->process = now;
    return GH_INSPECT_OK;
}

static enum gh_inspect_error search_for_root(struct gh_collector *collector) {
    int error =
        collector->source.facts->mappings(&collector->mappings, &collector->source, &collector->lines, false);
    if (error)
        return explain(collector, error);
    uint64_t code = gh_code_fingerprint(&collector->mappings);
    long address =
        code == collector->searched_code ? 0 : gh_locate_root(&collector->source, &collector->mappings);
    if (address < 0)
        return explain(collector, address);
    collector->root_address = (uintptr_t)address;
    collector->searched_code = address == 0 ? code : 0;
    if (address == 0 && !collector->source.is_core && gh_is_being_loaded(&collector->mappings))
        return GH_INSPECT_NOT_STARTED;
    return address == 0 ? GH_INSPECT_NO_LIBRARY : GH_INSPECT_OK;
}

static enum gh_inspect_error read_root(struct gh_collector *collector) {
    struct gh_root root;
    struct gh_piece piece = {collector->root_address, &root, sizeof root};
    long result = collector->source.read(&collector->source, &piece, 1);
    if (result < 0 && result != -EFAULT)
        return explain(collector, result);
    if (result != 1 || root.magic != GH_ROOT_MAGIC) {
        /* The loader maps the library's data a moment after its note. */
        const struct gh_mapping *mapping = gh_mapping_at(&collector->mappings, collector->root_address);
        return result == 1 && mapping && mapping->writable ? GH_INSPECT_CORRUPT : GH_INSPECT_NOT_STARTED;
    }
    root.version[sizeof root.version - 1] = '\0';
    gh_format(collector->snapshot.library_version, GH_NAME_TEXT, "%s", root.version);
    if (root.layout != GH_LAYOUT_STAMP)
        return GH_INSPECT_OTHER_VERSION;
    if (collector->root.loaded_ns != 0 && collector->root.loaded_ns != root.loaded_ns) {
        begin_image(collector);
        collector->root_address = piece.address;
    }
    collector->root = root;
    gh_format(collector->snapshot.malloc_from, GH_NAME_TEXT, "%.*s", GH_ROOT_FILE_TEXT, root.malloc_from);
    gh_format(collector->snapshot.malloc_replaced, GH_NAME_TEXT, "%.*s", GH_ROOT_FILE_TEXT,
              root.malloc_replaced);
    collector->heap.address = (uintptr_t)root.heap;
    collector->profile.address = (uintptr_t)root.profile;
    return GH_INSPECT_OK;
}

static enum gh_inspect_error find_root(struct gh_collector *collector) {
    collector->snapshot.library_version[0] = '\0';
    collector->snapshot.malloc_from[0] = collector->snapshot.malloc_replaced[0] = '\0';
    if (collector->root_address != 0) {
        enum gh_inspect_error error = read_root(collector);
        if (!error || collector->source.is_self)
            return error;
    }
    enum gh_inspect_error error = search_for_root(collector);
    return error ? error : read_root(collector);
}

/* Done before smaps and again after it. Otherwise a large block that comes or goes meanwhile would show as
 * memory of the program's own. */
static enum gh_inspect_error claim_library(struct gh_collector *collector) {
    enum gh_inspect_error error = gh_heap_read_lists(&collector->heap);
    if (!error)
        error = gh_profile_read_counters(&collector->profile, &collector->snapshot.profile);
    /* Until the loader has relocated the library, the root's pointers lead nowhere. */
    if (error)
        return error == GH_INSPECT_CORRUPT && collector->root.loaded_ns == 0 ? GH_INSPECT_NOT_STARTED : error;
    struct gh_profile_range shadow[GH_ACCESS_RANGES];
    uintptr_t access = (uintptr_t)collector->root.access;
    size_t shadow_count = access ? gh_access_ranges(&collector->source, access, shadow, GH_ACCESS_RANGES) : 0;
    bool has_room = gh_claim_heap(&collector->claims, &collector->heap) &&
                    gh_claim_ranges(&collector->claims, collector->profile.books.ranges, GH_PROFILE_RANGES,
                                    GH_PART_PROFILER) &&
                    gh_claim_ranges(&collector->claims, shadow, shadow_count, GH_PART_SHADOW);
    return has_room ? GH_INSPECT_OK : GH_INSPECT_NO_MEMORY;
}

/* Without the books, `address` is 0. */
static bool name_mappings(struct gh_collector *collector, uintptr_t address) {
    return gh_regions_read(&collector->regions, &collector->source, address,
                           collector->profile.books.generation) &&
           gh_regions_charge(&collector->regions, &collector->claims, &collector->residency,
                             &collector->snapshot);
}

static void take_census(void *argument) {
    struct gh_collector *collector = argument;
    collector->census_error = gh_pins_read(&collector->pins, &collector->source, collector->profile.address,
                                           collector->profile.books.shards)
                                  ? gh_census_take(&collector->census)
                                  : GH_INSPECT_NO_MEMORY;
}

/* Of two threads, the one that is free first does it. */
static void read_cgroup(struct gh_collector *collector) {
    if (__atomic_exchange_n(&collector->has_read_cgroup, true, __ATOMIC_RELAXED))
        return;
    find_cgroup(collector);
    collector->snapshot.cgroup = gh_collector_cgroup(collector);
}

static void work_beside_smaps(void *collector) {
    take_census(collector);
    read_cgroup(collector);
}

/* Only the scan tells what is resident without smaps. */
static bool begin_census(struct gh_collector *collector) {
    if (collector->source.facts->residency(&collector->residency, &collector->source, &collector->mappings))
        return false;
    if (collector->residency.method == GH_RESIDENCY_SCAN)
        collector->partner->begin(collector->partner, work_beside_smaps, collector);
    else
        gh_residency_close(&collector->residency);
    return collector->residency.method == GH_RESIDENCY_SCAN;
}

/* A deep reading has had its census. */
static enum gh_inspect_error read_figures(struct gh_collector *collector, enum gh_depth depth) {
    struct gh_snapshot *snapshot = &collector->snapshot;
    bool is_deep = depth == GH_DEPTH_DEEP;
    enum gh_inspect_error error = is_deep ? collector->census_error : GH_INSPECT_OK;
    /* The shadow is left out of cores. */
    if (!error && collector->root.access && !collector->source.is_core)
        snapshot->access =
            gh_access_read(&collector->access, &collector->source, (uintptr_t)collector->root.access, depth);
    if (!error)
        error = gh_heap_read_counters(&collector->heap, &snapshot->heap, is_deep);
    if (!error)
        error = gh_profile_read_counters(&collector->profile, &snapshot->profile);
    if (!error && depth >= GH_DEPTH_SITES)
        error = gh_profile_read_sites(&collector->profile, &collector->mappings, &snapshot->profile);
    if (!error && is_deep && !gh_pins_charge(&collector->pins, &snapshot->heap, &snapshot->profile))
        error = GH_INSPECT_NO_MEMORY;
    if (error || depth < GH_DEPTH_SITES)
        return error;
    gh_pins_set_resident(&collector->pins, &snapshot->profile);
    return name_mappings(collector, (uintptr_t)collector->root.mappings) ? GH_INSPECT_OK
                                                                         : GH_INSPECT_NO_MEMORY;
}

static uint64_t split_mappings(struct gh_collector *collector) {
    gh_claims_settle(&collector->claims);
    if (collector->residency.method != GH_RESIDENCY_MINCORE || collector->source.is_self)
        gh_claim_stacks(&collector->claims, &collector->source, &collector->residency,
                        &collector->threads.ids);
    return gh_split_mappings(&collector->claims, &collector->source, &collector->residency,
                             &collector->snapshot.rss);
}

/* Lowers `*depth` to what the kernel allows. */
static enum gh_inspect_error read_memory(struct gh_collector *collector, enum gh_depth *depth) {
    struct gh_snapshot *snapshot = &collector->snapshot;
    collector->claims.used_bytes = 0;
    collector->has_read_cgroup = false;
    enum gh_inspect_error books = find_root(collector);
    collector->has_root = books == GH_INSPECT_OK;
    if (!books && !snapshot->crash && *depth >= GH_DEPTH_SITES && !collector->source.is_self)
        snapshot->crash =
            gh_crash_read(&collector->crash, &collector->source, (uintptr_t)collector->root.misuse);
    if (!books)
        books = claim_library(collector);
    bool has_census = !books && *depth == GH_DEPTH_DEEP && collector->partner &&
                      collector->process.threads == 1 && begin_census(collector);
    int error =
        collector->source.facts->mappings(&collector->mappings, &collector->source, &collector->lines, true);
    if (has_census) {
        read_cgroup(collector);
        collector->partner->finish(collector->partner);
        gh_residency_close(&collector->residency);
    }
    if (error)
        return explain(collector, error);
    if (!books)
        books = claim_library(collector);

    error =
        collector->source.facts->residency(&collector->residency, &collector->source, &collector->mappings);
    if (error && !books)
        books = explain(collector, error);
    snapshot->lacks_pagemap = collector->residency.method == GH_RESIDENCY_SHARES;
    if (snapshot->lacks_pagemap && *depth == GH_DEPTH_DEEP)
        *depth = GH_DEPTH_SITES;
    gh_threads_list(&collector->threads, &collector->source, &collector->lines);
    uint64_t kernel_bytes = 0;
    if (!books) {
        kernel_bytes = split_mappings(collector);
        if (*depth == GH_DEPTH_DEEP && !has_census)
            take_census(collector);
        books = read_figures(collector, *depth);
    }
    if (books) {
        forget_books(collector);
        collector->claims.used_bytes = 0;
        kernel_bytes = split_mappings(collector);
        name_mappings(collector, 0);
    }
    gh_residency_close(&collector->residency);
    snapshot->books = books;
    gh_add_up_parts(snapshot, *depth == GH_DEPTH_DEEP ? collector->census.parts : NULL, kernel_bytes);
    return GH_INSPECT_OK;
}

static void describe(struct gh_collector *collector, enum gh_depth depth) {
    struct gh_snapshot *snapshot = &collector->snapshot;
    snapshot->depth = depth;
    snapshot->page_bytes = gh_page_bytes();
    gh_copy_totals(snapshot, &collector->mappings);
    collector->source.facts->describe(&collector->process, &collector->source, &collector->lines, snapshot);
    read_cgroup(collector);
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
    enum gh_inspect_error error = follow_process(collector);
    for (int attempt = 0; !error && attempt < ATTEMPTS; attempt++) {
        uint64_t image = collector->snapshot.image;
        int task = collector->source.task;
        bool was_in_exec = collector->is_in_exec;
        enum gh_inspect_error failure = read_memory(collector, &depth);
        if (!failure)
            describe(collector, depth);
        /* A process that ended or ran another program meanwhile left a reading that is cut short. */
        error = follow_process(collector);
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
