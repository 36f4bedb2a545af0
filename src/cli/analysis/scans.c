#include "cli/analysis/scans.h"

#include "cli/analysis/groups.h"
#include "cli/analysis/viewer.h"

#include <inttypes.h>

/* ---- Sites ---- */

const struct gh_view_site *gh_view_site(const struct gh_view *view, uint64_t site_id) {
    return view->sites_by_id && site_id < view->snapshot->profile.site_count ? view->sites_by_id[site_id]
                                                                             : NULL;
}

/* "g_sessions > Node > Session". Of a long path, the start and the end say most. */
static char *path_words(const struct gh_holder *const *path, size_t count) {
    enum { FIRST = 2, LAST = 2 };
    char *text = xstrdup(path[0]->name);
    for (size_t i = 1; i < count; i++) {
        bool is_left_out = count > FIRST + LAST + 1 && i >= FIRST && i < count - LAST;
        if (!is_left_out || i == FIRST)
            text = reconcat(text, text, " > ", is_left_out ? "..." : path[i]->name, NULL);
    }
    char *safe = gh_safe_text(text);
    free(text);
    return safe;
}

/* Only the holders that some site names get a path. */
static void make_paths(struct gh_owned_view *owned, const struct gh_leaks *leaks) {
    bool *is_named = xcalloc(leaks->holder_count, sizeof *is_named);
    for (size_t i = 0; i < leaks->site_count; i++)
        if (leaks->sites[i].holder < leaks->holder_count)
            is_named[leaks->sites[i].holder] = true;
    owned->path_count = leaks->holder_count;
    owned->paths = (char **)xcalloc(leaks->holder_count, sizeof *owned->paths);
    const struct gh_holder *path[GH_MAX_HOLDER_DEPTH];
    size_t count = 0;
    for (size_t i = 0; i < leaks->holder_count; i++) {
        count = GH_MIN(GH_MIN(count, (size_t)leaks->holders[i].depth), GH_COUNT_OF(path) - 1);
        path[count++] = &leaks->holders[i];
        owned->paths[i] = is_named[i] ? path_words(path, count) : NULL;
    }
    free(is_named);
}

/* What is lost is live, and is the better estimate: it is scaled to the exact bytes of like blocks. */
static void set_loss(struct gh_site *totals, uint64_t lost_bytes) {
    totals->lost_bytes = lost_bytes;
    if (gh_or_zero(lost_bytes) <= totals->live_bytes)
        return;
    if (totals->live_bytes > 0) {
        double blocks = (double)totals->live_blocks * (double)lost_bytes / (double)totals->live_bytes;
        totals->live_blocks = (uint64_t)GH_MIN(blocks + 0.5, (double)INT64_MAX);
    }
    totals->live_bytes = lost_bytes;
}

void gh_view_add_scan(struct gh_owned_view *owned) {
    struct gh_view *view = &owned->view;
    const struct gh_snapshot *snapshot = view->snapshot;
    const struct gh_leaks *leaks = snapshot->leaks;
    for (size_t i = 0; i < view->site_count; i++) {
        struct gh_site *totals = &owned->sites[i].totals;
        totals->lost_bytes =
            leaks && gh_is_measured(leaks->lost_bytes) && !totals->is_mapping ? 0 : GH_UNMEASURED;
    }
    if (!leaks && !snapshot->damage)
        return;
    owned->by_id = (struct gh_view_site **)xcalloc(snapshot->profile.site_count, sizeof(void *));
    for (size_t i = 0; i < view->site_count; i++)
        owned->by_id[owned->sites[i].totals.id] = &owned->sites[i];
    view->sites_by_id = (const struct gh_view_site *const *)owned->by_id;
    if (!leaks)
        return;
    view->scanned = view;
    make_paths(owned, leaks);
    for (const struct gh_scanned_site *row = leaks->sites; row && row < leaks->sites + leaks->site_count;
         row++) {
        struct gh_view_site *site =
            row->site_id < snapshot->profile.site_count ? owned->by_id[row->site_id] : NULL;
        if (!site)
            continue;
        if (gh_is_measured(site->totals.lost_bytes))
            set_loss(&site->totals, row->lost_bytes);
        site->held_by = row->holder < leaks->holder_count ? owned->paths[row->holder] : NULL;
        site->holders_bytes = site->held_by ? leaks->holders[row->holder].bytes : 0;
        site->held_bytes = GH_MIN(gh_or_zero(row->held_bytes), site->holders_bytes);
    }
}

static bool precedes_losses(const struct gh_view *view, const struct gh_view *scanned) {
    const struct gh_profile_snapshot *profile = &view->snapshot->profile;
    for (size_t i = 0; view->moment < scanned->moment && i < scanned->site_count; i++) {
        const struct gh_site *then = &scanned->sites[i].totals;
        struct gh_site now = then->id < profile->site_count ? profile->sites[then->id] : (struct gh_site){0};
        if (now.live_samples < then->live_samples && now.live_bytes < gh_or_zero(then->lost_bytes))
            return true;
    }
    return false;
}

void gh_view_borrow_scan(struct gh_owned_view *owned, const struct gh_view *scanned) {
    struct gh_view *view = &owned->view;
    view->scanned = owned->borrowed_scan = scanned;
    view->precedes_losses = precedes_losses(view, scanned);
    bool is_known = gh_is_measured(scanned->snapshot->leaks->lost_bytes) && !view->precedes_losses;
    for (struct gh_view_site *site = owned->sites; site < owned->sites + view->site_count; site++) {
        const struct gh_view_site *then = gh_view_site(scanned, site->totals.id);
        site->totals.lost_bytes = GH_UNMEASURED;
        if (is_known && !site->totals.is_mapping)
            set_loss(&site->totals, then ? then->totals.lost_bytes : 0);
        site->held_by = then ? then->held_by : NULL;
        site->held_bytes = then ? then->held_bytes : 0;
        site->holders_bytes = then ? then->holders_bytes : 0;
    }
}

static int by_holder(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)(*(const struct gh_view_site *const *)left)->held_by,
              b = (uintptr_t)(*(const struct gh_view_site *const *)right)->held_by;
    return (a > b) - (a < b);
}

struct gh_fate gh_fate_of(const struct gh_view_site *const *sites, size_t count) {
    struct gh_fate fate = {0};
    const struct gh_view_site **held = (const struct gh_view_site **)xcalloc(count, sizeof *held);
    size_t held_count = 0;
    for (size_t i = 0; i < count; i++) {
        fate.live_bytes += sites[i]->totals.live_bytes;
        fate.lost_bytes += gh_or_zero(sites[i]->totals.lost_bytes);
        if (sites[i]->held_by)
            held[held_count++] = sites[i];
    }
    qsort((void *)held, held_count, sizeof *held, by_holder);
    uint64_t bytes = 0;
    for (size_t i = 0; i < held_count; i++) {
        bytes = i > 0 && held[i]->held_by == held[i - 1]->held_by ? bytes : 0;
        /* One sample stands for many blocks, but the holder's own figure is exact. */
        bytes = GH_MIN(bytes + held[i]->held_bytes, held[i]->holders_bytes);
        if (bytes > fate.held_bytes) {
            fate.held_bytes = bytes;
            fate.held_by = held[i]->held_by;
        }
    }
    free((void *)held);
    return fate;
}

/* ---- Losses ---- */

static int largest_first(const void *left, const void *right) {
    const struct gh_lost_group *a = &((const struct gh_loss *)left)->sum,
                               *b = &((const struct gh_loss *)right)->sum;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    if (a->site_id != b->site_id)
        return a->site_id > b->site_id ? 1 : -1;
    return (a->block_bytes < b->block_bytes) - (a->block_bytes > b->block_bytes);
}

static int by_line(const void *left, const void *right) {
    const struct gh_loss *a = left, *b = right;
    int order = a->site && b->site ? gh_compare_own_frames(a->site, b->site) : !a->site - !b->site;
    return order ? order : largest_first(a, b);
}

static void add_group(struct gh_lost_group *sum, const struct gh_lost_group *group) {
    sum->bytes += group->bytes;
    sum->blocks += group->blocks;
    sum->dropped_bytes += group->dropped_bytes;
    sum->dropped_blocks += group->dropped_blocks;
    if (sum->block_bytes != group->block_bytes)
        sum->block_bytes = GH_UNMEASURED;
    if (sum->type && (!group->type || strcmp(sum->type, group->type) != 0))
        sum->type = NULL;
}

struct gh_loss *gh_list_losses(const struct gh_view *scanned, size_t *count) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    struct gh_loss *losses = xcalloc(leaks->group_count, sizeof *losses);
    for (size_t i = 0; i < leaks->group_count; i++) {
        const struct gh_view_site *site = gh_view_site(scanned, leaks->groups[i].site_id);
        losses[i] = (struct gh_loss){site && site->frame_count ? site : NULL, leaks->groups[i]};
    }
    qsort(losses, leaks->group_count, sizeof *losses, by_line);
    size_t kept = 0;
    for (size_t i = 0; i < leaks->group_count; i++) {
        if (kept > 0 && losses[i].site && gh_compare_own_frames(losses[kept - 1].site, losses[i].site) == 0)
            add_group(&losses[kept - 1].sum, &losses[i].sum);
        else
            losses[kept++] = losses[i];
    }
    qsort(losses, kept, sizeof *losses, largest_first);
    *count = kept;
    return losses;
}

char *gh_lost_kind_words(const struct gh_lost_group *group) {
    bool has_size = gh_is_measured(group->block_bytes);
    if (!group->type)
        return has_size ? xasprintf("%s%" PRIu64 "-byte block%s", group->blocks == 1 ? "one " : "",
                                    group->block_bytes, group->blocks == 1 ? "" : "s")
                        : xstrdup("blocks of several sizes");
    char *type = gh_safe_text(group->type);
    if (!has_size)
        return type;
    char *text =
        xasprintf("%s (%" PRIu64 " bytes%s)", type, group->block_bytes, group->blocks == 1 ? "" : " each");
    free(type);
    return text;
}
