/* The thread that ends each period of the working set. It blocks every signal and opens no descriptor. */
#include "access/access.h"
#include "access/entry.h"
#include "access/misses/misses.h"
#include "base/clock.h"
#include "base/sys.h"
#include "entry/helper_thread.h"

#include <time.h>

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000, LAST_THREAD_CHECK_MS = 100 };

static void sleep_ns(uint64_t duration_ns) {
    struct timespec time = {(time_t)(duration_ns / NS_PER_S), (long)(duration_ns % NS_PER_S)};
    GH_SYSCALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &time, 0);
}

static uint64_t began_ns; /* of the first period */

static void sample_until_the_end(void) {
    const uint64_t period_ns = gh_access_books.period_ms * NS_PER_MS;
    const uint64_t check_ns = (uint64_t)LAST_THREAD_CHECK_MS * NS_PER_MS;
    uint64_t due_ns = began_ns + period_ns, check_due_ns = began_ns + check_ns;
    for (;;) {
        uint64_t now_ns = gh_now_ns();
        if (now_ns >= check_due_ns) {
            if (gh_helper_should_end())
                return;
            check_due_ns = now_ns + check_ns;
        }
        if (now_ns < due_ns) {
            sleep_ns(GH_MIN(due_ns, check_due_ns) - now_ns);
            continue;
        }
        /* Catching up would give samples of no time at all, which would look like an idle program. */
        uint64_t missed = (now_ns - due_ns + period_ns / 2) / period_ns;
        GH_STORE(gh_access_books.missed_periods, gh_access_books.missed_periods + missed);
        due_ns += (missed + 1) * period_ns;
        gh_working_set_sample();
        gh_misses_end_period();
    }
}

void gh_start_sampler(void) {
    if (gh_access_books.period_ms == 0)
        return;
    static struct gh_helper_thread sampler = {.name = "glassheap-lines", .run = sample_until_the_end};
    began_ns = gh_now_ns();
    int error = gh_start_helper_thread(&sampler);
    if (error == 0)
        return;
    gh_access_books.period_ms = 0;
    gh_access_books.watched = NULL;
    gh_warn("cannot start the thread that samples the working set (errno %d), so only its total is measured; "
            "raise `ulimit -u`",
            error);
}
