#include "heap/pages/guard_queues.h"

#include "base/known_pages.h"
#include "base/options.h"
#include "heap/common/mode.h"
#include "heap/pages/guard_record.h"

enum {
    /* Freed blocks that are remembered. */
    KEPT_EMPTY = 256,
    KEPT_OF_SAMPLE = 4096,
    KEPT_OF_ALL = 1 << 21,
    LEAST_SHARE = 32, /* of those, that each queue keeps */
};

static struct queue {
    uint32_t oldest, newest, count;
} queues[GH_EMPTY_QUEUE + 1];
static size_t kept, frees_in_era;

static size_t most_kept(void) {
    return gh_guards_all() ? GH_MIN((size_t)KEPT_OF_ALL, 4 * GH_LOAD(gh_mode.most_guarded)) : KEPT_OF_SAMPLE;
}

void gh_queue_remember(uint32_t number) {
    unsigned which = gh_record_numbered(number)->queue;
    struct queue *queue = &queues[which];
    *(queue->count++ ? &gh_record_numbered(queue->newest)->next : &queue->oldest) = number;
    queue->newest = number;
    kept += which != GH_EMPTY_QUEUE;
    /* A cell waits for at least this many frees. */
    if (which == GH_HOLE_QUEUE && ++frees_in_era >= most_kept() / LEAST_SHARE) {
        GH_STORE(gh_unique_addresses.era, gh_unique_addresses.era + 1);
        frees_in_era = 0;
    }
}

bool gh_queue_is_due(unsigned which, bool uses_holes) {
    size_t limit = most_kept(), count = queues[which].count;
    /* Cells that will not be used again must not shorten the others' wait. */
    size_t waiting = kept - (uses_holes ? 0 : queues[GH_HOLE_QUEUE].count);
    return which == GH_EMPTY_QUEUE ? count >= KEPT_EMPTY : waiting >= limit && count > limit / LEAST_SHARE;
}

uint32_t gh_queue_take_oldest(unsigned which) {
    struct queue *queue = &queues[which];
    uint32_t number = queue->oldest;
    queue->oldest = gh_record_numbered(number)->next;
    queue->count--;
    kept -= which != GH_EMPTY_QUEUE;
    GH_STORE(gh_record_numbered(number)->state, 0);
    return number;
}
