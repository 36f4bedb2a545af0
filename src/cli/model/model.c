#include "cli/model/model.h"

const char *gh_problem_name(unsigned problem) {
    return problem < GH_INSPECT_ERROR_COUNT ? gh_inspect_error_names[problem].name : NULL;
}

static const char *part_name(unsigned part) {
    return part < GH_PART_COUNT ? gh_part_names[part].name : NULL;
}

#define NAME_OF(constant, name) [constant] = (name),
const char *const gh_crash_stack_names[GH_CRASH_STACK_COUNT] = {GH_CRASH_STACKS(NAME_OF)};

static const char *holder_kind_name(unsigned kind) {
    static const char *const names[] = {GH_HOLDER_KINDS(NAME_OF)};
    return kind < GH_COUNT_OF(names) ? names[kind] : NULL;
}

static const char *damage_kind_name(unsigned kind) {
    static const char *const names[] = {GH_DAMAGE_KINDS(NAME_OF)};
    return kind < GH_COUNT_OF(names) ? names[kind] : NULL;
}

struct gh_tick gh_tick_of(const struct gh_snapshot *snapshot, uint64_t time_ms) {
    return (struct gh_tick){.time_ms = time_ms,
                            .rss = snapshot->rss,
                            .swap_bytes = snapshot->swap_bytes,
                            .pss_bytes = snapshot->pss_bytes,
                            .private_bytes = snapshot->private_bytes,
                            .cgroup_bytes = snapshot->cgroup.current_bytes,
                            .threads_live = snapshot->threads_live,
                            .threads_seen = snapshot->threads_seen};
}

struct gh_service_tick gh_service_tick_of(const struct gh_snapshot *snapshot, uint64_t time_ms) {
    return (struct gh_service_tick){.time_ms = time_ms,
                                    .processes = 1,
                                    .pss_bytes = snapshot->pss_bytes,
                                    .rss_bytes = snapshot->rss.total_bytes,
                                    .cgroup = snapshot->cgroup};
}

// clang-format off

/* Rows for the struct that RECORD names. The arguments are the column, the member and the key. */
#define ROW(kind, column, member, path, ...) GH_FIELD(column, kind, RECORD, member, .key = (path), __VA_ARGS__)
#define FIGURE(column, member, path, ...) ROW(FIGURE, column, member, path, __VA_ARGS__)
#define SAME(member, ...) FIGURE(#member, member, #member, __VA_ARGS__)
#define STORED(member) FIGURE(#member, member, NULL, )
#define METRIC(name, text) .metric = (name), .help = (text)

#define PART(constant, name, label, meaning) FIGURE(name "_bytes", rss.parts[constant], "rss.parts." name, ),
#define RSS_DETAILS \
    FIGURE("heap_bytes", rss.heap_bytes, "rss.heap_bytes", ), \
    GH_PARTS(PART) \
    FIGURE("high_water_bytes", rss.high_water_bytes, "rss.high_water_bytes", \
           METRIC("rss_high_water_bytes", "The kernel's record of the highest resident memory.")), \
    FIGURE("huge_bytes", rss.huge_bytes, "rss.huge_bytes", ), \
    FIGURE("skew_bytes", rss.skew_bytes, "rss.skew_bytes", )

#define CGROUP(prefix, column, member, text) \
    FIGURE(column, cgroup.member, "cgroup." #member, METRIC(prefix "cgroup_" #member, text))
#define CGROUP_FIELDS(prefix) \
    CGROUP(prefix, "cgroup_limit_bytes", limit_bytes, "The nearest memory limit of the cgroup and its ancestors."), \
    CGROUP(prefix, "cgroup_bytes", current_bytes, "Memory charged to the cgroup that has that limit."), \
    CGROUP(prefix, "cgroup_anonymous_bytes", anonymous_bytes, "Of that charge, the memory of processes."), \
    CGROUP(prefix, "cgroup_page_cache_bytes", page_cache_bytes, "Of that charge, cached files."), \
    CGROUP(prefix, "cgroup_tmpfs_bytes", tmpfs_bytes, "Of that charge, tmpfs and shared memory."), \
    CGROUP(prefix, "cgroup_kernel_bytes", kernel_bytes, "Of that charge, the kernel's own memory."), \
    ROW(BOOL, "cgroup_throttles", cgroup.throttles, "cgroup.throttles", ), \
    FIGURE("cgroup_oom_kills", cgroup.oom_kills, "cgroup.oom_kills", \
           METRIC(prefix "cgroup_oom_kills_total", "Out-of-memory kills in the cgroup."))

#define RECORD gh_snapshot
#define BOOKS(column, member, path, ...) FIGURE(column, member, path, .of_library = true, __VA_ARGS__)
#define HEAP(member, ...) BOOKS(#member, heap.member, "heap." #member, __VA_ARGS__)
#define LARGE(member, ...) BOOKS("large_" #member, heap.large.member, "heap.large." #member, __VA_ARGS__)
#define UNMAPS(constant, name, meaning) \
    BOOKS("large_unmaps_" name, heap.large.unmaps[constant], "heap.large.unmaps." name, ),
const struct gh_model_field gh_snapshot_fields[] = {
    SAME(unix_ms, METRIC("snapshot_timestamp_seconds", "When the process was read.")),
    SAME(uptime_ms, ),
    SAME(busy_ms, ),
    SAME(deep_age_ms, ),
    SAME(sites_age_ms, ),
    STORED(took_us),
    STORED(page_bytes),
    ROW(LETTER, "state", state, NULL, ),
    ROW(NAME, "problem", books, NULL, .name_of = gh_problem_name),
    ROW(CHARS, "library_version", library_version, NULL, ),
    ROW(CHARS, "malloc_from", malloc_from, NULL, ),
    ROW(CHARS, "malloc_replaced", malloc_replaced, NULL, ),
    ROW(BOOL, "forked", is_forked, "forked", ),
    ROW(BOOL, "unsteady", is_unsteady, "unsteady", ),
    ROW(BOOL, "no_pagemap", lacks_pagemap, "no_pagemap", ),
    FIGURE("threads_live", threads_live, "threads.live", METRIC("threads", "Live threads.")),
    FIGURE("threads_seen", threads_seen, "threads.seen",
           METRIC("threads_seen_total", "Threads that the process has had.")),
    SAME(swap_bytes, METRIC("swap_bytes", "Memory in swap.")),
    SAME(pss_bytes, METRIC("pss_bytes", "Resident memory, with each shared page divided among its users.")),
    SAME(private_bytes, METRIC("private_bytes", "Resident memory that no other process maps.")),
    SAME(hugetlb_bytes, ),
    STORED(fork_shared_bytes),
    STORED(backed_mapped_bytes),
    CGROUP_FIELDS(""),
    FIGURE("rss_bytes", rss.total_bytes, "rss.total", METRIC("rss_bytes", "Resident memory.")),
    RSS_DETAILS,

    HEAP(live_bytes, METRIC("heap_live_bytes", "Requested bytes of live blocks, resident or not.")),
    HEAP(live_blocks, METRIC("heap_live_blocks", "Live blocks.")),
    HEAP(mapped_bytes, ),
    HEAP(lock_waits, ),
    HEAP(quarantined_bytes, ),
    HEAP(allowance_bytes, ),
    ROW(SIGNED, "release_interval_ms", heap.release_interval_ms, "heap.release_interval_ms", .of_library = true),
    BOOKS("heap_threads_live", heap.threads_live, NULL, ),
    BOOKS("heap_threads_seen", heap.threads_seen, NULL, ),

    LARGE(live_blocks, METRIC("large_live_blocks", "Live blocks that have a mapping of their own.")),
    LARGE(live_bytes, METRIC("large_live_bytes", "Live bytes in blocks that have a mapping of their own.")),
    LARGE(most_live_blocks, ),
    LARGE(allocations, ),
    LARGE(frees, ),
    LARGE(allocated_bytes, ),
    LARGE(freed_bytes, ),
    LARGE(largest_bytes, ),
    LARGE(cache_hits, METRIC("large_cache_hits_total", "Searches of that cache that found a mapping.")),
    LARGE(cache_lookups, METRIC("large_cache_lookups_total", "Searches of the cache of large mappings.")),
    LARGE(cache_max_count, ),
    LARGE(cache_max_entry_bytes, ),
    LARGE(unmaps_total, ),
    GH_UNMAP_REASONS(UNMAPS)

    BOOKS("depot_stacks", profile.depot_stacks, "stack_depot.stacks",
          METRIC("stack_depot_stacks", "Distinct stacks that the profiler has stored.")),
    BOOKS("depot_bytes", profile.depot_bytes, "stack_depot.bytes",
          METRIC("stack_depot_bytes", "Memory that those stacks take.")),
    BOOKS("depot_dropped", profile.depot_dropped, "stack_depot.dropped", ),
    BOOKS("sample_bytes", profile.sample_bytes, "sampling.sample_bytes", ),
    BOOKS("samples_dropped", profile.samples_dropped, "sampling.dropped", ),
    BOOKS("cold_idle_ms", profile.cold_idle_ms, "sampling.cold_idle_ms", ),
    ROW(CHARS, "python_unread", profile.python_unread, NULL, ),
    BOOKS("site_count", profile.site_count, NULL, ),
    {0},
};
#undef RECORD

#define RECORD gh_class_snapshot
#define SKIPS(constant, name, meaning) FIGURE("skipped_" name, releases_skipped[constant], "releases_skipped." name, ),
const struct gh_model_field gh_class_fields[] = {
    FIGURE("size_bytes", size_bytes, "size", ),
    ROW(BOOL, "is_runs", is_runs, "is_runs", ),
    SAME(live_blocks, ),
    SAME(live_bytes, ),
    SAME(popped, ),
    SAME(pushed, ),
    SAME(total_blocks, ),
    SAME(mapped_bytes, ),
    SAME(resident_bytes, ),
    SAME(pinned_bytes, ),
    SAME(retained_bytes, ),
    SAME(releases_attempted, METRIC("heap_releases_attempted_total", "Attempts to give free pages back to the kernel.")),
    GH_SKIP_REASONS(SKIPS)
    SAME(released_bytes, METRIC("heap_released_bytes_total", "Free pages given back to the kernel.")),
    SAME(last_released_bytes, ),
    SAME(last_release_ms_ago, ),
    STORED(region),
    STORED(latest_pushed_bytes),
    {0},
};
#undef RECORD

#define RECORD gh_cached_mapping
const struct gh_model_field gh_cached_mapping_fields[] = {
    STORED(address),
    SAME(bytes, ),
    SAME(freed_ms_ago, ),
    ROW(BOOL, "released", released, "released", ),
    {0},
};
#undef RECORD

#define RECORD gh_site
const struct gh_model_field gh_site_fields[] = {
    ROW(INT, "site_id", id, "id", ),
    SAME(live_bytes, ),
    SAME(live_blocks, ),
    SAME(live_samples, ),
    SAME(allocated_bytes, ),
    SAME(allocated_blocks, ),
    FIGURE("allocated_samples", allocated_samples, "samples", ),
    SAME(pinned_bytes, ),
    SAME(cold_bytes, ),
    SAME(inherited_bytes, ),
    SAME(resident_bytes, ),
    SAME(pss_bytes, ),
    ROW(BOOL, "is_mapping", is_mapping, NULL, ),
    {0},
};
#undef RECORD

#define RECORD gh_mapping_row
const struct gh_model_field gh_mapping_row_fields[] = {
    ROW(NAME, "part", part, NULL, .name_of = part_name),
    ROW(CHARS, "name", name, NULL, ),
    FIGURE("site_id", site_id, "site", ),
    SAME(address, ),
    SAME(pieces, ),
    SAME(mapped_bytes, ),
    SAME(resident_bytes, ),
    {0},
};
#undef RECORD

#define RECORD gh_tick
const struct gh_model_field gh_tick_fields[] = {
    STORED(time_ms),
    FIGURE("rss_bytes", rss.total_bytes, NULL, ),
    RSS_DETAILS,
    STORED(swap_bytes),
    STORED(pss_bytes),
    STORED(private_bytes),
    STORED(cgroup_bytes),
    STORED(threads_live),
    STORED(threads_seen),
    {0},
};
#undef RECORD

#define RECORD gh_service_tick
const struct gh_model_field gh_service_tick_fields[] = {
    SAME(time_ms, ),
    SAME(processes, METRIC("service_processes", "Running processes of the service.")),
    SAME(unread_processes, METRIC("service_unread_processes", "Of those, the ones that its sums lack.")),
    SAME(pss_bytes, METRIC("service_pss_bytes", "Resident memory of the service, with each page counted once.")),
    SAME(rss_bytes, ),
    CGROUP_FIELDS("service_"),
    {0},
};
#undef RECORD

#define SAME_AS(kind, member, ...) ROW(kind, #member, member, #member, __VA_ARGS__)

#define RECORD gh_leaks
const struct gh_model_field gh_leaks_fields[] = {
    SAME(lost_bytes, ),
    SAME(lost_blocks, ),
    SAME(dropped_bytes, ),
    SAME(dropped_blocks, ),
    SAME(reachable_bytes, ),
    SAME(reachable_blocks, ),
    SAME(dead_stack_bytes, ),
    SAME(interior_bytes, ),
    SAME(paused_ms, ),
    SAME(took_ms, ),
    SAME_AS(TEXT, incomplete, ),
    SAME_AS(TEXT, why_paused, ),
    {0},
};
#undef RECORD

#define RECORD gh_lost_group
const struct gh_model_field gh_lost_group_fields[] = {
    FIGURE("site_id", site_id, "site", ),
    FIGURE("block_bytes", block_bytes, "size", ),
    SAME_AS(TEXT, type, ),
    SAME(bytes, ),
    SAME(blocks, ),
    SAME(dropped_bytes, ),
    SAME(dropped_blocks, ),
    {0},
};
#undef RECORD

#define RECORD gh_holder
const struct gh_model_field gh_holder_fields[] = {
    ROW(INT, "depth", depth, NULL, ),
    SAME_AS(TEXT, name, ),
    SAME_AS(NAME, kind, .name_of = holder_kind_name),
    SAME(bytes, ),
    SAME(blocks, ),
    FIGURE("site_id", site_id, "site", ),
    {0},
};
#undef RECORD

#define RECORD gh_scanned_site
const struct gh_model_field gh_scanned_site_fields[] = {
    ROW(INT, "site_id", site_id, NULL, ),
    STORED(lost_bytes),
    STORED(lost_blocks),
    STORED(holder),
    STORED(held_bytes),
    {0},
};
#undef RECORD

#define RECORD gh_damage
const struct gh_model_field gh_damage_fields[] = {
    SAME(checked_blocks, ),
    SAME(damaged_blocks, ),
    SAME_AS(TEXT, incomplete, ),
    {0},
};
#undef RECORD

#define RECORD gh_damaged_block
const struct gh_model_field gh_damaged_block_fields[] = {
    SAME_AS(NAME, kind, .name_of = damage_kind_name),
    SAME(address, ),
    FIGURE("size_bytes", size_bytes, "size", ),
    FIGURE("site_id", site_id, "site", ),
    {0},
};
#undef RECORD

#define RECORD gh_crash
#define BLOCK(name, role) \
    FIGURE(name "_address", blocks[role].address, name ".address", ), \
    FIGURE(name "_bytes", blocks[role].size_bytes, name ".size", ), \
    ROW(BOOL, name "_live", blocks[role].is_live, name ".live", ), \
    ROW(BOOL, name "_damaged", blocks[role].is_damaged, name ".damaged", )
const struct gh_model_field gh_crash_fields[] = {
    SAME_AS(CHARS, kind, ),
    SAME_AS(CHARS, how, ),
    SAME_AS(CHARS, call, ),
    SAME_AS(CHARS, what, ),
    SAME_AS(CHARS, advice, ),
    SAME(address, ),
    SAME(thread, ),
    BLOCK("block", GH_VICTIM),
    BLOCK("before", GH_BEFORE),
    BLOCK("after", GH_AFTER),
    BLOCK("culprit", GH_CULPRIT),
    {0},
};
#undef RECORD

// clang-format on
