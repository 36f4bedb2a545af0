#include "cli/analysis/shape.h"

#include <math.h>

#define SHORTEST_GROWTH_MS 1900.0
/* Growth that has stopped is weaker evidence, and must have lasted this long. */
#define SHORTEST_STOPPED_MS 5000.0
#define LEAST_DEVIATIONS 3.5

/* The curve up to the shutdown, and under it the floor: at each point, what is never given back after it. */
struct course {
    const struct gh_curve *curve;
    const struct gh_curve_point *points;
    size_t last;
    bool is_freed_at_the_end;
    double floors[GH_CURVE_POINTS];
};

static double time_between(const struct course *course, size_t from, size_t to) {
    return course->points[to].time_ms - course->points[from].time_ms;
}

/* A runtime that frees its objects one by one takes seconds over it, and falls all that time. */
static size_t last_before_shutdown(const struct gh_curve *curve) {
    const struct gh_curve_point *points = curve->points;
    size_t last = curve->count - 1, highest = last - 1;
    double span_ms = points[last].time_ms - points[0].time_ms, shutdown_ms = GH_MAX(1500, span_ms / 10);
    for (size_t i = highest; i > 0 && points[last].time_ms - points[i].time_ms <= shutdown_ms; i--)
        highest = points[i].bytes > points[highest].bytes ? i : highest;
    while (highest > 1 && points[highest - 1].bytes > points[highest].bytes &&
           points[last].time_ms - points[highest - 1].time_ms <= span_ms / 3)
        highest--;
    return curve->has_ended && points[last].bytes < points[highest].bytes * 0.75 ? highest : last;
}

/* How far the curve fell, over any number of readings, to a trough at `at`; 0 if none is there. */
static double fall_to(const struct gh_curve_point *points, size_t at, size_t last) {
    if (at < last && points[at + 1].bytes < points[at].bytes)
        return 0;
    size_t top = at;
    while (top > 0 && points[top - 1].bytes > points[top].bytes)
        top--;
    return points[top].bytes - points[at].bytes;
}

/* A curve that saws is judged up to its last trough, since the tooth after that has yet to fall. Few readings
 * may show only a part of one tooth, and then the tallest is the measure. */
static size_t last_trough(const struct gh_curve *curve, size_t last) {
    const struct gh_curve_point *points = curve->points;
    double third_ms = (points[last].time_ms - points[0].time_ms) / 3, tallest = 0;
    for (size_t i = 1; i <= last; i++)
        tallest = GH_MAX(tallest, fall_to(points, i, last));
    for (size_t i = last; i > 1 && points[last].time_ms - points[i].time_ms <= third_ms; i--) {
        double fall = fall_to(points, i, last), tooth = fall * 5 >= tallest ? tallest : fall;
        if (fall > 0 && points[last].bytes - points[i].bytes <= 2 * tooth)
            return i;
    }
    return last;
}

static double floor_at(const struct course *course, double time_ms) {
    size_t at = 0;
    while (at < course->last && course->points[at + 1].time_ms <= time_ms)
        at++;
    if (at == course->last || time_ms <= course->points[at].time_ms)
        return course->floors[at];
    double share = (time_ms - course->points[at].time_ms) / time_between(course, at, at + 1);
    return course->floors[at] + share * (course->floors[at + 1] - course->floors[at]);
}

static double sampling_error(const struct course *course, double gained) {
    const struct gh_curve *curve = course->curve;
    return sqrt(GH_MIN(course->floors[course->last], gained + 2 * curve->freed_bytes) * curve->sample_bytes);
}

/* A saw's last tooth rises too, but no higher than those before it. Start-up may peak as it likes.
 * `share` of the growth divides before from after. */
static bool sets_a_record(const struct course *course, const struct gh_growth *growth, double share) {
    double gained = growth->last_bytes - growth->first_bytes, highest[2] = {0};
    for (size_t i = 0; i <= course->last; i++) {
        bool is_late = course->floors[i] > growth->first_bytes + share * gained;
        if (time_between(course, 0, i) * 4 >= time_between(course, 0, course->last))
            highest[is_late] = GH_MAX(highest[is_late], course->points[i].bytes);
    }
    return highest[true] > highest[false] + (1 - share) * gained / 3;
}

/* Readings catch the troughs of a saw only roughly, so a rise of those means little beside its teeth. One
 * fall that dwarfs all others is no tooth. */
static double height_of_teeth(const struct course *course, size_t from) {
    double largest = 0, second = 0;
    for (size_t i = GH_MAX(from, 1U); i <= course->last; i++) {
        double fall = fall_to(course->points, i, course->last);
        second = GH_MAX(second, GH_MIN(largest, fall));
        largest = GH_MAX(largest, fall);
    }
    return GH_MIN(largest, 3 * second);
}

/* Up to its first trough a saw only fills. Returns the time of that, or 0 if the teeth are small or come
 * late. */
static double first_trough_ms(const struct course *course) {
    double tooth = height_of_teeth(course, 0);
    if (tooth * 4 <= course->floors[course->last] - course->floors[0])
        return 0;
    for (size_t i = 1;
         i < course->last && time_between(course, 0, i) * 3 <= time_between(course, 0, course->last) * 2; i++)
        if (fall_to(course->points, i, course->last) >= tooth / 3)
            return course->points[i].time_ms;
    return 0;
}

/* Takes the largest rise within `width_ms`, or between two neighbouring points, out of `rises`. */
static double take_largest_rise(const struct course *course, const struct gh_growth *growth, double *rises,
                                double width_ms, double *taken_ms) {
    size_t best_from = growth->from, best_to = growth->from;
    double best = 0;
    for (size_t from = growth->from; from < growth->to; from++) {
        double sum = 0;
        size_t to = from;
        do
            sum += rises[to++];
        while (to < growth->to && time_between(course, from, to + 1) <= width_ms);
        if (sum > best) {
            best = sum;
            best_from = from;
            best_to = to;
        }
    }
    for (size_t i = best_from; i < best_to; i++)
        rises[i] = 0;
    *taken_ms += time_between(course, best_from, best_to);
    return best;
}

/* Something is loaded once or twice, each time in a small part of the run; a leak comes again. */
static bool repeats(const struct course *course, const struct gh_growth *growth) {
    double rises[GH_CURVE_POINTS] = {0}, gained = growth->last_bytes - growth->first_bytes;
    double span_ms = time_between(course, growth->from, growth->to), taken_ms = 0;
    size_t rise_count = 0;
    for (size_t i = growth->from; i < growth->to; i++) {
        rises[i] = course->floors[i + 1] - course->floors[i];
        rise_count += rises[i] >= gained / 50;
    }
    double largest_two = take_largest_rise(course, growth, rises, span_ms / 5, &taken_ms);
    largest_two += take_largest_rise(course, growth, rises, span_ms / 5, &taken_ms);
    return rise_count >= 3 && (largest_two < 0.9 * gained || taken_ms > 0.6 * span_ms);
}

/* The floor covers half of its box if it is straight or a staircase, and more if it bends over. A short piece
 * of any curve is straight, so one that starts late is also held against the stretch before it. */
static bool levels_off(const struct course *course, const struct gh_growth *growth) {
    double gained = growth->last_bytes - growth->first_bytes, error = sampling_error(course, gained);
    double span_ms = time_between(course, growth->from, growth->to), area = 0;
    for (size_t i = growth->from; i < growth->to; i++)
        area += ((course->floors[i] + course->floors[i + 1]) / 2 - growth->first_bytes) *
                time_between(course, i, i + 1);
    double share_of_run = span_ms / time_between(course, 0, growth->to);
    if (area / span_ms > gained * (0.5 + 0.07 * share_of_run) + 0.3 * error)
        return true;
    double before = growth->first_bytes - floor_at(course, course->points[growth->from].time_ms - span_ms);
    return share_of_run < 0.6 && gained < 0.75 * before;
}

struct pauses {
    double longest_ms, second_ms;
};

static struct pauses pauses_in(const struct course *course, const struct gh_growth *growth) {
    double rate = (growth->last_bytes - growth->first_bytes) / time_between(course, growth->from, growth->to);
    struct pauses pauses = {0};
    for (size_t i = growth->from, rose = i; i < growth->to; i++) {
        if (course->floors[i + 1] - course->floors[i] < rate / 10 * time_between(course, i, i + 1))
            continue;
        double pause_ms = rose < i ? time_between(course, rose, i + 1) : 0;
        pauses.second_ms = GH_MAX(pauses.second_ms, GH_MIN(pauses.longest_ms, pause_ms));
        pauses.longest_ms = GH_MAX(pauses.longest_ms, pause_ms);
        rose = i + 1;
    }
    return pauses;
}

/* On a busy machine two loads are slow, but they still have one long pause between them and no other. */
static bool is_two_loads(const struct course *course, const struct gh_growth *growth) {
    struct pauses pauses = pauses_in(course, growth);
    double span_ms = time_between(course, growth->from, growth->to);
    return pauses.longest_ms > span_ms / 2 && pauses.second_ms < span_ms / 10;
}

/* The flat end must be no longer than the pauses before it, or a time in which the process did nothing. */
static bool goes_on(const struct course *course, struct gh_growth *growth) {
    const struct gh_curve_point *from = &course->points[growth->from], *to = &course->points[growth->to];
    const struct gh_curve_point *last = &course->points[course->last];
    double span_ms = to->time_ms - from->time_ms, flat_ms = last->time_ms - to->time_ms,
           flat_share = flat_ms / span_ms;
    double pause_ms = pauses_in(course, growth).longest_ms;
    growth->busy_share = (to->busy_ms - from->busy_ms) / span_ms;
    growth->is_in_steps = pause_ms > span_ms / 6;
    /* An array that doubles pauses twice as long each time, while it is filled. */
    bool is_filling = to->untouched_bytes - last->untouched_bytes >
                      (growth->last_bytes - growth->first_bytes) * flat_share / 4;
    /* A slow shutdown is also slow to begin freeing. */
    bool is_shutting_down = course->is_freed_at_the_end &&
                            flat_ms <= time_between(course, course->last, course->curve->count - 1) &&
                            flat_share <= 0.25;
    if (flat_share <= 0.125 || is_shutting_down ||
        (growth->is_in_steps && flat_ms <= pause_ms * (is_filling ? 2.5 : 1.25)))
        return true;
    bool was_loading = growth->busy_share >= 0.6 && !course->curve->has_clients;
    growth->stopped_with_the_work = true;
    return span_ms >= SHORTEST_STOPPED_MS && flat_share <= 2 && !was_loading &&
           last->allocated_bytes - to->allocated_bytes <=
               (to->allocated_bytes - from->allocated_bytes) * (flat_share / 10 + 0.06) &&
           last->busy_ms - to->busy_ms <=
               GH_MAX(flat_ms / 100, (to->busy_ms - from->busy_ms) * (flat_share / 4 + 0.06));
}

static bool grows_after(const struct course *course, double start_ms, struct gh_growth *growth) {
    const double *floors = course->floors;
    size_t from = 0, to = course->last;
    while (from < to && course->points[from].time_ms < start_ms)
        from++;
    double start_bytes = floors[from], most = floors[to] - start_bytes;
    while (from < to && floors[from + 1] <= start_bytes + most / 50)
        from++;
    while (to > from && floors[to - 1] >= floors[course->last] - most / 20)
        to--;
    *growth = (struct gh_growth){.from = from,
                                 .to = to,
                                 .first_bytes = floors[from],
                                 .last_bytes = floors[to],
                                 .was_freed_at_the_end = course->is_freed_at_the_end};
    double gained = floors[to] - floors[from];
    double shortest_ms = growth->was_freed_at_the_end ? SHORTEST_STOPPED_MS : SHORTEST_GROWTH_MS;
    if (time_between(course, from, to) < GH_MAX(shortest_ms, time_between(course, 0, course->last) / 10) ||
        gained < GH_MAX(course->curve->least_bytes, LEAST_DEVIATIONS * sampling_error(course, gained)) ||
        gained < height_of_teeth(course, from) || !sets_a_record(course, growth, 0.25) ||
        !sets_a_record(course, growth, 0.6) || !repeats(course, growth) || is_two_loads(course, growth) ||
        levels_off(course, growth) || !goes_on(course, growth))
        return false;
    growth->saws = height_of_teeth(course, 0) * 10 > gained;
    /* The last twentieth was left out only to find where the flat end begins. */
    if (!growth->stopped_with_the_work && !growth->is_in_steps)
        growth->to = course->last;
    while (floors[growth->to] < floors[course->last])
        growth->to++;
    growth->last_bytes = floors[growth->to];
    return true;
}

bool gh_curve_grows(const struct gh_curve *curve, struct gh_growth *growth) {
    /* The later starts show a leak that follows a large start-up. */
    static const double starts[] = {0, 1.0 / 16, 1.0 / 8, 1.0 / 4, 1.0 / 2, 3.0 / 4};
    if (curve->count < 4)
        return false;
    size_t last = last_before_shutdown(curve);
    struct course course = {.curve = curve,
                            .points = curve->points,
                            .last = last_trough(curve, last),
                            .is_freed_at_the_end = last + 1 < curve->count};
    course.floors[course.last] = curve->points[course.last].bytes;
    for (size_t i = course.last; i-- > 0;)
        course.floors[i] = GH_MIN(curve->points[i].bytes, course.floors[i + 1]);
    double earliest_ms = first_trough_ms(&course);
    for (size_t i = 0; i < GH_COUNT_OF(starts); i++) {
        double start_ms = curve->points[0].time_ms + starts[i] * time_between(&course, 0, course.last);
        if (grows_after(&course, GH_MAX(earliest_ms, start_ms), growth))
            return true;
    }
    return false;
}
