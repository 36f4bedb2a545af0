#include "heap/allowance.h"

#include "base/clock.h"

#define BASE_BYTES (8 * GH_MIB)
#define UNLIMITED_BYTES (SIZE_MAX / 2)

/* A release counts as a mistake if its pages are needed again within this time. */
enum { SOON_MS = 1500 };

#define GROWTH_BYTES (2 * GH_MIB)
#define MIN_SLACK_BYTES (32 * GH_MIB)

static size_t earned_bytes;
static size_t refilled_bytes; /* what sparse spans have earned on top of that */
static size_t fresh_bytes;    /* since gh_allowance_has_grown last said so */
static size_t recently_released_bytes;
static uint64_t released_ms;
static uint64_t thinned_ms;         /* when a span last lost pages */
static size_t least_retained_bytes; /* since decayed_ms */
static size_t most_used_bytes[2];   /* since decayed_ms, and in the interval before */
static uint64_t decayed_ms;
static uint64_t used_ms;

static void set_earned(size_t bytes) {
    int64_t interval_ms = GH_LOAD(gh_heap_books.release_interval_ms);
    if (interval_ms <= 0)
        bytes = interval_ms < 0 ? UNLIMITED_BYTES : 0;
    GH_STORE(earned_bytes, bytes);

    GH_STORE(gh_heap_books.allowance_bytes, interval_ms > 0 ? BASE_BYTES + bytes : bytes);
}

void gh_allowance_reset(void) {
    GH_STORE(recently_released_bytes, 0);
    GH_STORE(refilled_bytes, 0);
    GH_STORE(most_used_bytes[0], 0);
    GH_STORE(most_used_bytes[1], 0);
    GH_STORE(thinned_ms, 0);
    set_earned(0);
}

void gh_allowance_set_interval(int64_t interval_ms) {
    GH_STORE(gh_heap_books.release_interval_ms, interval_ms);
    gh_allowance_reset();
}

static size_t used_bytes(void) {
    /* In this order the difference is never negative. */
    uint64_t freed_bytes = GH_ACQUIRE(gh_heap_books.large.freed_bytes);
    return GH_LOAD(gh_heap_books.large.allocated_bytes) - freed_bytes +
           GH_LOAD(gh_heap_books.blocks.used_units) * GH_UNIT_BYTES;
}

size_t gh_allowance_beside_growth(void) {
    if (gh_release_is_disabled())
        return UNLIMITED_BYTES;
    size_t now_bytes = used_bytes();
    size_t peak_bytes = GH_MAX(GH_MAX(GH_LOAD(most_used_bytes[0]), GH_LOAD(most_used_bytes[1])), now_bytes);
    return GH_MIN(GH_LOAD(earned_bytes), peak_bytes - now_bytes + GH_MAX(peak_bytes / 4, MIN_SLACK_BYTES));
}

static size_t recently_released(uint64_t now_ms) {
    return now_ms < GH_LOAD(released_ms) + SOON_MS ? GH_LOAD(recently_released_bytes) : 0;
}

void gh_allowance_note_released(size_t bytes) {
    uint64_t now_ms = gh_coarse_ms();
    GH_STORE(recently_released_bytes, recently_released(now_ms) + bytes);
    GH_STORE(released_ms, now_ms);
}

void gh_allowance_note_thinned(void) {
    GH_STORE(thinned_ms, gh_coarse_ms());
}

bool gh_allowance_is_thinning(void) {
    uint64_t last_ms = GH_LOAD(thinned_ms);
    return last_ms && gh_coarse_ms() < last_ms + SOON_MS;
}

void gh_allowance_note_growth(size_t bytes) {
    GH_ADD(fresh_bytes, bytes);
}

void gh_allowance_note_fresh_units(size_t bytes) {
    if (GH_LOAD(recently_released_bytes) == 0)
        return;
    size_t recent_bytes = recently_released(gh_coarse_ms());
    size_t regretted_bytes = GH_MIN(bytes, recent_bytes);
    GH_STORE(recently_released_bytes, recent_bytes - regretted_bytes);
    set_earned(GH_LOAD(earned_bytes) + regretted_bytes);
}

void gh_allowance_note_revived(size_t bytes, uint64_t freed_ms) {
    if (gh_coarse_ms() < freed_ms + SOON_MS)
        set_earned(GH_LOAD(earned_bytes) + bytes);
}

void gh_allowance_note_refilled(size_t bytes) {
    GH_ADD(refilled_bytes, bytes);
}

size_t gh_allowance_sparse_bytes(void) {
    size_t allowance_bytes = gh_allowance_bytes();
    return allowance_bytes ? allowance_bytes + GH_LOAD(refilled_bytes) : 0;
}

bool gh_allowance_has_grown(void) {
    if (GH_LOAD(fresh_bytes) < GROWTH_BYTES)
        return false;
    GH_STORE(fresh_bytes, 0);
    return true;
}

void gh_allowance_note_refused(size_t bytes) {
    set_earned(GH_LOAD(earned_bytes) + bytes);
}

void gh_allowance_note_use(void) {
    uint64_t now_ms = gh_coarse_ms();
    size_t retained_bytes = gh_retained_bytes();
    if (retained_bytes < GH_LOAD(least_retained_bytes))
        GH_STORE(least_retained_bytes, retained_bytes);
    size_t now_bytes = used_bytes();
    if (now_bytes > GH_LOAD(most_used_bytes[0]))
        GH_STORE(most_used_bytes[0], now_bytes);
    if (now_ms != GH_LOAD(used_ms))
        GH_STORE(used_ms, now_ms);
}

bool gh_allowance_decay(uint64_t now_ms, size_t *idle_bytes) {
    int64_t interval_ms = GH_LOAD(gh_heap_books.release_interval_ms);
    uint64_t last_ms = GH_LOAD(decayed_ms);
    if (interval_ms <= 0 || now_ms < last_ms + (uint64_t)interval_ms ||
        !__atomic_compare_exchange_n(&decayed_ms, &last_ms, now_ms, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED) ||
        last_ms == 0)
        return false;

    size_t retained_bytes = gh_retained_bytes();
    bool asleep = now_ms >= GH_LOAD(used_ms) + (uint64_t)interval_ms;
    *idle_bytes = asleep ? retained_bytes : GH_MIN(retained_bytes, GH_LOAD(least_retained_bytes));
    GH_STORE(least_retained_bytes, retained_bytes - *idle_bytes);

    GH_STORE(most_used_bytes[1], GH_LOAD(most_used_bytes[0]));
    GH_STORE(most_used_bytes[0], 0);

    size_t earned = GH_LOAD(earned_bytes);
    size_t lost_bytes = asleep ? earned : GH_MAX(*idle_bytes, earned / 4);
    set_earned(earned - GH_MIN(earned, lost_bytes));
    GH_STORE(refilled_bytes, asleep ? 0 : GH_LOAD(refilled_bytes) / 2);
    return true;
}

void gh_count_release(unsigned size_class, size_t bytes) {
    struct gh_class_books *books = &gh_heap_books.classes[size_class];
    GH_ADD(books->releases_done, 1);
    GH_ADD(books->released_bytes, bytes);
    GH_STORE(books->last_released_bytes, bytes);
    GH_STORE(books->last_release_ms, gh_now_ms());
    GH_STORE(books->latest_pushed_bytes, 0);
}

void gh_count_skip(unsigned size_class, enum gh_skip_reason reason) {
    GH_ADD(gh_heap_books.classes[size_class].releases_skipped[reason], 1);
}

void gh_count_kept(unsigned size_class, size_t bytes) {
    gh_count_skip(size_class, gh_release_is_disabled() ? GH_SKIP_DISABLED : GH_SKIP_WITHIN_ALLOWANCE);
    GH_ADD(gh_heap_books.classes[size_class].latest_pushed_bytes, bytes);
}
