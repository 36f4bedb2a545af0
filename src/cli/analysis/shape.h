/* Tells growth from the shapes of healthy programs: a heap that is built and held, a cache that fills, a saw.
 * It is a pure function of one curve. docs/finding-a-leak.md states the rule. */
#ifndef GH_CLI_ANALYSIS_SHAPE_H
#define GH_CLI_ANALYSIS_SHAPE_H

#include "base/compiler.h"

enum { GH_CURVE_POINTS = 40 };

struct gh_curve_point {
    double time_ms, bytes;
    /* Of the whole process. The first two only rise. */
    double allocated_bytes, busy_ms;
    double untouched_bytes; /* live heap less resident heap: it falls while a large block is being filled */
};

struct gh_curve {
    struct gh_curve_point points[GH_CURVE_POINTS]; /* by time */
    size_t count;
    double least_bytes;  /* that is worth a finding */
    double sample_bytes; /* 0 for an exact figure */
    double freed_bytes;  /* so far; blocks that came and went add to the sampling error */
    bool has_ended;      /* so a fall at the very end is the shutdown */
    bool has_clients;    /* so it may well be busy with traffic, and not with loading */
};

struct gh_growth {
    size_t from, to; /* points */
    double first_bytes, last_bytes;
    double busy_share; /* of that time */
    bool saws;         /* so readings that fall ever later in a tooth can look like growth */
    bool is_in_steps, stopped_with_the_work, was_freed_at_the_end;
};

bool gh_curve_grows(const struct gh_curve *curve, struct gh_growth *growth);

#endif
