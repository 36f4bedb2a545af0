#include "cli/probes/misses/misses.h"

size_t gh_miss_curve_points(const struct gh_miss_curve *curve) {
    enum { UP_TO_A_GIB = 19 };
    size_t points = UP_TO_A_GIB;
    while (points < GH_CACHE_OCTAVES &&
           gh_cache_step_bytes((points - 1) * GH_OCTAVE_STEPS) >> GH_LINE_SHIFT < curve->first_touches)
        points++;
    return points;
}

static double miss_ratio(const struct gh_miss_curve *curve, size_t step) {
    return (double)gh_misses_at(curve, step) / (double)curve->accesses;
}

static json_t *points_json(const struct gh_miss_curve *curve, size_t count, size_t stride) {
    json_t *points = json_array();
    for (size_t step = 0; step < count * stride; step += stride)
        json_array_append_new(points, json_pack("{so sf}", "cache_bytes",
                                                gh_miss_count_json(gh_cache_step_bytes(step)), "miss_ratio",
                                                miss_ratio(curve, step)));
    return points;
}

static json_t *cache_for(const struct gh_miss_curve *curve, double hit_ratio) {
    size_t step = 0;
    while (step < GH_CACHE_STEPS && 1 - miss_ratio(curve, step) < hit_ratio)
        step++;
    return json_pack("{sf so}", "hit_ratio", hit_ratio, "cache_bytes",
                     step < GH_CACHE_STEPS ? gh_miss_count_json(gh_cache_step_bytes(step)) : json_null());
}

void gh_add_misses(json_t *working_set, const struct gh_miss_curve *curve, json_t *sites) {
    if (curve->accesses == 0) {
        json_object_set_new(working_set, "miss_curve", json_null());
        json_object_set_new(working_set, "misses", json_null());
        return;
    }
    json_object_set_new(working_set, "miss_curve",
                        points_json(curve, gh_miss_curve_points(curve), GH_OCTAVE_STEPS));
    json_object_set_new(working_set, "misses",
                        json_pack("{so so so s[ooo] so sO?}", "accesses", gh_miss_count_json(curve->accesses),
                                  "samples", gh_miss_count_json(curve->samples), "first_touches",
                                  gh_miss_count_json(curve->first_touches), "cache_for",
                                  cache_for(curve, 0.9), cache_for(curve, 0.99), cache_for(curve, 0.999),
                                  "steps", points_json(curve, gh_last_useful_step(curve) + 1, 1), "sites",
                                  sites));
}
