/* Frees into spans that the calling thread does not own. Clearing the state makes the slot free; only the
 * count needs an atomic operation, and frees that follow one another into a span share one. */
#include "heap/slot.h"

#include "heap/page_map.h"
#include "heap/thread.h"

enum { MAX_PENDING_FREES = 64 };

void gh_count_frees(struct gh_unit *span, uint16_t frees) {
    __atomic_add_fetch(&span->remote_freed, frees, __ATOMIC_SEQ_CST);
    gh_span_review_if_due(span);
}

void gh_bin_count_pending(struct gh_bin *bin) {
    uint16_t frees = bin->pending_frees;
    GH_STORE(bin->pending_frees, 0);
    gh_count_frees(gh_unit_numbered(bin->pending_span), frees);
}

/* A thread may adopt as many spans as it has filled. One that mostly frees therefore leaves them to be
 * shared, and cannot hoard what its producers need. */
static bool adopt(struct gh_thread_heap *heap, struct gh_bin *bin, struct gh_unit *span) {
    struct gh_owner *expected = &gh_nobody;
    if (GH_LOAD(span->owner) != expected || bin->credit == 0 ||
        !__atomic_compare_exchange_n(&span->owner, &expected, &heap->owner, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED))
        return false;
    bin->credit--;
    return true;
}

void gh_count_remote_free(struct gh_unit *span) {
    struct gh_thread_heap *heap = gh_this_heap;
    if (GH_UNLIKELY(heap == &gh_no_heap)) {
        gh_count_frees(span, 1);
        gh_thread_note_free();
        return;
    }
    /* Until this free is counted the span cannot be taken for empty, so it is still the same span. */
    struct gh_bin *bin = &heap->bins[span->size_class];
    uint32_t number = gh_unit_number(span);
    if (adopt(heap, bin, span)) {
        if (bin->pending_frees && bin->pending_span == number)
            gh_bin_count_pending(bin);
        gh_count_own_free(span);
        return;
    }
    if (bin->pending_span != number) {
        if (bin->pending_frees)
            gh_bin_count_pending(bin);
        GH_PUBLISH(bin->pending_span, number);
    }
    int pending = bin->pending_frees + 1;
    GH_PUBLISH(bin->pending_frees, (uint16_t)pending);
    if (pending == MAX_PENDING_FREES || gh_span_used(span) - pending <= GH_LOAD(span->review_at))
        gh_bin_count_pending(bin);
}
