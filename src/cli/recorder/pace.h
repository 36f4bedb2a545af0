/* When a process is read, and how deeply. It has no clock and reads nothing itself.
 *
 * Ticks and periodic deep readings each get a fixed share of one core, for all processes together. New peaks
 * come on top, but only at geometric steps, so their sum is a few times the cost of the last. Processes that
 * are young and small share a further allowance, whose last part is kept for their exits, and go
 * unread when it is used up. */
#ifndef GH_CLI_RECORDER_PACE_H
#define GH_CLI_RECORDER_PACE_H

#include "inspect/snapshot.h"

struct gh_budget {
    uint64_t interval_ms;
    bool interval_given;                   /* by the user, who then accepts a higher cost */
    uint64_t tick_costs_us, deep_costs_us; /* of reading every process once */
    size_t process_count;
    int64_t allowance_us;
    uint64_t allowance_ms; /* when it was last topped up */
};

/* Starts zeroed, but for `is_root`, `found_ms` and `first_reading_ms`. */
struct gh_pace {
    bool is_root;
    uint64_t found_ms, first_reading_ms;
    uint64_t read_ms, deep_ms; /* 0 for never */
    uint64_t rose_ms;          /* the last glance that found it growing */
    uint64_t next_pause_ms;    /* until then, a short pause after a small step is not read */
    uint64_t tick_cost_us, deep_cost_us;
    uint64_t glance_bytes, earlier_glance_bytes, read_bytes, peak_bytes;
};

void gh_budget_start(struct gh_budget *budget, uint64_t interval_ms, bool interval_given, uint64_t now_ms);

/* Tells the process's RSS, as a cheap look has just found it. */
void gh_pace_glance(struct gh_pace *pace, uint64_t resident_bytes, uint64_t now_ms);
/* Whether the process may be read at all just now. */
bool gh_pace_admits(struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms);
/* Whether a reading is due. `depth` comes in as the one that the collector and the cold window ask for. */
bool gh_pace_is_due(struct gh_budget *budget, const struct gh_pace *pace, uint64_t now_ms,
                    enum gh_depth *depth);
void gh_pace_note_reading(struct gh_budget *budget, struct gh_pace *pace, enum gh_depth depth,
                          uint64_t now_ms, uint64_t cost_us);
/* When a process has been found, and when it has ended. */
void gh_pace_join(struct gh_budget *budget);
void gh_pace_leave(struct gh_budget *budget, const struct gh_pace *pace);

#endif
