/* The order of a reading. The slow things come first, and all counters last, so that they are of one moment:
 *
 *   the root, the heap's lists, smaps, the lists again, residency and slot states, counters and threads */
#include "base/sys.h"
#include "inspect/collector_state.h"
#include "inspect/parts.h"
#include "inspect/recount.h"

void gh_collector_find_cgroup(struct gh_collector *collector) {
    if (collector->source.facts->find_cgroup)
        collector->source.facts->find_cgroup(&collector->cgroup, &collector->source,
                                             &collector->cgroup_lines);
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
    gh_collector_find_cgroup(collector);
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

/* Only smaps tells the library's buffers from the program's memory. */
static bool has_no_scratch(const struct gh_collector *collector) {
    uint64_t count = 0;
    return gh_source_read(&collector->source, (uintptr_t)collector->root.buffer_count, &count,
                          sizeof count) &&
           count == 0;
}

static int measure_mappings(struct gh_collector *collector) {
    struct gh_source *source = &collector->source;
    if (collector->may_recount && collector->has_root && collector->residency.method == GH_RESIDENCY_SCAN &&
        has_no_scratch(collector) &&
        gh_recount(&collector->mappings, &collector->exact, source, &collector->lines))
        return 0;
    int error = source->facts->mappings(&collector->mappings, source, &collector->lines, true);
    if (!error && !source->is_self)
        gh_recount_keep(&collector->exact, &collector->mappings);
    return error;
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

static void describe(struct gh_collector *collector, enum gh_depth depth) {
    struct gh_snapshot *snapshot = &collector->snapshot;
    snapshot->depth = depth;
    snapshot->page_bytes = gh_page_bytes();
    gh_copy_totals(snapshot, &collector->mappings);
    collector->source.facts->describe(&collector->process, &collector->source, &collector->lines, snapshot);
    read_cgroup(collector);
}

enum gh_inspect_error gh_take_reading(struct gh_collector *collector, enum gh_depth *depth) {
    struct gh_snapshot *snapshot = &collector->snapshot;
    collector->claims.used_bytes = 0;
    collector->has_read_cgroup = false;
    enum gh_inspect_error books = gh_find_root(collector);
    collector->has_root = books == GH_INSPECT_OK;
    if (!books && !snapshot->crash && *depth >= GH_DEPTH_SITES && !collector->source.is_self)
        snapshot->crash =
            gh_crash_read(&collector->crash, &collector->source, (uintptr_t)collector->root.misuse);
    if (!books)
        books = claim_library(collector);
    bool has_census = !books && *depth == GH_DEPTH_DEEP && collector->partner &&
                      collector->process.threads == 1 && begin_census(collector);
    int error = measure_mappings(collector);
    if (has_census) {
        read_cgroup(collector);
        collector->partner->finish(collector->partner);
        gh_residency_close(&collector->residency);
    }
    if (error)
        return gh_collector_explain(collector, error);
    if (!books)
        books = claim_library(collector);

    error =
        collector->source.facts->residency(&collector->residency, &collector->source, &collector->mappings);
    if (error && !books)
        books = gh_collector_explain(collector, error);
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
        gh_forget_books(collector);
        collector->claims.used_bytes = 0;
        kernel_bytes = split_mappings(collector);
        name_mappings(collector, 0);
    }
    gh_residency_close(&collector->residency);
    snapshot->books = books;
    gh_add_up_parts(snapshot, *depth == GH_DEPTH_DEEP ? collector->census.parts : NULL, kernel_bytes);
    describe(collector, *depth);
    return GH_INSPECT_OK;
}
