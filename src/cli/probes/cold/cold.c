#include "cli/probes/cold/cold.h"

#include "base/clock.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/cold/history.h"
#include "inspect/access_snapshot.h"

#include <errno.h>

/* After each window, the processor has to mark every page again that the program uses. A window lasts at
 * least so long for each resident MiB, or else the whole idle time. */
enum { WINDOW_MS_PER_MIB = 4 };

struct gh_cold {
    uint64_t idle_ms;
    uint64_t image;
    uint64_t window_end_ms; /* 0 while no window is open */
    bool has_meter, has_failed;
    struct gh_wss_meter meter;
    struct gh_cold_history history;
};

struct gh_cold *gh_cold_open(uint64_t idle_ms) {
    struct gh_cold *cold = xcalloc(1, sizeof *cold);
    cold->idle_ms = idle_ms;
    return cold;
}

void gh_cold_close(struct gh_cold *cold) {
    if (!cold)
        return;
    if (cold->has_meter)
        gh_wss_close(&cold->meter);
    gh_history_clear(&cold->history);
    free(cold);
}

bool gh_cold_is_due(const struct gh_cold *cold) {
    return cold->window_end_ms != 0 && gh_now_ms() >= cold->window_end_ms;
}

static void start_over(struct gh_cold *cold) {
    gh_history_clear(&cold->history);
    cold->window_end_ms = 0;
}

static uint64_t shortest_window_ms(const struct gh_cold *cold) {
    return cold->idle_ms / GH_COLD_WINDOWS + 1;
}

static bool has_grown(const struct gh_cold *cold, const struct gh_snapshot *snapshot) {
    return gh_watched_bytes(&snapshot->profile) > 1.1 * cold->history.heap_bytes;
}

/* Short windows notice sooner that a block has gone cold, above all one that was just filled. One window of
 * the whole idle time costs less, and is exact for blocks that are partly in use. */
static uint64_t next_window_ms(const struct gh_cold *cold, const struct gh_snapshot *snapshot,
                               bool is_growing) {
    if (is_growing)
        return shortest_window_ms(cold);
    if (cold->history.partly_touched_bytes > 0.01 * cold->history.heap_bytes)
        return cold->idle_ms;
    uint64_t affordable_ms = snapshot->rss.total_bytes / GH_MIB * WINDOW_MS_PER_MIB;
    return affordable_ms > cold->idle_ms / 2 ? cold->idle_ms : GH_MAX(affordable_ms, cold->idle_ms / 4);
}

static void say_once_if_inexact(const struct gh_wss_meter *meter) {
    static bool said;
    if (!meter->is_exact && !said)
        gh_say("on this kernel, flushing the TLB would clear the program's soft-dirty bits; so a block that "
               "stays in the TLB of a processor that runs nothing else can count as cold");
    said = true;
}

/* Ends the open window, if there is one, and opens the next. Gives an errno value. */
static int turn_window(struct gh_cold *cold, const struct gh_snapshot *snapshot) {
    int error = cold->has_meter ? 0 : gh_wss_open(&cold->meter, snapshot->pid);
    cold->has_meter = error == 0;
    struct gh_wss_reading reading = {0};
    if (!error && cold->window_end_ms != 0)
        error = gh_wss_read(&cold->meter, &reading);
    if (!error)
        error = gh_wss_clear(&cold->meter);
    if (!error) {
        say_once_if_inexact(&cold->meter);
        bool is_growing = has_grown(cold, snapshot);
        gh_history_add(&cold->history, &snapshot->profile, &reading);
        cold->window_end_ms = cold->meter.cleared_ms + next_window_ms(cold, snapshot, is_growing);
    }
    gh_wss_free_reading(&reading);
    return error;
}

static bool should_turn(const struct gh_cold *cold, const struct gh_snapshot *snapshot) {
    if (snapshot->sites_age_ms != 0)
        return false;
    if (cold->window_end_ms == 0)
        return snapshot->profile.watched_count > 0;
    return gh_cold_is_due(cold) ||
           (gh_now_ms() - cold->meter.cleared_ms >= shortest_window_ms(cold) && has_grown(cold, snapshot));
}

static void observe_pages(struct gh_cold *cold, const struct gh_snapshot *snapshot) {
    int error = should_turn(cold, snapshot) ? turn_window(cold, snapshot) : 0;
    if (!error)
        return;
    start_over(cold);
    if (error == ESRCH || cold->has_failed)
        return;
    cold->has_failed = true;
    gh_say("process %d: cold memory is not measured, because its clear_refs or smaps under /proc cannot be "
           "used (%s); that needs the same user or root, and a kernel with CONFIG_PROC_PAGE_MONITOR; a build "
           "with `glassheap cc` needs neither file",
           snapshot->pid, strerror(error));
}

static uint64_t cold_by_shadow(const struct gh_cold *cold, const struct gh_snapshot *snapshot,
                               const struct gh_watched_block *block) {
    uint64_t idle_ms = gh_access_idle_ms(snapshot->access, block->serial);
    return gh_is_measured(idle_ms) && idle_ms >= cold->idle_ms ? block->size_bytes : 0;
}

static void leave_unmeasured(struct gh_profile_snapshot *profile) {
    profile->cold_idle_ms = GH_UNMEASURED;
    for (size_t id = 0; id < profile->site_count; id++)
        profile->sites[id].cold_bytes = GH_UNMEASURED;
}

void gh_cold_update(struct gh_cold *cold, struct gh_snapshot *snapshot) {
    struct gh_profile_snapshot *profile = &snapshot->profile;
    bool has_shadow = snapshot->access && snapshot->access->watched;
    if (snapshot->image != cold->image || snapshot->books != GH_INSPECT_OK || has_shadow)
        start_over(cold);
    cold->image = snapshot->image;
    if (snapshot->books == GH_INSPECT_OK && !has_shadow)
        observe_pages(cold, snapshot);

    size_t windows = gh_history_windows(&cold->history, cold->idle_ms);
    if (has_shadow ? snapshot->uptime_ms < cold->idle_ms : windows == 0) {
        leave_unmeasured(profile);
        return;
    }
    uint64_t *cold_bytes = xcalloc(profile->watched_count, sizeof *cold_bytes);
    for (size_t i = 0; i < profile->watched_count; i++)
        cold_bytes[i] = has_shadow ? cold_by_shadow(cold, snapshot, &profile->watched[i])
                                   : gh_history_cold_bytes(&cold->history, &profile->watched[i], windows);
    gh_estimate_cold_sites(profile, cold_bytes);
    profile->cold_idle_ms = cold->idle_ms;
    free(cold_bytes);
}
