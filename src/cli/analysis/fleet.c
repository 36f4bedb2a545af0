#include "cli/analysis/fleet.h"

#include "base/clock.h"
#include "cli/analysis/roots.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/process.h"
#include "cli/probes/shares.h"

#include <sys/stat.h>
#include <unistd.h>

/* A reading is shared for a second, or for a multiple of its own cost if that is longer, so that no number of
 * scrapers can keep a core busy reading. */
enum { SHARED_FOR_MS = 1000, SHARED_FOR_COSTS = 4 };

const struct gh_member *gh_fleet_find(const struct gh_fleet *fleet, pid_t pid) {
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->members[i].pid == pid)
            return &fleet->members[i];
    return NULL;
}

static bool is_running(pid_t pid, struct gh_process_status *status) {
    return gh_process_status(pid, status) && !gh_is_zombie(status);
}

static struct gh_member *join(struct gh_fleet *fleet, pid_t pid, uint64_t start_ticks) {
    struct gh_member *member = GH_APPEND(fleet->members, fleet->count, fleet->capacity);
    *member = (struct gh_member){.pid = pid, .start_ticks = start_ticks};
    return member;
}

static bool read_member(struct gh_fleet *fleet, struct gh_member *member, struct gh_view_error *error) {
    if (!fleet->symbols)
        fleet->symbols = gh_symbols_open(false);
    if (!member->viewer)
        member->viewer = gh_viewer_open_live(member->pid, fleet->symbols, error);
    member->view = member->viewer ? gh_viewer_refresh(member->viewer, !fleet->above, error) : NULL;
    return member->view != NULL;
}

bool gh_fleet_add(struct gh_fleet *fleet, pid_t pid) {
    if (gh_fleet_find(fleet, pid))
        return true;
    struct gh_process_status status = {0};
    gh_process_status(pid, &status); /* if it has ended, the reading says so */
    struct gh_member *member = join(fleet, pid, status.start_ticks);
    struct gh_view_error error;
    if (!read_member(fleet, member, &error)) {
        gh_say("%s", error.text);
        return false;
    }
    member->problem = member->view->snapshot->books;
    if (member->problem != GH_INSPECT_OK)
        gh_say("process %d: %s", pid, gh_inspect_error_names[member->problem].meaning);
    return true;
}

static void drop_ended(struct gh_fleet *fleet) {
    size_t kept = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        struct gh_member *member = &fleet->members[i];
        struct gh_process_status status;
        if (is_running(member->pid, &status) && status.start_ticks == member->start_ticks)
            fleet->members[kept++] = *member;
        else if (member->viewer)
            gh_viewer_close(member->viewer);
    }
    if (kept == 0 && fleet->count > 0 && !fleet->above && !fleet->cgroup && !fleet->pidfile)
        gh_say("every process that was served has ended; start serve again with the new PID, or follow "
               "restarts with --cgroup or --pidfile");
    fleet->count = kept;
}

bool gh_fleet_follow_cgroup(struct gh_fleet *fleet, const char *path) {
    struct stat file;
    char *folder = gh_cgroup_folder(path);
    bool is_a_file = !folder && stat(path, &file) == 0 && !S_ISDIR(file.st_mode);
    if (is_a_file)
        gh_say("%s is no cgroup; `systemctl show -P ControlGroup UNIT` names a running service's", path);
    else if (!folder)
        gh_say("%s is no cgroup that can be read yet, here or under /sys/fs/cgroup; waiting until it is",
               path);
    free(folder);
    fleet->cgroup = xstrdup(path);
    return !is_a_file;
}

bool gh_fleet_follow_pidfile(struct gh_fleet *fleet, const char *path) {
    fleet->pidfile = xstrdup(path);
    return gh_check_pidfile(path);
}

static bool is_listed(const struct gh_pid_list *list, pid_t pid) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == pid)
            return true;
    return false;
}

/* Those for which there is no room go in `omitted`. */
static void add_newcomers(struct gh_fleet *fleet, const char *group_folder, struct gh_pid_list *omitted) {
    struct gh_pid_list found = {0};
    struct gh_process_status status;
    pid_t above = fleet->above ? fleet->above->process->pid : 0,
          named = fleet->pidfile ? gh_read_pidfile(fleet->pidfile) : 0;
    if (named != 0)
        *GH_APPEND(found.items, found.count, found.capacity) = named;
    if (above != 0 || named != 0)
        gh_list_descendants(above != 0 ? above : named, &found);
    if (group_folder)
        gh_list_cgroup(group_folder, &found);
    for (size_t i = 0; i < fleet->count && !fleet->cgroup; i++)
        if (!is_listed(&found, fleet->members[i].pid) && gh_process_status(fleet->members[i].pid, &status) &&
            !gh_fleet_find(fleet, status.parent))
            gh_list_descendants(fleet->members[i].pid, &found);
    for (size_t i = 0; i < found.count; i++) {
        pid_t pid = found.items[i];
        if (pid == getpid() || gh_fleet_find(fleet, pid) || is_listed(omitted, pid) ||
            !is_running(pid, &status))
            continue;
        if (fleet->count < fleet->limit)
            join(fleet, pid, status.start_ticks);
        else
            *GH_APPEND(omitted->items, omitted->count, omitted->capacity) = pid;
    }
    if (omitted->count > 0 && fleet->omitted == 0 && !fleet->above)
        gh_say("leaving out %zu of the descendants; raise --max-processes from %zu to serve them",
               omitted->count, fleet->limit);
    fleet->omitted = omitted->count;
    free(found.items);
}

/* At once after the listing, since a child that is forked later takes a share of its parent's pages. */
static void add_up(struct gh_fleet *fleet, const struct gh_pid_list *omitted) {
    struct gh_share *shares = xcalloc(1 + fleet->count + omitted->count, sizeof *shares);
    size_t count = 0;
    if (fleet->above)
        shares[count++].pid = fleet->above->process->pid;
    for (size_t at = 0; at < fleet->count + omitted->count; at++) {
        pid_t pid = at < fleet->count ? fleet->members[at].pid : omitted->items[at - fleet->count];
        struct gh_process_status status = {0};
        gh_process_status(pid, &status);
        shares[count++] = (struct gh_share){.pid = pid, .parent = status.parent};
    }
    /* A lone process's own reading has its share. */
    fleet->sum = count == 1 ? (struct gh_service_tick){.processes = 1,
                                                       .unread_processes = 1,
                                                       .pss_bytes = GH_UNMEASURED,
                                                       .rss_bytes = GH_UNMEASURED}
                            : gh_sum_shares(shares, count);
    free(shares);
}

/* With both versions mounted, the named group may have no memory controller, while its members have. */
static void complete_sum(struct gh_fleet *fleet, const char *group_folder) {
    const struct gh_view *first = fleet->above;
    for (size_t at = 0; at < fleet->count && !first; at++)
        first = fleet->members[at].view;
    if (first && (fleet->above != NULL) + fleet->count + fleet->omitted == 1)
        fleet->sum = gh_service_tick_of(first->snapshot, 0);
    fleet->sum.cgroup = group_folder ? gh_read_cgroup(group_folder) : GH_NO_CGROUP;
    if (first && !gh_is_measured(fleet->sum.cgroup.current_bytes))
        fleet->sum.cgroup = first->snapshot->cgroup;
}

/* Once for each process, and not for what is ordinary in a tree: helpers come and go, and need no library. */
static void report_problem(struct gh_member *member, enum gh_inspect_error problem) {
    bool is_ordinary = problem == GH_INSPECT_OK || problem == GH_INSPECT_DEAD ||
                       problem == GH_INSPECT_NO_LIBRARY || problem == GH_INSPECT_NOT_STARTED;
    if (!is_ordinary && problem != member->problem)
        gh_say("process %d: %s", member->pid, gh_inspect_error_names[problem].meaning);
    member->problem = problem;
}

void gh_fleet_refresh(struct gh_fleet *fleet) {
    if (gh_now_ms() < fleet->fresh_until_ms)
        return;
    drop_ended(fleet);
    struct gh_pid_list omitted = {0};
    char *group_folder = fleet->cgroup ? gh_cgroup_folder(fleet->cgroup) : NULL;
    add_newcomers(fleet, group_folder, &omitted);
    add_up(fleet, &omitted);
    uint64_t cost_us = 0;
    for (size_t at = 0; at < fleet->count; at++) {
        struct gh_member *member = &fleet->members[at];
        struct gh_view_error error = {0};
        bool was_read = read_member(fleet, member, &error);
        if (!fleet->above)
            report_problem(member, was_read ? member->view->snapshot->books : error.cause);
        cost_us += was_read ? member->view->snapshot->took_us : 0;
    }
    complete_sum(fleet, group_folder);
    free(group_folder);
    free(omitted.items);
    fleet->readings++;
    fleet->fresh_until_ms = gh_now_ms() + GH_MAX(SHARED_FOR_MS, SHARED_FOR_COSTS * cost_us / 1000);
}

void gh_fleet_close(struct gh_fleet *fleet) {
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->members[i].viewer)
            gh_viewer_close(fleet->members[i].viewer);
    free(fleet->members);
    free(fleet->cgroup);
    free(fleet->pidfile);
    if (fleet->symbols && !fleet->above)
        gh_symbols_close(fleet->symbols);
}
