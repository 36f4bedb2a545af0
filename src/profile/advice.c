#include "profile/advice.h"

static struct gh_advice_books books;

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it */
static bool replace(uint64_t *word, uint64_t old, uint64_t value) {
    return __atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

static void widen(struct gh_advised *hull, uint64_t start, uint64_t end) {
    for (uint64_t old; (old = GH_LOAD(hull->end)) < end && !replace(&hull->end, old, end);) {
    }
    for (uint64_t old;
         ((old = GH_LOAD(hull->start)) == 0 || old > start) && !replace(&hull->start, old, start);) {
    }
}

/* Whoever changes an entry's `end` from 0 owns it, and `start` then makes it count. */
void gh_advice_note_undumped(uintptr_t start, uintptr_t end) {
    if (start == 0 || start >= end)
        return;
    GH_PUBLISH(gh_mapping_state.books.advice, &books);
    for (size_t i = 0; i < GH_COUNT_OF(books.undumped); i++)
        if (GH_ACQUIRE(books.undumped[i].start) == start && GH_LOAD(books.undumped[i].end) == end)
            return;
    for (size_t i = 0; i < GH_COUNT_OF(books.undumped); i++)
        if (replace(&books.undumped[i].end, 0, end)) {
            GH_PUBLISH(books.undumped[i].start, start);
            return;
        }
    widen(&books.more_undumped, start, end);
}

void gh_advice_note_markers(uintptr_t start, uintptr_t end) {
    if (start == 0 || start >= end)
        return;
    GH_PUBLISH(gh_mapping_state.books.advice, &books);
    widen(&books.marked, start, end);
}

void gh_advice_forget(uintptr_t start, uintptr_t end) {
    for (struct gh_advised *entry = books.undumped; entry < books.undumped + GH_COUNT_OF(books.undumped);
         entry++) {
        uint64_t noted = GH_ACQUIRE(entry->start);
        if (noted != 0 && noted >= start && GH_LOAD(entry->end) <= end && replace(&entry->start, noted, 0))
            GH_PUBLISH(entry->end, 0);
    }
}

static bool overlaps(const struct gh_advised *entry, uint64_t start, uint64_t end) {
    uint64_t noted = GH_ACQUIRE(entry->start);
    return noted != 0 && noted < end && GH_LOAD(entry->end) > start;
}

bool gh_advice_hides(uintptr_t start, uintptr_t end) {
    bool hides = overlaps(&books.more_undumped, start, end);
    for (size_t i = 0; i < GH_COUNT_OF(books.undumped); i++)
        hides |= overlaps(&books.undumped[i], start, end);
    return hides;
}
