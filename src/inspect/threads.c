#include "inspect/threads.h"

#include "inspect/facts.h"

static void swap_lists(struct gh_threads *threads) {
    struct gh_buffer ids = threads->ids;
    threads->ids = threads->earlier_ids;
    threads->earlier_ids = ids;
}

void gh_threads_list(struct gh_threads *threads, const struct gh_source *source, struct gh_lines *lines) {
    swap_lists(threads);
    if (!source->facts->threads(source, lines, &threads->ids)) {
        swap_lists(threads);
        return;
    }
    const uint64_t *ids = threads->ids.data;
    const uint64_t *earlier = threads->earlier_ids.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(threads->ids, uint64_t); i++) {
        size_t rank = gh_buffer_rank(&threads->earlier_ids, sizeof *ids, ids[i]);
        threads->met += rank == 0 || earlier[rank - 1] != ids[i];
    }
}

void gh_threads_count(struct gh_threads *threads, uint64_t live, uint64_t helpers,
                      struct gh_snapshot *snapshot) {
    const struct gh_heap_snapshot *heap = &snapshot->heap;
    uint64_t ended =
        gh_is_measured(heap->threads_seen) ? gh_minus_or_zero(heap->threads_seen, heap->threads_live) : 0;
    /* A thread gives up its heap a moment before the kernel stops counting it, so what this reading alone
     * says may be too high, and is not kept. */
    snapshot->threads_live = gh_minus_or_zero(live, helpers);
    snapshot->threads_seen = GH_MAX(gh_minus_or_zero(threads->met, helpers), snapshot->threads_live + ended);
}

void gh_threads_free(struct gh_threads *threads) {
    gh_buffer_free(&threads->ids);
    gh_buffer_free(&threads->earlier_ids);
    threads->met = 0;
}
