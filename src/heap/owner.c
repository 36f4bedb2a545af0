#include "heap/owner.h"

#include "base/sys.h"
#include "heap/allowance.h"
#include "heap/classes.h"
#include "heap/page_map.h"

#define SHARED (&gh_heap_books.shared)

/* A release that nobody asked for looks at no more spans of a list, so that it cannot stall a huge heap. */
enum { MAX_ROUTINE_SPANS = 1024 };

struct gh_owner gh_nobody;

static size_t sparse_bytes; /* of all spans whose place is SPARSE */
static uint32_t sparse_spans[GH_CLASS_COUNT];
static bool has_reused[GH_CLASS_COUNT];

static int worth_a_scan_at(const struct gh_unit *span) {
    return span->slots - GH_MAX(span->slots / GH_WORTH_A_SCAN, 1);
}

static int sparse_at(const struct gh_unit *span) {
    return GH_MIN(span->slots * 5 / 8 + 1, worth_a_scan_at(span) - 1);
}

static void set_review_at(struct gh_unit *span, int count) {
    GH_STORE(span->review_at, (int16_t)GH_MAX(count, 0));
}

/* Gives the span's owner, locked, or NULL if the unit is no span any more. */
static struct gh_owner *lock_owner_of(struct gh_unit *span) GH_UNCHECKED_LOCKS {
    for (;;) {
        struct gh_owner *owner = GH_ACQUIRE(span->owner);
        if (!owner)
            return NULL;
        if (owner == &gh_nobody) {
            __atomic_compare_exchange_n(&span->owner, &owner, SHARED, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_RELAXED);
            continue;
        }
        gh_lock(&owner->lock);
        if (GH_ACQUIRE(span->owner) == owner)
            return owner;
        gh_unlock(&owner->lock);
    }
}

/* Gives the span to the shared heap, whose lock then replaces the old owner's. */
static struct gh_owner *hand_to_shared(struct gh_unit *span, struct gh_owner *owner) GH_UNCHECKED_LOCKS {
    gh_lock(&SHARED->lock);
    GH_PUBLISH(span->owner, SHARED);
    gh_unlock(&owner->lock);
    return SHARED;
}

static void set_place(struct gh_unit *span, enum gh_place place) {
    int change = (place == GH_PLACE_SPARSE) - (span->place == GH_PLACE_SPARSE);
    if (change) {
        GH_ADD(sparse_bytes, (size_t)change * gh_units_to_bytes(span->units));
        GH_ADD(sparse_spans[span->size_class], (uint32_t)change);
    }
    span->place = (uint8_t)place;
}

/* It is looked at again when half of what is left has been freed. */
static void release_pages(struct gh_unit *span, bool all) {
    int used = gh_span_used(span);
    gh_span_release_pages(span, all);
    set_place(span, GH_PLACE_PARTIAL);
    set_review_at(span, used <= sparse_at(span) ? used / 2 : sparse_at(span));
}

/* Most sparse spans soon empty or fill again, so while the allowance lasts they cost no system call. */
static void review_listed(struct gh_unit *span, int used) {
    if (used > sparse_at(span)) {
        set_review_at(span, sparse_at(span));
    } else if (span->place == GH_PLACE_SPARSE || GH_LOAD(sparse_bytes) < gh_allowance_sparse_bytes()) {
        gh_count_kept(span->size_class, (size_t)(span->slots - used) * gh_slot_bytes(span->size_class));
        set_place(span, GH_PLACE_SPARSE);
        set_review_at(span, 0);
    } else {
        release_pages(span, false);
    }
}

void gh_span_review(struct gh_unit *span) GH_UNCHECKED_LOCKS {
    struct gh_owner *owner = lock_owner_of(span);
    if (!owner)
        return;
    int used = gh_span_used(span);
    if (span->place == GH_PLACE_CURRENT || used > GH_LOAD(span->review_at)) {
        gh_unlock(&owner->lock);
        return;
    }
    /* Two simultaneous frees of one block count twice, so only the states can say that a span is empty. */
    if (used <= 0 && (used = gh_span_recount(span)) == 0) {
        if (span->place != GH_PLACE_CROWDED)
            gh_list_remove(&owner->partial[span->size_class], span);
        set_place(span, GH_PLACE_CROWDED);
        GH_STORE(span->owner, NULL);
        gh_unlock(&owner->lock);
        gh_span_destroy(span);
        return;
    }
    if (span->place == GH_PLACE_CROWDED) {
        if (owner->parked)
            owner = hand_to_shared(span, owner);
        set_place(span, GH_PLACE_PARTIAL);
        gh_list_append(&owner->partial[span->size_class], span);
    }
    review_listed(span, used);
    gh_unlock(&owner->lock);
}

void gh_span_give_up(struct gh_thread_heap *heap, struct gh_bin *bin) {
    struct gh_unit *span = bin->span;
    if (!span)
        return;
    if (bin->free_mask) {
        unsigned unused = gh_count_bits(bin->free_mask);
        GH_STORE(bin->free_mask, 0);
        GH_STORE(bin->handed, bin->handed - unused);
        GH_PUBLISH(span->taken, (uint16_t)(span->taken - unused));
        bin->until_sample += unused;
    }
    bin->span = NULL;

    gh_lock(&heap->owner.lock);
    span->place = GH_PLACE_CROWDED;
    /* Either a free by another thread sees this, or the check below sees that free. */
    __atomic_store_n(&span->review_at, (int16_t)worth_a_scan_at(span), __ATOMIC_SEQ_CST);
    GH_PUBLISH(span->owner, &gh_nobody);
    gh_unlock(&heap->owner.lock);
    gh_span_review_if_due(span);
}

static struct gh_unit *take_partial(struct gh_owner *from, struct gh_thread_heap *heap, unsigned size_class) {
    if (!GH_LOAD(from->partial[size_class]))
        return NULL;
    struct gh_unit *span = NULL;
    gh_lock(&from->lock);
    if (from->partial[size_class]) {
        /* The oldest, which has had the most time to empty. */
        span = gh_unit_numbered(from->partial[size_class]);
        gh_list_remove(&from->partial[size_class], span);
        set_place(span, GH_PLACE_CURRENT);
        GH_STORE(span->review_at, -1);
        GH_PUBLISH(span->owner, &heap->owner);
    }
    gh_unlock(&from->lock);
    return span;
}

struct gh_unit *gh_span_reuse(struct gh_thread_heap *heap, unsigned size_class) {
    struct gh_unit *span = take_partial(&heap->owner, heap, size_class);
    if (!span)
        span = take_partial(SHARED, heap, size_class);
    if (span && !GH_LOAD(has_reused[size_class]))
        GH_STORE(has_reused[size_class], true);
    return span;
}

void gh_owner_set_parked(struct gh_owner *owner, bool parked) {
    gh_lock(&owner->lock);
    owner->parked = parked;
    for (unsigned size_class = 1; parked && size_class < GH_CLASS_COUNT; size_class++) {
        if (!owner->partial[size_class])
            continue;
        gh_lock(&SHARED->lock);
        while (owner->partial[size_class]) {
            struct gh_unit *span = gh_unit_numbered(owner->partial[size_class]);
            gh_list_remove(&owner->partial[size_class], span);
            gh_list_append(&SHARED->partial[size_class], span);
            GH_PUBLISH(span->owner, SHARED);
        }
        gh_unlock(&SHARED->lock);
    }
    gh_unlock(&owner->lock);
}

static void release_pages_of(struct gh_owner *owner, unsigned size_class, bool all) {
    if (!GH_LOAD(owner->partial[size_class]))
        return;
    gh_lock(&owner->lock);
    uint32_t first = owner->partial[size_class];
    for (uint32_t seen = 0; first && (all || seen < MAX_ROUTINE_SPANS); seen++) {
        /* The list turns, so that the next walk goes on where this one stops. */
        struct gh_unit *span = gh_unit_numbered(owner->partial[size_class]);
        if (all || span->place == GH_PLACE_SPARSE)
            release_pages(span, all);
        GH_STORE(owner->partial[size_class], span->next);
        if (span->next == first)
            break;
    }
    gh_unlock(&owner->lock);
}

size_t gh_sparse_bytes(void) {
    return GH_LOAD(sparse_bytes);
}

void gh_owners_release_pages(enum gh_page_release which) {
    bool all = which == GH_EVERY_SPAN;
    for (unsigned size_class = 1; size_class < GH_CLASS_COUNT; size_class++) {
        if (which == GH_SPARSE_SPANS_OF_IDLE_CLASSES && GH_LOAD(has_reused[size_class])) {
            GH_STORE(has_reused[size_class], false);
        } else if (all || GH_LOAD(sparse_spans[size_class])) {
            for (struct gh_thread_heap *heap = GH_ACQUIRE(gh_heap_books.thread_heaps); heap;
                 heap = heap->next)
                release_pages_of(&heap->owner, size_class, all);
            release_pages_of(SHARED, size_class, all);
        }
    }
}
