#include "profile/high.h"

#include "base/clock.h"
#include "profile/bell.h"
#include "profile/samples.h"

#include <errno.h>

enum { LONGEST_WAIT_MS = 100, FORK_WAIT_MS = 25, NAP_MS = 1, BROKEN_NAP_US = 10 };

static struct gh_high_books *const high = &gh_profile_books.high;

/* What this thread's fork was told; 0 for nothing. */
static _Thread_local uint64_t bytes_at_fork;

static bool is_absent(uint64_t token) {
    return gh_bell_presence(token, GH_LOAD(high->marks.until_ms)) == GH_RECORDER_ABSENT;
}

/* False if the recorder is not there, or the time ran out. */
// NOLINTNEXTLINE(readability-non-const-parameter): the atomic store does write to it
static bool ask(uint64_t *asked, const uint64_t *answered, uint64_t longest_ms) {
    uint64_t token = GH_LOAD(high->marks.token), before = GH_LOAD(*answered);
    if (is_absent(token))
        return false;
    longest_ms += GH_LOAD(high->marks.patience_ms);
    uint64_t deadline_ms = GH_MIN(gh_now_ms() + longest_ms, GH_LOAD(high->marks.until_ms));
    GH_STORE(*asked, before + 1);
    gh_bell_ring(token, answered);
    /* The count is for where the clock stands still. */
    for (uint64_t slept_us = 0; GH_ACQUIRE(*answered) == before;) {
        if (gh_now_ms() >= deadline_ms || slept_us >= longest_ms * 1000 ||
            (slept_us != 0 && is_absent(token)))
            return false;
        long result = gh_word_sleep(gh_bell_word(token, GH_BELL_ANSWER), NAP_MS);
        slept_us += result == -ETIMEDOUT ? NAP_MS * 1000 : BROKEN_NAP_US;
    }
    return true;
}

static void wait_for_recorder(void) {
    if (ask(&high->asked, &high->marks.answered, LONGEST_WAIT_MS))
        return;
    GH_STORE(high->marks.fall_bytes, 0);
    GH_STORE(high->marks.rise_bytes, 0);
}

static bool has_passed(uint64_t bytes, uint64_t mark_bytes) {
    return mark_bytes != 0 && bytes >= mark_bytes;
}

void gh_high_add(uint64_t bytes) {
    uint64_t live_bytes = __atomic_add_fetch(&high->live_bytes, bytes, __ATOMIC_RELAXED);
    if (live_bytes > GH_LOAD(high->top_bytes))
        GH_STORE(high->top_bytes, live_bytes);
    /* The pages of this block are not resident yet, so it does not count. */
    if (GH_UNLIKELY(has_passed(live_bytes - bytes, GH_LOAD(high->marks.rise_bytes))))
        wait_for_recorder();
}

void gh_high_remove(uint64_t bytes) {
    __atomic_fetch_sub(&high->live_bytes, bytes, __ATOMIC_RELAXED);
}

void gh_high_before_free(uintptr_t block) {
    uint64_t top_bytes = GH_LOAD(high->top_bytes);
    struct gh_sample sample;
    if (GH_LIKELY(!has_passed(top_bytes, GH_LOAD(high->marks.fall_bytes))) ||
        !gh_samples_find(block, &sample))
        return;
    /* A heap on its way up frees blocks too. */
    uint64_t dip_bytes = GH_MAX(top_bytes / 64, 2 * GH_MIB);
    if (GH_LOAD(high->live_bytes) + dip_bytes < top_bytes + gh_sample_sums(&sample).bytes)
        wait_for_recorder();
}

void gh_high_want_fork(uint64_t token) {
    enum { UNMET_WAIT_MS = 8 }; /* short, as the recorder may be unable to read us */
    if (GH_LOAD(high->marks.token) != 0 || gh_bell_presence(token, 0) != GH_RECORDER_LISTENS)
        return;
    GH_STORE(high->marks.token, token);
    GH_STORE(high->marks.until_ms, gh_now_ms() + UNMET_WAIT_MS);
    GH_STORE(high->fork.is_wanted, 1);
}

void gh_high_before_fork(void) {
    bytes_at_fork = 0;
    if (GH_LOAD(high->fork.is_wanted) == 0)
        return;
    if (ask(&high->forks_asked, &high->fork.answered, FORK_WAIT_MS))
        bytes_at_fork = GH_LOAD(high->fork.anonymous_bytes);
    else
        GH_STORE(high->fork.is_wanted, 0);
}

void gh_high_restart_in_child(void) {
    high->inherited_bytes = bytes_at_fork;
    high->forks_asked = high->fork.answered;
    high->top_bytes = high->live_bytes;
    high->asked = high->marks.answered;
    if (high->marks.fall_bytes != 0)
        high->marks.fall_bytes = gh_next_high(high->top_bytes);
}
