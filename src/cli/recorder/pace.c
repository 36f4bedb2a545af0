#include "cli/recorder/pace.h"

enum {
    /* A reading waits for this many times its cost. */
    TICK_REST = 50,
    ASKED_TICK_REST = 3,
    DEEP_REST = 50,
    CLIMB_REST = 25,
    PEAK_REST = 3,

    LONG_PAUSE_MS = 150,
    IDLE_TICK_MS = 1000,
    YOUNG_MS = 1000,
    ALLOWANCE_US = 60000,
    KEPT_FOR_EXITS_US = 40000,
    ALLOWANCE_US_PER_MS = 10,
};
static const uint64_t small_bytes = 64 * GH_MIB;
static const uint64_t least_growth_bytes = 512 * GH_KIB;
static const uint64_t least_leap_bytes = 8 * GH_MIB;

void gh_budget_start(struct gh_budget *budget, uint64_t interval_ms, bool interval_given, uint64_t now_ms) {
    *budget = (struct gh_budget){.interval_ms = interval_ms,
                                 .interval_given = interval_given,
                                 .allowance_us = ALLOWANCE_US,
                                 .allowance_ms = now_ms};
}

static bool has_paused(const struct gh_pace *pace) {
    return pace->glance_bytes <= pace->earlier_glance_bytes + pace->glance_bytes / 1024;
}

void gh_pace_glance(struct gh_pace *pace, uint64_t resident_bytes, uint64_t now_ms) {
    pace->earlier_glance_bytes = pace->glance_bytes;
    pace->glance_bytes = resident_bytes;
    if (!has_paused(pace))
        pace->rose_ms = now_ms;
}

static bool is_minor(const struct gh_pace *pace, uint64_t now_ms) {
    return !pace->is_root && now_ms - pace->found_ms < YOUNG_MS && pace->glance_bytes < small_bytes;
}

bool gh_pace_admits(struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms) {
    int64_t earned_us = (int64_t)(now_ms - budget->allowance_ms) * ALLOWANCE_US_PER_MS;
    budget->allowance_us = GH_MIN(budget->allowance_us + earned_us, ALLOWANCE_US);
    budget->allowance_ms = now_ms;
    return !is_minor(pace, now_ms) || budget->allowance_us > 0;
}

static bool has_rested(uint64_t since_ms, uint64_t now_ms, uint64_t rest_us) {
    return (now_ms - since_ms) * 1000 >= rest_us;
}

static uint64_t others_deep_cost_us(const struct gh_budget *budget, const struct gh_pace *pace) {
    return budget->deep_costs_us - pace->deep_cost_us;
}

/* A reading on the way up is soon replaced, so only a leap by half is read at once. Where the process pauses
 * may be the top, so less is enough there; but some pause all the time, so after a small step it waits until
 * the last such reading and the other processes have had their rest. */
static bool is_new_peak(const struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms) {
    if (pace->glance_bytes < pace->peak_bytes + least_growth_bytes)
        return false;
    uint64_t growth_bytes = pace->glance_bytes - pace->peak_bytes;
    uint64_t own_rest_us = pace->deep_cost_us * PEAK_REST;
    if (!has_rested(pace->deep_ms, now_ms, own_rest_us))
        return false;
    if (growth_bytes >= GH_MAX(pace->peak_bytes / (has_paused(pace) ? 4 : 2), least_leap_bytes))
        return true;
    if (is_minor(pace, now_ms))
        return false;
    if (growth_bytes >= pace->peak_bytes / 4 &&
        has_rested(pace->deep_ms, now_ms, pace->deep_cost_us * CLIMB_REST))
        return true;
    bool may_be_top = pace->glance_bytes < pace->earlier_glance_bytes ||
                      has_rested(pace->rose_ms, now_ms, GH_MAX(own_rest_us, (uint64_t)LONG_PAUSE_MS * 1000));
    if (growth_bytes >= pace->peak_bytes / 20 &&
        (may_be_top || (has_paused(pace) && now_ms >= pace->next_pause_ms)))
        return has_rested(pace->deep_ms, now_ms, own_rest_us + others_deep_cost_us(budget, pace) * DEEP_REST);
    return growth_bytes >= pace->peak_bytes / 50 &&
           has_rested(pace->deep_ms, now_ms, budget->deep_costs_us * DEEP_REST);
}

static bool is_tick_due(const struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms) {
    /* Shells and drivers wait for their children at about one size. */
    bool is_alone = pace->is_root && budget->process_count <= 1;
    bool is_steady = pace->glance_bytes < pace->read_bytes + least_growth_bytes &&
                     pace->read_bytes < pace->glance_bytes + least_growth_bytes;
    bool can_wait = !is_alone && !budget->interval_given && (is_steady || is_minor(pace, now_ms));
    uint64_t interval_ms = can_wait ? GH_MAX(budget->interval_ms, IDLE_TICK_MS) : budget->interval_ms;
    /* Counted in whole intervals, so that the lateness of one tick does not add to the next. */
    if ((now_ms - pace->found_ms) / interval_ms == (pace->read_ms - pace->found_ms) / interval_ms)
        return false;
    return has_rested(pace->read_ms, now_ms,
                      budget->tick_costs_us * (budget->interval_given ? ASKED_TICK_REST : TICK_REST));
}

bool gh_pace_is_due(struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms,
                    enum gh_depth *depth) {
    /* If a brief process gets just one reading, the one at its exit tells most. */
    if (!gh_pace_admits(budget, pace, now_ms) ||
        (is_minor(pace, now_ms) && budget->allowance_us < KEPT_FOR_EXITS_US))
        return false;
    if (pace->deep_ms == 0 || is_new_peak(budget, pace, now_ms)) {
        *depth = GH_DEPTH_DEEP;
        return pace->deep_ms != 0 || now_ms >= pace->first_reading_ms;
    }
    if (*depth == GH_DEPTH_DEEP && !has_rested(pace->deep_ms, now_ms, budget->deep_costs_us * DEEP_REST))
        *depth = GH_DEPTH_SITES;
    return is_tick_due(budget, pace, now_ms);
}

void gh_pace_note_reading(struct gh_budget *budget, struct gh_pace *pace, enum gh_depth depth,
                          uint64_t now_ms, uint64_t cost_us) {
    if (is_minor(pace, now_ms))
        budget->allowance_us -= (int64_t)cost_us;
    pace->read_ms = now_ms;
    pace->read_bytes = pace->glance_bytes;
    if (depth == GH_DEPTH_DEEP) {
        budget->deep_costs_us += cost_us - pace->deep_cost_us;
        pace->deep_cost_us = cost_us;
        pace->deep_ms = now_ms;
        if (has_paused(pace) && pace->glance_bytes >= pace->peak_bytes + least_growth_bytes)
            pace->next_pause_ms = now_ms + cost_us * DEEP_REST / 1000;
        pace->peak_bytes = GH_MAX(pace->peak_bytes, pace->glance_bytes);
    } else {
        budget->tick_costs_us += cost_us - pace->tick_cost_us;
        pace->tick_cost_us = cost_us;
    }
}

void gh_pace_join(struct gh_budget *budget) {
    budget->process_count++;
}

void gh_pace_leave(struct gh_budget *budget, const struct gh_pace *pace) {
    budget->process_count--;
    budget->tick_costs_us -= pace->tick_cost_us;
    budget->deep_costs_us -= pace->deep_cost_us;
}
