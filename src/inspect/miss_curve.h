/* The miss ratios of a program built with --misses, from a copy of its books. */
#ifndef GH_INSPECT_MISS_CURVE_H
#define GH_INSPECT_MISS_CURVE_H

#include "access/misses/layout.h"

/* Of a cache of gh_cache_step_bytes(step). An estimate may pass the number of accesses, and is held to it. */
static inline uint64_t gh_misses_at(const struct gh_miss_curve *curve, size_t step) {
    uint64_t misses = curve->first_touches;
    for (size_t i = step; i < GH_CACHE_STEPS; i++)
        misses += curve->reuses[i];
    return GH_MIN(misses, curve->accesses);
}

/* The smallest cache in which only first touches miss, or the largest that is measured. */
static inline size_t gh_last_useful_step(const struct gh_miss_curve *curve) {
    size_t step = GH_CACHE_STEPS - 1;
    while (step > 0 && curve->reuses[step] == 0 && curve->reuses[step - 1] == 0)
        step--;
    return step;
}

/* How a program that runs alone hands its books to the command: this word, then the books. */
#define GH_MISSES_STAMP (offsetof(struct gh_miss_books, sites) << 16 | sizeof(struct gh_miss_site))

#endif
