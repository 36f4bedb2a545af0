#include "heap/common/counters.h"

#include "base/clock.h"

struct gh_heap_books gh_heap_books;

bool gh_spans_are_thinning(void) {
    enum { LATELY_MS = 1500 };
    uint64_t thinned_ms = GH_LOAD(gh_heap_books.release.thinned_ms);
    return thinned_ms != 0 && gh_coarse_ms() < thinned_ms + LATELY_MS;
}

void gh_count_release(unsigned size_class, size_t bytes) {
    struct gh_class_books *books = &gh_heap_books.classes[size_class];
    GH_ADD(gh_heap_books.release.releases, 1);
    GH_ADD(books->releases_done, 1);
    GH_ADD(books->released_bytes, bytes);
    GH_STORE(books->last_released_bytes, bytes);
    GH_STORE(books->last_release_ms, gh_now_ms());
    GH_STORE(books->latest_pushed_bytes, 0);
}

void gh_count_skip(unsigned size_class, enum gh_skip_reason reason) {
    GH_ADD(gh_heap_books.classes[size_class].releases_skipped[reason], 1);
}

void gh_count_freed(unsigned size_class, size_t bytes) {
    if (gh_retained_bytes() > GH_LOAD(gh_heap_books.allowance_bytes))
        return;
    gh_count_skip(size_class, gh_release_is_disabled() ? GH_SKIP_DISABLED : GH_SKIP_WITHIN_ALLOWANCE);
    GH_ADD(gh_heap_books.classes[size_class].latest_pushed_bytes, bytes);
}
