/* The release policy: how many bytes of free pages may stay resident. It is a pure function of its own state,
 * the heap's usage and the time, and touches nothing else.
 *
 * The allowance is a base, plus what the program has earned: one byte for each that was released and then had
 * to be faulted in again within the release interval. What lies free for half an interval is released, and
 * taken off the earnings. While the heap faults pages in, it gives up as many free ones, down to its
 * earnings, and those may not lift it more than a quarter above its recent peak. What stays beyond a fifth of
 * the memory in use is offered to the kernel, which takes it if it runs short. */
#ifndef GH_HEAP_COMMON_POLICY_H
#define GH_HEAP_COMMON_POLICY_H

#include "base/compiler.h"

enum {
    GH_POLICY_BASE_BYTES = 8 << 20,
    GH_POLICY_SPARSE_BYTES = 8 << 20, /* of sparse spans, which mostly empty or fill soon, come on top */
    GH_POLICY_FIRM_BYTES = 52 << 20,  /* this much is never offered */
    GH_POLICY_STEP_BYTES = 2 << 20,   /* less is not worth a system call, and would split a huge page */
};

struct gh_usage {
    uint64_t used_bytes, free_bytes;
    uint64_t sparse_bytes;                  /* of the free ones: whole spans, whose pages may be free */
    uint64_t faulted_bytes, released_bytes; /* since the start */
};

/* All zeroes, with an interval, is a new one. 0 keeps nothing, and a negative interval keeps everything. */
struct gh_policy {
    int64_t interval_ms;
    uint64_t period_end_ms; /* a period is half an interval */
    uint64_t earned_bytes;
    uint64_t least_free_bytes; /* in this period */
    struct gh_policy_period {
        uint64_t released_bytes; /* and not yet needed again */
        uint64_t peak_used_bytes;
    } present, past;
    bool is_releasing; /* until no more than `goal_bytes` are free */
    uint64_t goal_bytes;
    struct gh_usage last;
};

struct gh_targets {
    uint64_t allowance_bytes;
    uint64_t free_bytes; /* release what is above this now; at most the allowance */
    uint64_t firm_bytes; /* offer what is above this to the kernel */
};

/* Must see each new low of the free bytes, and may be asked at any other time. */
struct gh_targets gh_policy_step(struct gh_policy *policy, struct gh_usage usage, uint64_t now_ms);
/* Forgets what it has learnt: after a purge, pages that are faulted in again were the program's choice. */
void gh_policy_restart(struct gh_policy *policy, struct gh_usage usage, int64_t interval_ms);

#endif
