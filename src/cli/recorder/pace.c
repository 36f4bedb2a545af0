#include "cli/recorder/pace.h"

enum {
    EARNED_US_PER_MS = 25,
    ASKED_US_PER_MS = 330,
    SAVINGS_US = 120000,
    UPKEEP_US = 45000, /* the top of the savings, less than a lasting process's step */
    /* Routine deep readings wait for this many times their cost, which leaves a third for ticks. */
    DEEP_REST = 60,
    SECOND_MS = 1000,
    FULL_STAKE_MS = 2000,
};
static const uint64_t full_stake_bytes = 256 * GH_MIB;
static const uint64_t least_move_bytes = 512 * GH_KIB;
/* Below this a process has no peak to speak of. */
static const uint64_t small_bytes = 8 * GH_MIB;

void gh_budget_start(struct gh_budget *budget, uint64_t interval_ms, bool interval_given, uint64_t now_ms) {
    *budget = (struct gh_budget){.interval_ms = interval_ms,
                                 .interval_given = interval_given,
                                 .balance_us = SAVINGS_US,
                                 .balance_ms = now_ms};
}

void gh_pace_glance(struct gh_pace *pace, uint64_t resident_bytes) {
    pace->earlier_glance_bytes = pace->glance_bytes;
    pace->glance_bytes = resident_bytes;
}

bool gh_pace_is_new_high(const struct gh_pace *pace) {
    return pace->glance_bytes >=
           GH_MAX(pace->peak_bytes + GH_MAX(pace->peak_bytes / 50, least_move_bytes), small_bytes);
}

/* A build starts small, brief processes by the hundred, and they must not spend what a service needs. Least
 * of all on readings for which a better time may come. */
static int64_t step_of(const struct gh_pace *pace, enum gh_occasion occasion, uint64_t now_ms) {
    double stake = GH_MAX((double)(now_ms - pace->found_ms) / (double)FULL_STAKE_MS,
                          (double)pace->glance_bytes / (double)full_stake_bytes);
    bool is_urgent = (pace->needs_first_reading && pace->deep_ms == 0) ||
                     (pace->is_sum && pace->glance_bytes >= pace->peak_bytes / 4 * 5);
    stake = is_urgent ? 1 : GH_MIN(GH_MAX(stake, 1.0 / 8), 1);
    return (int64_t)(stake * (occasion == GH_OCCASION_LAST_CHANCE ? 1 : stake) * (double)SAVINGS_US / 2);
}

bool gh_pace_affords(struct gh_budget *budget, const struct gh_pace *pace, enum gh_occasion occasion,
                     uint64_t now_ms) {
    int64_t rate = budget->interval_given ? ASKED_US_PER_MS : EARNED_US_PER_MS;
    budget->balance_us =
        GH_MIN(budget->balance_us + (int64_t)(now_ms - budget->balance_ms) * rate, SAVINGS_US);
    budget->balance_ms = now_ms;
    int64_t step_us = step_of(pace, occasion, now_ms);
    /* A further step is never less than one reading of this process, or a large one could not take it. */
    int64_t floor_us =
        SAVINGS_US - step_us -
        GH_MAX(step_us, 2 * (int64_t)pace->deep_cost_us) * ((int64_t)occasion - GH_OCCASION_ROUTINE);
    int64_t unread_ms = (int64_t)(now_ms - GH_MAX(pace->read_ms, pace->found_ms));
    return occasion != GH_OCCASION_NONE && budget->balance_us + unread_ms * rate > floor_us;
}

/* Counted in whole periods, so that the lateness of one reading does not put off the next. */
static bool has_period_passed(const struct gh_pace *pace, uint64_t then_ms, uint64_t now_ms,
                              uint64_t period_ms) {
    return (now_ms - pace->found_ms) / period_ms != (then_ms - pace->found_ms) / period_ms;
}

static bool has_interval_passed(const struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms) {
    /* Shells, drivers and idle workers wait at about one size. */
    bool is_still = pace->glance_bytes < pace->read_bytes + least_move_bytes &&
                    pace->read_bytes < pace->glance_bytes + least_move_bytes;
    bool can_wait = is_still && budget->process_count > 1 && !budget->interval_given;
    uint64_t interval_ms = can_wait ? GH_MAX(budget->interval_ms, SECOND_MS) : budget->interval_ms;
    return has_period_passed(pace, pace->read_ms, now_ms, interval_ms);
}

bool gh_pace_is_due(struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms, bool *deep) {
    bool rests = pace->glance_bytes <= pace->earlier_glance_bytes + pace->glance_bytes / 1024;
    bool is_high = gh_pace_is_new_high(pace);
    enum gh_occasion occasion = GH_OCCASION_ROUTINE;
    *deep = true;
    if (pace->deep_ms == 0 && now_ms < pace->first_reading_ms) {
        occasion = GH_OCCASION_NONE;
    } else if (is_high && rests) {
        occasion = GH_OCCASION_PAUSE;
    } else if (pace->deep_ms != 0 && !(is_high && pace->glance_bytes >= pace->peak_bytes / 2 * 3)) {
        occasion = has_interval_passed(budget, pace, now_ms) ? GH_OCCASION_ROUTINE : GH_OCCASION_NONE;
        *deep = now_ms - pace->deep_ms >= budget->deep_costs_us * DEEP_REST / 1000 &&
                has_period_passed(pace, pace->deep_ms, now_ms, SECOND_MS);
    }
    return gh_pace_affords(budget, pace, occasion, now_ms);
}

void gh_pace_note_reading(struct gh_budget *budget, struct gh_pace *pace, bool deep, uint64_t now_ms,
                          uint64_t cost_us) {
    budget->balance_us -= (int64_t)cost_us;
    pace->read_ms = now_ms;
    pace->read_bytes = pace->glance_bytes;
    if (deep) {
        budget->deep_costs_us += cost_us - pace->deep_cost_us;
        pace->deep_cost_us = cost_us;
        pace->deep_ms = now_ms;
        pace->peak_bytes = GH_MAX(pace->peak_bytes, pace->glance_bytes);
    }
}

void gh_pace_note_upkeep(struct gh_budget *budget, uint64_t cost_us) {
    int64_t floor_us = GH_MIN(budget->balance_us, SAVINGS_US - UPKEEP_US);
    budget->balance_us = GH_MAX(budget->balance_us - (int64_t)cost_us, floor_us);
}

void gh_pace_join(struct gh_budget *budget) {
    budget->process_count++;
}

void gh_pace_leave(struct gh_budget *budget, const struct gh_pace *pace) {
    /* Its stacks, their symbols and its place in the summary cost about as much as reading it did. */
    gh_pace_note_upkeep(budget, pace->deep_cost_us);
    budget->process_count--;
    budget->deep_costs_us -= pace->deep_cost_us;
}
