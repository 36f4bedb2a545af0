/* The order of a scan. Only the first line needs the process's bytes, so it runs on before any file is
 * opened:
 *
 *   the list of blocks, their edges, the words of the roots
 *   the roots' names, dominators, lost blocks, holders */
#include "cli/probes/graph/scan.h"

#include "base/clock.h"
#include "cli/common/memory.h"
#include "cli/common/words.h"
#include "cli/probes/graph/result.h"

const char *gh_scan_keep(struct gh_scan *scan, char *text) {
    *GH_APPEND(scan->texts, scan->text_count, scan->text_capacity) = text;
    return text;
}

/* ---- Sites ---- */

static int by_site(const void *left, const void *right) {
    const struct gh_scanned_site *a = left, *b = right;
    return (a->site_id > b->site_id) - (a->site_id < b->site_id);
}

struct gh_scanned_site *gh_scan_site(struct gh_scan *scan, uint32_t site_id) {
    return bsearch(&(struct gh_scanned_site){.site_id = site_id}, scan->leaks.sites, scan->leaks.site_count,
                   sizeof *scan->leaks.sites, by_site);
}

/* A site that is newer than the snapshot has no stack there, so its samples count as plain blocks. */
static void list_sites(struct gh_leaks *leaks, struct gh_block_list *list,
                       const struct gh_snapshot *snapshot) {
    struct gh_bits seen = {0};
    size_t kept = 0, capacity = 0;
    gh_bits_reserve(&seen, snapshot->profile.site_count);
    for (size_t i = 0; i < list->sample_count; i++)
        if (list->samples[i].site_id < snapshot->profile.site_count) {
            gh_bits_add(&seen, list->samples[i].site_id);
            list->samples[kept++] = list->samples[i];
        }
    list->sample_count = kept;
    for (uint32_t id = 0; id < snapshot->profile.site_count; id++)
        if (gh_bits_has(&seen, id))
            *GH_APPEND(leaks->sites, leaks->site_count, capacity) =
                (struct gh_scanned_site){.site_id = id, .holder = GH_UNMEASURED};
    gh_bits_free(&seen);
}

/* ---- Classes ---- */

/* make_shared puts the object in a block whose class has the object's as its first template argument. */
static char *plain_class(char *name, bool is_inner) {
    static const char *const wrappers[] = {"std::_Sp_counted_ptr_inplace<",
                                           "std::__1::__shared_ptr_emplace<"};
    for (size_t i = 0; i < GH_COUNT_OF(wrappers); i++) {
        if (strncmp(name, wrappers[i], strlen(wrappers[i])) != 0)
            continue;
        const char *start = name + strlen(wrappers[i]), *end = start;
        for (int depth = 0; *end && (depth > 0 || *end != ','); end++)
            depth += (*end == '<' || *end == '(') - (*end == '>' || *end == ')');
        char *inner = xasprintf("%.*s (make_shared)", (int)(end - start), start);
        free(name);
        return inner;
    }
    return is_inner ? reconcat(name, name, " (within a larger block)", NULL) : name;
}

static const char **name_classes(struct gh_scan *scan, const struct gh_graph *graph,
                                 struct gh_modules *modules) {
    const char **classes = (const char **)xcalloc(graph->type_count + 1, sizeof *classes);
    for (size_t i = 0; i < graph->type_count; i++) {
        char *name = gh_modules_class(modules, graph->types[i].vtable);
        classes[i + 1] = name ? gh_scan_keep(scan, plain_class(name, graph->types[i].is_inner)) : NULL;
    }
    return classes;
}

/* ---- What could not be read ---- */

static const struct gh_core_gap *gap_in(const struct gh_core_facts *core, uint64_t start, uint64_t end) {
    const struct gh_core_gap *gap = gh_core_gap_from(core, start);
    return gap && gap->start < end && start < end ? gap : NULL;
}

/* Under lost blocks, and under the library's records of the others, a gap hides no pointer that matters. */
static const struct gh_core_gap *gap_that_matters(const struct gh_still *still,
                                                  const struct gh_dominators *found) {
    const struct gh_block_list *list = &still->blocks;
    for (size_t i = 0; i < still->core->gap_count; i++) {
        const struct gh_core_gap *gap = &still->core->gaps[i];
        const struct gh_range *own = gh_range_from(list->own, list->own_count, gap->start);
        if (!own || own->start > gap->start || own->end < gap->end)
            return gap;
    }
    const struct gh_core_gap *gap = NULL;
    for (struct gh_block_walk walk = {0}; still->core->gap_count > 0 && !gap && gh_walk_on(list, &walk);)
        if (gh_bits_has(&found->reached, walk.node))
            gap = gap_in(still->core, walk.block.address, walk.block.address + walk.block.size_bytes);
    return gap;
}

static char *why_incomplete(const struct gh_still *still, const struct gh_dominators *found) {
    const struct gh_core_gap *gap = still->core ? gap_that_matters(still, found) : NULL;
    const struct gh_range *unlisted = still->blocks.unlisted_count > 0 ? still->blocks.unlisted : NULL;
    if (!gap && unlisted && still->core && still->core->gap_count > 0)
        gap = still->core->gaps;
    if (gap)
        return xasprintf("memory that may hold pointers is missing, because %s", gh_gap_reason(gap->cause));
    if (still->core && still->core->lacks_threads)
        return xstrdup("the core's notes are cut or damaged, so the registers of some threads are missing");
    if (unlisted)
        return xstrdup("the allocator's books of a part of the heap cannot be read");
    if (still->blocks.is_in_change)
        return xstrdup(
            "a thread held the lock of the large blocks, so one of them may be missing; try again");
    return NULL;
}

/* What was reached is reachable, but what was not may be so too. If that is nothing, the totals stand. */
static void withdraw_losses(struct gh_leaks *leaks, bool knows_all_blocks) {
    if (leaks->lost_blocks == 0 && knows_all_blocks)
        return;
    leaks->lost_bytes = leaks->lost_blocks = leaks->dropped_bytes = leaks->dropped_blocks = GH_UNMEASURED;
    leaks->reachable_bytes = leaks->reachable_blocks = GH_UNMEASURED;
    leaks->dead_stack_bytes = leaks->interior_bytes = GH_UNMEASURED;
    leaks->group_count = 0;
    for (size_t i = 0; i < leaks->site_count; i++)
        leaks->sites[i].lost_bytes = leaks->sites[i].lost_blocks = GH_UNMEASURED;
}

/* ---- The scan ---- */

static char *read_graph(struct gh_still *still, struct gh_graph *graph, struct gh_roots *roots,
                        const struct gh_snapshot *snapshot) {
    gh_stacks_find(&roots->stacks, still, snapshot->pid);
    bool fits = gh_graph_read_blocks(graph, still, &roots->stacks);
    if (fits)
        gh_roots_read(roots, graph, still, snapshot);
    if (!gh_still_let_go(still))
        return xstrdup("it ended while it was read, or its copy was killed; try again");
    return fits && !graph->is_too_large
               ? NULL
               : xstrdup(
                     "it has more than the 1.6 billion blocks or 3.2 billion pointers that a scan can take");
}

static struct gh_scan *explain_graph(struct gh_collector *collector, struct gh_still *still,
                                     struct gh_graph *graph, struct gh_roots *roots,
                                     const struct gh_snapshot *snapshot) {
    struct gh_scan *scan = xcalloc(1, sizeof *scan);
    struct gh_modules modules;
    gh_modules_list(&modules, gh_collector_source(collector), still->mappings);
    gh_roots_drop_dead(roots, &modules);
    gh_roots_name(roots, still, &modules, snapshot->pid);
    const char **classes = name_classes(scan, graph, &modules);
    gh_modules_free(&modules);

    struct gh_dominators found;
    gh_dominators_find(&found, graph, roots);
    list_sites(&scan->leaks, &still->blocks, snapshot);
    struct gh_findings_source from = {graph, roots, &found, classes};
    gh_sum_lost(scan, &from);
    gh_sum_holders(scan, &from);
    scan->leaks.incomplete = gh_scan_keep(scan, why_incomplete(still, &found));
    if (scan->leaks.incomplete)
        withdraw_losses(&scan->leaks, still->blocks.unlisted_count == 0 && !still->blocks.is_in_change);
    gh_dominators_free(&found);
    free((void *)classes);
    return scan;
}

struct gh_scan *gh_scan_leaks(struct gh_collector *collector, struct gh_snapshot *snapshot, char **problem) {
    if (snapshot->books != GH_INSPECT_OK) {
        *problem = xstrdup(gh_inspect_error_names[snapshot->books].meaning);
        return NULL;
    }
    uint64_t began_ms = gh_now_ms();
    struct gh_still still;
    struct gh_graph graph = {0};
    struct gh_roots roots = {0};
    *problem = gh_still_open(&still, collector, snapshot);
    if (!*problem)
        *problem = read_graph(&still, &graph, &roots, snapshot);
    struct gh_scan *scan = *problem ? NULL : explain_graph(collector, &still, &graph, &roots, snapshot);
    if (scan) {
        scan->leaks.paused_ms = still.core ? GH_UNMEASURED : (still.paused_ns + 999999) / 1000000;
        scan->leaks.why_paused = still.why_paused ? gh_scan_keep(scan, xstrdup(still.why_paused)) : NULL;
        scan->leaks.took_ms = gh_now_ms() - began_ms;
        snapshot->leaks = &scan->leaks;
    }
    gh_roots_free(&roots);
    gh_graph_free(&graph);
    gh_still_close(&still);
    return scan;
}

void gh_scan_free(struct gh_scan *scan) {
    if (!scan)
        return;
    for (size_t i = 0; i < scan->text_count; i++)
        free(scan->texts[i]);
    free((void *)scan->texts);
    free(scan->leaks.groups);
    free(scan->leaks.holders);
    free(scan->leaks.sites);
    free(scan);
}
