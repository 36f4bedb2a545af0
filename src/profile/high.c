#include "profile/high.h"

#include "base/clock.h"
#include "base/sys.h"
#include "profile/samples.h"

#include <linux/futex.h>
#include <time.h>

enum { LONGEST_WAIT_MS = 100, LOOK_NS = 200000 };

extern GH_HIDDEN const uint32_t __ehdr_start;

static struct gh_high_books *const high = &gh_profile_books.high;

static void wait_for_recorder(void) {
    uint64_t answered = GH_LOAD(high->marks.answered);
    uint64_t deadline_ms = GH_MIN(gh_now_ms() + LONGEST_WAIT_MS, GH_LOAD(high->marks.until_ms));
    GH_STORE(high->asked, answered + 1);
    GH_SYSCALL(SYS_futex, &__ehdr_start, FUTEX_WAKE, INT32_MAX);
    uint32_t asleep = 0;
    for (int looks = 0; GH_LOAD(high->marks.answered) == answered; looks++) {
        /* The count is for where the clock stands still. */
        if (gh_now_ms() >= deadline_ms || looks * (LOOK_NS / 1000) > LONGEST_WAIT_MS * 1000) {
            GH_STORE(high->marks.fall_bytes, 0);
            GH_STORE(high->marks.rise_bytes, 0);
            return;
        }
        GH_SYSCALL(SYS_futex, &asleep, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_nsec = LOOK_NS});
    }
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

void gh_high_restart_in_child(void) {
    high->top_bytes = high->live_bytes;
    high->asked = high->marks.answered;
    if (high->marks.fall_bytes != 0)
        high->marks.fall_bytes = gh_next_high(high->top_bytes);
}
