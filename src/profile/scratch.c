#include "profile/scratch.h"

#include "profile/books.h"

enum { FIRST_COUNT = 3, MORE_COUNT = 1024 };

static struct gh_scratch first[FIRST_COUNT];
static void *more;       /* struct gh_scratch[MORE_COUNT] */
static size_t more_used; /* none from here on has been touched */

/* Where this thread last found one, so that busy threads do not share cache lines. */
static _Thread_local uint16_t usual;

static bool try_to_take(struct gh_scratch *scratch) {
    return !GH_LOAD(scratch->is_taken) && !__atomic_exchange_n(&scratch->is_taken, true, __ATOMIC_ACQUIRE);
}

static struct gh_scratch *nth(size_t n) {
    return n < FIRST_COUNT ? &first[n] : (struct gh_scratch *)GH_ACQUIRE(more) + (n - FIRST_COUNT);
}

struct gh_scratch *gh_scratch_take(void) {
    if (GH_LIKELY(try_to_take(nth(usual))))
        return nth(usual);
    for (size_t n = 0; n < FIRST_COUNT + MORE_COUNT; n++) {
        if (n == FIRST_COUNT && !gh_profile_map_once(&more, MORE_COUNT * sizeof *first))
            break;
        if (n >= FIRST_COUNT + GH_LOAD(more_used))
            GH_ADD(more_used, 1);
        if (try_to_take(nth(n))) {
            usual = (uint16_t)n;
            return nth(n);
        }
    }
    return NULL;
}

void gh_scratch_restart_in_child(void) {
    for (size_t n = 0; n < FIRST_COUNT + GH_MIN(more_used, (size_t)MORE_COUNT); n++)
        if (nth(n)->is_taken)
            nth(n)->is_taken = false;
}
