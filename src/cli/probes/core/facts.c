/* What the collector asks of a process besides its bytes, and what a core cannot tell it. */
#include "cli/probes/core/state.h"

#include <errno.h>

static enum gh_inspect_error give_process(struct gh_process *process, struct gh_source *source,
                                          struct gh_lines *lines) {
    (void)lines;
    const struct gh_core *core = source->context;
    *process = (struct gh_process){.parent_pid = core->parent_pid, .threads = core->facts.thread_count};
    return GH_INSPECT_OK;
}

static void describe(const struct gh_process *process, const struct gh_source *source, struct gh_lines *lines,
                     struct gh_snapshot *snapshot) {
    (void)lines;
    const struct gh_core *core = source->context;
    snapshot->pid = core->facts.pid;
    snapshot->parent_pid = process->parent_pid;
    snapshot->state = core->facts.is_from_gcore ? 't' : 'X';
    snapshot->unix_ms = (uint64_t)core->written.tv_sec * 1000 + (uint64_t)core->written.tv_nsec / 1000000;
    memcpy(snapshot->name, core->name, sizeof core->name);
    memcpy(snapshot->command, core->command, sizeof core->command);
}

static bool give_threads(const struct gh_source *source, struct gh_lines *lines, struct gh_buffer *ids) {
    (void)lines;
    const struct gh_core_facts *facts = gh_core_facts_of(source);
    if (!gh_buffer_resize(ids, facts->thread_count * sizeof(uint64_t)))
        return false;
    for (size_t i = 0; i < facts->thread_count; i++)
        ((uint64_t *)ids->data)[i] = (uint32_t)facts->threads[i].id;
    gh_buffer_sort(ids, sizeof(uint64_t));
    return true;
}

static bool holds(const struct gh_core_segment *segment, uint64_t address) {
    return address != 0 && address >= segment->start && address < segment->end;
}

/* Each mapping that can be used counts as resident, which ranks the rows by their length. */
static bool add_mapping(struct gh_mappings *mappings, const struct gh_core *core,
                        const struct gh_core_segment *segment) {
    const struct gh_core_file *file = segment->file ? &core->files[segment->file - 1] : NULL;
    const char *name = file                                ? file->path
                       : holds(segment, core->first_stack) ? "[stack]"
                       : holds(segment, core->vdso)        ? "[vdso]"
                                                           : "";
    bool is_shared = file && gh_mapping_kind_of(name, true) == GH_MAPPING_SHARED_MEMORY;
    struct gh_mapping mapping = {.start = segment->start,
                                 .end = segment->end,
                                 .offset = segment->file_offset,
                                 .inode = segment->file,
                                 .resident_bytes = segment->flags ? segment->end - segment->start : 0,
                                 .kind = gh_mapping_kind_of(name, is_shared),
                                 .readable = segment->flags & PF_R,
                                 .writable = segment->flags & PF_W,
                                 .executable = segment->flags & PF_X,
                                 .shared = is_shared};
    return gh_mappings_add(mappings, &mapping, name);
}

static int give_mappings(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines,
                         bool with_sizes) {
    (void)lines, (void)with_sizes;
    const struct gh_core *core = source->context;
    bool has_room = gh_mappings_begin(mappings);
    for (size_t i = 0; has_room && i < core->segment_count; i++)
        has_room = add_mapping(mappings, core, &core->segments[i]);
    gh_mappings_end(mappings);
    return has_room ? 0 : -ENOMEM;
}

static int give_residency(struct gh_residency *residency, const struct gh_source *source,
                          struct gh_mappings *mappings) {
    (void)source;
    static struct gh_resident_range everything = {0, UINT64_C(1) << 63};
    static const struct gh_buffer ranges = {.data = &everything, .used_bytes = sizeof everything};
    gh_residency_of_ranges(residency, &ranges, mappings);
    return 0;
}

static enum gh_inspect_error explain(const struct gh_source *source, struct gh_lines *lines, long error) {
    (void)source, (void)lines;
    return error == -ENOMEM ? GH_INSPECT_NO_MEMORY : GH_INSPECT_NOT_IN_CORE;
}

/* The times in the books are by a clock that the core does not have. */
static void forget_heap_figures(struct gh_heap_snapshot *heap) {
    for (struct gh_class_snapshot *figures = heap->classes; figures < heap->classes + heap->class_count;
         figures++)
        figures->resident_bytes = figures->pinned_bytes = figures->retained_bytes =
            figures->last_release_ms_ago = GH_UNMEASURED;
    for (size_t i = 0; i < heap->large.cache_count; i++)
        heap->large.cache[i].freed_ms_ago = GH_UNMEASURED;
}

static enum gh_inspect_error why_no_books(const struct gh_core *core, enum gh_inspect_error seeming) {
    if (core->is_foreign)
        return GH_INSPECT_OTHER_MACHINE;
    if (core->has_other_layout)
        return GH_INSPECT_OTHER_VERSION;
    bool may_lack_root = !core->facts.root_address && !core->lists_files;
    for (size_t i = 0; i < core->file_count && !core->facts.root_address; i++)
        may_lack_root |= strncmp(lbasename(core->files[i].path), "libglassheap", strlen("libglassheap")) == 0;
    return seeming != GH_INSPECT_NO_MEMORY && (core->has_missed || may_lack_root) ? GH_INSPECT_NOT_IN_CORE
                                                                                  : seeming;
}

static void amend(const struct gh_source *source, struct gh_snapshot *snapshot) {
    struct gh_core *core = source->context;
    struct gh_rss *rss = &snapshot->rss;
    snapshot->books = snapshot->books ? why_no_books(core, snapshot->books) : GH_INSPECT_OK;
    rss->total_bytes = rss->heap_bytes = rss->high_water_bytes = rss->huge_bytes = rss->skew_bytes =
        GH_UNMEASURED;
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        rss->parts[part] = GH_UNMEASURED;
    snapshot->swap_bytes = snapshot->pss_bytes = snapshot->private_bytes = snapshot->fork_shared_bytes =
        snapshot->hugetlb_bytes = snapshot->uptime_ms = snapshot->busy_ms = GH_UNMEASURED;
    if (core->facts.thread_count == 0)
        snapshot->threads_live = snapshot->threads_seen = GH_UNMEASURED;
    forget_heap_figures(&snapshot->heap);
    gh_core_explain_fault(core, snapshot);
    for (size_t id = 0; id < snapshot->profile.site_count; id++) {
        struct gh_site *site = &snapshot->profile.sites[id];
        site->resident_bytes = site->pss_bytes = site->pinned_bytes = GH_UNMEASURED;
    }
    for (size_t i = 0; i < snapshot->mapping_row_count; i++)
        snapshot->mapping_rows[i].resident_bytes = GH_UNMEASURED;
    /* Without their names, or without the books, the mappings would be filed under the wrong parts. */
    if (!core->lists_files || (snapshot->books && snapshot->books != GH_INSPECT_NO_LIBRARY))
        snapshot->mapping_row_count = 0;
    if (!core->lists_files)
        snapshot->backed_mapped_bytes = GH_UNMEASURED;
}

const struct gh_facts gh_facts_of_cores = {.process = give_process,
                                           .describe = describe,
                                           .threads = give_threads,
                                           .mappings = give_mappings,
                                           .residency = give_residency,
                                           .explain = explain,
                                           .amend = amend};
