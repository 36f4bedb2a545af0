#include "heap/release.h"

#include "base/clock.h"
#include "heap/allowance.h"
#include "heap/owner.h"
#include "heap/supply.h"
#include "heap/thread.h"

void gh_release_tidy(struct gh_thread_heap *heap) {
    int64_t interval_ms = GH_LOAD(gh_heap_books.release_interval_ms);
    if (interval_ms < 0)
        return;
    uint64_t now_ms = gh_coarse_ms();
    size_t idle_bytes;
    if (gh_allowance_decay(now_ms, &idle_bytes)) {
        size_t retained_bytes = gh_retained_bytes();
        gh_supply_trim(GH_MIN(retained_bytes - GH_MIN(retained_bytes, idle_bytes), gh_allowance_bytes()));
        gh_owners_release_pages(GH_SPARSE_SPANS);
    } else if (gh_allowance_has_grown() && gh_sparse_bytes() > GH_MIB) {
        gh_owners_release_pages(GH_SPARSE_SPANS_OF_IDLE_CLASSES);
    }
    if (now_ms > heap->tidied_ms + (uint64_t)interval_ms) {
        if (heap->tidied_ms)
            gh_thread_flush(heap, false);
        heap->tidied_ms = now_ms;
    }
}

static uint64_t releases_done(void) {
    uint64_t count = 0;
    for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++)
        count += GH_LOAD(gh_heap_books.classes[size_class].releases_done);
    return count;
}

bool gh_release_now(bool thorough) {
    uint64_t done_before = releases_done();
    bool any_retained = gh_retained_bytes() > 0;
    if (thorough) {
        if (gh_this_heap != &gh_no_heap)
            gh_thread_flush(gh_this_heap, true);
        gh_owners_release_pages(GH_EVERY_SPAN);
    }
    gh_supply_trim(0);
    gh_allowance_reset();
    return any_retained || releases_done() != done_before;
}

void gh_release_set_interval(int64_t interval_ms) {
    gh_allowance_set_interval(interval_ms);
    gh_supply_enforce_allowance();
    if (interval_ms == 0)
        gh_owners_release_pages(GH_SPARSE_SPANS);
}
