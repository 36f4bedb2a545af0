/* When a process is read, and how deeply. It has no clock and reads nothing itself.
 *
 * One budget pays for every reading of every process: it earns a share of one core, and saves up a little.
 * One rule spends it: a reading is taken if the budget stands above the floor for its occasion. The floor is
 * the lower, the less likely the chance is to come again and the larger or older the process is, and it sinks
 * for a process while that goes unread.
 */
#ifndef GH_CLI_RECORDER_PACE_H
#define GH_CLI_RECORDER_PACE_H

#include "inspect/snapshot.h"

enum gh_occasion {
    GH_OCCASION_NONE,
    GH_OCCASION_ROUTINE,     /* the interval has passed, or RSS is half above the last deep reading */
    GH_OCCASION_PAUSE,       /* RSS rests or falls, 2% or more above every deep reading */
    GH_OCCASION_LAST_CHANCE, /* the process waits for us, at such a high or at its exit */
};

struct gh_budget {
    uint64_t interval_ms;
    bool interval_given;    /* by the user, who then accepts a higher cost */
    int64_t balance_us;     /* below 0 after a reading that cost more than was saved */
    uint64_t balance_ms;    /* when it last earned */
    uint64_t deep_costs_us; /* of reading every process deeply once */
    size_t process_count;
};

/* Starts zeroed, but for `found_ms` and `first_reading_ms`. */
struct gh_pace {
    uint64_t found_ms, first_reading_ms;
    uint64_t read_ms, deep_ms; /* 0 for never */
    uint64_t deep_cost_us;
    uint64_t glance_bytes, earlier_glance_bytes, read_bytes, peak_bytes;
    /* Its first reading cannot be left to a call: it was forked without exec, has workers, or learns of us
     * only at that reading. */
    bool needs_first_reading;
    bool is_sum; /* of the whole tree, whose highs nothing announces */
};

void gh_budget_start(struct gh_budget *budget, uint64_t interval_ms, bool interval_given, uint64_t now_ms);

/* Tells the process's RSS, as a cheap look has just found it. */
void gh_pace_glance(struct gh_pace *pace, uint64_t resident_bytes);
/* Whether that is enough above every deep reading to be another peak. */
bool gh_pace_is_new_high(const struct gh_pace *pace);
bool gh_pace_affords(struct gh_budget *budget, const struct gh_pace *pace, enum gh_occasion occasion,
                     uint64_t now_ms);
/* Whether a process that has not called is to be read now, and if so whether deeply. */
bool gh_pace_is_due(struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms, bool *deep);
void gh_pace_note_reading(struct gh_budget *budget, struct gh_pace *pace, bool deep, uint64_t now_ms,
                          uint64_t cost_us);
/* Finding processes and writing the file cannot be refused. They are paid from what the briefest processes
 * may spend, and starve no other.
 */
void gh_pace_note_upkeep(struct gh_budget *budget, uint64_t cost_us);
/* When a process has been found, and when it has ended. */
void gh_pace_join(struct gh_budget *budget);
void gh_pace_leave(struct gh_budget *budget, const struct gh_pace *pace);

#endif
