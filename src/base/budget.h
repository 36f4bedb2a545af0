/* A share of the time, for checks that are worth having only while they are cheap. Costs are estimates, so
 * the clock is read only coarsely. No lock: two threads at once may lose a step, which makes it a little less
 * exact. */
#ifndef GH_BASE_BUDGET_H
#define GH_BASE_BUDGET_H

#include "base/clock.h"

/* All zeroes is one that has spent nothing. */
struct gh_budget {
    uint64_t owed_us, seen_ms;
};

/* What has been spent and not yet paid off, at `us_per_ms`. */
GH_INLINE uint64_t gh_budget_owed(struct gh_budget *budget, uint64_t us_per_ms) {
    uint64_t now_ms = gh_coarse_ms(), seen_ms = GH_LOAD(budget->seen_ms), owed_us = GH_LOAD(budget->owed_us);
    if (now_ms > seen_ms) {
        owed_us -= GH_MIN(owed_us, (now_ms - seen_ms) * us_per_ms);
        GH_STORE(budget->seen_ms, now_ms);
        GH_STORE(budget->owed_us, owed_us);
    }
    return owed_us;
}

GH_INLINE void gh_budget_spend(struct gh_budget *budget, uint64_t us) {
    GH_ADD(budget->owed_us, us);
}

#endif
